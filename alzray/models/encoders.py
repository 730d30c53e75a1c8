"""The clinical branch: a subject's inputs → tokens, which any fusion can take. `width` is that of a token."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from alzray.config.recipe import Recipe


class Tokens(NamedTuple):
    values: Tensor  # (batch, tokens, width)
    real: Tensor  # (batch, tokens): false for padding

    @classmethod
    def unpadded(cls, values: Tensor) -> "Tokens":
        return cls(values, torch.ones(values.shape[:2], dtype=torch.bool, device=values.device))

    def repeated(self, times: int) -> "Tokens":
        """Each sample's, so many times in a row."""
        return Tokens(*(part.repeat_interleave(times, 0) for part in self))

    def pooled(self) -> Tensor:
        return (self.values * self.real[..., None]).sum(1) / self.real.sum(1, keepdim=True)


class Dense(nn.Module):
    """AlzFusionNet's branch: dense layers, whose output is one token."""

    def __init__(self, inputs: int, recipe: Recipe) -> None:
        super().__init__()
        widths = (inputs, *recipe.clinical.layers)
        self.layers = nn.Sequential(*(part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())))
        self.width = widths[-1]

    def forward(self, numbers: Tensor) -> Tokens:
        return Tokens.unpadded(self.layers(numbers)[:, None])


class TokenPerNumber(nn.Module):
    def __init__(self, inputs: int, recipe: Recipe) -> None:
        super().__init__()
        self.width = recipe.model.embedding
        self.direction = nn.Parameter(torch.randn(inputs, self.width))
        self.identity = nn.Parameter(torch.randn(inputs, self.width) * 0.02)

    def forward(self, numbers: Tensor) -> Tokens:
        return Tokens.unpadded(numbers[..., None] * self.direction + self.identity)


class TextProjection(nn.Module):
    """NeuroNet-AD's equation 6, on BERT's states."""

    def __init__(self, inputs: int, recipe: Recipe) -> None:
        super().__init__()
        self.width = recipe.model.embedding
        self.linear = nn.Linear(inputs, self.width)

    def forward(self, states: Tensor) -> Tokens:
        first = torch.arange(states.shape[1], device=states.device) == 0
        return Tokens(self.linear(states), (states != 0).any(-1) | first)


class Logits(nn.Module):
    """The logistic regression is part of the preprocessing, so its logits arrive ready, and are one token."""

    def __init__(self, inputs: int, recipe: Recipe) -> None:
        super().__init__()
        self.width = inputs

    def forward(self, logits: Tensor) -> Tokens:
        return Tokens.unpadded(logits[:, None])


ENCODERS = {"dense": Dense, "tokens": TokenPerNumber, "text": TextProjection, "logistic": Logits}
