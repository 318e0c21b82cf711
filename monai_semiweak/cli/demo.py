import itertools
from pathlib import Path

import click

from monai_semiweak.errors import InputError

NOTE = "Trained on generated phantoms. Its scores say nothing about real scans."


@click.command()
@click.option("--out", type=Path, metavar="DIR", help="A new folder; semiweak_demo by default.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=0.75, metavar="N", help="Training time.")
def demo(out: Path | None, minutes: float) -> None:
    """Make phantoms, train on twelve of their slices, and segment unseen ones."""
    from monai_semiweak.bundle import FolderPredictor, load_model, scans_for, train
    from monai_semiweak.data.formats import read_labels, read_scan
    from monai_semiweak.data.phantoms import write_phantoms
    from monai_semiweak.engine.metrics import confusion, mean_dice

    names = (Path("semiweak_demo" + (f"_{n}" if n > 1 else "")) for n in itertools.count(1))
    out = out or next(name for name in names if not name.exists())
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty; choose a new folder")
    data = write_phantoms(out / "data", "organs", cases=16, test_cases=6, slices=12)
    run = train(data, out / "run", minutes=minutes, encoder="none", changes={"note": NOTE}).folder

    model = load_model(run.root)
    classes, scans, counts = model.plan.classes, scans_for(model, data / "imagesTs"), []
    for paths, file in zip(scans.values(), FolderPredictor(model, scans, out / "predictions").run()):
        scan = read_scan(paths)
        predicted, truth = (read_labels(path, scan, classes) for path in (file, data / "labelsTs" / file.name))
        counts.append(confusion(predicted, truth, len(classes)))
    click.echo(f"\nDice on {len(counts)} unseen phantoms: {100 * mean_dice(counts, classes.foreground):.1f}")
    click.echo(f"Report: {run.report.resolve()}")
