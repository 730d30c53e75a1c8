"""VGG16's convolutions with average pooling in place of its two dense layers: a ninth of the weights."""

from torch import nn

from alzray.models.backbones.from_timm import TimmBackbone


class PooledVgg16(TimmBackbone):
    timm_name = "vgg16"

    def build(self) -> None:
        super().build()
        self.net.pre_logits = nn.Identity()
        self.width = self.net.num_features
