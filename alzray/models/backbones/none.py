"""No image network, for the clinical branch alone."""

from torch import Tensor

from alzray.models.backbones import Backbone


class NoBackbone(Backbone):
    width = 0
    dimensions = (2, 3)

    def stem(self, images: Tensor) -> Tensor:
        return images.new_zeros(len(images), 0, 1, 1)
