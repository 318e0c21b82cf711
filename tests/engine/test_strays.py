import numpy as np
import pytest

from monai_semiweak.annotations import Annotation, AnnotationBuilder, Region
from monai_semiweak.engine.inference.components import stray_pieces
from monai_semiweak.engine.training.strays import marks_in_strays, mistaken_strays, one_piece_classes


def balls(*centres_and_radii):
    voxels = np.moveaxis(np.indices((24, 24, 24)), 0, -1)
    return np.any([np.linalg.norm(voxels - centre, axis=-1) < radius for centre, radius in centres_and_radii], 0) * 1


def marks_on(truth, *slices):
    return Annotation.from_labels(np.where(np.isin(np.arange(24), slices)[:, None, None], truth, 255), 2)


MAIN, SATELLITE = balls(((8, 12, 12), 5)), balls(((20, 4, 4), 2))


@pytest.mark.parametrize(("slices", "expected"), [([8], (1,)), ([8, 20], ()), ([0], ())])
def test_a_class_is_one_piece_only_if_it_is_marked_and_not_in_strays(slices, expected):
    seen = marks_in_strays(MAIN + SATELLITE, marks_on(MAIN + SATELLITE, *slices), [1])
    assert one_piece_classes([seen] * 4, [1]) == expected


@pytest.mark.parametrize(
    ("sureness", "passed_over", "mistake"), [(255, False, False), (200, False, True), (255, True, True)]
)
def test_a_stray_is_a_mistake_only_with_evidence(sureness, passed_over, mistake):
    scribbles = np.full(MAIN.shape, 255)
    scribbles[8, 12, 10:14], scribbles[20 if passed_over else 8, :, 23] = 1, 0
    probabilities = np.stack([255 - 255 * MAIN - sureness * SATELLITE, 255 * MAIN + sureness * SATELLITE])
    mistakes = mistaken_strays(MAIN + SATELLITE, probabilities, Annotation.from_labels(scribbles, 2), [1])
    assert (mistakes == SATELLITE * mistake).all()


def test_a_stray_in_its_own_box_or_on_a_slice_where_it_was_not_looked_for_is_kept():
    labels, drawn = MAIN + SATELLITE, np.full(MAIN.shape, 255)
    drawn[20], drawn[20, 12:] = 0, 2
    boxed = AnnotationBuilder(MAIN.shape, 3).boxes([(1, Region((18, 2, 2), (23, 7, 7)))]).build()
    other_class = AnnotationBuilder(MAIN.shape, 3, not_annotated=[1]).mask(drawn).build()
    for annotation, sureness in (boxed, 200), (other_class, 255):
        assert not mistaken_strays(labels, np.stack([1 - labels, labels]) * sureness, annotation, [1]).any()


def test_even_an_organ_keeps_a_piece_of_comparable_size():
    speck = balls(((2, 2, 2), 1.5))
    labels = balls(((6, 12, 12), 4), ((18, 12, 12), 3.6)) + speck
    assert (stray_pieces(labels, [1]) == speck).all() and not stray_pieces(labels, []).any()
