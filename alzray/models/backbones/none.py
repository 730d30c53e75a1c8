"""No image network, for the clinical branch alone."""

from torch import Tensor

from alzray.models.backbones import Backbone, Guide


class NoBackbone(Backbone):
    width = 0
    dimensions = (2, 3)

    def forward_features(self, images: Tensor, guide: Guide | None = None) -> Tensor:
        return images.new_zeros(len(images), 0, 1, 1)
