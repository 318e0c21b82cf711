"""Each loss against its equations written out plainly, in value and gradient."""

import numpy as np
import pytest
import torch
from monai.losses import DiceLoss
from scipy import ndimage, sparse
from torch.nn import functional as F

from benchmarks import plain
from monai_semiweak import losses
from monai_semiweak.annotations import AnnotationBuilder, Kind
from monai_semiweak.annotations.targets import Targets
from monai_semiweak.losses.mean_taught import taught_candidates
from monai_semiweak.losses.point_distance import geodesic_distances


def levels(shape, sizes=(4, 2, 1)):
    return [torch.randn(6, 3, *(size // step for size in shape), requires_grad=True) for step in sizes]


@pytest.mark.parametrize("include_background", [False, True])
def test_candidate_loss_is_cross_entropy_plus_dice_on_annotated_voxels(logits, shape, include_background, assert_same):
    labels = torch.randint(4, (6, 1, *shape))
    known = labels < 3
    dice = DiceLoss(include_background, batch=True, smooth_nr=1, smooth_dr=1)
    one_hot = F.one_hot(labels[:, 0]).movedim(-1, 1)[:, :3]
    expected = F.cross_entropy(logits, labels[:, 0], ignore_index=3) + dice(logits.softmax(1) * known, one_hot)
    loss = losses.CandidateLoss(include_background=include_background)
    assert_same(loss(logits, Targets.from_labels(labels, 3).candidates), expected, logits)


def test_candidate_loss_takes_the_probability_of_the_set(logits, mixed, assert_same):
    candidates = Targets.of(mixed).candidates
    ours = losses.CandidateLoss(dice_weight=0)(logits, candidates)
    assert_same(ours, plain.candidate_cross_entropy(logits, candidates), logits)


@pytest.mark.parametrize("threshold", [0, 0.6])
def test_pseudo_labels(logits, mixed, threshold, assert_same):
    guide, candidates = torch.randn_like(logits), Targets.of(mixed).candidates
    ours = losses.PseudoLabelLoss(threshold=threshold)(logits, guide, candidates)
    assert_same(ours, plain.pseudo_label(logits, guide, candidates, threshold), logits)


def test_consistency(logits, mixed, assert_same):
    teacher, candidates = torch.randn_like(logits), Targets.of(mixed).candidates
    ours = losses.ConsistencyLoss()(logits, teacher, candidates)
    assert_same(ours, plain.consistency(logits, teacher, candidates), logits)


@pytest.mark.parametrize("loss", [losses.PseudoLabelLoss(), losses.ConsistencyLoss()])
def test_a_mask_leaves_voxels_out(logits, mixed, loss, assert_same):
    inputs = logits, torch.randn_like(logits), Targets.of(mixed).candidates
    mask = torch.zeros_like(inputs[2][:, :1])
    mask[..., :7] = True
    assert_same(loss(*inputs, mask), loss(*(one[..., :7] for one in inputs)), logits)


@pytest.mark.parametrize("sizes", [(4, 2, 1), (1, 4), (3,), (5, 1)])
def test_deep_supervision(shape, mixed, sizes, assert_same):
    deep, candidates = levels(shape, sizes), Targets.of(mixed).candidates
    ours = losses.MultiLabelDeepSupervisionLoss()(deep, candidates)
    assert_same(ours, plain.deep_supervision(deep, candidates), *deep)


def test_mean_taught(logits, shape, mixed, assert_same):
    inputs = logits, levels(shape), torch.randn_like(logits), Targets.of(mixed).candidates
    assert_same(losses.MeanTaughtLoss()(*inputs), plain.mean_taught(*inputs), logits, *inputs[1])


def test_padding_gets_no_pseudo_label(logits, mixed):
    candidates = Targets.of(mixed).candidates
    inside = torch.rand_like(logits[:, :1]) < 0.5
    taught = taught_candidates(logits, candidates, inside)
    assert torch.equal(taught & ~inside, candidates & ~inside)
    assert (taught.sum(1, keepdim=True)[inside] == 1).all() and not (taught & ~candidates).any()


@pytest.mark.parametrize("images_a_piece", [1, 4, 6])
@pytest.mark.parametrize("softmax", [False, True])
def test_dsp(logits, mixed, softmax, images_a_piece, assert_same, monkeypatch):
    monkeypatch.setattr(losses.dsp, "PIECE_VALUES", images_a_piece * logits[0].numel())
    ours = losses.DSPLoss(softmax=softmax)(3 * logits, Targets.of(mixed))
    assert_same(ours, plain.dsp(3 * logits.double(), mixed, softmax=softmax), logits)


def test_dsp_gives_its_gradient_again_from_a_retained_graph(logits, mixed):
    loss = losses.DSPLoss()(logits, Targets.of(mixed), torch.rand_like(logits[:, :1]) < 0.7)
    (first,), (second,) = (torch.autograd.grad(factor * loss, logits, retain_graph=True) for factor in (1, 2))
    assert first.any()
    torch.testing.assert_close(2 * first, second)


@pytest.mark.parametrize("softmax", [False, True])
def test_dsp_keeps_its_precision_when_one_class_holds_nearly_all_the_scores(logits, mixed, softmax, assert_same):
    sure = logits + torch.tensor([-15.0, -15, 15]).reshape(3, *[1] * (logits.ndim - 2))
    ours = losses.DSPLoss(softmax=softmax)(sure[4:], Targets.of(mixed[4:]))
    assert_same(ours, plain.dsp(sure[4:].double(), mixed[4:], softmax=softmax), logits)


@pytest.mark.parametrize("kind", ["mask", "box", "point", "image"])
def test_dsp_weighs_each_kind_apart(logits, shape, block, mixed, kind):
    alone = {
        "mask": mixed[0],
        "box": AnnotationBuilder(shape, 3).boxes([(1, block((1, 1), (6, 8)))]).build(),
        "point": AnnotationBuilder(shape, 3).points([(1, (3,) * len(shape))]).build(),
        "image": mixed[4],
    }[kind]
    ours = losses.DSPLoss(**{f"{kind}_weight": 0.7})(logits[:1], Targets.of([alone]))
    torch.testing.assert_close(ours, plain.dsp(logits[:1], [alone], weight=0.7))


def test_iic(logits, assert_same):
    first, second = (5 * logits).detach().requires_grad_(), (5 * logits).detach().roll(1, -1).requires_grad_()
    first.data[::2, 0] += 4
    second.data[::2, 0] += 4
    assert_same(
        losses.IICLoss(displacement=1)(first, second), plain.iic(first.double(), second.double(), 1), first, second
    )


def test_image_labels_come_from_every_kind(logits, mixed, assert_same):
    in_slice = [1, 1, 0]
    present = torch.tensor([[1, 1, 1], in_slice, [0, 1, 1], [0, 1, 1], [0, 0, 1], [0, 0, 0]], dtype=torch.bool)
    present[1, 2] = logits.ndim == 5
    absent = torch.zeros_like(present)
    absent[4, 1] = True
    expected = plain.binary_cross_entropy(logits.flatten(2).mean(2), present, absent)
    assert_same(losses.ImageLabelLoss()(logits, Targets.of(mixed)), expected, logits)


def test_box_projection(logits, mixed, assert_same):
    probabilities, axes, dice = logits.softmax(1), range(logits.ndim - 2), []
    for label in 1, 2:
        ones, zeros = [], []
        for image, annotation in enumerate(mixed):
            p = probabilities[image, label]
            components = ndimage.label(annotation.index == label, np.ones((3,) * p.ndim))[0]
            for key in ndimage.find_objects(components):
                ones.append(plain.line_maxima(p[key], [axis for axis in axes if p[key].shape[axis] > 1]))
            boxes = [box for box in annotation.presences if box.kind is Kind.BOX and box.label == label]
            ones += [plain.line_maxima(p[box.region.key], box.tight_axes) for box in boxes]
            zeros.append(plain.line_maxima(p * torch.as_tensor(~annotation.candidates[label]), axes))
        projection = torch.cat(ones + zeros)
        target = torch.cat([torch.ones_like(torch.cat(ones)), torch.zeros_like(torch.cat(zeros))])
        dice.append((2 * projection @ target + 1) / (projection @ projection + target @ target + 1))
    assert_same(losses.BoxProjectionLoss()(logits, Targets.of(mixed)), 1 - torch.stack(dice).mean(), logits)


@pytest.mark.parametrize(("contrast", "norm"), [(0, 2), (10, 1)], ids=["euclidean", "geodesic on a flat image"])
def test_point_distances(logits, shape, mixed, contrast, norm, assert_same):
    centres = {
        (0, 1): [(3, 2, 3), (3, 8, 11)],
        (0, 2): [(3, 8, 3)],
        (1, 1): [(3, 2, 3)],
        (1, 2): [(4, 9, 9), (1, 5, 12)],
    }
    grid, errors = torch.as_tensor(np.indices(shape)).flatten(1).T.float(), []
    for (image, label), points in centres.items():
        distances = torch.cdist(grid, torch.tensor(points)[:, -len(shape) :].float(), norm).amin(1)
        errors.append(F.mse_loss(logits[image, label].flatten(), distances / distances.max()))
    targets = Targets.of([mixed[0], mixed[3], mixed[5]])
    ours = losses.PointDistanceLoss(contrast=contrast)(logits[:3], targets, torch.ones(3, 1, *shape))
    assert_same(ours, torch.stack(errors).mean(), logits)


def test_geodesic_sweeps_reach_dijkstras_distances(shape):
    image, points = torch.rand(shape), torch.rand(shape) < 0.02
    nodes, values = np.arange(image.numel()).reshape(shape), image.flatten().numpy()
    starts, ends = (
        np.concatenate([np.delete(nodes, edge, axis).ravel() for axis in range(len(shape))]) for edge in (-1, 0)
    )
    graph = sparse.csr_matrix((np.hypot(1, 10 * (values[starts] - values[ends])), (starts, ends)), (nodes.size,) * 2)
    exact = sparse.csgraph.dijkstra(graph, directed=False, indices=nodes[points], min_only=True).reshape(shape)
    np.testing.assert_allclose(geodesic_distances(points[None], image[None, None], rounds=12)[0], exact, atol=1e-3)
    assert (geodesic_distances(points[None], image[None, None])[0].numpy() > exact - 1e-3).all()
