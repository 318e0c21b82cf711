"""What a new run takes over from the bundle of `--init`."""

from collections.abc import Sequence
from dataclasses import replace

from monai_semiweak.data.patches.preprocessing import Preprocessing
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.planning.intensities import suits
from monai_semiweak.engine.planning.symmetry import mirroring
from monai_semiweak.errors import InputError

# A spacing this many times the planner's would blur the new data's thinnest class.
TOO_COARSE = 1.5


def taking_over(plan: Plan, source: Plan) -> Plan:
    """Weights are of most use in their own network, on images prepared as theirs were, unless that hides something."""
    if len(source.channels) != len(plan.channels):
        raise InputError(
            f"the --init bundle takes {len(source.channels)} channels, but the data has {len(plan.channels)}"
        )
    kept = source.model_dump(
        include={"encoder": True, "sampling": True, "strong": True, "inference": {"window", "turns"}}
    )
    kept["network"], kept["sampling"]["mask_share"] = (
        source.network.with_head(plan.network.head),
        plan.sampling.mask_share,
    )
    kept["preprocessing"] = vars(_preprocessing(source.preprocessing, plan.preprocessing))
    # Mirroring that suited the old data may confuse the new. Axes can be matched only if both order them alike.
    alike = all(
        getattr(source.preprocessing, name) == getattr(plan.preprocessing, name)
        for name in ("orientation", "thick_axis_first")
    )
    safe = [axis + 3 - plan.spatial_dims for axis in plan.sampling.geometry.mirror_axes] if alike else []
    plan = plan.changed(kept).changed(mirroring(safe, source.spatial_dims))
    rotation = min(plan.sampling.geometry.rotation, source.sampling.geometry.rotation)
    return plan.changed({"sampling": {"geometry": {"rotation": rotation}}})


def check_channel_order(trained: Sequence[str], given: Sequence[str]) -> None:
    known = [name.casefold() for name in trained]
    if any(name.casefold() != own and name.casefold() in known for name, own in zip(given, known)):
        raise InputError(
            f"the model takes the channels {', '.join(trained)} in that order, but the data has {', '.join(given)}. "
            "Put the data's channels, and their files, in the model's order"
        )


def _preprocessing(old: Preprocessing, new: Preprocessing) -> Preprocessing:
    normalisation = tuple(
        own if suits(own, fresh) else fresh for own, fresh in zip(old.normalisation, new.normalisation)
    )
    finest = min(filter(None, new.spacing))
    shrink = min(finest / min(filter(None, old.spacing), default=finest), 1)
    spacing = tuple(value and value * shrink for value in old.spacing) if shrink * TOO_COARSE < 1 else old.spacing
    return replace(old, normalisation=normalisation, spacing=spacing)  # type: ignore[arg-type]
