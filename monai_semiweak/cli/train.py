from pathlib import Path
from typing import Any

import click

SHARE = click.FloatRange(0, 1, max_open=True)


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=Path, metavar="RUN", help="A new folder for the bundle.")
@click.option("--method", metavar="NAME", help="auto (the default), supervised, con2r, ...; a wrong name lists all.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), metavar="N", help="Training time; 10 by default.")
@click.option("--steps", type=click.IntRange(1), metavar="N", help="Steps of all stages, for repeatable weights.")
@click.option("--seed", type=click.IntRange(0), metavar="S", help="0 by default.")
@click.option("--resume", is_flag=True, help="Go on from the last checkpoint, or extend a finished run.")
@click.option("--folds", type=click.IntRange(2), metavar="K", help="Estimate the accuracy, in half the budget; try 3.")
@click.option(
    "--holdout", type=SHARE, metavar="SHARE", help="Keep these annotated patients out, and report their Dice."
)
@click.option("--validation", type=SHARE, metavar="SHARE", help="Keep these out to choose the best checkpoint.")
@click.option("--dims", type=click.IntRange(2, 3), metavar="N", help="2 or 3, for a network on slices or on volumes.")
@click.option("--network", metavar="NAME", help="Such as SegResNet, DynUNet or UNet, instead of our small U-Net.")
@click.option("--encoder", metavar="NAME|FOLDER|none", help="A pretrained encoder. By default DINOv2, where it helps.")
@click.option("--prompt-model", metavar="NAME|FOLDER|none", help="What outlines boxes and points; SAM 2.1 by default.")
@click.option("--init", type=Path, metavar="BUNDLE", help="Fine-tune this bundle, for the same classes or others.")
@click.option("--preset", metavar="NAME", help="The thesis's exact settings, such as con2r_brats.")
@click.option("--plan", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Run this plan.json.")
@click.option("--plan-only", is_flag=True, help="Stop after writing RUN/configs/plan.json, to edit it.")
@click.option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps; CUDA when present.")
def train(data: Path, out: Path, **options: Any) -> None:
    """Train a model on DATA, a folder with a dataset.json or a manifest.

    On several GPUs: torchrun --nproc-per-node gpu --no-python semiweak train ...
    """
    from monai_semiweak import bundle

    bundle.train(data, out, **options)
