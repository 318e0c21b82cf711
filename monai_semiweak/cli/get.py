import difflib
import json
import shutil
import tempfile
from pathlib import Path

import click

from monai_semiweak.errors import InputError
from monai_semiweak.shipped import pretrained_bundles, shipped_bundles

# What a run inside a checkout's bundle may have left there.
LITTER = shutil.ignore_patterns(".*", "__pycache__", "runs", "predictions", "private")


@click.command()
@click.argument("name", required=False)
@click.option("--out", type=Path, metavar="DIR", help="A new folder for the bundle.  [default: NAME]")
def get(name: str | None, out: Path | None) -> None:
    """Copy the bundle NAME out of the installed package. Without NAME, list the bundles."""
    bundles, pretrained = shipped_bundles(), pretrained_bundles()
    if name is None:
        for known, folder in bundles.items():
            description = json.loads((folder / "configs" / "metadata.json").read_bytes())["description"]
            click.echo(f"{known:21}{'Pretrained. ' * (known in pretrained)}{description}")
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
    if name in pretrained:
        click.echo(f"  semiweak predict {out} IMAGES --out predictions")
    else:
        click.echo(f"  python -m monai.bundle run --config_file {out / 'train.json'}")
