from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import ndimage

from monai_semiweak.annotations import Annotation, AnnotationBuilder, Region
from monai_semiweak.data.dataset import Classes, Dataset
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.plan import Budget
from monai_semiweak.engine.planning.fingerprint import fingerprint
from monai_semiweak.engine.planning.intensities import normalisations
from monai_semiweak.engine.planning.planner import make_plan
from monai_semiweak.engine.planning.presets import Preset
from monai_semiweak.engine.training.fine_tuning import taking_over
from monai_semiweak.engine.training.request import Request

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


def plan_for(cases, names=("liver", "spleen"), method="auto", dims=None, **budget):
    dataset = Dataset(Classes(("background", *names), (0, 1, 2)), ("scan",), ())
    return make_plan(dataset, cases, method, Budget(**budget or {"minutes": 10}), CPU, dims)


def test_thick_slices_get_a_2d_model():
    assert plan_for(cases_of()).spatial_dims == 3
    assert plan_for(cases_of(spacing=(1, 1, 6))).spatial_dims == 2


def larger(cases, factor):
    """The same structures in a field of view that is so many times as wide."""
    return [
        replace(
            case,
            shape=tuple(factor * size for size in case.shape),
            structures={label: replace(one, centre=one.centre / factor) for label, one in case.structures.items()},
        )
        for case in cases
    ]


def test_a_volume_too_large_for_the_budget_is_learned_in_slices():
    cases = larger(cases_of(), 8)
    assert [plan_for(cases, steps=steps).spatial_dims for steps in (1000, 100_000)] == [2, 3]
    assert plan_for(cases, steps=1000, dims=3).spatial_dims == 3


def test_slices_of_a_lesion_that_may_lie_anywhere_are_learned_in_2d():
    cases, places = larger(cases_of(), 4), np.random.default_rng(0).uniform(-0.3, 0.3, (6, 3))
    moved = [replace(case, structures={1: replace(case.structures[1], centre=at)}) for case, at in zip(cases, places)]
    assert [plan_for(some, steps=5000).spatial_dims for some in (cases, moved)] == [3, 2]


@pytest.mark.parametrize(("axis", "direction"), [(0, "R"), (1, "A"), (2, "S")])
def test_a_2d_network_sees_the_slices_that_were_annotated(axis, direction):
    labels = np.full((24, 24, 24), 255)
    np.moveaxis(labels, axis, 0)[10] = np.pad(np.ones((8, 8), int), 8)
    scan, annotation = Scan(np.ones((1, 24, 24, 24), np.float32), np.eye(4)), Annotation.from_labels(labels, 3)
    steps = plan_for([fingerprint(None, scan, annotation)], dims=2).preprocessing
    assert steps.orientation[0] == direction
    assert steps.grid(scan.affine, scan.shape).annotation(annotation).drawn[10].all()


def test_weakly_annotated_cases_do_not_outvote_slices_nor_boxes_masks():
    ring = np.pad(np.pad(np.zeros((196, 196), int), 2, constant_values=1), 50)
    labels = np.full((300, 12, 300), 255)
    labels[:, 5] = ring
    boxed = AnnotationBuilder(labels.shape, 3).boxes([(1, Region((50, 0, 50), (250, 12, 250)))], exhaustive=True)
    scan = Scan(np.ones((1, *labels.shape), np.float32), np.eye(4))
    drawn, weak = (fingerprint(None, scan, one) for one in (Annotation.from_labels(labels, 3), boxed.build()))
    steps = plan_for([drawn, *[weak] * 5], dims=2).preprocessing
    assert (steps.orientation[0], steps.spacing) == ("A", (None, 1, 1))


def test_a_picture_is_shown_whole_unless_that_would_lose_detail():
    def spacing_and_patch(mask):
        scan = Scan(mask[None, ..., None].astype(np.float32), np.eye(4))
        plan = plan_for([fingerprint(None, scan, Annotation.from_labels(mask[..., None] * 1, 3))])
        return plan.preprocessing.spacing[-1], np.array(plan.sampling.patch)

    y, x = np.indices((300, 300))
    spacing, patch = spacing_and_patch(np.hypot(y - 150, x - 150) < 80)
    assert (spacing * patch > 280).all()
    assert spacing_and_patch(abs(np.hypot(y - 150, x - 150) - 80) < 2)[0] == 1
    assert spacing_and_patch(np.hypot(y % 30 - 15, x % 30 - 15) < 12)[0] == 1


