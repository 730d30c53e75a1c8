"""AlexNet (Krizhevsky and others, 2012), from torchvision."""

from torch import Tensor
from torchvision.models import AlexNet, AlexNet_Weights

from alzray.models.backbones import Backbone

# ImageNet's, over its three channels.
MEAN = 0.449
SPREAD = 0.226


class AlexNetBackbone(Backbone):
    width = 4096

    def build(self) -> None:
        self.net = AlexNet()
        del self.net.classifier[-1]

    @classmethod
    def imagenet_source(cls, name: str) -> str | None:
        return str(AlexNet_Weights.IMAGENET1K_V1.url)

    def stem(self, images: Tensor) -> Tensor:
        return self.net.features(((images - MEAN) / SPREAD).expand(-1, 3, -1, -1))

    def pool(self, features: Tensor) -> Tensor:
        return self.net.classifier(self.net.avgpool(features).flatten(1))
