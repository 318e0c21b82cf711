import difflib
import json
import shutil
import tempfile
from pathlib import Path

import click

from monai_semiweak.errors import InputError

PACKAGE = Path(__file__).parents[1]
# What a run inside a checkout's bundle may have left there.
LITTER = shutil.ignore_patterns(".*", "__pycache__", "runs", "predictions", "private")


def shipped_bundles() -> dict[str, Path]:
    """A wheel has them inside the package, and a checkout beside it."""
    folder = PACKAGE / "bundles" if (PACKAGE / "bundles").is_dir() else PACKAGE.parent / "bundles"
    return {file.parents[1].name: file.parents[1] for file in sorted(folder.glob("*/configs/metadata.json"))}


@click.command()
@click.argument("name", required=False)
@click.option("--out", type=Path, metavar="DIR", help="A new folder for the bundle.  [default: NAME]")
def get(name: str | None, out: Path | None) -> None:
    """Copy the bundle NAME out of the installed package. Without NAME, list the bundles."""
    bundles = shipped_bundles()
    if name is None:
        for known, folder in bundles.items():
            description = json.loads((folder / "configs" / "metadata.json").read_bytes())["description"]
            click.echo(f"{known:21}{'Pretrained. ' * _has_weights(folder)}{description}")
        return
    if name not in bundles:
        close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, bundles, 1))
        raise InputError(f"there is no bundle {name!r}; choose from {', '.join(bundles)}.{close}")
    out = out or Path(name)
    if out.exists():
        raise InputError(f"{out} exists; name a new folder with --out, such as {out / name}")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".partial-") as scratch:
        Path(shutil.copytree(bundles[name], Path(scratch) / name, ignore=LITTER)).rename(out)
    click.echo(f"Wrote {out}. Its card is {out / 'docs' / 'README.md'}. Next:")
    if _has_weights(out):
        click.echo(f"  semiweak predict {out} IMAGES --out predictions")
    else:
        click.echo(f"  python -m monai.bundle run --config_file {out / 'train.json'}")


def _has_weights(bundle: Path) -> bool:
    return (bundle / "models" / "model.pt").is_file()
