from pathlib import Path

import click

MINUTES = 2


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=Path, metavar="DIR", help="A new or empty folder for the label files.")
@click.option("--model", type=Path, metavar="BUNDLE", help="Compare voxels by this model's features too.")
@click.option(
    "--minutes",
    type=click.FloatRange(0),
    metavar="N",
    help=f"Time to learn from all cases' slices; {MINUTES} without --model.",
)
@click.option("--seg-nrrd", is_flag=True, help="Write 3D Slicer segmentations, with names and colours.")
@click.option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps; CUDA when present.")
def propagate(
    data: Path, out: Path, model: Path | None, minutes: float | None, seg_nrrd: bool, device: str | None
) -> None:
    """Carry the annotated slices of each case in DATA through its volume.

    The results are model-labelled: drafts to correct, not annotation.
    """
    from monai_semiweak import active, bundle
    from monai_semiweak.data.layouts import open_dataset

    lender = bundle.load_model(model, device) if model else None
    minutes = MINUTES if minutes is None and not model else minutes
    training = {"minutes": minutes, "device": device} if minutes else {}
    files = active.propagate_dataset(open_dataset(data), out, lender, seg_nrrd=seg_nrrd, **training)
    click.echo(f"Wrote {len(files)} model-labelled file{'s' * (len(files) != 1)} to {out}")
