"""VGG16's convolutions with average pooling in place of its two dense layers: a ninth of the weights."""

from torch import nn

from alzray.models.backbones import Sides
from alzray.models.backbones.from_timm import TimmBackbone


class PooledVgg16(TimmBackbone):
    def __init__(self, name: str, sides: Sides) -> None:
        super().__init__("vgg16", sides)
        self.net.pre_logits = nn.Identity()
        self.width = self.net.num_features

    @classmethod
    def imagenet_source(cls, name: str) -> str | None:
        return super().imagenet_source("vgg16")
