"""The methods' options that only the thesis's ablations need."""

import numpy as np
import pytest
import torch

from monai_semiweak.annotations import AnnotationBuilder, Kind
from monai_semiweak.annotations.targets import Targets
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.methods import METHODS, Setup
from monai_semiweak.networks import ThesisUNet2D


def build(name, **options):
    torch.manual_seed(0)
    network = ThesisUNet2D(2, 1, 3, channels=(2, 4, 6), head=METHODS[name].head)
    return METHODS[name](network, Setup(3, (8, 8)), **options)


def loss(name, term, **options):
    method = build(name, **options)
    targets = Targets.of([AnnotationBuilder((8, 8), 3).image_labels([label]).build() for label in (1, 2)])
    inside = torch.ones(2, 1, 8, 8, dtype=torch.bool)
    batch = Batch(torch.randn(2, 1, 8, 8), targets, inside, (Kind.IMAGE,) * 2, np.random.default_rng(0))
    return method(batch)[term].item()


def test_mil_takes_the_maps_and_pooling_that_it_is_given():
    assert [classifier.in_features for classifier in build("mil", maps=[0, 1]).classifiers] == [6, 4]
    assert loss("mil", "image_labels", maps=[0, 1, 2]) == loss("deep_mil", "image_labels")
    assert loss("mil", "image_labels", pooling="max") != loss("mil", "image_labels")


def test_dsp_weighs_each_kind():
    assert loss("dsp", "dsp", kind_weights=(1, 1, 1, 0.3)) == pytest.approx(0.3 * loss("dsp", "dsp"), rel=1e-4)


def test_the_student_may_predict():
    method = build("mean_taught", student_predicts=True)
    assert method.predictor is method.network


def test_channels_are_dropped_whole():
    dropped = build("ua_mean_teacher", drop_channels=True).drop(torch.ones(2, 16, 3, 3, 3)).flatten(2)
    assert (dropped == dropped[..., :1]).all() and set(dropped.unique().tolist()) == {0, 2}
