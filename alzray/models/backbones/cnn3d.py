"""A 3-D CNN that is small enough for a few hundred scans: the convolutions of Conv5_FC3 (Wen and others, 2020)."""

import math
from itertools import pairwise

from torch import Tensor, nn

from alzray.models.backbones import Backbone
from alzray.models.cbam import ResidualCbam

CHANNELS = (8, 16, 32, 64, 128)  # of the first block, and of the four layers


class Cnn3d(Backbone):
    """The head reads each cell of the last map, and not their mean: in aligned scans, place matters."""

    dimensions = (3,)

    def build(self) -> None:
        self.first = _block(1, CHANNELS[0])
        self.layers = {f"layer{number}": _block(*pair) for number, pair in enumerate(pairwise(CHANNELS), 1)}
        self.blocks = nn.ModuleDict(self.layers)
        self.width = CHANNELS[-1] * math.prod(math.ceil(side / 2 ** len(CHANNELS)) for side in self.sides)
        # Every cell pushes the head the same way, so at full scale the first steps would overshoot by their number.
        nn.init.constant_(self.layers["layer4"][1].weight, CHANNELS[-1] / self.width)

    def pool(self, features: Tensor) -> Tensor:
        return features.flatten(1)

    def stem(self, images: Tensor) -> Tensor:
        return self.first(images)

    def add_cbam(self, name: str) -> None:
        layer = self.layers[name]
        # The usual sixteenth of so few channels would be a single unit, which is dead in half of the fits.
        layer.add_module("cbam", ResidualCbam(layer[0].out_channels, reduction=2, dimensions=3))


def _block(inputs: int, outputs: int) -> nn.Sequential:
    # Rounding up keeps a thin slab from vanishing. ReLU after the pooling gives the same for an eighth of the work.
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm3d(outputs),
        nn.MaxPool3d(2, ceil_mode=True),
        nn.ReLU(),
    )
