"""A copy of a run that is safe to hand on, and that predicts where only MONAI is installed."""

import shutil
import tempfile
from pathlib import Path

import torch

from monai_semiweak.atomic import write_text
from monai_semiweak.bundle.files import FINDINGS, TEMPLATES, write_configs, write_description
from monai_semiweak.bundle.guard import plan_checksum
from monai_semiweak.bundle.standalone_configs import standalone_configs, standalone_scripts
from monai_semiweak.engine.inference.loading import find_bundle, load_encoder, load_network, load_plan
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.weights import save_tensors, weights_of
from monai_semiweak.errors import InputError


def export_bundle(run: Path, out: Path) -> None:
    """To a new folder or `.zip`. It is written afresh from the plan and weights, so nothing else can slip in."""
    run = find_bundle(run)
    plan, network, encoder = load_plan(run), load_network(run), load_encoder(run)
    if out.exists():
        raise InputError(f"{out} exists; choose a new name")
    out.parent.mkdir(parents=True, exist_ok=True)
    zipped = out.suffix.lower() == ".zip"
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".partial-") as scratch:
        folder = RunFolder(Path(scratch) / (out.stem if zipped else out.name))
        for found in filter(None, (kind.load(run) for kind in FINDINGS.values())):
            found.save(folder.root)
        write_description(folder, plan, standalone=True)
        make_standalone(folder)
        save_tensors(weights_of(network), folder.weights)
        if encoder:
            save_tensors(weights_of(encoder, torch.float16), folder.encoder)
        write_text(folder.root / "LICENSE", TEMPLATES.get_template("LICENSE").render(plan=plan))
        # A licence has to travel with the weights.
        for licence in run.glob("LICENSE*"):
            shutil.copyfile(licence, folder.root / licence.name)
        made = shutil.make_archive(str(folder.root), "zip", scratch, folder.root.name) if zipped else folder.root
        Path(made).rename(out)


def make_standalone(folder: RunFolder) -> None:
    """Write the configs and scripts that follow from the folder's plan."""
    plan = load_plan(folder.root)
    configs = standalone_configs(plan, plan_checksum(folder.root))
    write_configs(folder, configs)
    for path, text in standalone_scripts(plan, configs).items():
        write_text(folder.root / path, text)
