"""Draws the pictures of transforms.md by running the configs in transforms/ on phantoms."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from monai.bundle import ConfigParser
from monai.transforms import Compose, LoadImaged, Spacing
from monai.utils import set_determinism
from PIL import Image

from monai_semiweak.data.phantoms import write_phantoms
from monai_semiweak.transforms import KeepSlices

DOCS = Path(__file__).parent
IGNORE = 255
# The background, three classes, and unannotated voxels.
COLOURS = ListedColormap(
    [(0, 0, 0, 0), (0.9, 0.6, 0, 0.6), (0, 0.7, 0.45, 0.6), (0.85, 0.2, 0.2, 0.6), (0.2, 0.4, 1, 0.3)]
)


def phantom(kind: str) -> dict:
    with tempfile.TemporaryDirectory() as name:
        folder = write_phantoms(Path(name), kind, cases=1, seed=3)
        files = {"image": sorted(folder.glob("imagesTr/*")), "label": next(folder.glob("labelsTr/*"))}
        case = LoadImaged(list(files), ensure_channel_first=True)(files)
    return {key: value[..., 0] for key, value in case.items()} if kind == "em" else case


def run(config: str, step: str, case: dict, **overrides: object) -> dict:
    parser = ConfigParser()
    parser.read_config(DOCS.parent / "transforms" / f"{config}.yaml")
    parser.update(overrides)
    transforms = Compose([parser.get_parsed_content(step)]).flatten().transforms
    return Compose([transform for transform in transforms if not isinstance(transform, LoadImaged)])(case)


def draw(name: str, panels: dict[str, dict], across: int = 2) -> None:
    """Of a volume, shows the slice across this axis with the most structure, or else the one shown last."""
    figure, axes = plt.subplots(1, len(panels), figsize=(2.3 * len(panels), 2.5), layout="constrained")
    shown = 0
    for ax, (title, case) in zip(axes, panels.items()):
        image, label = (np.moveaxis(np.atleast_3d(case[key][0].numpy()), across, 0) for key in ("image", "label"))
        structures = ((label > 0) & (label != IGNORE)).sum((1, 2))
        shown = structures.argmax() if structures.any() else shown
        width, height = np.delete(case["image"].pixdim.numpy(), across)
        style = {"interpolation": "nearest", "aspect": height / width}
        ax.imshow(image[shown].T, cmap="gray", **style)
        ax.imshow(label[shown].T.clip(max=4), cmap=COLOURS, vmin=0, vmax=4, **style)
        ax.set_title(title, fontsize=9)
        ax.set_axis_off()
    figure.canvas.draw()
    picture = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
    picture.quantize(96, Image.Quantize.MAXCOVERAGE).save(DOCS / "images" / f"transforms_{name}.png", optimize=True)


def main() -> None:
    set_determinism(5)
    acquired = phantom("oct")
    draw("oct", {"As acquired": acquired, "preprocessing": run("oct", "preprocessing", acquired)})

    brain = phantom("brain")
    brain["label"] = KeepSlices([13, 17, 21, 27], ignore_value=IGNORE)(brain["label"])
    coarse = run("brain_mri", "preprocessing", brain, pixdim=[4, 4, 8])
    stock = {"image": Spacing((4, 4, 8))(brain["image"]), "label": Spacing((4, 4, 8), mode="nearest")(brain["label"])}
    patch = run("brain_mri", "augmentation", coarse, patch_size=[48, 48, 16], **{"augmentation::prob": 1})
    panels = {"Four annotated slices": brain, "MONAI's Spacing": stock, "preprocessing": coarse, "augmentation": patch}
    draw("brain_mri", panels, across=1)

    tile = phantom("em")
    padded = run("em", "preprocessing", tile, patch_size=[160, 160])
    patch = run("em", "augmentation", padded, patch_size=[160, 160])
    draw("em", {"A tile": tile, "preprocessing": padded, "augmentation": patch})

    normalised = run("em", "preprocessing", tile, patch_size=[128, 128])
    views = run("weak_strong", "views", normalised)
    panels = {key: {"image": views[key], "label": 0 * views["label"]} for key in ("image", "image_strong", "image_cut")}
    draw(
        "weak_strong",
        {"Before": normalised, **panels, "label on image_strong": {**views, "image": views["image_strong"]}},
    )


if __name__ == "__main__":
    main()
