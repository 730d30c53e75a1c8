"""A 3-D CNN that is small enough for a few hundred scans: the convolutions of Conv5_FC3 (Wen and others, 2020)."""

import math
from collections.abc import Collection
from itertools import pairwise

from torch import Tensor, nn

from alzray.models.backbones import Backbone, Sides
from alzray.models.cbam import ResidualCbam

CHANNELS = (8, 16, 32, 64, 128)  # of the first block, and of the four layers


class Cnn3d(Backbone):
    """The head reads each cell of the last map, and not their mean: in aligned scans, place matters."""

    dimensions = (3,)
    guided_layer = "layer4"

    def __init__(self, name: str, sides: Sides) -> None:
        super().__init__(name, sides)
        self.first = _block(1, CHANNELS[0])
        blocks = [_block(inputs, outputs) for inputs, outputs in pairwise(CHANNELS)]
        self.blocks = nn.ModuleDict({f"layer{number}": block for number, block in enumerate(blocks, 1)})
        self.width = CHANNELS[-1] * self._cells_after(len(CHANNELS))
        # Every cell pushes the head the same way, so at full scale the first steps would overshoot by their number.
        nn.init.constant_(blocks[-1].get_parameter("1.weight"), CHANNELS[-1] / self.width)

    def pool(self, features: Tensor) -> Tensor:
        return features.flatten(1)

    def stem(self, images: Tensor) -> Tensor:
        return self.first(images)

    def layers(self) -> dict[str, nn.Module]:
        return dict(self.blocks.items())

    def add_cbam(self, layers: Collection[str] | None = None) -> None:
        for (name, layer), channels in zip(self.blocks.items(), CHANNELS[1:], strict=True):
            if layers is None or name in layers:
                # The usual sixteenth of so few channels would be a single unit, which is dead in half of the fits.
                layer.add_module("cbam", ResidualCbam(channels, reduction=2, dimensions=3))

    def guided_pixels(self) -> int:
        return self._cells_after(len(CHANNELS) - 1)

    def _cells_after(self, blocks: int) -> int:
        return math.prod(math.ceil(side / 2**blocks) for side in self.sides)


def _block(inputs: int, outputs: int) -> nn.Sequential:
    # Rounding up keeps a thin slab from vanishing. ReLU after the pooling gives the same for an eighth of the work.
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm3d(outputs),
        nn.MaxPool3d(2, ceil_mode=True),
        nn.ReLU(),
    )
