import itertools
from pathlib import Path
from typing import Any

import click

from monai_semiweak.atomic import atomic
from monai_semiweak.errors import InputError


def _named_values(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, int]:
    classes: dict[str, int] = {}
    for item in given:
        name, _, text = (part.strip() for part in item.rpartition("="))
        value = click.INT(text, option, context) if name else None
        if value is None or name in classes or value in classes.values():
            raise click.BadParameter(f"write NAME=VALUE, with a name and a value for each class, not {item!r}")
        classes[name] = value
    return classes


@click.command()
@click.argument("predictions", type=click.Path(exists=True, path_type=Path))
@click.argument("truth", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--csv",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the scores.  [default: a new PREDICTIONS-scores.csv]",
)
@click.option("--overwrite", is_flag=True, help="Replace the --csv file if it exists.")
@click.option(
    "--class",
    "classes",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_named_values,
    help="A class; repeat for each.  [default: those of a dataset.json or manifest near TRUTH, else the files' values]",
)
@click.option("--ignore", multiple=True, type=int, metavar="VALUE", help="A value of the truth that means unannotated.")
@click.option("--slices", type=click.Choice(["all", "painted"]), help="Which of the truth's slices were annotated.")
@click.option(
    "--alignment",
    type=click.Choice(["index", "position"]),
    help="How a truth fits a prediction of its size that lies elsewhere: voxel by voxel, or by position.",
)
@click.option("--tolerance", type=click.FloatRange(0), default=1.0, help="The surface Dice's tolerance, in mm.")
def evaluate(predictions: Path, truth: Path, csv: Path | None, overwrite: bool, **options: Any) -> None:
    """Score PREDICTIONS against TRUTH. Each is a label file or a folder of them, paired by name."""
    from monai_semiweak.engine import evaluation
    from monai_semiweak.engine.score_table import score_table

    if csv and csv.exists() and not overwrite:
        raise InputError(f"{csv} exists. Choose another --csv, or add --overwrite.")
    result = evaluation.evaluate(predictions, truth, **options)
    click.echo(score_table(result))
    content = result.to_csv().encode("utf-8-sig")  # Excel needs the mark to read accents
    csv = csv or _free_path(predictions, content)
    with atomic(csv) as partial:
        partial.write_bytes(content)
    click.echo(f"Scores: {csv}", err=True)


def _free_path(predictions: Path, content: bytes) -> Path:
    """Beside the predictions: the first name that is unused, or that holds these very scores."""
    from monai_semiweak.data.formats import split_ending

    beside = predictions if predictions.name not in ("", "..") else predictions.resolve()
    numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (beside.parent / f"{split_ending(beside)[0]}-scores{number}.csv" for number in numbers)
    return next(path for path in paths if not path.exists() or (path.is_file() and path.read_bytes() == content))
