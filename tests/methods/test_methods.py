from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from monai.networks import nets
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from monai_semiweak.annotations import Annotation, AnnotationBuilder, Kind, Region
from monai_semiweak.annotations.targets import Targets
from monai_semiweak.augmentation.intensity import Jitter
from monai_semiweak.augmentation.views import Strong
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import CandidateLoss, PseudoLabelLoss
from monai_semiweak.methods import METHODS, Setup
from monai_semiweak.methods.ua_mean_teacher import _dropout
from monai_semiweak.networks import LightUNet, Segmenter, ThesisUNet2D, ThesisUNet3D
from monai_semiweak.networks.adapter import Adapter, with_prototypes

SUPERVISED = {"cross_entropy", "dice"}
NAMES = sorted(set(METHODS) - {"supervised"})
MONAI_NETWORKS = {
    "SegResNet": lambda: nets.SegResNet(2, 8, 1, 3, blocks_down=(1, 1, 1), blocks_up=(1, 1)),
    "DynUNet": lambda: nets.DynUNet(2, 1, 3, [3] * 3, [1, 2, 2], [2, 2], filters=[8] * 3),
    "UNet": lambda: nets.UNet(2, 1, 3, (8, 8, 8), (2, 2)),
}
STRONG = Strong(flip_axes=(0, 1), cutout_size=4)


def annotation_of(kind, shape):
    box, builder = Region((2,) * len(shape), (7,) * len(shape)), AnnotationBuilder(shape, 3)
    if kind is Kind.MASK:
        labels = np.zeros(shape, int)
        labels[box.key], labels[-3:] = 1, 3
        return Annotation.from_labels(labels, 3)
    if kind is Kind.BOX:
        builder.boxes([(2, box)], exhaustive=True)
    if kind is Kind.POINT:
        builder.points([(1 + at % 2, (at,) * len(shape)) for at in range(8)])
    if kind is Kind.IMAGE:
        builder.image_labels([2])
    return builder.build()


def batch_of(kinds, shape=(16, 16), seed=0):
    torch.manual_seed(seed)
    inside = torch.ones(len(kinds), 1, *shape, dtype=torch.bool)
    inside[..., -2:, :] = False
    targets = Targets.of([annotation_of(kind, shape) for kind in kinds])
    image, pseudo_labels = torch.randn(inside.shape), torch.randn(targets.candidates.shape).softmax(1)
    return Batch(image, targets, inside, tuple(kinds), np.random.default_rng(seed), pseudo_labels)


def build(name, shape=(16, 16), network=LightUNet, strong=STRONG, **options):
    torch.manual_seed(0)
    method = METHODS[name]
    network = network(len(shape), 1, 3, channels=(8, 8, 8), head=method.head)
    return method(network, Setup(3, shape, strong=strong), **options)


def own(losses):
    return {name: loss for name, loss in losses.items() if name not in SUPERVISED}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(16, 16), (8, 12, 8)], ids=["2D", "3D"])
def test_each_own_term_is_non_zero_and_changes_the_weights(name, shape):
    layout = torch.channels_last if len(shape) == 2 else torch.channels_last_3d
    method = build(name, shape).to(memory_format=layout)
    with torch.autocast("cpu"):
        losses = method(batch_of([kind for kind in Kind if kind in method.kinds], shape))
    first = next(method.network.parameters())
    assert own(losses)
    for loss in own(losses).values():
        assert loss.isfinite() and loss != 0
        assert torch.autograd.grad(loss, first, retain_graph=True)[0].any()

    before = deepcopy(method.predictor)
    sum(losses.values()).backward()
    trained = [parameter for parameter in method.parameters() if parameter.requires_grad]
    assert all(parameter.grad.isfinite().all() for parameter in trained)
    torch.optim.SGD(trained, 0.1).step()
    with torch.no_grad():
        method.after_step()
    assert not torch.equal(next(method.predictor.parameters()), next(before.parameters()))


