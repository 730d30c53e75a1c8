"""Convolutional Block Attention Module (Woo and others, 2018), as in NeuroNet-AD's equations 1 to 4."""

import torch
from torch import Tensor, nn


class Cbam(nn.Module):
    def __init__(self, channels: int, reduction: int = 16, kernel: int = 7) -> None:
        super().__init__()
        narrow = max(1, channels // reduction)
        self.mlp = nn.Sequential(nn.Linear(channels, narrow, False), nn.ReLU(), nn.Linear(narrow, channels, False))
        self.conv = nn.Conv2d(2, 1, kernel, padding=kernel // 2, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        channel = self.mlp(features.mean((2, 3))) + self.mlp(features.amax((2, 3)))
        features = features * channel.sigmoid()[:, :, None, None]
        spatial = self.conv(torch.stack([features.mean(1), features.amax(1)], dim=1))
        return features * spatial.sigmoid()


class ResidualCbam(Cbam):
    """O + CBAM(O), which goes between a layer's first two blocks."""

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)
