import numpy as np
import pytest
import torch
from monai.metrics import compute_hausdorff_distance, compute_surface_dice
from scipy import ndimage

from monai_semiweak.engine.metrics import SurfaceDistances, confusion, dice, iou, mean_dice, pooled_miou


def test_confusion_counts_annotated_voxels_whatever_the_memory_order():
    rng = np.random.default_rng(0)
    prediction = rng.integers(20, size=(130, 100, 90), dtype=np.uint8)
    truth = np.asfortranarray(rng.integers(23, size=prediction.shape, dtype=np.uint8))
    counts = confusion(prediction, truth, 20)
    assert counts.sum() == (truth < 20).sum()
    for true, predicted in [(0, 0), (19, 3), (3, 19)]:
        assert counts[true, predicted] == ((truth == true) & (prediction == predicted)).sum()


def test_confusion_refuses_what_it_would_miscount():
    with pytest.raises(ValueError, match="outside the classes"):
        confusion(np.array([2]), np.array([0]), 2)
    with pytest.raises(ValueError, match="shape"):
        confusion(np.zeros((1, 3)), np.zeros((3, 3)), 2)


def test_an_absent_class_is_nan_and_a_missed_one_is_zero():
    first = confusion(np.array([0, 1, 1, 0]), np.array([0, 1, 0, 2]), 4)
    second = confusion(np.array([1, 1, 1, 1]), np.array([1, 1, 1, 1]), 4)
    np.testing.assert_allclose(dice(first), [1 / 2, 2 / 3, 0, np.nan])
    np.testing.assert_allclose(iou(first), [1 / 3, 1 / 2, 0, np.nan])
    assert mean_dice([first, second], range(1, 4)) == pytest.approx(((2 / 3 + 1) / 2 + 0) / 2)
    assert pooled_miou([first, second], range(1, 4)) == pytest.approx((5 / 6 + 0) / 2)
    assert np.isnan([mean_dice([second], [2]), mean_dice([], [1]), pooled_miou([], [1])]).all()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("shape, spacing", [((24, 20, 12), (0.7, 1.1, 3.0)), ((40, 30, 1), (0.5, 0.8, 1.0))])
@pytest.mark.parametrize("seed", range(3))
def test_surface_metrics_match_monai(shape, spacing, seed):
    rng = np.random.default_rng(seed)
    masks = [ndimage.gaussian_filter(rng.normal(size=shape), 2) > 0.02 for _ in range(2)]
    tensors = [torch.as_tensor(mask.squeeze())[None, None] for mask in masks]
    options = {"include_background": True, "spacing": spacing[: tensors[0].ndim - 2]}
    distances = SurfaceDistances.between(*masks, spacing)
    assert distances.hausdorff() == pytest.approx(compute_hausdorff_distance(*tensors, percentile=95, **options).item())
    assert distances.dice(1.45) == pytest.approx(compute_surface_dice(*tensors, [1.45], **options).item())


def test_surface_metrics_of_empty_masks():
    empty, full = np.zeros((4, 4, 4), bool), np.ones((4, 4, 4), bool)
    missed, absent = (SurfaceDistances.between(empty, truth, (1, 1, 1)) for truth in (full, empty))
    assert missed.dice(1) == 0
    assert np.isnan([missed.hausdorff(), absent.hausdorff(), absent.dice(1)]).all()
