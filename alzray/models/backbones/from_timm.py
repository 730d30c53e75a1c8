"""Any timm model, with the places that CBAM and MGCA need where it is a ResNet."""

from collections.abc import Container
from functools import partial
from statistics import fmean
from typing import Any

import timm
import torch
from timm.models import EfficientNet, ResNet, VisionTransformer
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from alzray.errors import InputError, suggest
from alzray.models.backbones import GUIDED_LAYER, Backbone
from alzray.models.cbam import ResidualCbam
from alzray.models.parts import built_in_names


class TimmBackbone(Backbone):
    timm_name = ""  # of the model that a subclass changes

    def build(self) -> None:
        name = self.timm_name or self.name
        config = _config(name)
        size: Any = self.sides[0] if config.fixed_input_size else None  # timm ignores an option that is None
        # With one channel timm sums the first filters over red, green and blue: a grey image for a third of the work.
        self.create = partial(timm.create_model, name, in_chans=1, num_classes=0, img_size=size)
        net: Any = self.create()
        self.net = net
        self.width = getattr(net, "head_hidden_size", None) or net.num_features
        self.mean = fmean(config.mean)
        self.spread = fmean(config.std)
        if isinstance(net, ResNet):
            self.layers = {name: getattr(net, name) for name in ("layer1", "layer2", "layer3", "layer4")}
        elif type(net) in (VisionTransformer, EfficientNet):
            *blocks, last = net.blocks
            ending = [net.norm] if type(net) is VisionTransformer else [net.conv_head, net.bn2]
            blocks.append(nn.Sequential(last, *ending))
            self.layers = {f"blocks.{index}": block for index, block in enumerate(blocks)}

    @classmethod
    def imagenet_source(cls, name: str) -> str | None:
        source = _config(cls.timm_name or name).hf_hub_id
        if not source:
            others = (f"Use {other}, which has some" for other in timm.list_pretrained() if name in other)
            advice = next(others, "Name a folder in model.weights")
            raise InputError(f"timm has no weights for {name}. {advice}, or set model.weights: random.")
        return source

    def adapt_weights(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """timm renames old keys, and resizes the first filters and the position embeddings, only while it loads."""
        adapted = {}

        def take(module: nn.Module, state: dict[str, Tensor], *_: object) -> None:
            adapted.update(state)
            state.clear()  # so that timm neither raises nor warns of what does not fit

        def watch(module: nn.Module, *_: object) -> None:
            module.register_load_state_dict_pre_hook(take)

        if tensors:  # or timm would download some
            with register_module_module_registration_hook(watch):
                self.create(pretrained=True, pretrained_cfg_overlay={"state_dict": tensors})
        return adapted

    def stem(self, images: Tensor) -> Tensor:
        net = self.net
        images = (images - self.mean) / self.spread
        if isinstance(net, ResNet):
            return net.maxpool(net.act1(net.bn1(net.conv1(images))))
        if type(net) is VisionTransformer:
            return net.norm_pre(net.patch_drop(net._pos_embed(net.patch_embed(images))))
        if type(net) is EfficientNet:
            return net.bn1(net.conv_stem(images))
        return net.forward_features(images)

    def pool(self, features: Tensor) -> Tensor:
        return self.net.forward_head(features, pre_logits=True)

    def add_cbam(self, layers: Container[str]) -> None:
        if GUIDED_LAYER not in self.layers:  # it is no ResNet
            super().add_cbam(layers)
        for (name, layer), info in zip(self.layers.items(), self.net.feature_info[1:], strict=True):
            if name in layers:
                layer.insert(1, ResidualCbam(info["num_chs"], dimensions=len(self.sides)))

    def guided_pixels(self) -> int:
        if GUIDED_LAYER not in self.layers:
            return super().guided_pixels()
        net = self.net.eval()  # so that this probe leaves no trace in batch norm
        with torch.no_grad():
            features = net.layer3(net.layer2(net.layer1(self.stem(torch.zeros(1, 1, *self.sides)))))
        self.train()
        return features[0, 0].numel()


def _config(name: str) -> Any:
    if not timm.is_model(name):
        known = [*built_in_names("backbone"), "voxels", *timm.list_models()]
        raise InputError(f"unknown backbone {name!r}. {_nearest(name, known)}")
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:
        raise InputError(f"timm has no weights called {name!r}. {_nearest(name, timm.list_pretrained())}") from None


def _nearest(name: str, known: list[str]) -> str:
    advice = suggest(name, known)
    if advice.startswith("Did"):
        return advice
    return f"Use a timm name, module:Class, or one of {', '.join(built_in_names('backbone'))}."
