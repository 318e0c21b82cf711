from pathlib import Path
from typing import Any

import click

_NOUNS = {"mask": "masks", "scribble": "scribbles", "box": "boxes", "point": "points", "image": "image-level labels"}


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new folder for the manifest and labels.")
@click.option("--slices", type=click.IntRange(1), help="Budget: this many slices, or 2D images.")
@click.option("--cases", type=click.IntRange(1), help="Budget: this many whole cases.")
@click.option("--acr", type=click.FloatRange(1), help="Budget: one in this many (the Annotation Compression Ratio).")
@click.option("--strongest", type=click.Choice(list(_NOUNS)), default="mask", help="The kind that the budget buys.")
@click.option(
    "--weak",
    multiple=True,
    metavar="KINDS",
    help="Kinds to spread evenly over the rest, with commas between: scribble, box, point, image, unlabelled. "
    "'mixed' is the last four.",
)
@click.option("--in-3d", is_flag=True, help="Annotate each volume as a whole, not slice by slice.")
@click.option(
    "--axis", type=click.Choice(["i", "j", "k"]), help="The axis to slice across.  [default: k, or the coarse one]"
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, help="With one seed, smaller budgets are part of larger ones."
)
def simulate(data: Path, out: Path, weak: tuple[str, ...], axis: str | None, **options: Any) -> None:
    """Make a weakly annotated dataset from the densely labelled DATA.

    \b
    semiweak simulate DATA --out DIR --slices 24
    semiweak simulate DATA --out DIR --acr 8 --weak mixed
    semiweak simulate DATA --out DIR --weak box
    """
    from monai_semiweak.data.simulate import Recipe, weak_kinds
    from monai_semiweak.data.simulate.folder import write_simulated
    from monai_semiweak.data.simulate.recipe import count_kinds

    kinds = weak_kinds(" ".join(weak))
    tasks = write_simulated(data, out, Recipe(weak=kinds, axis="ijk".index(axis) if axis else None, **options))
    counts = count_kinds(tasks)
    click.echo(f"{out}: {sum(map(bool, tasks.values()))} of {len(tasks)} training cases have annotation")
    for kind, noun in _NOUNS.items():
        for whole, units in ((False, "slice(s) or 2D image(s)"), (True, "whole case(s)")):
            if counts[kind, whole]:
                click.echo(f"  {noun} on {counts[kind, whole]:,} {units}")
