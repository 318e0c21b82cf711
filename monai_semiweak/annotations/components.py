"""The connected components of a mask, as voxel lists."""

import numpy as np
from scipy import sparse

from monai_semiweak.annotations.annotation import Kind
from monai_semiweak.annotations.instances import KINDS, NO_LISTS, VoxelLists, counting


def mask_components(marks: np.ndarray, num_classes: int) -> VoxelLists:
    """The components of each class in a batch's marks, (B, *spatial); voxels that touch at a corner are connected.

    Found for all images and classes at once, on runs along the last axis.
    """
    shape = marks.shape[1:]
    images = np.flatnonzero(marks.min(tuple(range(1, marks.ndim))) < num_classes)
    if not len(images):
        return NO_LISTS
    padded = np.full((len(images), *(size + 2 for size in shape)), num_classes, marks.dtype)
    padded[:, *[slice(1, -1)] * len(shape)] = marks[images]
    flat = padded.ravel()
    edges = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    marked = flat[edges[:-1]] < num_classes
    starts, lengths = edges[:-1][marked], np.diff(edges)[marked]
    count, numbers = sparse.csgraph.connected_components(_touching(padded, starts), directed=False)

    order = numbers.argsort(kind="stable")
    starts, lengths, firsts = starts[order], lengths[order], numbers[order].searchsorted(np.arange(count))
    owners, *position = np.unravel_index(starts, padded.shape)
    voxels = counting(lengths, np.ravel_multi_index(tuple(axis - 1 for axis in position), shape))
    labels, sizes, ones = flat[starts[firsts]].astype(np.int64), np.add.reduceat(lengths, firsts), np.ones_like(firsts)
    return VoxelLists(images[owners[firsts]], labels, KINDS.index(Kind.MASK) * ones, ones, sizes, voxels)


def _touching(padded: np.ndarray, starts: np.ndarray) -> sparse.csr_array:
    """The graph of runs. Two of one class touch if either's first voxel touches the other."""
    flat, dims = padded.ravel(), padded.ndim - 1
    around = (np.indices((3,) * dims).reshape(dims, -1).T - 1) @ padded.strides[1:] // padded.itemsize
    neighbours = around[np.abs(around) > 1].reshape(-1, 3, 1) + starts
    touching = flat.take(neighbours) == flat[starts]
    # Neighbours side by side are in one run, and one edge to it is enough.
    touching[:, 1:] &= ~touching[:, :-1]
    edges = np.flatnonzero(touching)
    own, others = edges % len(starts), starts.searchsorted(neighbours.take(edges), "right") - 1
    return sparse.csr_array((np.ones(len(own)), (own, others)), (len(starts),) * 2)
