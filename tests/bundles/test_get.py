import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from click.testing import CliRunner

from monai_semiweak.cli import main

ROOT = Path(__file__).parents[2]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_get_lists_copies_and_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def get(*arguments):
        return CliRunner().invoke(main, ["get", *arguments])

    listed = [line.split()[0] for line in get().output.splitlines()]
    assert listed == sorted(path.name for path in (ROOT / "bundles").iterdir() if path.is_dir())
    assert get("con2r_brats").exit_code == 0
    assert contents(tmp_path / "con2r_brats") == contents(ROOT / "bundles/con2r_brats")
    assert "exists" in get("con2r_retouch", "--out", "con2r_brats").output
    assert "Did you mean con2r_brats?" in get("con2r_brat").output
    assert [path.name for path in tmp_path.iterdir()] == ["con2r_brats"]


def test_a_wheel_holds_the_whole_package_and_every_bundle(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("monai_semiweak", "bundles", "studies"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    # A bundle with weights needs no entry anywhere.
    for file in ("LICENSE", "configs/metadata.json", "docs/README.md", "models/model.pt"):
        (source / "bundles/new" / file).parent.mkdir(parents=True, exist_ok=True)
        (source / "bundles/new" / file).write_text(file)
    expected = contents(source / "monai_semiweak")
    for folder in "bundles", "studies":
        expected |= {folder / path: content for path, content in contents(source / folder).items()}

    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True, cwd=tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert contents(site / "monai_semiweak") == expected

    get = [sys.executable, "-c", "from monai_semiweak.cli import main; main()", "get", "new", "--out", "mine"]
    subprocess.run(get, check=True, capture_output=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
    assert contents(tmp_path / "mine") == contents(source / "bundles/new")
