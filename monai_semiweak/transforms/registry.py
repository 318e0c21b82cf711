"""The MONAI transforms that a plan can add to training's own augmentation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai import transforms
from monai.transforms.intensity import dictionary as intensity
from torch import Tensor

from monai_semiweak.errors import InputError
from monai_semiweak.registry import Registry
from monai_semiweak.transforms.cutout import RandCutOutd
from monai_semiweak.transforms.intensity import RandJitterd

MONAI = (
    *(name for name in intensity.__all__ if name.endswith("d") and name != "ComputeHoVerMapsd"),
    *("RandSimulateLowResolutiond", "RandSmoothFieldAdjustContrastd", "RandSmoothFieldAdjustIntensityd"),
    *("Compose", "OneOf", "RandomOrder", "SomeOf"),
)
TRANSFORMS = Registry[Callable[..., Callable]](
    "transform",
    {name: getattr(transforms, name) for name in MONAI} | {one.__name__: one for one in (RandCutOutd, RandJitterd)},
)
SPATIAL = ("monai.transforms.spatial", "monai.transforms.croppad", "monai_semiweak.transforms.sparse")


class ExtraTransforms:
    """Dictionary transforms, written as in a MONAI config, that change each patch's `image` and move nothing."""

    def __init__(self, definitions: Sequence[Mapping[str, Any]]) -> None:
        self.chain = transforms.Compose(_build(definitions))

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        self.chain.set_random_state(int(rng.integers(2**31)))
        changed = [self.chain({"image": image})["image"] for image in images]
        if any(one.shape != images.shape[1:] for one in changed):
            raise InputError("an extra transform changed a patch's shape, so it no longer fits its annotation")
        return torch.stack([one.as_subclass(Tensor) for one in changed]).to(images)


def _build(definition: Any) -> Any:
    if isinstance(definition, list | tuple):
        return [_build(one) for one in definition]
    if not isinstance(definition, Mapping) or "_target_" not in definition:
        return definition
    name, arguments = definition["_target_"], {key: _build(value) for key, value in definition.items()}
    del arguments["_target_"]
    builder = TRANSFORMS[name]
    if name not in MONAI and (builder.__module__.startswith(SPATIAL) or builder is transforms.RandSmoothDeformd):
        raise InputError(
            f"{builder.__name__} would move the image away from its annotation; set the plan's sampling.geometry"
        )
    try:
        transform = builder(**arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from error
    on_arrays = isinstance(transform, transforms.Transform) and not isinstance(transform, transforms.Compose)
    if getattr(transform, "keys", None if on_arrays else ("image",)) != ("image",):
        raise InputError(f"an extra transform must be a dictionary transform of the key 'image' alone, unlike {name}")
    return transform
