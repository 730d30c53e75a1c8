"""A checkpoint fills its backbone, however it was wrapped, or is refused."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from alzray.config.recipe import Model
from alzray.errors import InputError
from alzray.models.parts import find_part
from alzray.models.pretrained import backbone_file
from alzray.models.starting_weights import starting_weights

SIDES = {"test_resnet": (32, 32), "plain_cnn": (32, 32), "cnn3d": (8, 8, 8)}


def trained(name, sides):
    backbone = find_part("backbone", name)(name, sides)
    state = getattr(backbone, "net", backbone).state_dict()
    return {key: values + torch.rand(values.shape).to(values.dtype) for key, values in state.items()}


def prefixed(prefix, state):
    return {prefix + key: values for key, values in state.items()}


def loaded(tmp_path, name, sides, checkpoint):
    torch.save(checkpoint, tmp_path / "start.pt")
    weights = starting_weights(Model(backbone=name), sides, tmp_path / "start.pt")
    return {key.removeprefix("net."): torch.from_numpy(values) for key, values in weights.items()}


WRAPPERS = {
    "bare": lambda state: state,
    "beside a head": lambda state: {"state_dict": prefixed("encoder.cnn.", state) | {"fc.bias": torch.ones(4)}},
    "nested": lambda state: {"step": 7, "optimizer": {"state": {0: {}}}, "net_g": prefixed("module.", state)},
    "with a score and a path": lambda state: {"model": state, "auc": np.float64(0.8), "settings": {"out": Path("a")}},
    "beside an average": lambda state: {"state_dict": state, "state_dict_ema": dict.fromkeys(state, torch.ones(1))},
    "without counters": lambda state: {key: values for key, values in state.items() if values.ndim},
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", SIDES)
def test_every_tensor_is_loaded_whatever_wrapped_it(tmp_path, name, wrapper):
    state = trained(name, SIDES[name])
    torch.testing.assert_close(loaded(tmp_path, name, SIDES[name], WRAPPERS[wrapper](state)), state)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: dict(list(state.items())[1:]), "lacks 1 of that backbone's tensors"),
        (lambda state: {"epoch": 3}, "lacks"),
        (lambda state: {key.upper(): values for key, values in state.items()}, "is not a checkpoint of"),
        (lambda state: state | {list(state)[1]: torch.ones(3)}, "other shapes"),
        (lambda state: {"student": state, "teacher": state}, "both 'student.' and 'teacher.'"),
    ],
)
@pytest.mark.parametrize("name", SIDES)
def test_a_file_that_leaves_a_tensor_unfilled_or_in_doubt_is_refused(tmp_path, name, spoil, message):
    with pytest.raises(InputError, match=rf"start\.pt .*{message}"):
        loaded(tmp_path, name, SIDES[name], spoil(trained(name, SIDES[name])))


def test_a_deeper_network_is_not_cut_down_to_the_backbone(tmp_path):
    deeper = timm.create_model("test_resnet", layers=[1, 1, 2, 1]).state_dict()
    with pytest.raises(InputError, match=r"larger network: test_resnet has no layer3\.1\.conv1\.weight"):
        loaded(tmp_path, "test_resnet", (32, 32), deeper)


def test_a_wrapped_colour_transformer_of_another_size_is_adapted_as_timm_would(tmp_path):
    state = timm.create_model("test_vit").state_dict()
    save_file(state, tmp_path / "bare.safetensors")
    source = {"pretrained": True, "pretrained_cfg_overlay": {"file": str(tmp_path / "bare.safetensors")}}
    expected = timm.create_model("test_vit", in_chans=1, num_classes=0, img_size=32, **source).state_dict()
    torch.testing.assert_close(loaded(tmp_path, "test_vit", (32, 32), prefixed("vit.", state)), expected)


def test_the_3d_resnet_takes_3d_weights_as_they_are(tmp_path):
    state = find_part("backbone", "resnet18_3d")("resnet18_3d", (8, 8, 8)).net.state_dict()
    found = loaded(tmp_path, "resnet18_3d", (8, 8, 8), {"model": prefixed("backbone.", state)})
    assert all(torch.equal(found[key], values) for key, values in state.items())


def test_a_model_that_has_no_use_for_weights_refuses_them(tmp_path):
    with pytest.raises(InputError, match="grey_matter has no weights"):
        loaded(tmp_path, "grey_matter", (32, 32), trained("plain_cnn", (32, 32)))
    for settings in ({"network": "mine:Net"}, {"backbone": "voxels", "estimator": "ridge"}):
        assert backbone_file(Model(**settings)) is None
        with pytest.raises(InputError, match=r"does not read model\.weights"):
            backbone_file(Model(**settings, weights=str(tmp_path / "start.pt")))
