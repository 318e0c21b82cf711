import numpy as np
import pytest

from monai_semiweak.annotations import Annotation
from monai_semiweak.engine.pieces import one_piece_classes, sightings, stray_pieces


def balls(*centres_and_radii):
    voxels = np.moveaxis(np.indices((24, 24, 24)), 0, -1)
    return np.any([np.linalg.norm(voxels - centre, axis=-1) < radius for centre, radius in centres_and_radii], 0) * 1


def verdict(draw):
    """`draw` gives a prediction and the truth, of which the middle slice is annotated."""
    rng, seen = np.random.default_rng(0), []
    for _ in range(12):
        predicted, truth = draw(rng)
        marks = np.where(np.arange(24) == 12, truth, 255)
        seen.append(sightings(predicted, Annotation.from_labels(marks, 2), [1]))
    return one_piece_classes(seen, [1])


def test_an_organ_with_stray_specks_is_one_piece():
    def draw(rng):
        organ = (12 + rng.uniform(-1, 1, 3), rng.uniform(4, 6))
        return balls(organ, ((2, 2, 2), 1.5)), balls(organ)

    assert verdict(draw) == (1,)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: balls(((6, 12, 12), 4), ((18, 12, 19), 3.6)),
        lambda rng: balls(((8, 12, 12), 5), ((20, 12, 12), 2)),
        lambda rng: balls(((*rng.uniform(4, 20, 2), 12), 4), ((2, 2, 2), 1.5)),
        lambda rng: balls(((12, 12, 12), 5 * (rng.random() < 0.7))),
    ],
    ids=["a pair, one of it unmarked", "a marked second lesion", "a lesion that wanders", "absent from some scans"],
)
def test_what_may_be_several_keeps_all_its_pieces(draw):
    assert verdict(lambda rng: [draw(rng)] * 2) == ()


def test_even_an_organ_keeps_a_piece_of_comparable_size():
    speck = balls(((2, 2, 2), 1.5))
    labels = balls(((6, 12, 12), 4), ((18, 12, 12), 3.6)) + speck
    assert (stray_pieces(labels, [1]) == speck).all() and not stray_pieces(labels, []).any()
