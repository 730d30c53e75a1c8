"""A worker's place among those that share a fit. With one worker, nothing here does anything."""

from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def share(self) -> slice:
        """This worker's rows of any list. Nothing is padded, so no row counts twice."""
        return slice(self.rank, None, self.size)

    def summed(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def anyone(self, holds: bool, device: torch.device) -> bool:
        if self.size == 1:
            return holds
        return bool(self.summed(torch.tensor(float(holds), device=device)))

    def parallel(self, model: nn.Module, may_skip_weights: bool) -> nn.Module:
        if self.size == 1:
            return model
        return nn.parallel.DistributedDataParallel(
            model, broadcast_buffers=False, find_unused_parameters=may_skip_weights
        )

    def agree_on_statistics(self, model: nn.Module) -> None:
        """Each worker's batch norm has seen only its own slices."""
        if self.size > 1:
            for buffer in model.buffers():
                if buffer.is_floating_point():
                    self.summed(buffer).div_(self.size)
