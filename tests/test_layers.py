import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "monai_semiweak"
# For each package, its parts from the top. The command line is above the other door, which it serves.
LAYERS = {
    "monai_semiweak": [
        {"cli"},
        {"label"},
        {"study", "active"},
        {"bundle"},
        {"engine"},
        {"methods", "prompts"},
        {"data"},
        {"losses", "networks", "transforms"},
        {"augmentation"},
        {"annotations"},
        {"pretrained", "registry", "settings"},
        {"allocator", "atomic", "errors", "log", "shipped", "spreadsheet", "uploading"},
    ],
    "monai_semiweak.engine": [
        {"training"},
        {"planning", "score_table"},
        {"evaluation"},
        {"inference"},
        {"checkpoint"},
        {"hardware"},
        {"plan"},
        {"bundle_file", "encoder", "metrics", "network", "run_folder", "weights"},
        {"precision"},
    ],
    "monai_semiweak.data": [
        {"checks", "simulate"},
        {"patches", "drawing", "budgets", "splits", "phantoms"},
        {"layouts", "classes_by_slice"},
        {"manifest"},
        {"originals", "positions"},
        {"formats"},
        {"dataset"},
        {"scan"},
    ],
}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


IMPORTS = {module: set(imported_by(path)) & set(MODULES) for module, path in MODULES.items()}


@pytest.mark.parametrize("package", LAYERS)
def test_each_package_imports_only_from_lower_layers(package):
    depth = {name: number for number, names in enumerate(LAYERS[package]) for name in names}

    def part(module):
        return module.startswith(f"{package}.") and module.removeprefix(f"{package}.").split(".")[0]

    pairs = [(module, other) for module, others in IMPORTS.items() for other in others if part(module) and part(other)]
    assert pairs
    assert not [(a, b) for a, b in pairs if part(a) != part(b) and depth[part(b)] <= depth[part(a)]]


def test_no_modules_import_each_other():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(MODULES)
