"""The plain CNN of AlzFusionNet's Table 3. The paper gives no sizes, so these are four usual blocks."""

from itertools import pairwise

from torch import Tensor, nn

from alzray.models.backbones import Backbone


class PlainCnn(Backbone):
    width = 128

    def build(self) -> None:
        self.blocks = nn.Sequential(
            *(
                nn.Sequential(nn.Conv2d(a, b, 3, padding=1, bias=False), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2))
                for a, b in pairwise((1, 16, 32, 64, self.width))
            )
        )

    def stem(self, images: Tensor) -> Tensor:
        return self.blocks(images)
