"""Seeded splits into training, validation and test patients (the thesis's section 5.3.2)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from monai_semiweak.data.classes_by_slice import survey
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.errors import InputError

_TRAINING, _VALIDATION, _TEST = _PARTS = range(3)
_ATTEMPTS = 200


def split_by_patient(
    dataset: Dataset, *, validation: float | int, test: float | int, seed: int
) -> tuple[Dataset, tuple[Case, ...]]:
    """The dataset with validation cases set aside, and the test cases. Each part is sorted by name.

    An int is a number of patients. A float is a share of the annotated patients, and at least one unless it is 0.
    Each part gets every class as far as the data allows, training first. Unlabelled cases cannot be scored: they are
    trained on, or dropped if their patient is held out. Validation cases that the dataset already names stay, and
    no more are drawn.
    """
    cases = sorted(dataset.cases, key=lambda case: case.name)
    if not validation and not test:
        return replace(dataset, cases=tuple(cases)), ()
    held = {case.name: contents.classes for case, contents in zip(cases, survey(cases))}
    shown: dict[str, np.ndarray] = {}
    for case in cases:
        if held[case.name].any():
            shown[case.patient] = held[case.name] | shown.get(case.patient, False)
    patients = sorted(shown)
    sizes = [0 if dataset.validation else _size("validation", validation, len(patients))]
    sizes.append(_size("test", test, len(patients)))
    if sum(sizes) >= len(patients):
        raise InputError(
            f"holding out {sizes[0]} for validation and {sizes[1]} for testing leaves none of the {len(patients)} "
            "annotated patients to train on. Hold out fewer, or annotate more patients."
        )
    classes = np.array([shown[patient] for patient in patients])
    parts = dict(zip(patients, _best_deal(classes, [len(patients) - sum(sizes), *sizes], np.random.default_rng(seed))))

    def held_out(part: int) -> tuple[Case, ...]:
        return tuple(case for case in cases if parts.get(case.patient) == part and held[case.name].any())

    training = tuple(case for case in cases if parts.get(case.patient, _TRAINING) == _TRAINING)
    return replace(dataset, cases=training, validation=dataset.validation or held_out(_VALIDATION)), held_out(_TEST)


def _size(part: str, asked: float | int, patients: int) -> int:
    if isinstance(asked, int | np.integer) and asked >= 0:
        return int(asked)
    if not 0 <= asked < 1:
        raise InputError(f"{part} must be a whole number of patients or a share from 0 to below 1, not {asked}")
    return max(1, round(asked * patients)) if asked else 0


def _best_deal(classes: np.ndarray, sizes: list[int], rng: np.random.Generator) -> np.ndarray:
    """The first deal that spreads the classes as widely as their patients could, or else the best one tried."""

    def spread(parts: np.ndarray) -> tuple[int, int]:
        counts = [int(classes[parts == part].any(axis=0).sum()) for part in _PARTS]
        return counts[_TRAINING], sum(counts)

    ideal = classes.any(axis=0).sum(), np.minimum(classes.sum(axis=0), np.count_nonzero(sizes)).sum()
    best = _deal(classes, sizes, rng)
    for _ in range(_ATTEMPTS):
        if spread(best) == ideal:
            break
        best = max(best, _deal(classes, sizes, rng), key=spread)
    return best


def _deal(classes: np.ndarray, sizes: list[int], rng: np.random.Generator) -> np.ndarray:
    """Each patient's part. Holders of the rarest classes are dealt first, to the parts that lack them."""
    parts, room = np.full(len(classes), -1), list(sizes)
    for label in np.argsort(classes.sum(axis=0), kind="stable"):
        for part in _PARTS:
            free = np.flatnonzero(classes[:, label] & (parts < 0))
            if room[part] and free.size and not classes[parts == part, label].any():
                parts[rng.choice(free)] = part
                room[part] -= 1
    parts[parts < 0] = rng.permutation(np.repeat(_PARTS, room))
    return parts
