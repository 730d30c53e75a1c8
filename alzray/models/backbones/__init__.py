"""Image networks. The file `NAME.py` holds the class `Network` of `backbone: NAME`; other names go to timm."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from torch import Tensor, nn

from alzray.errors import InputError

Guide = Callable[[Tensor], Tensor]


class Backbone(nn.Module):
    """Built as `Network(name, size, weights_file)`. It takes slices of one channel, from 0 to 1."""

    width: int  # of what `pool` returns

    def __init__(self, name: str, size: int, weights: Path | None = None) -> None:
        super().__init__()
        self.name, self.size = name, size

    @classmethod
    def imagenet_source(cls, name: str) -> str | None:
        """The Hugging Face name or the URL of its ImageNet weights, if it is meant to have any."""
        return None

    def forward_features(self, images: Tensor, guide: Guide | None = None) -> Tensor:
        raise NotImplementedError

    def pool(self, features: Tensor) -> Tensor:
        return features.mean((2, 3))

    def add_cbam(self) -> None:
        raise InputError(f"CBAM needs a ResNet, and the backbone is {self.name}. Set model.cbam: false.")

    def guided_pixels(self) -> int:
        """H·W of the feature map that a fusion may guide."""
        raise InputError(f"MGCA needs a ResNet, and the backbone is {self.name}. Set model.fusion: concat.")


def own_backbones() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name != "from_timm"]


def backbone_class(name: str) -> type[Backbone]:
    network: type[Backbone] = import_module(f"{__name__}.{name if name in own_backbones() else 'from_timm'}").Network
    return network
