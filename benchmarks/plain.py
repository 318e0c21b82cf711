"""The losses and U-Nets written out plainly: the tests' independent answers and the benchmarks' baselines.

Nothing here uses the package's own losses or pooling.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional as F

from monai_semiweak.annotations import Annotation, Kind


def unet_features(network: nn.Module, image: Tensor) -> list[Tensor]:
    """The decoder's maps of one of the thesis's U-Nets, layer by layer."""
    skips = [network.encoder[0](image)]
    for level in network.encoder[1:]:
        skips.append(level(network.pool(skips[-1])))
    maps = [skips.pop()]
    for level, skip in zip(network.decoder, reversed(skips)):
        maps.append(level(torch.cat([skip, F.interpolate(maps[-1], skip.shape[2:], mode=network.upsampling)], 1)))
    return maps


def con2r(
    embeddings: Tensor,
    probabilities: Tensor,
    query: Tensor,
    neighbors: Tensor,
    receptive_size: Sequence[int],
    alpha: float = 0.2,
) -> Tensor:
    """Equations II.17 to II.24, with the arguments of `Con2RLoss`."""
    size = torch.tensor(receptive_size, device=embeddings.device)

    def one_way(e: Tensor, p: Tensor, x: Tensor, y: Tensor) -> Tensor:
        at_x, at_y = (torch.stack(torch.unravel_index(voxels, embeddings.shape[2:]), -1) for voxels in (x, y))
        shared = (size - (at_x[:, None] - at_y[None]).abs()).clamp(min=0).prod(-1)
        rho = (shared / size.prod()).clamp(min=1e-7)
        positional = rho / rho.sum(1, keepdim=True)
        p_x, p_y = p[x][:, None], p[y][None]
        log_x, log_y = p_x.clamp(min=1e-7).log(), p_y.clamp(min=1e-7).log()
        semantic = (-(p_y * (log_y - log_x) + p_x * (log_x - log_y)).sum(-1) / 2).softmax(1)
        target = alpha * positional + (1 - alpha) * semantic
        similarity = F.normalize(e[x], dim=1) @ F.normalize(e[y], dim=1).detach().T
        return -(target * similarity.log_softmax(1)).sum(1).mean()

    images = zip(embeddings.flatten(2).mT, probabilities.detach().flatten(2).mT, query, neighbors)
    return torch.stack([(one_way(e, p, q, n) + one_way(e, p, n, q)) / 2 for e, p, q, n in images]).mean()


def prototype_logits(embeddings: Tensor, prototypes: Tensor, temperature: float = 0.05) -> Tensor:
    """Equations II.26 and II.27 over τ, for prototypes of shape (C, prototypes, E)."""
    cosines = torch.einsum("be...,cpe->bcp...", F.normalize(embeddings, dim=1), F.normalize(prototypes, dim=2))
    return cosines.mean(2) / temperature


def dsp(logits: Tensor, annotations: Sequence[Annotation], *, softmax: bool = False, weight: float = 0.1) -> Tensor:
    """Equation IV.9, by a loop over classes and instances."""
    candidates = torch.as_tensor(np.stack([annotation.candidates for annotation in annotations])).to(logits.device)
    scores = logits.softmax(1) if softmax else logits
    terms = scores if softmax else logits.exp()
    loss = logits.sum() * 0
    for label in range(logits.shape[1]):
        negative = torch.ones_like(candidates)
        negative[:, label] = ~candidates[:, label]
        total = (terms * negative).sum()
        positives = defaultdict(list)
        for image, annotation in enumerate(annotations):
            for kind, score in _positives(scores[image, label], annotation, label):
                positives[kind].append((score + 1e-7).log() if softmax else score)
        for found in positives.values():
            loss = loss + weight * (total.log() - torch.stack(found).mean())
    return loss


def _positives(scores: Tensor, annotation: Annotation, label: int) -> Iterator[tuple[Kind, Tensor]]:
    components, count = ndimage.label(annotation.drawn & (annotation.index == label), np.ones((3,) * scores.ndim))
    for component in range(1, count + 1):
        yield Kind.MASK, scores[torch.as_tensor(components == component)].mean()
    for presence in annotation.presences:
        if presence.label == label:
            inside = scores[presence.region.key]
            pooled = line_maxima(inside, presence.tight_axes) if presence.kind is Kind.BOX else inside
            yield presence.kind, pooled.mean()


def line_maxima(block: Tensor, axes: Sequence[int]) -> Tensor:
    """The maximum of each line or plane across each of `axes`, or the one maximum where there are none."""
    maxima = [block.movedim(axis, 0).flatten(1).amax(1) for axis in axes]
    return torch.cat(maxima) if maxima else block.amax()[None]


def filtered(logits: Tensor, candidates: Tensor) -> Tensor:
    """Section 6.2.3."""
    return logits.detach().masked_fill(~candidates, -torch.inf).softmax(1)


def pseudo_label(
    logits: Tensor, guide: Tensor, candidates: Tensor, threshold: float = 0.0, mask: Tensor | None = None
) -> Tensor:
    confidence, labels = filtered(guide, candidates).max(1, keepdim=True)
    losses = -logits.log_softmax(1).gather(1, labels) * (confidence >= threshold)
    return (losses if mask is None else losses[mask]).mean()


def consistency(logits: Tensor, teacher: Tensor, candidates: Tensor) -> Tensor:
    return F.mse_loss(logits.softmax(1), filtered(teacher, candidates))


def binary_cross_entropy(logits: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """Equation II.8 on the entries that are known."""
    return -torch.cat([F.logsigmoid(logits[positive]), F.logsigmoid(-logits[negative])]).mean()


def deep_supervision(logits: Sequence[Tensor], candidates: Tensor) -> Tensor:
    """Equation II.9."""
    pool = F.adaptive_max_pool2d if candidates.ndim == 4 else F.adaptive_max_pool3d
    certain = candidates & (candidates.sum(1, keepdim=True) == 1)
    losses = []
    for level in logits:
        positive, possible = (pool(flags.float(), level.shape[2:]) > 0 for flags in (certain, candidates))
        losses.append(binary_cross_entropy(level, positive, ~possible))
    return torch.stack(losses).mean()


def candidate_cross_entropy(logits: Tensor, candidates: Tensor) -> Tensor:
    return -(logits.softmax(1) * candidates).sum(1)[~candidates.all(1)].log().mean()


def candidate_dice(logits: Tensor, candidates: Tensor) -> Tensor:
    """One minus the foreground classes' mean soft Dice, each on the voxels that certainly are or are not that class."""
    certain = candidates & (candidates.sum(1, keepdim=True) == 1)
    predicted, axes = logits.softmax(1) * (certain | ~candidates), (0, *range(2, logits.ndim))
    return 1 - ((2 * (predicted * certain).sum(axes) + 1) / ((predicted + certain).sum(axes) + 1))[1:].mean()


