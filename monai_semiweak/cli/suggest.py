from pathlib import Path

import click


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--count", type=click.IntRange(1), default=12, help="How many slices.")
@click.option("--model", type=Path, metavar="BUNDLE", help="The model whose uncertainty counts.")
@click.option("--strategy", metavar="NAME", help="uncertainty (with a model), diversity (without) or random.")
@click.option("--axis", type=click.Choice("ijk"), help="By default that of thick slices, or else k.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--sheet", type=Path, default="suggestions.png", help="Where the picture goes.")
@click.option("--no-sheet", is_flag=True, help="Draw no picture.")
@click.option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps; CUDA when present.")
def suggest(
    data: Path,
    count: int,
    model: Path | None,
    strategy: str | None,
    axis: str | None,
    seed: int,
    sheet: Path,
    no_sheet: bool,
    device: str | None,
) -> None:
    """List the slices that are most worth annotating next, and draw them.

    DATA is a dataset, whose annotated slices are taken into account, or a plain folder of scans. Masks in a plain
    folder count only after semiweak draft.
    """
    from monai_semiweak import active, bundle
    from monai_semiweak.active import report
    from monai_semiweak.data.checks.contact_sheet import refuse_to_overwrite

    if not no_sheet:
        refuse_to_overwrite(sheet)
    judge = bundle.load_model(model, device) if model else None
    dataset = active.open_pool(data, judge)
    along = "ijk".index(axis) if axis else None
    suggestions = active.suggest(dataset.cases, count, judge, strategy=strategy, axis=along, seed=seed)
    if not suggestions:
        click.echo("Every slice is annotated.")
        return
    click.echo(report.table(suggestions))
    click.echo("In a viewer, go by the position: 3D Slicer may count a scan's slices from the other end.")
    if not no_sheet:
        click.echo(f"Contact sheet (the first {report.draw(suggestions, dataset, sheet)}): {sheet}")
