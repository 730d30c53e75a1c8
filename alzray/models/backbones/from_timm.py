"""Any timm model, with the places that CBAM and MGCA need where it is a ResNet."""

from collections.abc import Collection
from functools import partial
from statistics import fmean
from typing import Any

import timm
import torch
from timm.models import EfficientNet, ResNet, VisionTransformer
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from alzray.errors import InputError, suggest
from alzray.models.backbones import Backbone, Guide, Sides
from alzray.models.cbam import ResidualCbam
from alzray.models.parts import built_in_names


class TimmBackbone(Backbone):
    guided_layer = "layer4"  # of a ResNet

    def __init__(self, name: str, sides: Sides) -> None:
        super().__init__(name, sides)
        config = _config(name)
        options: dict[str, Any] = {"img_size": sides[0]} if config.fixed_input_size else {}
        # With one channel timm sums the first filters over red, green and blue: a grey image for a third of the work.
        self.create = partial(timm.create_model, name, in_chans=1, num_classes=0, **options)
        net: Any = self.create()
        self.net = net
        self.is_resnet = isinstance(net, ResNet)
        self.width = getattr(net, "head_hidden_size", None) or net.num_features
        self.mean = fmean(config.mean)
        self.spread = fmean(config.std)

    @classmethod
    def imagenet_source(cls, name: str) -> str | None:
        config = _config(name)
        if not config.hf_hub_id:
            others = [other for other in timm.list_pretrained() if name in other]
            advice = f"Use {others[0]}, which has some" if others else "Name a folder in model.weights"
            raise InputError(f"timm has no weights for {name}. {advice}, or set model.weights: random.")
        return str(config.hf_hub_id)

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

    def forward_features(self, images: Tensor, guide: Guide | None = None) -> Tensor:
        if self.is_resnet:
            return super().forward_features(images, guide)
        return self.net.forward_features((images - self.mean) / self.spread)

    def stem(self, images: Tensor) -> Tensor:
        net = self.net
        images = (images - self.mean) / self.spread
        if self.is_resnet:
            return net.maxpool(net.act1(net.bn1(net.conv1(images))))
        if type(net) is VisionTransformer:
            return net.norm_pre(net.patch_drop(net._pos_embed(net.patch_embed(images))))
        return net.bn1(net.conv_stem(images))

    def layers(self) -> dict[str, nn.Module]:
        net = self.net
        if self.is_resnet:
            return {name: getattr(net, name) for name in ("layer1", "layer2", "layer3", "layer4")}
        if type(net) not in (VisionTransformer, EfficientNet):
            return {}
        blocks = {f"blocks.{index}": block for index, block in enumerate(net.blocks)}
        ending = [net.norm] if type(net) is VisionTransformer else [net.conv_head, net.bn2]
        last = next(reversed(blocks))
        return blocks | {last: nn.Sequential(blocks[last], *ending)}

    def pool(self, features: Tensor) -> Tensor:
        return self.net.forward_head(features, pre_logits=True)

    def add_cbam(self, layers: Collection[str] | None = None) -> None:
        if not self.is_resnet:
            return super().add_cbam()
        for info in self.net.feature_info[1:]:
            if layers is None or info["module"] in layers:
                first, *others = getattr(self.net, info["module"])
                cbam = ResidualCbam(info["num_chs"], dimensions=len(self.sides))
                setattr(self.net, info["module"], nn.Sequential(first, cbam, *others))

    def guided_pixels(self) -> int:
        if not self.is_resnet:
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
