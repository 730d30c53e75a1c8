"""ResNet-18 with every kernel inflated to a cube (Carreira and Zisserman, 2017), so that it takes 2-D weights."""

from typing import Any

import torch
from torch import Tensor, nn

from alzray.models.backbones.from_timm import TimmBackbone


class InflatedResNet18(TimmBackbone):
    timm_name = "resnet18.tv_in1k"
    dimensions = (3,)

    def build(self) -> None:
        super().build()
        for place, layer in list(self.net.named_modules()):
            if isinstance(layer, nn.Conv2d):
                self.net.set_submodule(place, _cubic(layer))
            elif isinstance(layer, nn.BatchNorm2d):
                norm = nn.BatchNorm3d(layer.num_features)
                norm.load_state_dict(layer.state_dict(), assign=True)
                self.net.set_submodule(place, norm)
        self.net.maxpool = nn.MaxPool3d(3, stride=2, padding=1)

    def adapt_weights(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """A 2-D filter stands upright in the coronal plane, and averages from back to front. A 3-D one stays."""
        if any(values.ndim == 5 for values in tensors.values()):
            return tensors
        tensors = super().adapt_weights(tensors)
        for name, values in tensors.items():
            if values.ndim == 4:
                upright = values.flip(2).transpose(2, 3)  # from rows and columns to x and z
                side = values.shape[2]
                tensors[name] = torch.stack([upright / side] * side, dim=3)
        return tensors

    def pool(self, features: Tensor) -> Tensor:
        return features.mean((2, 3, 4))


def _cubic(flat: Any) -> nn.Conv3d:
    sizes = (flat.in_channels, flat.out_channels, flat.kernel_size[0], flat.stride[0], flat.padding[0])
    cube: Any = nn.utils.skip_init(nn.Conv3d, *sizes, bias=False, device=flat.weight.device)
    nn.init.kaiming_uniform_(cube.weight, mode="fan_out", nonlinearity="relu")
    return cube
