"""The bundles and studies that come with the package."""

from pathlib import Path

PACKAGE = Path(__file__).parent


def shipped_bundles() -> dict[str, Path]:
    return {
        file.parents[1].name: file.parents[1] for file in sorted(_folder("bundles").glob("*/configs/metadata.json"))
    }


def pretrained_bundles() -> dict[str, Path]:
    return {name: folder for name, folder in shipped_bundles().items() if (folder / "models" / "model.pt").is_file()}


def shipped_studies() -> dict[str, Path]:
    return {file.stem: file for file in sorted(_folder("studies").glob("*.yaml"))}


def _folder(name: str) -> Path:
    """A wheel has it inside the package, and a checkout beside it."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name
