import shlex
from pathlib import Path

import click

from monai_semiweak.errors import InputError


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), show_default="FOLDER/manifest.yaml", help="A new file.")
def draft(folder: Path, out: Path | None) -> None:
    """Draft a manifest from a folder of images and labels.

    Labels are paired with images by name. A folder in nnU-Net's, the Decathlon's or BraTS's layout is written out as a
    manifest, to which other annotation can be added. Nothing is overwritten.
    """
    from monai_semiweak.data.layouts import MANIFEST_NAMES
    from monai_semiweak.data.layouts.draft import draft_manifest

    for taken in [out] if out else [folder / name for name in MANIFEST_NAMES]:
        if taken.exists():
            raise InputError(f"{taken} exists already. Edit it, or name a new file with --out.")
    out = out or folder / MANIFEST_NAMES[0]
    if out.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise InputError(f"{out} cannot be a manifest. Give a name that ends in .yaml or .json.")
    drafted = draft_manifest(folder)
    notes = "".join(f"- {note}\n" for note in drafted.notes)
    drafted.manifest.save(out, f"A draft: read it before training.\n{notes}")
    click.echo(f"{notes}Wrote {out}. Read it, then run: semiweak check {shlex.quote(str(out))}")
