import pytest
import torch

from benchmarks import plain
from monai_semiweak.losses import Con2RLoss, con2r


@pytest.mark.parametrize("alpha", [0, 0.2, 1])
@pytest.mark.parametrize("tile", [2**17, 200], ids=["one tile", "many tiles"])
def test_matches_the_equations(shape, alpha, tile, assert_same, monkeypatch):
    monkeypatch.setattr(con2r, "CPU_TILE", tile)
    embeddings = torch.randn(2, 8, *shape, requires_grad=True)
    probabilities = (3 * torch.randn(2, 4, *shape)).softmax(1)
    probabilities[:, :, 0] = torch.eye(4)[1].reshape(4, *[1] * (len(shape) - 1))
    query, neighbors = (torch.randint(embeddings[0, 0].numel(), (2, count)) for count in (41, 30))
    size = (3, 8, 5)[: len(shape)]
    ours = Con2RLoss(receptive_size=size, alpha=alpha)(embeddings, probabilities, query=query, neighbors=neighbors)
    assert_same(3 * ours, 3 * plain.con2r(embeddings, probabilities, query, neighbors, size, alpha), embeddings)


def test_draws_voxels_from_torchs_generator_and_leaves_the_targets_alone(shape):
    embeddings = torch.randn(2, 8, *shape, requires_grad=True)
    probabilities = torch.randn(2, 3, *shape).softmax(1).requires_grad_()
    losses = []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        losses.append(Con2RLoss(num_samples=300, receptive_size=4)(embeddings, probabilities))
    losses[0].backward()
    assert losses[0] == losses[1] != losses[2]
    assert embeddings.grad.any() and probabilities.grad is None


def test_descent_groups_embeddings_by_class():
    labels = torch.randint(2, (100,))
    probabilities = torch.eye(2)[labels].T.reshape(1, 2, 10, 10)
    embeddings = torch.randn(1, 8, 10, 10, requires_grad=True)
    optimiser = torch.optim.Adam([embeddings], 0.3)
    for _ in range(40):
        optimiser.zero_grad()
        Con2RLoss(num_samples=100, alpha=0)(embeddings, probabilities).backward()
        optimiser.step()
    unit = torch.nn.functional.normalize(embeddings[0].flatten(1), dim=0)
    similarity, same = unit.T @ unit, labels[:, None] == labels
    assert similarity[same].mean() > 0.8 and similarity[~same].mean() < -0.5


@pytest.mark.parametrize(
    ("options", "size", "message"),
    [
        ({"receptive_size": (4, 4, 4)}, 8, "receptive_size"),
        ({"receptive_size": 0}, 8, "receptive_size"),
        ({"alpha": 2}, 8, "alpha"),
        ({"num_samples": 0}, 8, "num_samples"),
        ({}, 9, "probabilities are"),
    ],
)
def test_names_what_is_wrong(options, size, message):
    with pytest.raises(ValueError, match=message):
        Con2RLoss(**options)(torch.randn(1, 4, 8, 8), torch.rand(1, 2, 8, size))