@pytest.mark.parametrize("name", NAMES)
def test_the_same_finite_terms_whatever_the_batch_holds(name):
    method, masks = build(name), batch_of([Kind.MASK])
    emptied = replace(masks, targets=Targets.of([Annotation.unlabelled((16, 16), 3)]))
    results = [method(batch) for batch in (batch_of(list(Kind)), masks, emptied)]
    assert results[0].keys() == results[1].keys() == results[2].keys()
    assert all(loss.isfinite() for losses in results for loss in losses.values())


@pytest.mark.parametrize("name", NAMES)
def test_each_declared_kind_of_weak_annotation_changes_the_gradient(name):
    def gradient(kind):
        # An untrained teacher is sure of nothing.
        method = build(name, **({"threshold": 1} if name == "ua_mean_teacher" else {}))
        sum(own(method(batch_of([Kind.MASK, kind]))).values()).backward()
        return next(method.network.parameters()).grad

    for kind in METHODS[name].kinds - {Kind.MASK, Kind.UNLABELLED}:
        assert not torch.equal(gradient(kind), gradient(Kind.UNLABELLED)), kind


@pytest.mark.parametrize("name", NAMES)
def test_strong_views_never_reach_the_running_statistics(name):
    methods = [build(name, strong=Strong(Jitter(shift=shift))) for shift in (1, 50)]
    for method in methods:
        method(batch_of([Kind.MASK, Kind.UNLABELLED]))
        assert all(module.training for module in method.modules())
    for first, second in zip(*(method.predictor.buffers() for method in methods)):
        assert torch.equal(first, second)
    assert next(methods[0].network.buffers()).any()


class Pointwise(Segmenter):
    """Commutes with flips, so only a view that was not lined up again can tell them."""

    def __init__(self, spatial_dims, in_channels, out_channels, channels, head):
        super().__init__(spatial_dims, [8])
        self.body, self.head = nn.Conv2d(in_channels, 8, 1), nn.Conv2d(8, out_channels, 1)

    def encode(self, image):
        return [self.body(image)]

    def decode(self, encoded):
        return encoded


@pytest.mark.parametrize("name", ["con2r", "mean_taught", "dsp", "mean_teacher", "fixmatch", "perone", "iic"])
def test_flipped_views_are_lined_up(name):
    results = []
    for axes in (), (0, 1):
        method = build(name, network=Pointwise, strong=Strong(Jitter(), flip_axes=axes, cutouts=0))
        results.append(method(batch_of([Kind.MASK, Kind.BOX], seed=2)))
    assert np.random.default_rng(2).random(2).max() < 0.5, "this seed flips both axes"
    torch.testing.assert_close(*results, atol=1e-7, rtol=1e-4)


def test_a_teacher_averages_weights_and_statistics():
    method = build("mean_teacher", decay=0.75)
    before = deepcopy(method.network.state_dict())
    with torch.no_grad():
        for value in method.network.state_dict().values():
            value += 4
        method.after_step()
    for name, value in method.predictor.state_dict().items():
        torch.testing.assert_close(value, before[name] + (1 if value.is_floating_point() else 4))


def test_uncertain_teachers_passes_share_one_encoding():
    method, calls = build("ua_mean_teacher", passes=5), []
    method.teacher.encoder[0].register_forward_hook(lambda *_: calls.append("encoder"))
    method.teacher.head.register_forward_hook(lambda *_: calls.append("head"))
    method(batch_of([Kind.MASK]))
    assert calls == ["encoder"] + ["head"] * 5


