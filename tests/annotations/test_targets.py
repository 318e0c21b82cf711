import numpy as np
import pytest
import torch
from scipy import ndimage

from monai_semiweak.annotations import Annotation, AnnotationBuilder, Kind, Region
from monai_semiweak.annotations.components import mask_components
from monai_semiweak.annotations.instances import KINDS, Instances
from monai_semiweak.annotations.placement import place_all
from monai_semiweak.annotations.targets import Targets


def random_scores(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), requires_grad=True)


def test_a_label_batch_gives_candidates_marks_and_components():
    targets = Targets.from_labels(torch.tensor([[[[0.9999, 255, 1], [-1, 255, 0]]]]), 3)
    assert targets.marks.tolist() == [[[1, 3, 1], [3, 3, 0]]]
    assert targets.candidates.sum(1).tolist() == [[[1, 3, 1], [3, 3, 1]]]
    assert sorted(targets.instances.labels.tolist()) == [0, 1, 1]
    assert targets.present.tolist() == [[True, True, False]]


def test_each_kind_is_pooled_as_the_equations_say():
    labels = np.full((5, 6), 255)
    labels[0, 0] = labels[1, 1] = 2
    box = Region((1, 2), (3, 5))
    annotations = [
        AnnotationBuilder((5, 6), 3).boxes([(1, box)]).boxes([(2, box)], tight=False).build(),
        AnnotationBuilder((5, 6), 3).points([(1, (4, 4))]).mask(labels).build(),
        AnnotationBuilder((5, 6), 3).image_labels([2]).build(),
    ]
    targets, scores = Targets.of(annotations), random_scores(3, 3, 5, 6)
    boxed = scores[0, :, 1:3, 2:5]
    expected = [
        (Kind.BOX, torch.cat([boxed[1].amax(0), boxed[1].amax(1)]).mean()),
        (Kind.BOX, boxed[2].max()),
        (Kind.POINT, scores[1, 1, 4, 4]),
        (Kind.IMAGE, scores[2, 2].mean()),
        (Kind.MASK, (scores[1, 2, 0, 0] + scores[1, 2, 1, 1]) / 2),
    ]
    pooled, plain = targets.instances.pool(scores), torch.stack([value for _, value in expected])
    assert [KINDS[kind] for kind in targets.instances.kinds] == [kind for kind, _ in expected]
    assert torch.allclose(pooled, plain)
    assert torch.allclose(*(torch.autograd.grad(values.sum(), scores)[0] for values in (pooled, plain)))
    assert len(targets.weak_instances) == 4
    assert targets.present.int().tolist() == [[0, 1, 1], [0, 1, 1], [0, 0, 1]]
    assert all(np.array_equal(found, one.candidates) for found, one in zip(targets.candidates, annotations))


def test_a_3d_box_takes_the_maxima_of_its_planes():
    annotation = AnnotationBuilder((4, 5, 6), 2).boxes([(1, Region((0, 1, 2), (2, 4, 6)))]).build()
    scores = random_scores(1, 2, 4, 5, 6)
    boxed = scores[0, 1, :2, 1:4, 2:]
    expected = torch.cat([boxed.amax(axes) for axes in ((1, 2), (0, 2), (0, 1))]).mean()
    assert torch.allclose(Targets.of([annotation]).instances.pool(scores), expected)


def test_an_unlabelled_batch_has_no_instances():
    targets = Targets.of([Annotation.unlabelled((3, 3), 2)])
    assert targets.instances.pool(random_scores(1, 2, 3, 3)).shape == (0,)
    assert not targets.present.any()


def test_candidates_of_more_classes_than_a_byte_has_bits():
    annotation = AnnotationBuilder((2, 9), 18).mask(np.arange(9, 18)[None], Region((0, 0), (1, 9)))
    annotation = annotation.image_labels([7, 8, 17], within=Region((1, 0), (2, 9))).build()
    assert np.array_equal(Targets.of([annotation]).candidates[0], annotation.candidates)


@pytest.mark.parametrize(("way", "offset", "width"), [(1, 0, 4), (-1, 3, 4), (1, 1, 6), (1, 1, 4), (-1, 4, 4)])
def test_an_image_level_label_pools_the_image_where_all_of_it_is_in_view(way, offset, width):
    presences = AnnotationBuilder((3, 4), 2).image_labels([1]).build().presences
    to_view, scores = np.array([[1, 0, 0], [0, way, offset], [0, 0, 1.0]]), random_scores(1, 2, 3, width)
    columns = way * np.arange(4) + offset
    expected = [scores[0, 1, :, columns].mean().item()] if columns.max() < width else []
    assert Instances.of(place_all(presences, 0, to_view, (3, width))).pool(scores).tolist() == pytest.approx(expected)


def test_components_are_those_of_scipy():
    rng = np.random.default_rng(0)
    for shape in [(9, 14), (1, 7), (5, 1), (6, 7, 8), (1, 5, 5)] * 8:
        marks = rng.choice(4, (4, *shape), p=rng.dirichlet([0.7] * 4)).astype(np.uint8)
        marks[rng.integers(4)] = 3
        expected = set()
        for image, label in np.ndindex(4, 3):
            pieces, count = ndimage.label(marks[image] == label, np.ones((3,) * len(shape)))
            expected |= {(image, label, *np.flatnonzero(pieces == piece + 1)) for piece in range(count)}
        found = mask_components(marks, 3)
        rows = zip(found.images, found.labels, np.split(found.voxels, found.bag_sizes.cumsum())[:-1], strict=True)
        assert sorted((image, label, *piece) for image, label, piece in rows) == sorted(expected)
