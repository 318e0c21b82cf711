"""Random true annotation stays true through random chains of spatial transforms.

Beside the annotation travels `holds`, (C, *shape): the true classes in each voxel's footprint, none in padding.
Each step returns the new annotation and a function that moves such a map, written without the code under test.
"""

import itertools

import numpy as np
import pytest
from scipy import ndimage

from monai_semiweak.annotations import AnnotationBuilder, Kind, Region
from monai_semiweak.augmentation.spatial import Geometry, Warp, random_linear, view_matrix
from monai_semiweak.transforms import flatten_annotation

CLASSES = 4


def random_case(rng, dims):
    shape = tuple(rng.integers(5, 13, dims).tolist())
    fields = ndimage.gaussian_filter(rng.normal(size=(CLASSES, *shape)), (0, *[1.2] * dims))
    fields[0] += rng.uniform(0, 0.25)
    truth = fields.argmax(0)
    background = rng.random() < 0.7
    not_annotated = {3} if background and rng.random() < 0.3 else set()
    builder = AnnotationBuilder(shape, CLASSES, background=background, not_annotated=not_annotated)
    drawn = np.where(np.isin(truth, list(not_annotated)), 0, truth)
    for kind in rng.choice(["mask", "scribbles", "boxes", "points", "image"], rng.integers(1, 4)):
        axis, exhaustive = int(rng.integers(dims)), rng.random() < 0.5
        within = Region.slice(shape, axis, rng.integers(shape[axis])) if rng.random() < 0.5 else Region.whole(shape)
        part = drawn[within.key]
        present = [label for label in np.unique(part).tolist() if label or not background]
        if kind == "mask":
            builder.mask(part, within)
        elif kind == "scribbles":
            builder.mask(np.where(rng.random(part.shape) < 0.1, part, 255), within)
        elif kind == "image":
            builder.image_labels(present, within=within)
        elif kind == "points":
            points = [(label, rng.choice(np.argwhere(part == label)) + within.start) for label in present]
            builder.points(points, exhaustive=exhaustive, within=within)
        else:
            boxes = [
                (label, Region(*zip(*((side.start + at, side.stop + at) for side, at in zip(box, within.start)))))
                for label in present
                for box in ndimage.find_objects(ndimage.label(part == label)[0])
            ]
            builder.boxes(boxes, exhaustive=exhaustive, tight=rng.random() < 0.8, within=within)
    return builder.build(), np.stack([truth == label for label in range(CLASSES)])