def taught(logits: Tensor, deep: Sequence[Tensor], teacher: Tensor, candidates: Tensor) -> Tensor:
    """The terms of section 4.2.3 that come from the teacher."""
    labels = F.one_hot(filtered(teacher, candidates).argmax(1), logits.shape[1]).movedim(-1, 1).bool()
    return deep_supervision(deep, labels) + consistency(logits, teacher, candidates)


def mean_taught(logits: Tensor, deep: Sequence[Tensor], teacher: Tensor, candidates: Tensor) -> Tensor:
    return candidate_cross_entropy(logits, candidates) + taught(logits, deep, teacher, candidates)


def iic(logits: Tensor, other: Tensor, displacement: int) -> Tensor:
    """Minus the mutual information of the symmetrised joint distribution, counted one displacement at a time."""
    shape = logits.shape[2:]
    first, second = logits.softmax(1), F.pad(other.softmax(1), [displacement] * 2 * len(shape))
    joint = logits.new_zeros(logits.shape[1], logits.shape[1])
    for start in itertools.product(range(2 * displacement + 1), repeat=len(shape)):
        moved = second[(..., *(slice(at, at + size) for at, size in zip(start, shape)))]
        joint = joint + torch.einsum("bin,bjn->ij", first.flatten(2), moved.flatten(2))
    joint = (joint + joint.T) / (2 * joint.sum())
    return -(joint * (joint / joint.sum(0, keepdim=True) / joint.sum(1, keepdim=True)).log()).sum()
