"""Writes a plan as a MONAI Bundle."""

import html
import json
import re
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, select_autoescape

from monai_semiweak import __version__
from monai_semiweak.atomic import write_text
from monai_semiweak.bundle.configs import RUN_CONFIGS, Config
from monai_semiweak.bundle.guard import plan_checksum
from monai_semiweak.engine.bundle_file import BundleFile
from monai_semiweak.engine.evaluation.accuracy import Accuracy
from monai_semiweak.engine.inference.notices import post_processing
from monai_semiweak.engine.inference.review.training_scans import TrainingScans
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.planning.amount import AnnotationAmount
from monai_semiweak.engine.run_folder import RunFolder

TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=select_autoescape(), keep_trailing_newline=True)
SCHEMA = "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"
FINDINGS: dict[str, type[BundleFile]] = {"scans": TrainingScans, "annotation": AnnotationAmount, "accuracy": Accuracy}
# What an exported bundle needs beside MONAI.
READERS = ("fire", "nibabel", "pillow", "pytorch-ignite", "scipy", "tqdm")


def write_bundle(folder: RunFolder, plan: Plan) -> None:
    """A run's files, but for the weights. Users' text goes only into the plan, the card and, inert, the metadata."""
    write_description(folder, plan, standalone=False)
    write_configs(folder, {name: config(plan, plan_checksum(folder.root)) for name, config in RUN_CONFIGS.items()})


def write_description(folder: RunFolder, plan: Plan, *, standalone: bool) -> None:
    """The plan, the metadata and the card."""
    plan.save(folder.plan)
    write_configs(folder, {"metadata.json": _metadata(plan, standalone)})
    write_text(folder.plan.with_name("logging.conf"), TEMPLATES.get_template("logging.conf").render())
    card = TEMPLATES.get_template("card.md").render(
        plan=plan,
        version=__version__,
        standalone=standalone,
        post_processing=post_processing(plan),
        **{name: kind.load(folder.root) for name, kind in FINDINGS.items()},
    )
    write_text(folder.card, card)


def write_configs(folder: RunFolder, configs: dict[str, Config]) -> None:
    for name, config in configs.items():
        # A list of numbers reads better on one line.
        text = re.sub(
            r"\[[-+.,\deEnul\s]*\n\s*\]", lambda found: json.dumps(json.loads(found[0])), json.dumps(config, indent=2)
        )
        write_text(folder.plan.with_name(name), text + "\n")


def inert(text: str) -> str:
    """MONAI takes a string that starts with one of these for code or a reference, in metadata too."""
    return f" {text}" if text.startswith(("$", "@", "%")) else text


def _plain(text: str) -> str:
    """Markdown that shows the text as it is: no tag, link, image, formula or new table cell."""
    return re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))


TEMPLATES.filters["plain"] = _plain


def _metadata(plan: Plan, standalone: bool) -> dict[str, Any]:
    required = {name: version(name) for name in READERS} if standalone else {"monai_semiweak": __version__}

    features = [f"encoder feature {number + 1}" for number in range(plan.features)]

    def tensor(kind: str, names: tuple[str, ...]) -> dict[str, Any]:
        return {
            "type": "image",
            "format": kind,
            "num_channels": len(names),
            "spatial_shape": list(plan.sampling.patch),
            "dtype": "float32",
            "value_range": [],
            "is_patch_data": True,
            "channel_def": {str(number): inert(name) for number, name in enumerate(names)},
        }

    return {
        "schema": SCHEMA,
        "version": "1.0.0",
        "changelog": {"1.0.0": f"Trained with monai_semiweak {__version__}"},
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": required,
        "task": "Segmentation",
        "description": inert(plan.note or f"A {plan.spatial_dims}D model trained with the method {plan.method}."),
        "authors": "Not stated",
        "copyright": "Not stated",
        "intended_use": "Research only",
        "network_data_format": {
            "inputs": {"image": tensor("magnitude", (*plan.channels, *features)) | {"modality": "n/a"}},
            "outputs": {"pred": tensor("segmentation", plan.classes.names)},
        },
    }
