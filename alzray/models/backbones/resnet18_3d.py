"""ResNet-18 with every kernel inflated to a cube (Carreira and Zisserman, 2017), so that it takes 2-D weights."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from alzray.models.backbones import Sides
from alzray.models.backbones.from_timm import TimmBackbone

IN_2D = "resnet18.tv_in1k"


class InflatedResNet18(TimmBackbone):
    dimensions = (3,)

    def __init__(self, name: str, sides: Sides, weights: Path | None = None) -> None:
        super().__init__(IN_2D, sides, weights)
        self.name = name
        for place, layer in list(self.net.named_modules()):
            if isinstance(layer, nn.Conv2d):
                self.net.set_submodule(place, _inflated(layer, keep_weights=weights is not None))
            elif isinstance(layer, nn.BatchNorm2d):
                norm = nn.BatchNorm3d(layer.num_features)
                norm.load_state_dict(layer.state_dict(), assign=True)
                self.net.set_submodule(place, norm)
        self.net.maxpool = nn.MaxPool3d(3, stride=2, padding=1)

    @classmethod
    def imagenet_source(cls, name: str) -> str | None:
        return super().imagenet_source(IN_2D)

    def pool(self, features: Tensor) -> Tensor:
        return features.mean((2, 3, 4))


@torch.no_grad()
def _inflated(flat: Any, keep_weights: bool) -> nn.Conv3d:
    """Its filters stand upright in the coronal plane, and average from back to front."""
    side = flat.kernel_size[0]
    settings = {"stride": flat.stride[0], "padding": flat.padding[0], "bias": False, "device": flat.weight.device}
    cube: Any = nn.utils.skip_init(nn.Conv3d, flat.in_channels, flat.out_channels, side, **settings)
    if keep_weights:
        upright = flat.weight.flip(2).transpose(2, 3)  # from rows and columns to x and z
        cube.weight.copy_(upright[:, :, :, None, :] / side)
    else:
        nn.init.kaiming_uniform_(cube.weight, mode="fan_out", nonlinearity="relu")
    return cube
