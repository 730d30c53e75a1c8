"""Meta-Guided Cross-Attention, NeuroNet-AD's equations 7 and 8: the channels ask, the clinical tokens answer."""

from torch import Tensor, nn

from alzray.config.recipe import Model
from alzray.models.backbones import Backbone
from alzray.models.encoders import Tokens
from alzray.models.fusions import Fusion


class Mgca(Fusion):
    def __init__(self, settings: Model, backbone: Backbone, token_width: int) -> None:
        super().__init__(settings, backbone, token_width)
        pixels = backbone.guided_pixels()
        embedding = settings.embedding
        self.heads = settings.heads
        # A channel's values need not divide by the heads, so they are projected to the embedding and back.
        self.embed = nn.Linear(pixels, embedding)
        self.unembed = nn.Linear(embedding, pixels)
        self.query = nn.Linear(embedding, embedding, bias=False)
        self.key = nn.Linear(token_width, embedding, bias=False)
        self.value = nn.Linear(token_width, embedding, bias=False)
        self.output = nn.Linear(embedding, embedding)
        # PyTorch's default would shrink the clinical signal fivefold over these three, and the image would lead.
        for layer in (self.value, self.output, self.unembed):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")

    def guide(self, features: Tensor, tokens: Tokens) -> Tensor:
        # Linear layers in a row are one linear layer, and every channel of every slice passes through them.
        # Multiplying their weights first gives the same result for a fraction of the work.
        query = nn.functional.linear(
            features.flatten(2), self.query.weight @ self.embed.weight, self.query(self.embed.bias)
        )
        query, key, value = map(self._by_head, (query, self.key(tokens.values), self.value(tokens.values)))
        # Tokens run down and channels across, since a softmax along a short last axis is slow.
        scores = (key * key.shape[-1] ** -0.5) @ query.mT
        weights = scores.masked_fill(~tokens.real[:, None, :, None], float("-inf")).softmax(-2)
        attended = (value.mT @ weights).flatten(1, 2).mT
        attention = nn.functional.linear(
            attended, self.unembed.weight @ self.output.weight, self.unembed(self.output.bias)
        )
        return features + features * attention.reshape(features.shape)

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.unflatten(-1, (self.heads, -1)).transpose(1, 2)
