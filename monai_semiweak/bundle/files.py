"""Writes a plan as a MONAI Bundle."""

import html
import json
import re
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, select_autoescape

from monai_semiweak import __version__
from monai_semiweak.atomic import write_text
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.run_folder import RunFolder

TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=select_autoescape(), keep_trailing_newline=True)
SCHEMA = "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"


def write_bundle(folder: RunFolder, plan: Plan) -> None:
    """Everything but the weights. Users' text goes only into the plan, the card and, made inert, the metadata."""
    network = {
        "_target_": f"monai_semiweak.networks.{plan.network.name}",
        **plan.network.all_arguments(plan.input_shape, len(plan.classes)),
    }
    for name in ("inference.json", "train.json", "logging.conf"):
        write_text(folder.plan.with_name(name), TEMPLATES.get_template(name).render(network=network))
    write_text(folder.plan.with_name("metadata.json"), json.dumps(_metadata(plan), indent=2) + "\n")
    write_text(folder.card, TEMPLATES.get_template("card.md").render(plan=plan, version=__version__))
    plan.save(folder.plan)


def inert(text: str) -> str:
    """MONAI takes a string that starts with one of these for code or a reference, in metadata too."""
    return f" {text}" if text.startswith(("$", "@", "%")) else text


def _plain(text: str) -> str:
    """Markdown that shows the text as it is: no tag, link, image, formula or new table cell."""
    return re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))


TEMPLATES.filters["plain"] = _plain


def _metadata(plan: Plan) -> dict[str, Any]:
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
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": {"monai_semiweak": __version__},
        "task": "Segmentation",
        "description": inert(plan.note or f"A {plan.spatial_dims}D model trained with the method {plan.method}."),
        "authors": "Not stated",
        "copyright": "Not stated",
        "intended_use": "Research only",
        "network_data_format": {
            "inputs": {"image": tensor("magnitude", plan.channels) | {"modality": "n/a"}},
            "outputs": {"pred": tensor("segmentation", plan.classes.names)},
        },
    }
