"""A bag's slices → one vector: their mean, or gated attention (Ilse and others, 2018)."""

import torch
from torch import Tensor, nn

ATTENTION_WIDTH = 128


class MeanPooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, features: Tensor, real: Tensor) -> Tensor:
        """From (batch, slices, width) to (batch, width). `real` is (batch, slices), and false for padding."""
        return (self.shares(features, real)[..., None] * features).sum(1)

    def shares(self, features: Tensor, real: Tensor) -> Tensor:
        """Each slice's part in its bag. Padding has none."""
        return real / real.sum(1, keepdim=True).clamp(min=1)


class AttentionPooling(MeanPooling):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.content = nn.Linear(width, ATTENTION_WIDTH)
        self.gate = nn.Linear(width, ATTENTION_WIDTH)
        self.score = nn.Linear(ATTENTION_WIDTH, 1, bias=False)

    def shares(self, features: Tensor, real: Tensor) -> Tensor:
        scores = self.score(self.content(features).tanh() * self.gate(features).sigmoid())[..., 0].float()
        return scores.masked_fill(~real, torch.finfo(scores.dtype).min).softmax(1) * real


POOLINGS = {"mean": MeanPooling, "attention": AttentionPooling}
