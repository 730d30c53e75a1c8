"""Image networks. The file `NAME.py` holds the `Backbone` of `backbone: NAME`; other names go to timm."""

import pkgutil
from collections.abc import Callable, Collection
from pathlib import Path

from torch import Tensor, nn

from alzray.discovery import classes_in_module
from alzray.errors import InputError

Guide = Callable[[Tensor], Tensor]


class Backbone(nn.Module):
    """An image network without its head. A subclass sets `width` and implements `forward_features`.

    Args:
        name: The value of `model.backbone`.
        size: The side of its images, in pixels.
        weights: A file of pretrained weights to load, or None.

    Example:
        >>> class Patches(Backbone):
        ...     width = 32
        ...
        ...     def __init__(self, name, size, weights=None):
        ...         super().__init__(name, size)
        ...         self.conv = nn.Conv2d(1, self.width, 8, stride=8)
        ...
        ...     def forward_features(self, images, guide=None):
        ...         return self.conv(images).relu()
    """

    width: int  # of what `pool` returns
    guided_layer: str | None = None  # the one of `layers` whose input a fusion may guide

    def __init__(self, name: str, size: int, weights: Path | None = None) -> None:
        super().__init__()
        self.name = name
        self.size = size

    @classmethod
    def imagenet_source(cls, name: str) -> str | None:
        """The Hugging Face name or the URL of its ImageNet weights, if it is meant to have any."""
        return None

    def forward_features(self, images: Tensor, guide: Guide | None = None) -> Tensor:
        """The last feature map.

        Args:
            images: (batch, 1, size, size), from 0 to 1.
            guide: A fusion's change to an inner feature map. Only a backbone with `guided_pixels` applies it.

        Returns:
            (batch, channels, height, width), for `pool` and for Grad-CAM.
        """
        raise NotImplementedError

    def pool(self, features: Tensor) -> Tensor:
        """The feature map as (batch, width)."""
        return features.mean((2, 3))

    def stem(self, images: Tensor) -> Tensor:
        """What the first of `layers` gets."""
        raise NotImplementedError

    def layers(self) -> dict[str, nn.Module]:
        """The rest of `forward_features`, in order, where it is a plain sequence. Else it freezes only as a whole."""
        return {}

    def add_cbam(self, layers: Collection[str] | None = None) -> None:
        """To these of its `layers`, or to all."""
        raise InputError(f"CBAM needs a ResNet, and the backbone is {self.name}. Set model.cbam: false.")

    def guided_pixels(self) -> int:
        """H·W of the feature map that a fusion may guide."""
        raise InputError(f"MGCA needs a ResNet, and the backbone is {self.name}. Set model.fusion: concat.")


def own_backbones() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name != "from_timm"]


def backbone_class(name: str) -> type[Backbone]:
    module = name if name in own_backbones() else "from_timm"
    (backbone,) = classes_in_module(f"{__name__}.{module}", Backbone)
    return backbone
