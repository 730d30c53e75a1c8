"""Batch norm's statistics, for epochs so short that its running averages would describe earlier weights."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

FEW_STEPS = 10  # a running average forgets a tenth at each step
BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


@torch.no_grad()
def measure_statistics(model: nn.Module, batches: Iterable[Sequence[Tensor]]) -> None:
    """Replace the running averages of the layers that are in training mode with the means over these batches."""
    momenta = {layer: layer.momentum for layer in model.modules() if isinstance(layer, BATCH_NORMS) and layer.training}
    if not momenta:
        return
    for number, arguments in enumerate(batches, 1):
        for layer in momenta:
            layer.momentum = 1 / number
        model(*arguments)
    for layer, momentum in momenta.items():
        layer.momentum = momentum
