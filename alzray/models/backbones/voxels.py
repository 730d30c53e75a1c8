"""The image itself, for a linear model. An estimator reads it through `training/voxel_inputs.py` instead."""

import math
from pathlib import Path

from torch import Tensor, nn

from alzray.models.backbones import Backbone, Guide, Sides


class Voxels(Backbone):
    dimensions = (2, 3)

    def __init__(self, name: str, sides: Sides, weights: Path | None = None) -> None:
        super().__init__(name, sides)
        self.width = math.prod(sides)
        # So large an epsilon makes it centre the voxels without blowing up those that hardly vary.
        self.centre = nn.BatchNorm1d(self.width, eps=1, affine=False)

    def forward_features(self, images: Tensor, guide: Guide | None = None) -> Tensor:
        return images

    def pool(self, features: Tensor) -> Tensor:
        return self.centre(features.flatten(1))
