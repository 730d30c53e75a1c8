"""Ways to join the clinical tokens to the image. The file `NAME.py` holds the `Fusion` of `fusion: NAME`."""

from torch import Tensor, nn

from alzray.config.recipe import Model
from alzray.models.backbones import Backbone
from alzray.models.encoders import Tokens


class Fusion(nn.Module):
    """By itself it passes the image through. A subclass overrides `guide`, `join` or both.

    Args:
        settings: The recipe's `model` section.
        backbone: The image network, whose `width` is that of the pooled features.
        token_width: The width of a clinical token.

    Example:
        >>> class Gate(Fusion):
        ...     def __init__(self, settings, backbone, token_width):
        ...         super().__init__(settings, backbone, token_width)
        ...         self.gate = nn.Linear(token_width, backbone.width)
        ...
        ...     def join(self, pooled, tokens):
        ...         return pooled * self.gate(tokens.pooled()).sigmoid()
    """

    def __init__(self, settings: Model, backbone: Backbone, token_width: int) -> None:
        super().__init__()
        self.width = backbone.width  # of what `join` returns

    def guide(self, features: Tensor, tokens: Tokens) -> Tensor:
        """Change the backbone's feature map after its third layer. Returns one of the same shape."""
        return features

    def join(self, pooled: Tensor, tokens: Tokens) -> Tensor:
        """Make the head's input from the pooled image features. Returns (batch, width)."""
        return pooled
