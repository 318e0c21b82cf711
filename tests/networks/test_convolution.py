import pytest
import torch
from torch.nn import functional as F

from monai_semiweak.engine.hardware import place
from monai_semiweak.engine.precision import autocast
from monai_semiweak.networks.convolution import padded_convolution


@pytest.mark.parametrize("stride", [1, 2, (1, 2, 2)])
@pytest.mark.parametrize(
    "shape", [(1, 20, 20), (2, 20, 20), (4, 20, 20), (20, 2, 20), (20, 20, 2), (2, 8, 1), (2, 2, 2)]
)
def test_a_thin_map_has_the_gradient_of_float32(shape, stride):
    torch.manual_seed(0)
    device, image = torch.device("cpu"), torch.randn(2, 32, *shape)
    convolution = place(padded_convolution(3, 32, 32, stride), device)
    (expected,) = torch.autograd.grad(
        F.conv3d(image, convolution.weight, None, stride, 1).square().sum(), convolution.weight
    )
    with autocast(device):
        convolution(image).float().square().sum().backward()
    assert (convolution.weight.grad - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize("stride", [1, (1, 2, 2)])
def test_one_small_volume_is_predicted_as_torch_does(stride):
    torch.manual_seed(0)
    convolution, image = (
        place(padded_convolution(3, 4, 8, stride).eval(), torch.device("cpu")),
        torch.randn(1, 4, 5, 7, 9),
    )
    torch.testing.assert_close(convolution(image), F.conv3d(image, convolution.weight, None, stride, 1))
