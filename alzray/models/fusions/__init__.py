"""Ways to join the clinical tokens to the image. The file `NAME.py` holds the class `Block` of `fusion: NAME`."""

from importlib import import_module

from torch import Tensor, nn

from alzray.models.backbones import Backbone
from alzray.models.encoders import Tokens
from alzray.plan.recipe import Model


class Fusion(nn.Module):
    """By itself it passes the image through. A block overrides any of `guide`, `join` and `decide`."""

    def __init__(self, settings: Model, backbone: Backbone, token_width: int) -> None:
        super().__init__()
        self.width = backbone.width  # of what `join` returns

    def guide(self, features: Tensor, tokens: Tokens) -> Tensor:
        """Change a ResNet's feature map after its third layer."""
        return features

    def join(self, pooled: Tensor, tokens: Tokens) -> Tensor:
        """Make the head's input from the pooled image features."""
        return pooled

    def decide(self, logits: Tensor, tokens: Tokens) -> Tensor:
        """Change the head's answer."""
        return logits


def make_fusion(settings: Model, backbone: Backbone, token_width: int) -> Fusion:
    block: type[Fusion] = import_module(f"{__name__}.{settings.fusion}").Block
    return block(settings, backbone, token_width)
