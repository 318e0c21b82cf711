from pathlib import Path

import click


@click.command()
@click.argument("run", type=Path)
@click.argument("images", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=Path, metavar="DIR", help="The folder for the label files.")
@click.option("--seg-nrrd", is_flag=True, help="Write 3D Slicer segmentations, with names and colours.")
@click.option("--dicom-seg", is_flag=True, help="Write DICOM SEG for the scans that came as DICOM.")
@click.option("--overwrite", is_flag=True, help="Replace earlier predictions in DIR, but none that was corrected.")
@click.option("--device", metavar="NAME", help="cpu, cuda or cuda:N; CUDA when present.")
def predict(
    run: Path, images: Path, out: Path, seg_nrrd: bool, dicom_seg: bool, overwrite: bool, device: str | None
) -> None:
    """Segment IMAGES, a file or a folder, with the bundle RUN.

    Only the bundle's plan and weights are read. Its configs, which are code, are not run.
    """
    from monai_semiweak.bundle import FolderPredictor, load_model, scans_for

    model = load_model(run, device)
    FolderPredictor(
        model, scans_for(model, images), out, overwrite=overwrite, seg_nrrd=seg_nrrd, dicom_seg=dicom_seg
    ).run()
