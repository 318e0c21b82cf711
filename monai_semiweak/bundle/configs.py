"""A plan as MONAI's configs, under the keys that the model zoo uses."""

from collections.abc import Mapping
from typing import Any

from monai_semiweak.engine.plan import Plan
from monai_semiweak.networks import registry as networks
from monai_semiweak.registry import Registry, import_path
from monai_semiweak.transforms import registry as transforms

Config = dict[str, Any]

OURS, OUR_NETWORKS, SCRIPTS = "monai_semiweak.bundle", "monai_semiweak.networks", "scripts"
OUTPUT_OPTIONS = ("overwrite", "seg_nrrd", "dicom_seg", "probabilities")
# The parts of each config that restate the plan.
PLANNED = {
    "inference.json": ("network_def", "preprocessing", "inferer", "postprocessing"),
    "train.json": ("network_def", "method", "method_options", "dice_weight", "train::preprocessing"),
}


def inference_config(plan: Plan, checksum: str) -> Config:
    return _header(checksum) | {
        "dataset_dir": None,
        "output_dir": "predictions",
        **dict.fromkeys(OUTPUT_OPTIONS, False),
        "device": "$semiweak.choose_device()",
        **pipeline(plan, OURS, component(f"{OURS}.ReadScand", keys="image")),
        "model": component(
            f"{OURS}.ConfiguredModel",
            bundle="@bundle_root",
            network="@network_def",
            **references("preprocessing", "inferer", "postprocessing", "device"),
        ),
        "dataset": "$semiweak.scans_for(@model, @dataset_dir) if @dataset_dir else {}",
        "evaluator": component(
            f"{OURS}.FolderPredictor",
            model="@model",
            scans="@dataset",
            **references("output_dir", *OUTPUT_OPTIONS),
        ),
        "initialize": [_preparation("inference.json")],
        "run": ["$semiweak.require_run(@bundle_root, dataset_dir=@dataset_dir)", "$@evaluator.run()"],
    }


def train_config(plan: Plan, checksum: str) -> Config:
    return (
        _header(checksum) | training(plan) | {"initialize": [_preparation("train.json")], "run": ["$@train::trainer()"]}
    )


def pipeline(plan: Plan, package: str, load: Config, *save: Config) -> Config:
    """From a file to its labels, with our own parts taken from `package`."""
    settings = plan.model_dump(mode="json")["preprocessing"] | {"volumes_only": plan.spatial_dims == 3}
    if plan.encoder:
        encoder = component(f"{_networks(package)}.Encoder", **plan.encoder.arguments(len(plan.channels)))
        stored = component(f"{package}.load_weights", network=encoder, path="$@bundle_root + '/models/encoder.pth'")
        settings["encoder"] = component(f"{package}.freeze", network=stored, device="@device")
    restore = [component(f"{package}.RestoreLabelsd", keys="pred")]
    if classes := plan.inference.one_piece:
        restore.append(component(f"{package}.RemoveStraysd", keys="pred", classes=list(classes)))
    return {
        "network_def": network_def(plan, package),
        "preprocessing": compose(load, component(f"{package}.Preprocessd", keys="image", **settings)),
        "inferer": component(f"{package}.VolumeInferer", **plan.inferer_arguments),
        "postprocessing": compose(*restore, *save),
    }


def training(plan: Plan) -> Config:
    choices = component(
        f"{OURS}.Choices.configured",
        network="@network_def",
        transforms="@train::preprocessing",
        handlers="@train::handlers",
        **references("method_options", "dice_weight"),
    )
    trainer = component(
        f"{OURS}.retrain",
        _mode_="callable",
        bundle="@bundle_root",
        dataset_dir="@train::dataset",
        max_epochs=None,
        choices=choices,
        **references("output_dir", "method", "changes", "steps", "minutes", "init", "resume", "device"),
    )
    return {
        **dict.fromkeys(("dataset_dir", "output_dir", "steps", "minutes", "init", "device")),
        "resume": False,
        "network_def": network_def(plan, OURS),
        "method": plan.method,
        "method_options": plan.method_options,
        "dice_weight": plan.dice_weight,
        "changes": {},
        "train": {
            "dataset": "@dataset_dir",
            "preprocessing": compose(*_with_targets(list(plan.transforms))),
            "handlers": [],
            "inferer": None,  # MONAI asks for the key. Training runs the network on whole patches.
            "trainer": trainer,
        },
    }


def network_def(plan: Plan, package: str) -> Config:
    network, package = plan.network, _networks(package)
    target = f"{package}.{network.name}" if network.is_ours else _target(network.name, networks.NETWORKS)
    definition = component(target, **network.all_arguments(plan.input_shape, len(plan.classes)))
    if network.head != "prototypes" or network.is_ours:
        return definition
    shape = list(plan.input_shape)
    return component(f"{package}.with_prototypes", network=definition, input_shape=shape, **network.prototypes)


def component(target: str, /, **arguments: Any) -> Config:
    return {"_target_": target, **arguments}


def compose(*steps: Config) -> Config:
    return component("Compose", transforms=list(steps))


def references(*keys: str) -> dict[str, str]:
    return {key: f"@{key}" for key in keys}


def _networks(package: str) -> str:
    return OUR_NETWORKS if package == OURS else package


def _header(checksum: str) -> Config:
    return {
        "imports": [f"$import {OURS} as semiweak"],
        "bundle_root": "$semiweak.running_bundle()",
        "plan_checksum": checksum,
    }


def _preparation(config_name: str) -> str:
    return f"$semiweak.prepare('{config_name}', @bundle_root, @plan_checksum)"


def _target(name: str, registry: Registry) -> str:
    """MONAI finds its own classes by name."""
    path = import_path(registry[name])
    return name if path.startswith("monai.") and path.endswith(f".{name}") else path


def _with_targets(definition: Any) -> Any:
    if isinstance(definition, Mapping):
        target = (
            {"_target_": _target(definition["_target_"], transforms.TRANSFORMS)} if "_target_" in definition else {}
        )
        return {key: _with_targets(value) for key, value in definition.items()} | target
    return list(map(_with_targets, definition)) if isinstance(definition, list) else definition


RUN_CONFIGS = {"inference.json": inference_config, "train.json": train_config}
