"""The networks for volumes: their starting weights, their fast paths, and what they refuse."""

import copy

import pytest
import safetensors.torch
import timm
import torch
from plans import fit_inputs, loop_of, trained

from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.models.factory import build_model
from alzray.models.memory_format import use_channels_last
from alzray.models.parts import find_part
from alzray.models.pretrained import backbone_file
from alzray.models.shape import Shape
from alzray.models.weights_file import load_weights
from alzray.training.device import wants_mixed_precision
from alzray.training.small_maps import SmallMapConv3d, speed_up_small_maps


@pytest.mark.slow
def test_the_inflated_resnet_sees_in_a_coronal_plane_what_the_flat_one_sees_in_that_slice(tmp_path):
    torch.manual_seed(0)
    file = tmp_path / "model.safetensors"
    safetensors.torch.save_file(timm.create_model("resnet18", zero_init_last=False).state_dict(), file)
    flat, cube = (
        find_part("backbone", name)(name, sides).eval()
        for name, sides in (("resnet18", (17, 17)), ("resnet18_3d", (17, 105, 17)))
    )
    load_weights(flat, file)
    load_weights(cube, file)
    picture = torch.rand(1, 1, 17, 17)
    volume = picture.rot90(-1, (2, 3))[:, :, :, None].expand(-1, -1, -1, 105, -1)
    with torch.no_grad():
        expected, found = (one.net.layer2(one.net.layer1(one.stem(x))) for one, x in ((flat, picture), (cube, volume)))
    torch.testing.assert_close(found[:, :, :, 7].rot90(1, (2, 3)), expected, atol=1e-4, rtol=1e-4)
    assert not any(isinstance(layer, torch.nn.Conv2d | torch.nn.BatchNorm2d) for layer in cube.modules())


def test_cnn3d_needs_no_weights_and_takes_a_thin_slab():
    recipe = Recipe(model={"backbone": "cnn3d", "cbam": True, "fusion": "mgca"}, clinical={"encoder": "tokens"})
    assert recipe.model.weights == "imagenet" and backbone_file(recipe.model) is None
    model = build_model(recipe, Shape(2, 2, 3, (1, 35, 9, 2)))
    assert model(torch.rand(2, 1, 35, 9, 2), torch.rand(2, 3)).shape == (2, 2)


@pytest.mark.parametrize("backbone", ["plain_cnn", "grey_matter", "test_resnet"])
def test_a_network_for_slices_refuses_volumes(backbone):
    with pytest.raises(InputError, match=f"{backbone} is a network for slices.*cnn3d"):
        build_model(Recipe(image={"input": "volume"}, model={"backbone": backbone}), Shape(2, 8, 3, (1, 8, 8, 8)))


@pytest.mark.parametrize("sides", [(1, 1, 1), (4, 3, 1), (3, 4, 4), (6, 6, 6)], ids=str)
def test_the_small_map_product_matches_the_3d_convolution(sides):
    torch.manual_seed(0)
    theirs = torch.nn.Sequential(torch.nn.Conv3d(3, 8, 3, stride=2, padding=1), torch.nn.Conv3d(8, 4, 3, padding=1))
    ours = copy.deepcopy(theirs)
    use_channels_last(ours)
    speed_up_small_maps(ours)
    assert all(isinstance(layer, SmallMapConv3d) for layer in ours)
    volumes = torch.randn(5, 3, *sides)
    for model in (theirs, ours):
        model(volumes).square().mean().backward()
    torch.testing.assert_close(ours(volumes), theirs(volumes))
    torch.testing.assert_close(*([weight.grad for weight in model.parameters()] for model in (theirs, ours)))


def test_in_3d_the_backbone_has_its_own_rate_and_its_first_layers_freeze(tmp_path, monkeypatch):
    monkeypatch.setattr("alzray.training.device.has_bfloat16", lambda device: True)
    sections = {
        "image": {"resolution": 16},
        "model": {"backbone": "cnn3d", "freeze": "layer2", "cbam": True},
        "training": {"backbone_lr": 1e-6, "lr": 1e-2},
    }
    loop = loop_of(fit_inputs(tmp_path, **sections))
    assert not loop.stream.bfloat16, "on a CPU, its gradients would be wrong for thin maps"
    before, after = trained(loop, 0), trained(loop, 1)
    moved = {name.removeprefix("backbone.whole."): (before[name] - after[name]).abs().max() for name in before}
    assert moved["first.0.weight"] == moved["blocks.layer2.0.weight"] == moved["blocks.layer2.1.running_mean"] == 0
    assert 0 < moved["blocks.layer3.0.weight"] < 1e-5 and moved["blocks.layer3.cbam.conv.weight"] > 1e-3
    assert loop.model.backbone.whole.blocks["layer3"][0].weight.is_contiguous(memory_format=torch.channels_last_3d)


@pytest.mark.parametrize("image", ["volume", "bag"])
def test_a_gpu_trains_volumes_and_padded_bags_in_bfloat16(image):
    """The CPU's autocast stands in for a card's."""
    model = {"backbone": "cnn3d" if image == "volume" else "test_resnet", "cbam": True, "pooling": "attention"}
    recipe = Recipe(image={"input": image}, model=model | {"fusion": "mgca"}, clinical={"encoder": "tokens"})
    assert wants_mixed_precision(recipe, torch.device("cuda"))
    torch.manual_seed(0)
    images = torch.rand((4, 1, 34, 34, 34) if image == "volume" else (4, 2, 1, 64, 64))
    network, clinical = build_model(recipe, Shape(2, 64, 3, images.shape[1:], padded=True)), torch.rand(4, 3)
    network.head.eval()
    with torch.no_grad():
        exact = network(images, clinical)
        with torch.autocast("cpu", torch.bfloat16):
            torch.testing.assert_close(network(images, clinical).float(), exact, atol=0.15, rtol=0)
