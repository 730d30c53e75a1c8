"""On a CPU in bfloat16, PyTorch gives a strided convolution of a map of one pixel wrong gradients, or NaN."""

import torch
from torch import Tensor, nn


class GuardedStridedConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if min(input.shape[-2:]) > 1:
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float())


def guard_strided_convolutions(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Conv2d and max(layer.stride) > 1:
            layer.__class__ = GuardedStridedConv
