"""The bundles that come with the package."""

from pathlib import Path

PACKAGE = Path(__file__).parent


def shipped_bundles() -> dict[str, Path]:
    """A wheel has them inside the package, and a checkout beside it."""
    folder = PACKAGE / "bundles" if (PACKAGE / "bundles").is_dir() else PACKAGE.parent / "bundles"
    return {file.parents[1].name: file.parents[1] for file in sorted(folder.glob("*/configs/metadata.json"))}


def pretrained_bundles() -> dict[str, Path]:
    return {name: folder for name, folder in shipped_bundles().items() if (folder / "models" / "model.pt").is_file()}
