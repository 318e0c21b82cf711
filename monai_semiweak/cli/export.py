from pathlib import Path

import click


@click.command()
@click.argument("run", type=Path)
@click.option("--out", required=True, type=Path, metavar="PATH", help="A new folder, or a .zip file.")
def export(run: Path, out: Path) -> None:
    """Copy RUN for a colleague, without images, case names or local paths."""
    from monai_semiweak.bundle import export_bundle

    export_bundle(run, out)
    click.echo(f"Wrote {out}: the plan, the weights, configs and a card. Class and channel names are in it.")
