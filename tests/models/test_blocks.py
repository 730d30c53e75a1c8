"""CBAM and MGCA against NeuroNet-AD's equations, written out the long way."""

import pytest
import torch
from torch.nn import functional as F

from alzray.config.recipe import Recipe
from alzray.models.cbam import Cbam
from alzray.models.encoders import Tokens
from alzray.models.factory import build_model, count_flops
from alzray.models.shape import Shape


def neuronet(size=64, **model):
    recipe = Recipe(model={"cbam": True, "fusion": "mgca", **model}, clinical={"encoder": "text"})
    return build_model(recipe, Shape(3, size, 12)).eval()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_cbam_equations_2_to_4():
    block, o = Cbam(32), torch.randn(2, 32, 5, 6)
    first, second = block.mlp[0].weight, block.mlp[2].weight
    assert first.shape == (2, 32) and block.conv.weight.shape == (1, 2, 7, 7)

    def mlp(pooled):
        return F.relu(pooled.flatten(1) @ first.T) @ second.T

    channel = torch.sigmoid(mlp(F.adaptive_avg_pool2d(o, 1)) + mlp(F.adaptive_max_pool2d(o, 1)))
    refined = o * channel.view(2, 32, 1, 1)
    pooled = torch.cat([refined.mean(1, keepdim=True), refined.max(1, keepdim=True).values], 1)
    torch.testing.assert_close(block(o), torch.sigmoid(F.conv2d(pooled, block.conv.weight, padding=3)) * refined)


def test_equation_1_holds_in_each_of_the_four_layers():
    net = neuronet().backbone.net
    for layer, channels in ((net.layer1, 64), (net.layer2, 64), (net.layer3, 128), (net.layer4, 256)):
        (block0, cbam, block1), features = layer, torch.randn(2, channels, 8, 8)
        o = block0(features)
        torch.testing.assert_close(layer(features), block1(o + Cbam.forward(cbam, o)))


@pytest.mark.parametrize("heads", [1, 4, 8])
@pytest.mark.parametrize("size", [224, 64])
def test_mgca_equations_7_and_8(heads, size):
    block = neuronet(size, heads=heads).fusion.double()
    f3, text = torch.randn(2, 256, size // 16, size // 16).double(), torch.randn(2, 5, 256).double()
    width, embedded, answers = 256 // heads, block.embed(f3.flatten(2)), []
    for head in range(heads):
        rows = slice(head * width, (head + 1) * width)
        q, k, v = (
            embedded @ block.query.weight[rows].T,
            text @ block.key.weight[rows].T,
            text @ block.value.weight[rows].T,
        )
        answers.append(torch.softmax(q @ k.transpose(1, 2) / width**0.5, dim=-1) @ v)
    a = block.unembed(block.output(torch.cat(answers, -1))).view(f3.shape)
    torch.testing.assert_close(block.guide(f3, Tokens.unpadded(text)), a * f3 + f3)


@pytest.mark.parametrize("fusion", ["mgca", "concat"])
def test_padding_a_sentence_changes_nothing(fusion):
    model, images, states = neuronet(fusion=fusion), torch.rand(2, 1, 64, 64), torch.randn(2, 7, 12)
    torch.testing.assert_close(model(images, F.pad(states, (0, 0, 0, 249))), model(images, states))


def test_flops_are_counted_and_do_not_grow_with_heads():
    images, states = torch.rand(1, 1, 224, 224), torch.randn(1, 40, 12)
    plain = count_flops(build_model(Recipe(model={"fusion": "none"}), Shape(3, 224, 0)), images, states)
    assert plain == pytest.approx(2 * (1.814e9 - 2 * 64 * 49 * 112**2), rel=0.001)  # ResNet-18, less two channels
    assert (
        plain
        < count_flops(neuronet(224, heads=1), images, states)
        == count_flops(neuronet(224, heads=8), images, states)
    )
