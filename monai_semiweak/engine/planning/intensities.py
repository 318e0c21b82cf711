"""How each channel's intensities are brought to one scale."""

from collections.abc import Sequence

import numpy as np

from monai_semiweak.data.dataset import Dataset
from monai_semiweak.data.patches.preprocessing import NAMED_SCALES, Normalisation, in_hounsfield_units
from monai_semiweak.engine.planning.fingerprint import Fingerprint, best_annotated

AIR = -1000
# A scan that spans less of a window than this would be a constant in it.
LEAST_CONTRAST = 0.02
# A window this many times wider than the planner's would flatten the contrast within soft tissue.
TOO_WIDE = 4


def normalisations(dataset: Dataset, cases: Sequence[Fingerprint]) -> tuple[Normalisation, ...]:
    return tuple(_normalisation(dataset, channel, cases) for channel in range(len(dataset.channels)))


def suits(old: Normalisation, new: Normalisation) -> bool:
    """Whether a model's normalisation shows the data for which the planner would choose `new`."""
    windowed = [one.kind in ("fixed", "mixed") for one in (old, new)]
    if not any(windowed):
        return True
    low, high = new.window
    margin = (high - low) / 4  # The structures take up the middle half of a window.
    covers = old.window[0] <= low + margin and high - margin <= old.window[1]
    return old.kind == new.kind and covers and old.window[1] - old.window[0] <= TOO_WIDE * (high - low)


def _normalisation(dataset: Dataset, channel: int, cases: Sequence[Fingerprint]) -> Normalisation:
    for kind, name in NAMED_SCALES.items():
        if dataset.channels[channel].casefold() == name:
            return Normalisation(kind)
    samples = [case.intensities[channel].astype(np.float32) for case in cases]
    # Air gives CT away, whatever the channel is called.
    if dataset.channels[channel].casefold() == "ct" or any(np.mean(abs(one - AIR) < 50) > 0.1 for one in samples):
        scans = [case for case, sample in zip(cases, samples) if in_hounsfield_units(sample)]
        window = _window(dataset, channel, scans or cases)
        if 0 < len(scans) < len(cases):
            return Normalisation("mixed", window)
        if all(np.ptp(one.clip(*window)) >= min(LEAST_CONTRAST * np.ptp(window), np.ptp(one) / 2) for one in samples):
            return Normalisation("fixed", window)
    masked = np.median([np.mean(sample == 0) for sample in samples]) > 0.4
    return Normalisation("nonzero" if masked else "zscore")


def _window(dataset: Dataset, channel: int, cases: Sequence[Fingerprint]) -> tuple[float, float]:
    """Every class's own values, however rare it is, and a margin in which what surrounds them stays visible."""
    by_class = best_annotated(cases, dataset.classes.foreground).values()
    marked = [np.concatenate([one.intensities[channel] for one in structures]) for structures in by_class]
    marked = [values for values in marked if len(values)] or [case.intensities[channel] for case in cases]
    ranges = np.array([np.percentile(values, [0.5, 99.5]) for values in marked])
    low, high = ranges.min(), ranges.max()
    margin = (high - low) / 2 or 100
    return float(low - margin), float(high + margin)
