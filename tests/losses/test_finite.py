import pytest
import torch
from monai.data import DataLoader, Dataset
from monai.transforms import EnsureTyped

from monai_semiweak import losses
from monai_semiweak.annotations.targets import Targets
from monai_semiweak.networks import LightUNet

LOSSES = {
    "candidate": lambda x, t, m: losses.CandidateLoss()(x, t.candidates),
    "con2r": lambda x, t, m: losses.Con2RLoss(16, 4)(x, losses.filtered_probabilities(x, t.candidates)),
    "pseudo_label": lambda x, t, m: losses.PseudoLabelLoss(threshold=0.5)(x, x.flip(-1), t.candidates, m),
    "consistency": lambda x, t, m: losses.ConsistencyLoss()(x, x.flip(-1), t.candidates, m),
    "deep_supervision": lambda x, t, m: losses.MultiLabelDeepSupervisionLoss()([x[..., ::2, ::2], x], t.candidates),
    "mean_taught": lambda x, t, m: losses.MeanTaughtLoss()(x, [x[..., ::2, ::2]], x.flip(-1), t.candidates, m),
    "dsp": lambda x, t, m: losses.DSPLoss(softmax=True)(x, t, m),
    "raw dsp": lambda x, t, m: losses.DSPLoss(softmax=False)(x, t, m),
    "iic": lambda x, t, m: losses.IICLoss()(x, x.flip(-1), m),
    "image_label": lambda x, t, m: losses.ImageLabelLoss()(x, t, m),
    "box_projection": lambda x, t, m: losses.BoxProjectionLoss()(x, t),
    "euclidean": lambda x, t, m: losses.PointDistanceLoss()(x, t, mask=m),
    "geodesic": lambda x, t, m: losses.PointDistanceLoss(contrast=10)(x, t, x[:, :1], m),
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_value_and_gradient_are_finite(name, dtype, shape, mixed):
    filled = {fill: Targets.from_labels(torch.full((2, 1, *shape), fill), 3) for fill in (0, 1, 3)}
    batches = {
        "all background": (filled[0], None),
        "one class": (filled[1], None),
        "unannotated": (filled[3], None),
        "all masked": (filled[1], torch.zeros(2, 1, *shape, dtype=torch.bool)),
        "no images": (Targets(filled[0].candidates[:0], filled[0].marks[:0], lambda: iter(())), None),
        "mixed": (Targets.of(mixed), None),
    }
    for case, (targets, mask) in batches.items():
        for scale in 0, 1, 100:
            logits = (scale * torch.randn(targets.candidates.shape)).to(dtype).requires_grad_()
            with torch.autocast("cpu", enabled=dtype is torch.bfloat16):
                loss = LOSSES[name](logits, targets, mask)
            loss.backward()
            assert loss.dtype is torch.float32 and loss.shape == (), (case, scale)
            assert loss.isfinite() and logits.grad.isfinite().all(), (case, scale)


@pytest.mark.parametrize("name", LOSSES)
def test_monais_batches_give_what_plain_tensors_do(name, shape):
    def values(image, label):
        torch.manual_seed(0)
        network = LightUNet(len(shape), 1, 3, channels=(4, 4))
        loss = LOSSES[name](network(image), Targets.from_labels(label, 3), image > -1)
        return loss, *torch.autograd.grad(loss, network.head.weight)

    cases = [{"image": torch.randn(1, *shape), "label": torch.randint(4, (1, *shape))} for _ in range(2)]
    (batch,) = DataLoader(Dataset(cases, EnsureTyped(("image", "label"), dtype=torch.float32)), batch_size=2)
    assert batch["image"].is_batch
    torch.testing.assert_close(values(**batch), values(**{key: value.as_tensor() for key, value in batch.items()}))
