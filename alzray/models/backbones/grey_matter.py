"""A map of grey matter, as in voxel-based morphometry. It has no weights, so the head is a linear model on the map.

A few hundred subjects cannot teach a network what atrophy looks like, but in aligned scans they can show where it is.
"""

from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from alzray.models.backbones import Backbone

# Of grey matter in a T1 scan, once a cohort has normalised it.
BRIGHTNESS = 0.55
SPREAD = 0.12
CELLS = (14, 26)  # about 4 mm each, in a crop around both hippocampi


class GreyMatterMap(Backbone):
    width = CELLS[0] * CELLS[1]

    def build(self) -> None:
        # So large an epsilon makes it centre the cells without blowing up those that hardly vary.
        self.centre = nn.BatchNorm1d(self.width, eps=1, affine=False)

    def stem(self, images: Tensor) -> Tensor:
        return adaptive_avg_pool2d((-(((images - BRIGHTNESS) / SPREAD) ** 2)).exp(), CELLS)

    def pool(self, features: Tensor) -> Tensor:
        return self.centre(features.flatten(1))