def test_ct_is_known_by_its_air():
    assert plan_for(cases_of()).preprocessing.normalisation[0].kind == "zscore"
    low, high = plan_for(cases_of(air=-1000)).preprocessing.normalisation[0].window
    assert -200 < low < 100 and 200 < high < 500


def test_each_scan_of_a_mix_of_ct_and_mri_keeps_its_contrast():
    ct, mri = np.repeat([-1000.0, 100, 200], 100), np.repeat([10.0, 3000, 4000], 100)
    mris = [replace(case, intensities=case.intensities * 20) for case in cases_of()[:2]]
    (normalise,) = plan_for(cases_of(air=-1000) + mris).preprocessing.normalisation
    for values in ct, mri:
        assert (np.diff(normalise(values)[::100]) > 0.3).all()
    assert torch.equal(normalise(ct), replace(normalise, kind="fixed")(ct))


def test_fine_tuning_keeps_a_window_only_while_it_shows_the_classes():
    def window(*values):
        cases = cases_of(air=-1000)
        for case in cases:
            for label, value in enumerate(values, 1):
                case.structures[label].intensities[:] = value
        return plan_for(cases)

    liver = window(60, 140)
    assert taking_over(window(80, 120), liver).preprocessing == liver.preprocessing
    assert taking_over(window(100, 900), liver).preprocessing.normalisation[0].window[1] > 900
    assert taking_over(liver, window(-900, 900)).preprocessing == liver.preprocessing
    assert taking_over(plan_for(cases_of()), liver).preprocessing.normalisation[0].kind == "zscore"


def test_fine_tuning_keeps_neither_a_spacing_nor_a_mirror_that_would_hide_the_new_classes():
    source = plan_for(cases_of()).changed({"preprocessing": {"spacing": (3, 3, 3)}})
    tuned = taking_over(plan_for(cases_of(), ("kidney_left", "spleen")), source)
    assert tuned.preprocessing.spacing == (1, 1, 1)
    assert source.inference.mirror_axes and not tuned.inference.mirror_axes + tuned.sampling.geometry.mirror_axes


@pytest.mark.parametrize("kind", ["mask", "boxes", "points"])
@pytest.mark.parametrize("sides", [[-1], [-1, 1], [0]], ids=["one side", "two sides", "in the middle"])
def test_a_class_on_one_side_of_a_symmetric_body_is_never_mirrored(kind, sides):
    image, labels, builder = np.zeros((32, 16, 16)), np.zeros((32, 16, 16), int), AnnotationBuilder((32, 16, 16), 3)
    image[4:10, 2:8, 2:8] = image[22:28, 2:8, 2:8] = image[13:19, 2:8, 2:8] = 1
    for label, side in enumerate(sides, 1):
        box = Region((13 + 9 * side, 2, 2), (19 + 9 * side, 8, 8))
        labels[box.key] = label
        if kind != "mask":
            getattr(builder, kind)([(label, box if kind == "boxes" else (16 + 9 * side, 5, 5))])
    annotation = (builder.mask(labels) if kind == "mask" else builder).build()
    plan = plan_for([fingerprint(None, Scan(image[None], np.eye(4)), annotation)] * 3)
    expected = (2,) if sides == [0] else ()
    assert plan.sampling.geometry.mirror_axes == plan.inference.mirror_axes == plan.strong.flip_axes == expected


def test_scans_are_mirrored_only_where_nothing_tells_the_sides_apart():
    assert plan_for(cases_of()).sampling.geometry.mirror_axes == (2,)
    assert plan_for(cases_of(), ("kidney_left", "kidney_right")).sampling.geometry.mirror_axes == ()
    assert plan_for(cases_of(), ("LeftKidney", "spleen")).sampling.geometry.mirror_axes == ()
    assert plan_for(cases_of(sides=(-0.2, 0.2))).sampling.geometry.mirror_axes == ()


