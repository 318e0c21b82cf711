import pytest
import torch
from monai.networks.nets import BasicUNet, DynUNet, SegResNet

from benchmarks import plain
from monai_semiweak import networks
from monai_semiweak.losses import Con2RLoss

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")


@pytest.mark.parametrize("head", ["linear", "hidden", "prototypes"])
@pytest.mark.parametrize(
    ("kind", "dims", "shape"),
    [("ThesisUNet3D", 3, (3, 11, 14)), ("ThesisUNet2D", 2, (25, 18)), ("LightUNet", 2, (8, 12))],
)
def test_a_network_keeps_its_inputs_size_and_scripts(kind, dims, shape, head):
    network = getattr(networks, kind)(spatial_dims=dims, in_channels=4, out_channels=3, channels=(8, 16, 24), head=head)
    image = torch.randn(2, 4, *shape)
    assert [level.shape[1] for level in network.features(image)] == network.feature_channels == [24, 16, 8]
    assert network.eval()(image).shape == (2, 3, *shape)
    torch.testing.assert_close(torch.jit.script(network)(image), network(image))


@pytest.mark.parametrize(
    ("kind", "shape"), [("ThesisUNet3D", (4, 8, 6)), ("ThesisUNet3D", (8, 8)), ("ThesisUNet2D", (9, 12))]
)
def test_the_decoders_shortcuts_change_nothing(kind, shape):
    torch.manual_seed(0)
    network = getattr(networks, kind)(len(shape), channels=(8, 16, 16))
    for weight in network.decoder.parameters():
        weight.data += torch.randn_like(weight) / 10
    image = torch.randn(2, 1, *shape)
    pair = network.features(image)[-1], plain.unet_features(network, image)[-1]
    torch.testing.assert_close(*pair, rtol=1e-3, atol=1e-4)
    weights = [*network.encoder.parameters(), *network.decoder.parameters()]
    gradients = (torch.autograd.grad(one.square().mean(), weights) for one in pair)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_the_thesiss_networks_take_its_patches():
    with torch.device("meta"):
        volume = networks.ThesisUNet3D(in_channels=4).features(torch.empty(2, 4, 32, 110, 110))
        picture = networks.ThesisUNet2D().features(torch.empty(2, 1, 200, 200))
    assert [level.shape[1] for level in volume] == [256, 256, 128, 64] and volume[-1].shape[2:] == (32, 110, 110)
    assert len(picture) == 5 and picture[-1].shape == (2, 64, 200, 200)


@pytest.mark.parametrize("shape", [(16, 6, 7), (6, 4, 5, 6)])
def test_sampled_embeddings_are_the_whole_maps(shape):
    head, features = networks.EmbeddingHead(shape[0], 5), (torch.randn(2, *shape) + 1).requires_grad_()
    torch.nn.init.normal_(head.norm.weight)
    torch.nn.init.normal_(head.norm.bias)
    voxels = torch.randint(features[0, 0].numel(), (2, 9))
    whole = torch.stack([one.flatten(1).T[at] for one, at in zip(head(features), voxels)])
    sampled = head.sample(features, voxels)
    torch.testing.assert_close(sampled, whole)
    inputs = [features, *head.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(one.square().sum(), inputs) for one in (sampled, whole)))


@pytest.mark.parametrize("shape", [(6, 7), (4, 5, 6)])
def test_prototype_scores_are_mean_cosines(shape):
    head, features = networks.make_head("prototypes", len(shape), 8, 3), torch.randn(2, 8, *shape)
    pair = head(features), plain.prototype_logits(head.embed(features), head.prototypes)
    torch.testing.assert_close(*pair)
    gradients = (torch.autograd.grad(one.square().mean(), list(head.parameters())) for one in pair)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_the_other_heads_script():
    features = torch.randn(2, 8, 6, 6)
    for head, inputs in [
        (networks.EmbeddingHead(8), features),
        (networks.ClassificationHead(2, 8, 3), features),
        (networks.DeepHeads("hidden", 2, [4, 8], 3), [features[:, :2], features[:, :4], features]),
    ]:
        torch.testing.assert_close(torch.jit.script(head.eval())(inputs), head(inputs))


@pytest.mark.parametrize(
    ("build", "head"),
    [
        (lambda: DynUNet(3, 1, 3, [3, 3, 3], [1, 2, 2], [2, 2], filters=[8, 8, 8]), "output_block"),
        (lambda: SegResNet(3, 8, 1, 3, blocks_down=(1, 1), blocks_up=(1,)), "conv_final"),
        (lambda: BasicUNet(3, 1, 3, features=(4,) * 6), "final_conv"),
    ],
    ids=["DynUNet", "SegResNet", "BasicUNet"],
)
def test_embeddings_on_monais_networks(build, head):
    network, image = build().eval(), torch.randn(1, 1, 16, 16, 32)
    model = networks.WithEmbeddings(network, head, embedding_size=6)
    logits, embeddings = model(image)
    assert embeddings.shape == (1, 6, 16, 16, 32)
    torch.testing.assert_close(logits, network(image))
    Con2RLoss(num_samples=32, receptive_size=4)(embeddings, logits.softmax(1)).backward()
    assert next(model.body.parameters()).grad.any()
    torch.testing.assert_close(torch.jit.script(model).segment(image), logits)


def test_a_wrong_head_is_told_the_networks_parts():
    with pytest.raises(ValueError, match="conv_final"):
        networks.WithEmbeddings(SegResNet(), "out")
