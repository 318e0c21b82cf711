"""The configs and scripts of a bundle that needs only MONAI."""

import json
import re
from pathlib import Path

from monai_semiweak.bundle import standalone
from monai_semiweak.bundle.configs import (
    OURS,
    SCRIPTS,
    Config,
    component,
    network_def,
    pipeline,
    references,
    training,
)
from monai_semiweak.bundle.guard import guard, require_plan
from monai_semiweak.bundle.scripts import scripts_for
from monai_semiweak.data.patches.flattening import Flattening
from monai_semiweak.engine.inference.frozen_network import freeze
from monai_semiweak.engine.inference.transforms import Preprocessd, RemoveStraysd, RestoreLabelsd, VolumeInferer
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.weights import load_weights
from monai_semiweak.networks import Encoder, registry, with_prototypes

PARTS = (
    *(guard, require_plan, load_weights, freeze, Encoder, with_prototypes, *registry.OURS.values()),
    *(Preprocessd, VolumeInferer, RestoreLabelsd, RemoveStraysd),
    *(standalone.list_scans, standalone.require_scans, standalone.as_shown, standalone.SaveLabelsd),
)
HEADER = {
    "imports": ["$import os", "$import sys", "$import traceback"],
    # The folder of the config that MONAI is running, since a config has no `__file__`.
    "bundle_root": (
        "$next((str(workflow.config_root_path.resolve().parent) for frame, _ in traceback.walk_stack(None) "
        "if isinstance(workflow := frame.f_locals.get('self'), monai.bundle.ConfigWorkflow)), '.')"
    ),
    # Another bundle's scripts may have been imported before.
    "find_scripts": [
        "$sys.path.insert(0, os.path.abspath(@bundle_root))",
        "$[sys.modules.pop(name) for name, module in list(sys.modules.items()) if name.split('.')[0] == 'scripts' "
        "and not str(module.__file__).startswith(os.path.abspath(@bundle_root) + os.sep)]",
    ],
}


def standalone_configs(plan: Plan, checksum: str) -> dict[str, Config]:
    network = {"network_def": network_def(plan, SCRIPTS) | {"_requires_": "@find_scripts"}}
    header = HEADER | {"plan_checksum": checksum}
    preparation = component(
        f"{OURS}.prepare", config_name="train.json", bundle="@bundle_root", checksum="@plan_checksum"
    )
    # Only `run` needs our package, so that `monai.bundle.load` does without.
    running = {"initialize": ["@find_scripts"], "run": [preparation, "$@train::trainer()"]}
    return {
        "inference.json": header | _inference(plan) | network,
        "train.json": header | training(plan) | running | network,
    }


def standalone_scripts(plan: Plan, configs: dict[str, Config]) -> dict[Path, str]:
    used = set(re.findall(rf'"{SCRIPTS}\.(\w+)"', json.dumps(configs)))
    flattening = [Flattening.__module__] * (plan.preprocessing.flatten_axis is not None)
    return scripts_for([part for part in PARTS if part.__name__ in used], flattening)


def _inference(plan: Plan) -> Config:
    load, channels = component("LoadImaged", keys="image", ensure_channel_first=True), len(plan.channels)
    if plan.spatial_dims == 2:
        converter = component(f"{SCRIPTS}.as_shown", _mode_="callable", num_channels=channels)
        load["reader"] = component("PILReader", converter=converter)
    values = list(plan.classes.values)
    save = component(f"{SCRIPTS}.SaveLabelsd", keys="pred", values=values, **references("output_dir", "overwrite"))
    weights = "$os.path.join(@bundle_root, 'models', 'model.pt')"
    trained = component(f"{SCRIPTS}.load_weights", network="@network_def", path=weights)
    return {
        "dataset_dir": None,
        "output_dir": "predictions",
        "overwrite": False,
        "device": "$torch.device('cuda' if torch.cuda.is_available() else 'cpu')",
        **pipeline(plan, SCRIPTS, load, save),
        "network": component(f"{SCRIPTS}.freeze", network=trained, device="@device"),
        "datalist": component(f"{SCRIPTS}.list_scans", path="@dataset_dir", num_channels=channels),
        "dataset": component("monai.data.Dataset", data="@datalist", transform="@preprocessing"),
        "dataloader": component("DataLoader", dataset="@dataset", batch_size=1),
        "handlers": [],
        "evaluator": component(
            "SupervisedEvaluator",
            val_data_loader="@dataloader",
            val_handlers="@handlers",
            **references("device", "network", "inferer", "postprocessing"),
        ),
        "initialize": [
            "@find_scripts",
            component(f"{SCRIPTS}.guard", config_name="inference.json"),
            component(f"{SCRIPTS}.require_plan", bundle="@bundle_root", checksum="@plan_checksum"),
        ],
        "run": [component(f"{SCRIPTS}.require_scans", scans="@datalist"), "$@evaluator.run()"],
    }
