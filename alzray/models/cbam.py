"""Convolutional Block Attention Module (Woo and others, 2018), as in NeuroNet-AD's equations 1 to 4."""

import torch
from torch import Tensor, nn


class Cbam(nn.Module):
    def __init__(self, channels: int, reduction: int = 16, dimensions: int = 2) -> None:
        super().__init__()
        narrow = max(1, channels // reduction)
        self.mlp = nn.Sequential(nn.Linear(channels, narrow, False), nn.ReLU(), nn.Linear(narrow, channels, False))
        convolution = nn.Conv2d if dimensions == 2 else nn.Conv3d
        self.conv = convolution(2, 1, kernel_size=7, padding=3, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        space = tuple(range(2, features.ndim))
        channel = self.mlp(features.mean(space)) + self.mlp(features.amax(space))
        features = features * channel.sigmoid().view(*channel.shape, *[1] * len(space))
        spatial = self.conv(torch.stack([features.mean(1), features.amax(1)], dim=1))
        return features * spatial.sigmoid()


class ResidualCbam(Cbam):
    """O + CBAM(O), which goes between a layer's first two blocks."""

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)
