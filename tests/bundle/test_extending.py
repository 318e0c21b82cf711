"""Networks by name, and what another package adds."""

import re
from pathlib import Path

import pytest

from monai_semiweak import allocator
from monai_semiweak.bundle import load_model
from monai_semiweak.methods import METHODS
from monai_semiweak.networks.registry import NETWORKS


@pytest.mark.parametrize("name", ["SegResNet", "DynUNet", "UNet"])
def test_monais_networks_are_trained_by_name(name, runs):
    runs.changes = {"sampling": {"batch_size": 2}}
    runs.train("a", network=name, method="mean_taught", steps=2)
    assert type(load_model(runs["a"].root).network).__name__ == name


def test_the_manuals_package_adds_a_network_and_a_method(runs, tmp_path, monkeypatch, request):
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text("utf-8")
    (tmp_path / "my_package.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    declared = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1].replace("project.entry-points.", "").replace('"', "")
    (tmp_path / "my_package-1.dist-info").mkdir()
    (tmp_path / "my_package-1.dist-info/entry_points.txt").write_text(declared)
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: (NETWORKS.pop("TinyNet", None), METHODS.pop("low_entropy", None)))
    runs.changes = {"sampling": {"batch_size": 2}}
    runs.train("a", network="TinyNet", method="low_entropy", steps=2, method_options={"low_entropy": {"weight": 2}})
    assert type(load_model(runs["a"].root).network).__name__ == "TinyNet" and "entropy" in runs["a"].metrics.read_text()


def test_a_library_call_leaves_the_allocator_alone(runs):
    allocator.keep_freed_memory.cache_clear()
    runs.train("a", steps=1)
    assert allocator.keep_freed_memory.cache_info().misses == 0


def test_a_pretrained_model_is_fine_tuned_by_its_name(runs):
    runs.changes = {}
    assert (
        runs.train("a", init="hippocampus_mri", plan_only=True).plan.network
        == load_model("hippocampus_mri").plan.network
    )
