import pytest
import torch

from monai_semiweak.augmentation.spatial import Geometry, fixed_turns
from monai_semiweak.engine.inference.test_time_augmentation import predict_turned


@pytest.mark.parametrize("size", [(40, 64), (24, 40, 32)])
def test_a_turned_prediction_returns_to_the_voxels_that_it_is_about(size):
    ramps = torch.stack(torch.meshgrid(*(torch.arange(float(length)) for length in size), indexing="ij"))[None]
    middle = (..., *(slice(length * 3 // 8, length * 5 // 8) for length in size))
    for turn in fixed_turns(4, Geometry(30, 0.2, 0.1), (1.0, 2.0, 1.0)[: len(size)]):
        seen = []
        returned = predict_turned(lambda view, seen=seen: seen.append(view) or view, ramps, turn)
        centre = (torch.tensor(size) - 1) / 2
        expected = (ramps.movedim(1, -1) - centre) @ torch.tensor(turn).float().T + centre
        torch.testing.assert_close(seen[0][middle], expected.movedim(-1, 1)[middle], atol=1e-3, rtol=0)
        torch.testing.assert_close(returned[middle], ramps[middle], atol=1e-3, rtol=0)
