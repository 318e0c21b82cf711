import numpy as np
import pytest

from monai_semiweak.annotations import Annotation, AnnotationBuilder, Contradiction, Kind, Presence, Region
from monai_semiweak.errors import InputError

WHOLE, BOX = Region.whole((4, 6)), Region((1, 1), (3, 4))


def builder(**options):
    return AnnotationBuilder((4, 6), 3, **options)


def allowed(annotation, *voxel):
    return set(np.flatnonzero(annotation.candidates[(slice(None), *voxel)]).tolist())


def scribbles():
    labels = np.full((4, 6), 255)
    labels[0, 0], labels[1, 1] = 0, 1
    return labels


def test_nothing_allows_everything():
    for annotation in (builder().build(), Annotation.unlabelled((4, 6), 3)):
        assert annotation.candidates.all()
        assert annotation.kinds == {Kind.UNLABELLED}


@pytest.mark.parametrize("error", [0, -1e-4])
def test_a_mask_gives_one_class_where_drawn_and_all_elsewhere(error):
    for annotation in (builder().mask(scribbles() + error).build(), Annotation.from_labels(scribbles() + error, 3)):
        assert [allowed(annotation, i, i) for i in range(3)] == [{0}, {1}, {0, 1, 2}]
        assert annotation.kinds == {Kind.MASK}


def test_background_may_hide_a_class_that_was_not_annotated():
    annotation = builder(not_annotated=[2]).mask(scribbles()).build()
    assert [allowed(annotation, i, i) for i in range(3)] == [{0, 2}, {1}, {0, 1, 2}]


@pytest.mark.parametrize(("exhaustive", "elsewhere"), [(False, {0, 1, 2}), (True, {0, 2})])
def test_a_point_gives_one_class_at_the_point(exhaustive, elsewhere):
    annotation = builder().points([(2, (1, 3))], exhaustive=exhaustive).build()
    assert (allowed(annotation, 1, 3), allowed(annotation, 1, 2)) == ({2}, elsewhere)
    assert annotation.presences[0] == Presence(2, Kind.POINT, Region((1, 3), (2, 4)))
    assert not annotation.drawn.any()


def test_only_exhaustive_boxes_confine_their_class():
    some, every = (builder().boxes([(1, BOX)], exhaustive=exhaustive).build() for exhaustive in (False, True))
    assert some.candidates.all()
    assert some.presences == (Presence(1, Kind.BOX, BOX, (0, 1)),)
    assert (allowed(every, 1, 1), allowed(every, 0, 0)) == ({0, 1}, {0})
    assert Presence(1, Kind.IMAGE, WHOLE) in every.presences
    assert builder().boxes([(1, BOX)], tight=False).build().presences[0].tight_axes == ()


def test_boxes_on_a_slice_say_nothing_of_other_slices():
    box, within = Region((1, 1, 2), (3, 4, 3)), Region.slice((4, 6, 5), 2, 2)
    annotation = AnnotationBuilder((4, 6, 5), 3).boxes([(1, box)], exhaustive=True, within=within).build()
    assert (allowed(annotation, 0, 0, 2), allowed(annotation, 0, 0, 1)) == ({0}, {0, 1, 2})
    assert annotation.slice(2, 2).presences == builder().boxes([(1, BOX)], exhaustive=True).build().presences
    assert annotation.slice(2, 1).kinds == {Kind.UNLABELLED}


@pytest.mark.parametrize(
    ("options", "expected"), [({}, {0, 1}), ({"background": False}, {1}), ({"not_annotated": [2]}, {0, 1, 2})]
)
def test_image_labels_allow_the_listed_classes_and_the_background(options, expected):
    annotation = builder(**options).image_labels([1]).build()
    assert allowed(annotation, 2, 2) == expected
    assert annotation.presences == (Presence(1, Kind.IMAGE, WHOLE),)


