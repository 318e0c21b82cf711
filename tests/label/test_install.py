import configparser
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from click.testing import CliRunner

from monai_semiweak.cli import main

ROOT = Path(__file__).parents[2]


def install(monkeypatch, status):
    calls = []
    monkeypatch.setattr(subprocess, "run", lambda command: calls.append(command) or SimpleNamespace(returncode=status))
    return CliRunner().invoke(main, ["serve", "--install"]), calls


def test_one_command_installs_monai_label_without_its_own_dependencies_and_holds_nothing_back(monkeypatch):
    result, (needed, server) = install(monkeypatch, 0)
    assert result.exit_code == 0
    assert server == [sys.executable, "-m", "pip", "install", "--no-deps", "monailabel==0.8.5"]
    requirements = Path(needed[-1]).read_text()
    assert "fastapi" in requirements and "<" not in requirements


def test_an_install_that_fails_leaves_no_half_of_a_server(monkeypatch):
    result, calls = install(monkeypatch, 1)
    assert result.exit_code == 1 and "could not install" in result.output and len(calls) == 1


def test_ci_installs_as_users_do_and_the_package_ships_the_list():
    assert "\nsemiweak serve --install\n" in (ROOT / ".ci" / "run").read_text()
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    assert "requirements.txt" in setup["options.package_data"]["monai_semiweak.label"]
    assert not any("monailabel" in extra for extra in setup["options.extras_require"].values())