def test_auto_relabels_more_often_with_more_time_and_never_dense_labels():
    counts = [len(plan_for(cases_of(), steps=steps).stages) for steps in (50, 600, 6000, 10**6)]
    assert counts[0] == 1 and counts == sorted(set(counts))
    assert [stage.method for stage in plan_for(cases_of(dense=True)).stages] == ["supervised"]


def test_a_mac_gets_the_plan_of_a_cpu():
    dataset = Dataset(Classes(("background", "liver", "spleen"), (0, 1, 2)), ("scan",), ())
    plan = make_plan(dataset, cases_of(), "auto", Budget(steps=500), torch.device("mps"), None)
    assert plan == plan_for(cases_of(), steps=500)


def test_a_slower_cpu_gets_fewer_rounds_in_its_minutes_and_as_many_in_its_steps(monkeypatch):
    cases, rounds = cases_of(), {}
    for fast in True, False:
        monkeypatch.setattr("monai_semiweak.engine.precision.has_bfloat16", lambda _, fast=fast: fast)
        rounds[fast] = len(plan_for(cases, minutes=10).stages), len(plan_for(cases, steps=6000).stages)
    assert rounds[False][0] < rounds[True][0] and rounds[False][1] == rounds[True][1]


@pytest.mark.parametrize("method", ["auto", "mean_taught"])
def test_a_new_network_predicts_background_where_it_has_no_evidence(method):
    plan = plan_for(cases_of(), method=method)
    torch.manual_seed(0)
    assert plan.build_segmenter().eval()(torch.zeros(1, 1, *plan.sampling.patch)).softmax(1)[:, 0].min() > 0.75
    assert Preset.named("con2r_brats").apply(plan, None).background_bias == 0


@pytest.mark.parametrize(("steps", "slices", "first"), [(2500, 1, 150), (6000, 10, 398), (2500, 100, 500)])
def test_few_slices_shorten_only_the_first_stage(steps, slices, first):
    cases = [replace(case, annotated_slices=np.array([slices, 240, 240])) for case in cases_of()]
    shares = np.array([stage.share for stage in plan_for(cases, steps=steps).stages])
    assert steps * shares[0] / shares.sum() == pytest.approx(first, abs=1)
    assert len(set(shares[1:])) == 1


def test_only_annotation_without_outlines_is_drawn_to_edges():
    first, *_, last = plan_for(cases_of(scribbles=True)).stages
    assert first.method == "weakly_supervised" and last.options["edges"] > 0
    first, *_, last = plan_for(cases_of()).stages
    assert first.method == "supervised" and not last.options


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


@pytest.mark.parametrize("options", [{"preset": "oct"}, {"changes": {"preprocessing": {"flatten_axis": 1}}}])
def test_a_flattened_retina_is_never_turned_upside_down(options):
    band = np.broadcast_to((np.abs(np.arange(64) - 31.5) < 8)[:, None], (48, 64, 1)).astype(np.uint8)
    cases = [fingerprint(None, Scan(100.0 * band[None], np.eye(4)), Annotation.from_labels(band, 2))] * 4
    dataset = Dataset(Classes(("background", "fluid"), (0, 1)), ("scan",), ())
    assert Request().new_plan(dataset, cases, CPU).sampling.geometry.rotation == 180
    plan = Request(**options).new_plan(dataset, cases, CPU)
    assert plan.preprocessing.grid(np.eye(4), band.shape).axes == (2, 1, 0)  # rows, then columns
    assert plan.sampling.geometry.mirror_axes == plan.strong.flip_axes == plan.inference.mirror_axes == (1,)
    assert plan.sampling.geometry.rotation <= 10


@pytest.mark.parametrize(
    ("name", "expected"), [("noNorm", [51, 102, 255]), ("rescale_to_0_1", [0, 0.25, 1]), ("rgb_to_0_1", [0.2, 0.4, 1])]
)
def test_nnunets_channel_names_choose_the_scale(name, expected):
    (normalise,) = normalisations(SimpleNamespace(channels=(name,)), [])
    assert normalise(np.array([51, 102, 255], np.uint8)).tolist() == pytest.approx(expected)
