"""Image networks. The file `NAME.py` holds the `Backbone` of `backbone: NAME`; other names go to timm."""

from collections.abc import Callable, Collection

from torch import Tensor, nn

from alzray.errors import InputError

Guide = Callable[[Tensor], Tensor]
Sides = tuple[int, ...]  # of a slice or a volume


class Backbone(nn.Module):
    """An image network without its head. A subclass sets `width`, and implements `forward_features` or else
    `stem` and `layers`.

    A checkpoint is loaded into its module `net`, if it has one, and otherwise into itself.

    Args:
        name: The value of `model.backbone`.
        sides: The two of a slice, or the three of a volume.

    Example:
        >>> class Patches(Backbone):
        ...     width = 32
        ...
        ...     def __init__(self, name, sides):
        ...         super().__init__(name, sides)
        ...         self.conv = nn.Conv2d(1, self.width, 8, stride=8)
        ...
        ...     def forward_features(self, images, guide=None):
        ...         return self.conv(images).relu()
    """

    width: int  # of what `pool` returns
    dimensions: tuple[int, ...] = (2,)  # 2 if it takes slices, and 3 if it takes volumes
    guided_layer: str | None = None  # the one of `layers` whose input a fusion may guide

    def __init__(self, name: str, sides: Sides) -> None:
        super().__init__()
        if len(sides) not in self.dimensions:
            raise InputError(
                f"{name} is a network for slices, and image.input is volume. Set model.backbone to cnn3d or "
                "resnet18_3d, or image.input to bag."
            )
        self.name = name
        self.sides = sides

    @classmethod
    def imagenet_source(cls, name: str) -> str | None:
        """The Hugging Face name or the URL of its ImageNet weights, if it is meant to have any."""
        return None

    def adapt_weights(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """A checkpoint's tensors, in the names and shapes that this backbone has."""
        return tensors

    def forward_features(self, images: Tensor, guide: Guide | None = None) -> Tensor:
        """The last feature map.

        Args:
            images: (batch, 1, *sides), from 0 to 1.
            guide: A fusion's change to an inner feature map. Only a backbone with `guided_pixels` applies it.

        Returns:
            (batch, channels, *cells), for `pool` and for Grad-CAM.
        """
        return self.run_layers(self.stem(images), self.layers(), guide)

    def run_layers(self, features: Tensor, layers: dict[str, nn.Module], guide: Guide | None = None) -> Tensor:
        """Passes a feature map through some of `layers`."""
        for name, layer in layers.items():
            if guide is not None and name == self.guided_layer:  # PyTorch 2.11 cannot compile a bare `if guide`
                features = guide(features)
            features = layer(features)
        return features

    def pool(self, features: Tensor) -> Tensor:
        """The feature map as (batch, width)."""
        return features.mean(tuple(range(2, features.ndim)))

    def pool_slices(self, features: Tensor, real: Tensor) -> Tensor:
        """The same for the slices of some bags. `real` is false for the rows that are padding."""
        return self.pool(features)

    def stem(self, images: Tensor) -> Tensor:
        """What the first of `layers` gets."""
        raise NotImplementedError

    def layers(self) -> dict[str, nn.Module]:
        """The rest of `forward_features`, in order, where it is a plain sequence. Else it freezes only as a whole."""
        return {}

    def add_cbam(self, layers: Collection[str] | None = None) -> None:
        """To these of its `layers`, or to all."""
        raise InputError(f"CBAM needs a ResNet or cnn3d, and the backbone is {self.name}. Set model.cbam: false.")

    def guided_pixels(self) -> int:
        """The cells of the feature map that a fusion may guide."""
        raise InputError(f"MGCA needs a ResNet or cnn3d, and the backbone is {self.name}. Set model.fusion: concat.")
