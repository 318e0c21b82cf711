"""What `auto` must get right, or own up to, without any setting. Phantoms show the plumbing, never accuracy."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from monai_semiweak import bundle
from monai_semiweak.annotations import Annotation, AnnotationBuilder, Region
from monai_semiweak.data.dataset import Case, Classes, Dataset
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.checkpoint import Checkpoint
from monai_semiweak.engine.inference.sliding_window import _blend_slices
from monai_semiweak.engine.training.pseudo_labels import filter_probabilities
from monai_semiweak.errors import InputError

SMALL = {"sampling": {"batch_size": 4}}
pytestmark = pytest.mark.usefixtures("runs")


def ball(shape, centre, radius):
    return np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - centre, axis=-1) < radius


def scan_of(labels, rng, channels=1):
    return Scan(np.repeat([np.array([0, 1, -1.0])[labels] + rng.normal(0, 0.1, labels.shape)], channels, 0), np.eye(4))


def dataset_of(pairs, names, channels=("scan",)):
    cases = tuple(Case(f"c{n}", lambda pair=pair: pair, f"p{n}") for n, pair in enumerate(pairs))
    return Dataset(Classes(("background", *names), tuple(range(len(names) + 1))), channels, cases)


def overlap(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.mark.parametrize(("kind", "least"), [("boxes", 0.7), ("points", 0.6), ("image_labels", 0.3)])
def test_a_class_is_learned_from_the_only_annotation_that_it_has(tmp_path, kind, least):
    rng, shape, pairs = np.random.default_rng(0), (32, 32, 1), []
    for number in range(9):
        y, x = rng.integers(18, 26, 2)
        # The outlined pictures happen not to hold the second class.
        truth = ball(shape, (*rng.integers(6, 10, 2), 0), 5) + 2 * ball(shape, (y, x, 0), 5) * (number > 1)
        builder = AnnotationBuilder(shape, 3, not_annotated=[1] if number > 1 else [])
        weak = {"boxes": (2, Region((y - 4, x - 4, 0), (y + 5, x + 5, 1))), "points": (2, (y, x, 0)), "image_labels": 2}
        pairs.append(
            (scan_of(truth, rng), (getattr(builder, kind)([weak[kind]]) if number > 1 else builder.mask(truth)).build())
        )
    run = bundle.train(dataset_of(pairs[:-1], ("bright", "dark")), tmp_path / "a", steps=100, changes=SMALL)
    predicted = bundle.load_model(run.folder.root).segment(pairs[-1][0])
    assert overlap(predicted == 1, truth == 1) > 0.8 and overlap(predicted == 2, truth == 2) > least
    assert not run.plan.failures


def test_satellites_of_a_lesion_that_keeps_its_place_survive_training_and_prediction(tmp_path):
    rng, shape, pairs = np.random.default_rng(0), (24, 24, 16), []
    for _ in range(7):
        satellite = ball(shape, (rng.integers(4, 20), 20, 12), 2.5)
        truth = (ball(shape, (12, 9, 5) + rng.uniform(-1, 1, 3), 5) | satellite) * 1
        pairs.append((scan_of(truth, rng), Annotation.from_labels(np.where(np.arange(16) == 5, truth, 255), 2)))
    changes = {"sampling": {"batch_size": 2}, "stages": [{"method": "supervised"}, *[{"method": "self_training"}] * 2]}
    run = bundle.train(dataset_of(pairs[:-1], ("lesion",)), tmp_path / "a", steps=120, changes=changes)
    assert bundle.load_model(run.folder.root).segment(pairs[-1][0])[satellite].mean() > 0.5


def test_what_a_2d_network_is_sure_of_on_one_slice_survives_blending():
    probabilities = torch.tensor([[255, 255, 0, 255, 100, 255], [0, 0, 255, 0, 155, 0]], dtype=torch.uint8)
    _blend_slices(probabilities[..., None, None], 0.2)
    assert probabilities[1].tolist() == [0, 51, 255, 82, 93, 31]
    assert probabilities.argmax(0).tolist() == [0, 0, 1, 0, 0, 0]


def test_a_label_that_weak_annotation_corrected_still_counts_in_full():
    probabilities = torch.tensor([6, 247, 2], dtype=torch.uint8).view(3, 1, 1, 1).repeat(1, 2, 1, 1)
    builder = AnnotationBuilder((2, 1, 1), 3).image_labels([2], within=Region.slice((2, 1, 1), 0, 0))
    filter_probabilities(probabilities, builder.build())
    assert probabilities[..., 0, 0].T.tolist() == [[191, 0, 64], [6, 247, 2]]


@pytest.mark.parametrize("door", ["init", "resume", "plan"])
def test_channels_in_another_order_are_refused(tmp_path, door):
    truth = ball((16, 16, 1), (8, 8, 0), 4) * 1
    pair = scan_of(truth, np.random.default_rng(0), 2), Annotation.from_labels(truth, 2)
    data = dataset_of([pair], ["tumour"], ("FLAIR", "T1c"))
    run = bundle.train(data, tmp_path / "a", steps=1).folder
    options = {"init": {"init": run.root}, "resume": {"resume": True}, "plan": {"plan": run.plan}}[door]
    out = run.root if door == "resume" else tmp_path / "b"
    with pytest.raises(InputError, match="FLAIR, T1c in that order, but the data has t1c, flair"):
        bundle.train(replace(data, channels=("t1c", "flair")), out, steps=2, **options)
    if door == "resume":
        with pytest.raises(InputError, match="has the channels FLAIR, T1c, not FLAIR, T2"):
            bundle.train(replace(data, channels=("FLAIR", "T2")), out, steps=2, **options)
    assert bundle.train(data, out, steps=2, **options).plan.channels == data.channels


@pytest.mark.parametrize(
    ("fits", "words"),
    [([[0.9, 0.8], [0.9, 0.1]], "lost $1/0"), ([[0.9, 0.9], [0.6, 0.7]], "did worse")],
)
def test_a_round_that_makes_things_worse_is_not_kept(runs, monkeypatch, fits, words):
    monkeypatch.setattr("monai_semiweak.engine.training.stages.measure_fit", Mock(side_effect=fits))
    failures = runs.train("a", steps=6, method="self_training").plan.failures
    assert words in runs["a"].log.read_text() and [words in one for one in failures] == [True] * ("lost" in words)
    state, kept = Checkpoint.load(runs["a"].checkpoint), torch.load(runs["a"].weights, weights_only=True)
    torch.testing.assert_close(kept, state.inherited)
    assert not torch.equal(kept["head.weight"], state.method["network.head.weight"])


def test_the_next_round_goes_on_from_the_last_good_one(runs, monkeypatch):
    monkeypatch.setattr("monai_semiweak.engine.training.stages.measure_fit", Mock(side_effect=[[1, 1], [0, 0]]))
    options = {"steps": 30, "changes": {"stages": [{"method": "supervised"}, *[{"method": "self_training"}] * 2]}}
    runs.stop("a", 0.6, **options)
    first = Checkpoint.load(runs["a"].checkpoint).inherited
    runs.stop("a", 0.9, resume=True)
    state = Checkpoint.load(runs["a"].checkpoint)
    assert state.position.stage == 2 and state.inherited_fit == [1, 1] and list(state.rejected) == [1]
    torch.testing.assert_close(state.inherited, first)
