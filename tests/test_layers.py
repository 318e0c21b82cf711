import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "monai_semiweak"
# From the top. The command line is above the other door, which it serves.
LAYERS = [
    {"cli"},
    {"label"},
    {"study", "active"},
    {"bundle"},
    {"engine"},
    {"methods"},
    {"data"},
    {"losses", "networks", "transforms"},
    {"annotations"},
    {"atomic", "errors", "log"},
    {"__init__", "__version__"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_each_package_imports_only_from_lower_layers():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        others = {name.split(".")[1] for name in imported_by(path) if name.startswith("monai_semiweak.")} - {own}
        upward += [f"{path.relative_to(PACKAGE)} imports {other}" for other in others if DEPTH[other] <= DEPTH[own]]
    assert not upward
