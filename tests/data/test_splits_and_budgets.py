from collections import Counter
from dataclasses import replace
from uuid import uuid4

import numpy as np
import pytest

from monai_semiweak.annotations import Annotation, Kind
from monai_semiweak.data.budgets import covering_order, with_slice_budget
from monai_semiweak.data.dataset import Case, Classes, Dataset
from monai_semiweak.data.scan import Scan
from monai_semiweak.data.splits import split_by_patient
from monai_semiweak.errors import InputError

CLASSES = Classes(("background", "a", "b", "c"), (0, 1, 2, 3))


def dataset_of(label_maps, per_patient=1, spacing=(1, 1, 1), reads=None):
    def case(number, labels):
        def load():
            if reads is not None:
                reads[number] += 1
            return Scan(np.zeros((1, *labels.shape)), np.diag([*spacing, 1])), Annotation.from_labels(labels, 4)

        return Case(f"case{number:03}", load, f"patient{number // per_patient}", uuid4().hex)

    return Dataset(CLASSES, ("image",), tuple(case(*numbered) for numbered in enumerate(label_maps)))


def volume(*classes, depth=8):
    """Each class lies on a slice of its own."""
    labels = np.zeros((4, 5, depth), np.uint8)
    for label in classes:
        labels[1, 1, label % depth] = label
    return labels


def names(cases):
    return [case.name for case in cases]


def shown(cases):
    return {int(label) for case in cases for label in np.unique(case.load()[1].index)} - {4}


def annotated_slices(dataset, axis=2):
    drawn = {case.name: np.moveaxis(case.load()[1].drawn, axis, 0) for case in dataset.cases}
    assert all((one.any(axis=(1, 2)) == one.all(axis=(1, 2))).all() for one in drawn.values())
    return {(name, int(z)) for name, one in drawn.items() for z in np.flatnonzero(one.any(axis=(1, 2)))}


@pytest.mark.parametrize("seed", range(5))
def test_split_keeps_patients_whole_and_spreads_a_rare_class(seed):
    dataset = dataset_of([volume(1, 2, 3) if n in (0, 21, 40) else volume(1, 2) for n in range(80)], per_patient=2)
    split, test = split_by_patient(dataset, validation=0.1, test=2, seed=seed)
    parts = split.cases, split.validation, test
    assert [len(part) for part in parts] == [68, 8, 4]
    assert sum(len({case.patient for case in part}) for part in parts) == 40
    assert all(shown(part) == {0, 1, 2, 3} for part in parts)
    backwards = replace(dataset, cases=dataset.cases[::-1])
    assert split_by_patient(backwards, validation=0.1, test=2, seed=seed) == (split, test)
    assert split_by_patient(dataset, validation=0.1, test=2, seed=seed + 5) != (split, test)


@pytest.mark.parametrize("seed", range(5))
def test_tiny_split_trains_on_a_class_that_one_patient_has_and_scores_no_unlabelled_case(seed):
    dataset = dataset_of([volume(1), volume(1, 2), volume(1), volume(1)] + [volume() + 4] * 20)
    split, test = split_by_patient(dataset, validation=0.1, test=0.25, seed=seed)
    assert len(split.cases) == 22 and "case001" in names(split.cases)
    assert shown(split.validation) == shown(test) == {0, 1}


@pytest.mark.parametrize("validation, test, message", [(2, 2, "leaves none"), (1.5, 0, "share"), (0, -1, "share")])
def test_impossible_splits_are_refused(validation, test, message):
    with pytest.raises(InputError, match=message):
        split_by_patient(dataset_of([volume(1)] * 4), validation=validation, test=test, seed=0)


@pytest.mark.parametrize("seed", range(3))
def test_budgets_are_nested_and_each_three_slices_show_every_class(seed):
    dataset = dataset_of([volume(1, 2, 3, depth=60)] * 6)
    budgets = [with_slice_budget(dataset, count, seed=seed) for count in (3, 6, 12)]
    three, six, twelve = map(annotated_slices, budgets)
    assert three < six < twelve and len(twelve) == 12
    assert Counter(z for _, z in twelve) == {1: 4, 2: 4, 3: 4}
    assert shown(budgets[0].cases) == {0, 1, 2, 3}
    assert Kind.UNLABELLED in {kind for case in budgets[0].cases for kind in case.load()[1].kinds}
    assert annotated_slices(with_slice_budget(replace(dataset, cases=dataset.cases[::-1]), 6, seed=seed)) == six
    for small, large in zip(budgets[0].cases, budgets[2].cases):
        same = np.array_equal(small.load()[1].index, large.load()[1].index)
        assert (small.signature == large.signature) == same


def test_order_ends_and_takes_turns_when_no_three_show_every_class():
    classes = np.repeat(np.eye(6, dtype=bool), 10, axis=0)
    order = list(covering_order(classes, seed=0))
    assert sorted(order) == list(range(60))
    assert classes[order[:6]].any(axis=0).all()


def test_slices_lie_across_the_coarse_axis_unless_told_and_a_2d_image_is_one():
    coarse = dataset_of([volume(1, 2, 3)] * 2, spacing=(5, 1, 1))
    assert len(annotated_slices(with_slice_budget(coarse, 3, seed=0), axis=0)) == 3
    assert len(annotated_slices(with_slice_budget(coarse, 3, seed=0, axis=1), axis=1)) == 3
    flat = dataset_of([volume(n % 3 + 1, depth=1) for n in range(9)])
    assert len(annotated_slices(with_slice_budget(flat, 4, seed=0, axis=0))) == 4
    with pytest.raises(InputError, match="Ask for 1 to 9"):
        with_slice_budget(flat, 10, seed=0)


def test_split_and_budgets_read_each_case_once_and_leave_validation_dense():
    reads = Counter()
    split, _ = split_by_patient(dataset_of([volume(1, 2, 3)] * 8, reads=reads), validation=2, test=2, seed=0)
    budgets = [with_slice_budget(split, count, seed=0) for count in (3, 6)]
    assert list(reads.values()) == [1] * 8
    assert budgets[0].validation == split.validation
