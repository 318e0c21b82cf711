"""What an outline may say, and what it may not."""

import numpy as np
import pytest

from monai_semiweak.annotations import AnnotationBuilder, Region
from monai_semiweak.data.scan import Scan
from monai_semiweak.prompts.marked import Marked, marked_structures
from monai_semiweak.prompts.outline import Outline
from monai_semiweak.prompts.outlines import Outlines

SHAPE = (40, 40, 9)
SCAN = Scan(np.zeros((1, *SHAPE)), np.eye(4))
SLICE = Region.slice(SHAPE, 2, 4)


def square(i, j, side, score=1.0):
    return Outline(Region((i, j), (i + side, j + side)), np.ones((side, side), bool), score)


def outlined(annotation, *outlines):
    """The candidates on slice 4, once the first structures on it have these outlines."""
    found = [one for one in marked_structures(SCAN, annotation, (1, 2)) if one.index == 4]
    structures = [Marked(one.presence, 2, 4, (outline,)) for one, outline in zip(found, outlines)]
    result = Outlines((1, 2), {"": structures}).annotation(annotation, structures)
    assert not (result.candidates & ~annotation.candidates).any() and result.candidates.any(0).all()
    return result.candidates[..., 4], result


def test_a_click_that_is_not_exhaustive_rules_out_only_a_rim():
    annotation = AnnotationBuilder(SHAPE, 3).points([(1, (10, 10, 4))]).build()
    plane, result = outlined(annotation, square(8, 8, 6))
    assert (plane[:, 8:14, 8:14].T == [0, 1, 0]).all()
    assert plane[:, 7, 10].tolist() == [1, 0, 1] and plane[:, 16:].all() and plane[:, :6].all()
    assert np.delete(result.candidates, 4, -1).all()


def test_exhaustive_clicks_give_the_slice_background_but_not_near_one_without_an_outline():
    points = [(1, (10, 10, 4)), (1, (30, 30, 4))]
    annotation = AnnotationBuilder(SHAPE, 3).points(points, exhaustive=True, within=SLICE).build()
    plane, result = outlined(annotation, square(8, 8, 6))
    assert plane[:, 0, 39].tolist() == [1, 0, 0] and plane[:, 25, 35].tolist() == [1, 1, 0]
    assert np.delete(result.candidates, 4, -1).all()


def test_a_structure_that_was_clicked_on_another_slice_may_cross_this_one():
    annotation = AnnotationBuilder(SHAPE, 3).points([(1, (10, 10, 4)), (1, (30, 30, 8))], exhaustive=True).build()
    plane, _ = outlined(annotation, square(8, 8, 6))
    assert plane[:, 0, 39].tolist() == [1, 0, 0] and plane[:, 30, 30].tolist() == [1, 1, 0]


@pytest.mark.parametrize("options", [{"not_annotated": [1]}, {}])
def test_a_list_of_classes_or_a_class_that_nobody_looked_for_is_not_exhaustive(options):
    builder = AnnotationBuilder(SHAPE, 3, **options).points([(1, (10, 10, 4))], exhaustive=bool(options))
    plane, _ = outlined(builder.image_labels([1]).build(), square(8, 8, 6))
    assert plane[1, 20:].all()


def test_marks_win_and_the_smaller_structure_lies_on_top():
    boxes = [
        (1, Region((5, 5, 4), (25, 25, 5))),
        (2, Region((8, 8, 4), (12, 12, 5))),
        (2, Region((18, 18, 4), (22, 22, 5))),
    ]
    annotation = AnnotationBuilder(SHAPE, 3).boxes(boxes).points([(0, (15, 15, 4))]).build()
    plane, _ = outlined(annotation, square(6, 6, 18), square(8, 8, 4))
    found = {pixel: plane[:, pixel, pixel].tolist() for pixel in (2, 5, 6, 9, 15, 20)}
    assert found == {2: [1, 1, 1], 5: [1, 0, 1], 6: [0, 1, 0], 9: [0, 0, 1], 15: [1, 0, 0], 20: [0, 1, 1]}


def test_a_3d_box_is_outlined_near_its_middle_and_the_rest_stays_open():
    annotation = AnnotationBuilder(SHAPE, 3).boxes([(1, Region((5, 5, 1), (15, 15, 8)))], exhaustive=True).build()
    assert [one.index for one in marked_structures(SCAN, annotation, (1,))] == [4, 3, 5]
    _, result = outlined(annotation, square(7, 7, 6))
    assert result.candidates[:, 10, 10, 1].tolist() == [1, 1, 0] and result.drawn[:, :, 0].all()


def test_a_prediction_chooses_among_outlines_and_a_miss_changes_nothing():
    (presence,) = AnnotationBuilder(SHAPE, 2).points([(1, (10, 10, 4))]).build().presences
    first, second = square(0, 0, 30, 0.9), square(8, 8, 6, 0.7)
    outlines = Outlines((1,), {"a": [Marked(presence, 2, 4, (first, second))]})
    predicted = np.zeros(SHAPE, np.uint8)
    predicted[16:] = 1
    assert outlines.revised("a", predicted)[0].outlines[0] is first
    predicted[8:14, 7:14] = 1
    assert outlines.revised("a", predicted)[0].outlines[0] is second
