import numpy as np
import pytest
import torch

from monai_semiweak.annotations import Annotation, AnnotationBuilder, Region


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(params=[(12, 16), (8, 12, 16)], ids=["2D", "3D"])
def shape(request):
    return request.param


@pytest.fixture
def block(shape):
    """A region given by its last two axes. In 3D it is three slices thick."""
    return lambda start, stop: Region((2, *start)[-len(shape) :], (5, *stop)[-len(shape) :])


@pytest.fixture
def mixed(shape, block):
    """Three classes, and an image each with a mask, a slice, boxes, points, image-level labels and nothing."""
    labels = np.zeros(shape, int)
    labels[block((1, 1), (4, 6)).key] = labels[block((7, 9), (10, 14)).key] = 1
    labels[block((6, 2), (11, 5)).key] = 2
    one_slice = np.full(shape, 3)
    one_slice[3] = labels[3]
    boxes = [(1, block((1, 1), (6, 8))), (2, block((4, 5), (11, 9))), (1, block((8, 11), (10, 15)))]
    points = [(1, (3, 2, 3)[-len(shape) :]), (2, (4, 9, 9)[-len(shape) :]), (2, (1, 5, 12)[-len(shape) :])]
    return [
        Annotation.from_labels(labels, 3),
        Annotation.from_labels(one_slice, 3),
        AnnotationBuilder(shape, 3).boxes(boxes, exhaustive=True).build(),
        AnnotationBuilder(shape, 3).points(points).boxes([(1, block((7, 0), (9, 4)))], tight=False).build(),
        AnnotationBuilder(shape, 3).image_labels([2]).build(),
        Annotation.unlabelled(shape, 3),
    ]


@pytest.fixture
def logits(shape):
    return torch.randn(6, 3, *shape, requires_grad=True)


@pytest.fixture
def assert_same():
    """Two losses agree in value, and in their gradients, which are not zero, with respect to `inputs`."""

    def check(ours, plain, *inputs):
        torch.testing.assert_close(ours, plain.float(), rtol=1e-4, atol=1e-6)
        for got, expected in zip(torch.autograd.grad(ours, inputs), torch.autograd.grad(plain, inputs)):
            assert expected.any()
            torch.testing.assert_close(got, expected, rtol=1e-3, atol=2e-4 * expected.abs().max().item())

    return check
