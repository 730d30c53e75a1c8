"""Any timm model, with the places that CBAM and MGCA need where it is a ResNet."""

from contextlib import suppress
from functools import partial
from statistics import fmean
from typing import Any

import timm
from timm.models import EfficientNet, ResNet, VisionTransformer
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from alzray.errors import InputError, suggest
from alzray.models.backbones import Backbone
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
            raise InputError(f"timm has no weights for {name}. Name some in model.weights, or set that to random.")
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
            features = net.bn1(net.conv1(images))
            if type(net.act1) is nn.ReLU and type(net.maxpool) is nn.MaxPool2d:
                return net.maxpool(features).relu()  # the same, with a quarter of the values
            return net.maxpool(net.act1(features))
        if type(net) is VisionTransformer:
            return net.norm_pre(net.patch_drop(net._pos_embed(net.patch_embed(images))))
        if type(net) is EfficientNet:
            return net.bn1(net.conv_stem(images))
        return net.forward_features(images)

    def pool(self, features: Tensor) -> Tensor:
        return self.net.forward_head(features, pre_logits=True)

    def add_cbam(self, name: str) -> None:
        channels = next(info["num_chs"] for info in self.net.feature_info if info["module"] == name)
        self.layers[name].insert(1, ResidualCbam(channels, dimensions=len(self.sides)))


def _config(name: str) -> Any:
    """timm's record of a model's weights. Raises InputError for an unknown model, or an unknown tag after its dot."""
    with suppress(RuntimeError):
        if timm.is_model(name):
            return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    ours = [*built_in_names("backbone"), "voxels"]
    advice = suggest(name, ours + timm.list_models(include_tags="." in name))
    if not advice.startswith("Did"):  # it would list a thousand
        advice = f"Use a timm name, module:Class, or one of {', '.join(ours)}."
    raise InputError(f"unknown backbone {name!r}. {advice}")
