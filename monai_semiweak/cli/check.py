from pathlib import Path

import click


@click.command()
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--sheet", type=click.Path(path_type=Path), default="contact_sheet.png", help="Where the picture goes.")
@click.option("--no-sheet", is_flag=True, help="Draw no picture.")
def check(data: Path, sheet: Path, no_sheet: bool) -> None:
    """Find every problem in a dataset, and show what it teaches.

    DATA is a manifest, or a folder with one, with a dataset.json or in BraTS's layout. The contact sheet shows
    annotations over their images; it replaces an earlier sheet, but no other file.
    """
    from monai_semiweak.data.checks import check_dataset
    from monai_semiweak.data.layouts import open_dataset

    dataset = open_dataset(data)
    if not no_sheet:
        from monai_semiweak.data.checks.contact_sheet import refuse_to_overwrite, tiles_of, write_contact_sheet

        refuse_to_overwrite(sheet)
    checked = check_dataset(dataset, None if no_sheet else tiles_of)
    click.echo(checked.summary)
    for warning in checked.warnings:
        click.echo(f"Note: {warning}")
    click.echo("No problems found.")
    if not no_sheet:
        tiles = [tile for tiles in checked.descriptions.values() for tile in tiles]
        try:
            shown = write_contact_sheet(tiles, dataset.classes, sheet)
        except OSError as error:
            cause = error.strerror or error
            click.echo(f"The picture could not go to {sheet.absolute()} ({cause}). Name another place with --sheet.")
        else:
            click.echo(f"See that the annotation sits where it should, on {shown} of {len(tiles)} slices: {sheet}")
