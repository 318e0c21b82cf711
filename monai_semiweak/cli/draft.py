import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from monai_semiweak.errors import InputError

_MEANINGS = {
    "--slices painted": "if only the slices that hold paint were outlined",
    "--slices all": "if every slice was, so that an empty one shows no structure",
    "--axis k": "if you drew on slices along the file's third axis, as is usual",
    "--axis j": "if along its second",
    "--axis i": "if along its first",
}


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--classes", metavar="A,B", help="The structures, in the order of their values; or A=1,B=4.")
@click.option(
    "--slices",
    type=click.Choice(["painted", "all"], case_sensitive=False),
    help="Whether only the slices with paint were outlined, or all of them.",
)
@click.option(
    "--boxes",
    type=click.Choice(["all", "some"], case_sensitive=False),
    help="Whether every structure has a box, so that the rest of a boxed image is background.",
)
@click.option("--update", is_flag=True, help="Take new scans, masks and corrections into the manifest.")
@click.option(
    "--corrections",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A folder of predictions, or a file, that someone has corrected. May be repeated.",
)
@click.option("--axis", type=click.Choice(["i", "j", "k"]), help="The axis of painted slices, if no mask shows it.")
@click.option("--priority", metavar="A,B", help="Where structures overlap, the one named first wins.")
@click.option("--spacing", metavar="X,Y,Z", help="Millimetres, for pictures. With Z, numbered ones are a volume.")
@click.option("--first-frame", type=click.Choice(["0", "1"]), help="What masks' names call a cine's first frame.")
@click.option(
    "--alignment",
    type=click.Choice(["index", "position"]),
    help="How a mask fits a scan of its size that lies elsewhere: voxel by voxel, or by position.",
)
@click.option("--out", type=click.Path(path_type=Path), show_default="FOLDER/manifest.yaml", help="The manifest.")
def draft(folder: Path, update: bool, out: Path | None, **answers: Any) -> None:
    """List a folder's scans and masks in a manifest, which the other commands read.

    Masks are paired with scans by name. On a terminal, it asks for what the files cannot tell. An existing manifest is
    changed only with --update, which keeps your edits.
    """
    from monai_semiweak.data.layouts import manifest_in
    from monai_semiweak.data.layouts.plain import Answers, draft_manifest

    file = out or manifest_in(folder) or folder / "manifest.yaml"
    if file.exists() and not update:
        raise InputError(f"{file} exists already. Add --update to take in new files, or name a new one with --out.")
    if file.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise InputError(f"{file} cannot be a manifest. Give a name that ends in .yaml or .json.")
    drafted = draft_manifest(folder, file, Answers(**answers, ask=_ask))
    try:
        drafted.save()
    except OSError as error:
        raise InputError(f"{file} cannot be written ({error.strerror}). Name another place with --out.") from error
    click.echo("\n".join([*drafted.notes, f"{'Updated' if drafted.before else 'Wrote'} {file}."]))
    if drafted.lacking:
        again = shlex.join(["semiweak", "draft", str(folder), *(["--out", str(out)] if out else []), "--update"])
        click.echo("Before you can train, say how the masks were drawn. Run one of these:")
        click.echo("\n".join(f"  {again} {option:<16}  # {_MEANINGS[option]}" for option in drafted.lacking))
    else:
        data = shlex.quote(str(out or folder))
        click.echo(f"To see the annotation on its scans, run: semiweak check {data}")
        click.echo(f"To train, run: semiweak train {data} --out RUN")


def _ask(question: str, choices: Sequence[str]) -> str:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return ""
    if choices:
        return click.prompt(question, type=click.Choice(list(choices), case_sensitive=False))
    return click.prompt(question, default="", show_default=False).strip()