def test_several_kinds_intersect_in_any_order():
    one = builder().mask(scribbles()).boxes([(1, BOX)], exhaustive=True).build()
    other = builder().boxes([(1, BOX)], exhaustive=True).mask(scribbles()).build()
    assert np.array_equal(one.candidates, other.candidates)
    assert np.array_equal(one.drawn, other.drawn)
    assert [allowed(one, i, i) for i in range(4)] == [{0}, {1}, {0, 1}, {0}]


@pytest.mark.parametrize(
    "annotate",
    [
        lambda b: b.mask(scribbles()).points([(2, (1, 1))]),
        lambda b: b.mask(scribbles()).image_labels([2]),
        lambda b: b.boxes([(1, BOX)], exhaustive=True).points([(1, (0, 0))]),
        lambda b: b.mask(np.zeros((4, 6), int)).boxes([(1, BOX)]),
        lambda b: b.image_labels([1]).image_labels([2]),
    ],
)
def test_contradictions_say_where(annotate):
    with pytest.raises(Contradiction, match=r"voxel \(\d, \d\)"):
        annotate(builder()).build()


@pytest.mark.parametrize(
    ("annotate", "message"),
    [
        (lambda b: b.mask(np.zeros((6, 4))), "shape"),
        (lambda b: b.points([(1, (4, 0))]), "not inside"),
        (lambda b: b.points([(1, (0, 0, 0))]), "not inside"),
        (lambda b: b.boxes([(1, Region((2, 2), (2, 3)))]), "empty"),
        (lambda b: b.points([(3, (0, 0))]), "no class 3"),
        (lambda b: b.boxes([(-1, BOX)]), "no class -1"),
        (lambda b: b.image_labels([7]), "no class 7"),
    ],
)
def test_annotation_that_does_not_fit_is_refused(annotate, message):
    with pytest.raises(InputError, match=message):
        annotate(builder()).build()


def test_a_crop_keeps_a_boxs_whole_lines_and_no_image_label():
    annotation = builder().boxes([(1, BOX)], exhaustive=True).build()
    assert annotation.crop(Region((0, 2), (4, 6))).presences == (Presence(1, Kind.BOX, Region((1, 0), (3, 2)), (1,)),)
    assert annotation.crop(Region((2, 2), (4, 6))).presences == ()


def test_a_point_stays_one_point_on_any_grid():
    finer = builder().points([(2, (1, 3))]).build().resize((12, 18))
    assert finer.kinds == {Kind.POINT}
    assert np.argwhere(finer.index == 2).tolist() == [[4, 10]]
    assert allowed(finer, 3, 9) == {2}
    beside_a_scribble = builder().mask(scribbles()).points([(2, (0, 1))]).build().resize((2, 3))
    assert allowed(beside_a_scribble, 0, 0) == {2}


def test_filled_boxes_put_the_smaller_on_top_and_spare_marks():
    boxes = [(2, Region((1, 2), (2, 4))), (1, Region((0, 0), (3, 5)))]
    annotation = builder().boxes(boxes, exhaustive=True).points([(0, (0, 0))]).build()
    expected = [[0, 1, 1, 1, 1, 0], [1, 1, 2, 2, 1, 0], [1, 1, 1, 1, 1, 0], [0, 0, 0, 0, 0, 0]]
    assert annotation.with_filled_boxes().index.tolist() == expected
    assert allowed(annotation, 1, 2) == {0, 1, 2}


def test_filling_some_boxes_invents_no_background():
    assert allowed(builder().boxes([(1, BOX)]).build().with_filled_boxes(), 0, 0) == {0, 1, 2}


def test_filling_one_classs_boxes_leaves_holes_for_the_smaller_boxes_of_another():
    boxes = [(1, Region((0, 0), (1, 5))), (2, Region((0, 2), (1, 3)))]
    annotation = AnnotationBuilder((1, 6), 3).boxes(boxes).build()
    assert annotation.with_filled_boxes([1]).index.tolist() == [[1, 1, 3, 1, 1, 3]]
