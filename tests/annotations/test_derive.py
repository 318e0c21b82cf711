import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from monai_semiweak.annotations import Region, derive


def blobs(shape, seed):
    noise = np.random.default_rng(seed).normal(size=(3, *shape))
    return ndimage.gaussian_filter(noise, (0, *[3] * len(shape))).argmax(axis=0).astype(np.uint8)


def components(mask):
    numbered, count = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return [numbered == number for number in range(1, count + 1)]


def test_boxes_are_tight_and_corners_connect():
    labels = np.zeros((8, 9), np.uint8)
    labels[1, 1] = labels[2, 2] = labels[6, 3:8] = 1
    labels[0, 8] = 3
    assert derive.boxes(labels, [1, 2]) == [(1, Region((1, 1), (3, 3))), (1, Region((6, 3), (7, 8)))]
    assert derive.image_labels(labels, [1, 2, 3]) == [1, 3]


@pytest.mark.parametrize("shape, spacing", [((70, 60), (1, 1)), ((20, 18, 12), (1, 1, 4))])
@pytest.mark.parametrize("seed", range(3))
def test_points_are_medoids_exactly_when_small_and_nearly_when_large(shape, spacing, seed):
    labels = blobs(shape, seed)
    found = derive.points(labels, [1], spacing)
    for (_, point), inside in zip(found, components(labels == 1), strict=True):
        positions = np.argwhere(inside) * spacing
        least = cdist(positions, positions).sum(axis=1).min()
        slack = 1e-9 if len(positions) <= derive.EXACT_MEDOID else 0.01
        assert inside[point] and cdist([np.multiply(point, spacing)], positions).sum() <= least * (1 + slack)


def test_the_medoid_of_a_large_cube_is_near_its_centre():
    ((_, point),) = derive.points(np.ones((81, 81, 81), np.uint8), [1])
    assert np.abs(np.subtract(point, 40)).max() <= 2


@pytest.mark.parametrize("shape", [(70, 60), (30, 28, 12), (30, 28, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_scribbles_are_true_thin_and_reach_every_component(shape, seed):
    labels = blobs(shape, seed)
    strokes = derive.scribbles(labels, range(3), 255)
    drawn = strokes != 255
    assert (strokes[drawn] == labels[drawn]).all() and drawn.mean() < 0.25
    assert all(drawn[inside].any() for label in range(3) for inside in components(labels == label))


def test_a_ring_gets_its_centre_line_and_a_disc_a_loop_inside_its_outline():
    radius = np.hypot(*(np.indices((81, 81)) - 40))
    strokes = derive.scribbles(np.digitize(radius, [25, 31]), [0, 1], -1)
    for label, expected in [(0, 20), (1, 28)]:
        assert np.abs(radius[strokes == label] - expected).max() < 2.5
        assert ndimage.binary_fill_holes(strokes == label)[40, 40]