def crop(annotation, rng):
    shape = np.array(annotation.shape)
    start, trim = rng.integers((shape + 1) // 2, size=(2, len(shape))) * (rng.random(len(shape)) < 0.6)
    window = Region(tuple(start.tolist()), tuple((shape - trim).tolist()))
    return annotation.crop(window), lambda maps: maps[(slice(None), *window.key)]


def take_slice(annotation, rng):
    if len(annotation.shape) == 2:
        return crop(annotation, rng)
    axis = int(rng.integers(3))
    index = int(rng.integers(annotation.shape[axis]))
    return annotation.slice(axis, index), lambda maps: maps.take(index, axis + 1)


def flip(annotation, rng):
    axes = np.flatnonzero(rng.random(len(annotation.shape)) < 0.5)
    return annotation.flip(axes.tolist()), lambda maps: np.flip(maps, tuple(axes + 1))


def transpose(annotation, rng):
    axes = rng.permutation(len(annotation.shape))
    return annotation.transpose(axes.tolist()), lambda maps: maps.transpose(0, *axes + 1)


def resize(annotation, rng):
    shape = rng.integers(2, 15, len(annotation.shape)).tolist()

    def move(maps):
        for axis, (old, new) in enumerate(zip(annotation.shape, shape), 1):
            # A fine voxel belongs to the coarse one in which its centre lies; on a border, to the later.
            fine, coarse = max(old, new), min(old, new)
            belongs = np.floor((np.arange(fine) + 0.5) * coarse / fine + 1e-9) == np.arange(coarse)[:, None]
            maps = np.moveaxis(np.moveaxis(maps, axis, -1) @ (belongs if new > old else belongs.T), -1, axis)
        return maps

    return annotation.resize(shape), move


def flatten(annotation, rng):
    shifts = rng.integers(3, size=annotation.shape[:-1])

    def move(maps):
        padded = np.pad(maps, [(0, 0)] * (maps.ndim - 1) + [(0, shifts.max())])
        for column in np.ndindex(shifts.shape):
            padded[(slice(None), *column)] = np.roll(padded[(slice(None), *column)], shifts[column], -1)
        return padded

    return flatten_annotation(annotation, shifts, shifts.ndim), move


def chain(annotation, holds, rng, steps):
    """Yields each stage with its truth, and where the marks of the stage before it went."""
    yield annotation, holds, annotation.index < CLASSES
    for step in rng.choice(steps, 4):
        marks = annotation.index[None] < CLASSES
        annotation, move = step(annotation, rng)
        holds = move(holds)
        yield annotation, holds, move(marks)[0]


def check_candidates(candidates, holds):
    assert np.where(holds.any(0), (candidates & holds).any(0), candidates.all(0)).all()


@pytest.mark.parametrize("dims", [2, 3])
def test_annotation_stays_true_through_any_chain(dims):
    kinds = set()
    for seed in range(200):
        rng = np.random.default_rng(seed)
        first, truth = random_case(rng, dims)
        for annotation, holds, marks in chain(first, truth, rng, [crop, take_slice, flip, transpose, resize, flatten]):
            check_candidates(annotation.candidates, holds)
            assert (annotation.candidates.sum(0) == 1)[marks].all(), seed
            assert Kind.POINT in annotation.kinds or (annotation.index < CLASSES)[marks].all(), seed
            assert annotation.kinds <= first.kinds | {Kind.UNLABELLED}, seed
            for presence in annotation.presences:
                assert presence.region in Region.whole(annotation.shape), seed
                inside = holds[presence.label][presence.region.key]
                assert inside.any(), seed
                assert presence.kind is not Kind.POINT or inside.size == 1, seed
                for axis in presence.tight_axes:
                    assert all(plane.any() for plane in np.moveaxis(inside, axis, 0)), seed
            kinds |= annotation.kinds
    assert kinds == set(Kind)


@pytest.mark.parametrize("step", [flip, transpose, resize, flatten])
def test_only_a_crop_drops_a_presence(step):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        annotation, _ = random_case(rng, 3)
        assert [p.label for p in step(annotation, rng)[0].presences] == [p.label for p in annotation.presences]


def voxel_pairs(matrix, shape, other_shape):
    """Each voxel of one grid, and the voxel of the other in which its centre lies, where there is one."""
    voxels = np.indices(shape).reshape(len(shape), -1)
    others = np.rint(matrix[:-1, :-1] @ voxels + matrix[:-1, -1:]).astype(int)
    inside = ((others >= 0) & (others < np.array(other_shape)[:, None])).all(0)
    return tuple(voxels[:, inside]), tuple(others[:, inside])


@pytest.mark.parametrize("dims", [2, 3])
def test_annotation_stays_true_through_a_chain_and_a_batched_warp(dims):
    geometry = Geometry(rotation=40, zoom=0.6, stretch=0.3, prob=0.8, mirror_axes=(0, 1), transpose=True)
    checked = 0
    for seed in range(50):
        rng = np.random.default_rng(seed)
        ends = [list(chain(*random_case(rng, dims), rng, [crop, flip, transpose, resize]))[-1] for _ in range(2)]
        annotations, truths, _ = zip(*ends)
        size = tuple(rng.integers(4, 14, dims).tolist())
        matrices = [
            view_matrix(random_linear(geometry, rng.uniform(1, 2, dims), rng), rng.uniform(0, one.shape), size)
            for one in annotations
        ]
        warp = Warp(matrices, [one.shape for one in annotations], size)
        targets, inside = warp.targets(annotations)

        holds = np.zeros((2, CLASSES, *size), bool)
        for image, (annotation, truth, matrix) in enumerate(zip(annotations, truths, matrices)):
            sources, landings = voxel_pairs(np.linalg.inv(matrix), annotation.shape, size)
            views, nearest = voxel_pairs(matrix, size, annotation.shape)
            for label, (to, of) in itertools.product(range(CLASSES), [(landings, sources), (views, nearest)]):
                np.logical_or.at(holds[image, label], to, truth[label][of])
            check_candidates(targets.candidates[image].numpy(), holds[image])
            marked = annotation.index < CLASSES
            # A dense mask is only sampled: at its rim, a voxel whose centre is outside the source stays padding.
            due = inside[image, 0].numpy()[landings] if marked[warp.windows[image].key].all() else marked[sources]
            assert (targets.marks[image].numpy()[landings] < CLASSES)[due].all(), seed
            assert inside[image, 0].numpy()[views].all(), seed
            assert not (inside[image, 0].numpy() & ~holds[image].any(0)).any(), seed

        found = targets.instances
        owner = found.instance_of_bag[found.bag_of_voxel]
        true = holds.reshape(2, CLASSES, -1)[
            found.images[owner].numpy(), found.labels[owner].numpy(), found.voxels.numpy()
        ]
        assert np.bincount(found.bag_of_voxel, true, len(found.instance_of_bag)).all(), seed
        assert holds[found.images, found.labels].reshape(len(found), np.prod(size)).any(1).all(), seed
        checked += int(targets.weak_instances.of_kind(Kind.BOX).sum())
    assert checked > 20
