from pathlib import Path

import click


@click.command()
@click.argument("run", type=Path)
@click.option("--out", required=True, type=Path, metavar="PATH", help="A new folder, or a .zip file.")
def export(run: Path, out: Path) -> None:
    """Copy RUN for a colleague, who needs only MONAI to use it. It holds no images, case names or local paths."""
    from monai_semiweak.bundle import export_bundle

    export_bundle(run, out)
    click.echo(f"Wrote {out}: the weights, configs, scripts and a card. Class and channel names are in it.")