@pytest.mark.parametrize("rate", [0, 0.25, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = _dropout(torch.ones(3, 7, 51, 53), rate)
    assert (dropped == 0).float().mean() == pytest.approx(rate, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.02)


def test_a_case_without_offline_labels_is_not_taught_as_background():
    batch = batch_of([Kind.MASK, Kind.UNLABELLED])
    assert build("pseudo_label")(replace(batch, pseudo_labels=0 * batch.pseudo_labels))["pseudo_label"] == 0


def test_offline_pseudo_labels_follow_equation_iv_1_across_a_restart():
    method, averages = build("pseudo_label", decay=0.9), 0
    for seed in range(3):
        saved, method = method.state_dict(), build("pseudo_label", decay=0.9)
        method.load_state_dict(saved)
        batch = batch_of([Kind.MASK, Kind.UNLABELLED], seed=seed)
        logits, candidates = method.network(batch.image), batch.targets.candidates
        human = CandidateLoss()(logits[:1], candidates[:1])
        pseudo = PseudoLabelLoss()(logits, batch.pseudo_labels.log(), candidates, batch.inside)
        averages = 0.9 * averages + 0.1 * torch.stack([human, pseudo])
        torch.testing.assert_close(sum(method(batch).values()), (human + 4 * averages[0] / averages[1] * pseudo) / 5)


@pytest.mark.parametrize("name", ["con2r", "mean_taught", "dsp", "ua_mean_teacher", "deep_iic", "deep_mil"])
@pytest.mark.parametrize(("network", "shape"), [(ThesisUNet2D, (15, 18)), (ThesisUNet3D, (9, 10, 11))])
def test_the_thesiss_networks_train_on_odd_sizes(name, network, shape):
    with torch.autocast("cpu"):
        losses = build(name, shape, network)(batch_of([Kind.MASK, Kind.BOX], shape))
    sum(losses.values()).backward()
    assert all(loss.isfinite() and loss != 0 for loss in losses.values())


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("network", MONAI_NETWORKS)
def test_monais_networks_train_with_each_method_that_their_maps_allow(name, network):
    torch.manual_seed(0)
    method, built = METHODS[name], MONAI_NETWORKS[network]()
    if method.head == "prototypes" and network == "UNet":
        with pytest.raises(ValueError, match="pointwise last layer"):
            with_prototypes(built, (1, 16, 16))
        return
    adapted = Adapter(with_prototypes(built, (1, 16, 16)) if method.head == "prototypes" else built, (1, 16, 16), 3)
    batch = batch_of([kind for kind in Kind if kind in method.kinds])
    torch.testing.assert_close(adapted.head(adapted.features(batch.image)[-1]), built(batch.image))
    losses = own(method(adapted, Setup(3, (16, 16), strong=STRONG))(batch))
    assert torch.autograd.grad(sum(losses.values()), next(built.parameters()))[0].any()


def test_con2rs_defaults_are_the_thesiss_at_its_patch():
    method = build("con2r", (32, 110, 110))
    assert (method.num_samples, method.receptive_size, method.both_views) == (3375, 32, False)
    assert build("con2r", (200, 200)).receptive_size == build("con2r", (16, 160, 160)).receptive_size == 16


def on_meta(holder, **changes):
    tensors = {
        key: value.to("meta", non_blocking=True) for key, value in vars(holder).items() if torch.is_tensor(value)
    }
    return replace(holder, **tensors, **changes)


class NoBlockingUploads(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if operation is torch.ops.aten._to_copy.default and args[0].is_cpu and result.is_meta:
            assert kwargs.get("non_blocking")
        if torch.is_tensor(result) and result.is_meta:
            assert result.dtype is not torch.float64  # A Mac's GPU has none.
        return result


@pytest.mark.parametrize("name", sorted(METHODS))
def test_a_step_never_waits_for_its_device(name, monkeypatch):
    # The meta device holds no values, so whatever would wait for a GPU's fails on it.
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())
    method = build(name).to("meta")

    def step():
        batch = batch_of([kind for kind in Kind if kind in method.kinds])
        targets = on_meta(batch.targets)
        if method.needs_components:
            vars(targets)["marks_on_cpu"] = batch.targets.marks_on_cpu
        sum(method(on_meta(batch, targets=targets)).values()).backward()
        with torch.no_grad():
            method.after_step()

    step()  # The first may upload what later ones reuse.
    with NoBlockingUploads():
        step()
    assert next(method.network.parameters()).grad.is_meta
