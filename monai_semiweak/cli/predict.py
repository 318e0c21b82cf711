from pathlib import Path

import click


@click.command()
@click.argument("run", type=Path)
@click.argument("images", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=Path, metavar="DIR", help="The folder for the label files.")
@click.option("--seg-nrrd", is_flag=True, help="Write 3D Slicer segmentations, with names and colours.")
@click.option("--dicom-seg", is_flag=True, help="Write DICOM SEG for the scans that came as DICOM.")
@click.option("--probabilities", is_flag=True, help="Also write each class's probability, in DIR/probabilities.")
@click.option("--overwrite", is_flag=True, help="Replace earlier predictions in DIR, but none that was corrected.")
@click.option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps; CUDA when present.")
def predict(run: Path, images: Path, out: Path, device: str | None, **options: bool) -> None:
    """Segment IMAGES, a file or a folder, with RUN: a bundle, or a pretrained model such as cardiac_mri.

    DIR also gets cases.csv, with each structure's size, and review.html, which shows every case, worst first.

    Only the bundle's plan and weights are read. Its configs, which are code, are not run.
    """
    from monai_semiweak.engine.inference import prediction  # `bundle` would import MONAI

    prediction.predict(run, images, out, device=device, **options)
