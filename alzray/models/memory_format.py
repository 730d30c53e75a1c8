"""Channels-last weights, for a network of 2-D or 3-D convolutions."""

import torch
from torch import nn


def use_channels_last(model: nn.Module) -> None:
    """`Module.to` would refuse a 3-D kernel the 2-D format, and the other way round."""
    by_rank = {4: torch.channels_last, 5: torch.channels_last_3d}
    for weight in model.parameters():
        if weight.dim() in by_rank:
            weight.data = weight.data.to(memory_format=by_rank[weight.dim()])
