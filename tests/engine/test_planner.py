from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from monai_semiweak.annotations import Annotation
from monai_semiweak.data.dataset import Classes, Dataset
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.fingerprint import fingerprint
from monai_semiweak.engine.plan import Budget
from monai_semiweak.engine.planner import make_plan
from monai_semiweak.engine.presets import Preset

CPU = torch.device("cpu")


def cases_of(shape=(24, 24, 24), spacing=(1, 1, 1), sides=(0, 0), dense=False, air=None, scribbles=False):
    """A bright ball above a dim one, moved by `sides` from the midline."""
    voxels, rng, found = np.moveaxis(np.indices(shape), 0, -1) / shape, np.random.default_rng(0), []
    for _ in range(6):
        centres = [(0.5 + sides[0], 0.3, 0.3), (0.5 + sides[1], 0.7, 0.7)]
        labels = np.select([np.linalg.norm(voxels - centre, axis=-1) < 0.2 for centre in centres], [1, 2])
        image = np.array([10 if air is None else air, 200, 100])[labels] + rng.normal(0, 2, shape)
        labels[..., 1::2] = labels[..., 1::2] if dense else 255
        if scribbles:
            labels[~ndimage.binary_erosion(labels % 255 > 0, np.ones((3, 3, 1))) & (labels > 0)] = 255
        scan = Scan(image[None].astype(np.float32), np.diag([*spacing, 1.0]))
        found.append(fingerprint(None, scan, Annotation.from_labels(labels, 3)))
    return found


def plan_for(cases, names=("liver", "spleen"), method="auto", **budget):
    dataset = Dataset(Classes(("background", *names), (0, 1, 2)), ("scan",), ())
    return make_plan(dataset, cases, method, Budget(**budget or {"minutes": 10}), CPU)


def test_thick_slices_get_a_2d_model():
    assert plan_for(cases_of()).spatial_dims == 3
    assert plan_for(cases_of(spacing=(1, 1, 6))).spatial_dims == 2


def test_ct_is_known_by_its_air():
    assert plan_for(cases_of()).preprocessing.normalisation[0].kind == "zscore"
    low, high = plan_for(cases_of(air=-1000)).preprocessing.normalisation[0].window
    assert -200 < low < 100 and 200 < high < 500


def test_scans_are_mirrored_only_where_nothing_tells_the_sides_apart():
    assert plan_for(cases_of()).sampling.geometry.mirror_axes == (2,)
    assert plan_for(cases_of(), ("kidney_left", "kidney_right")).sampling.geometry.mirror_axes == ()
    assert plan_for(cases_of(sides=(-0.2, 0.2))).sampling.geometry.mirror_axes == ()


def test_auto_relabels_more_often_with_more_time_and_never_dense_labels():
    counts = [len(plan_for(cases_of(), steps=steps).stages) for steps in (50, 600, 6000, 10**6)]
    assert counts[0] == 1 and counts == sorted(set(counts))
    assert [stage.method for stage in plan_for(cases_of(dense=True)).stages] == ["supervised"]


def test_a_slower_cpu_gets_fewer_rounds_in_its_minutes_and_as_many_in_its_steps(monkeypatch):
    cases, rounds = cases_of(), {}
    for fast in True, False:
        monkeypatch.setattr("monai_semiweak.engine.hardware.has_bfloat16", lambda _, fast=fast: fast)
        rounds[fast] = len(plan_for(cases, minutes=10).stages), len(plan_for(cases, steps=6000).stages)
    assert rounds[False][0] < rounds[True][0] and rounds[False][1] == rounds[True][1]


@pytest.mark.parametrize("method", ["auto", "mean_taught"])
def test_a_new_network_predicts_background_where_it_has_no_evidence(method):
    plan = plan_for(cases_of(), method=method)
    torch.manual_seed(0)
    assert plan.build_network().eval()(torch.zeros(1, 1, *plan.sampling.patch)).softmax(1)[:, 0].min() > 0.9
    assert Preset.named("con2r_brats").apply(plan, None).background_bias == 0


def test_much_marked_background_needs_no_bias():
    assert plan_for(cases_of(shape=(40, 40, 40))).background_bias == 0


@pytest.mark.parametrize(("steps", "background", "first"), [(2500, 100, 200), (6000, 2500, 300), (6000, 20_000, 750)])
def test_few_slices_shorten_only_the_first_stage(steps, background, first):
    cases = [replace(case, background_voxels=background) for case in cases_of()]
    shares = np.array([stage.share for stage in plan_for(cases, steps=steps).stages])
    assert steps * shares[0] / shares.sum() == pytest.approx(first)
    assert len(set(shares[1:])) == 1


def test_scribbles_keep_a_whole_first_stage():
    cases = [replace(case, background_voxels=100) for case in cases_of(scribbles=True)]
    assert {stage.share for stage in plan_for(cases).stages} == {1}


def test_only_scribbles_lean_towards_background():
    assert plan_for(cases_of(scribbles=True)).stages[-1].options["background"] > 1
    assert not plan_for(cases_of()).stages[-1].options


def test_auto_and_supervised_differ_only_in_what_they_learn_from():
    auto, supervised = (plan_for(cases_of(), method=method) for method in ("auto", "supervised"))
    assert (auto.network, auto.inference.turns) == (supervised.network, supervised.inference.turns)
    assert replace(auto.sampling, mask_share=None) == supervised.sampling


@pytest.mark.parametrize("seed", range(40))
def test_any_geometry_gets_a_valid_plan_of_bounded_cost(seed, cases=cases_of()[:2]):  # noqa: B008
    rng = np.random.default_rng(seed)
    shape = (round(700 ** rng.random()), *(round(16 * 100 ** rng.random()) for _ in range(2)))
    spacing = np.array([10 ** rng.random(), 1, rng.uniform(0.3, 1)]) * 10 ** rng.uniform(-2, 1)
    plan = plan_for([replace(case, shape=shape, spacing=spacing) for case in cases])
    assert plan.sampling.batch_size >= 2 and plan.sampling.batch_size * np.prod(plan.sampling.patch) <= 140_000
