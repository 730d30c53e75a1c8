"""One training step, run eagerly or replayed from a CUDA graph."""

from typing import Any

import torch
from torch import Tensor, nn

from alzray.training.batches import Batch, as_arguments
from alzray.training.device import DeviceStream
from alzray.training.fit_inputs import TARGET, FitInputs
from alzray.training.loss import TrainingLoss
from alzray.training.optimizer import Optimizer
from alzray.training.ranks import Ranks


class TrainingStep:
    def __init__(self, model: nn.Module, fit: FitInputs, stream: DeviceStream, ranks: Ranks, batch_size: int) -> None:
        recipe = fit.recipe
        self.model = model
        self.fit = fit
        self.loss = TrainingLoss(recipe.training, fit.task, fit.train.values(TARGET), stream.device)
        self.stream = stream
        self.forward: Any = ranks.parallel(model, may_skip_weights=bool(recipe.own_parts))
        # Workers average their gradients, and their shares of a batch need not be equal.
        self.loss_scale = ranks.size / batch_size
        self.totals = torch.zeros(2, device=stream.device)  # the epoch's summed loss and sample scores
        self.optimizer = Optimizer(model, recipe.training, stream.device)
        # `capture.speed_up` sets these on a GPU.
        self.graph: torch.cuda.CUDAGraph | None = None
        self.graph_batch: Batch = {}
        self.seconds_alone: float | None = None  # of one step, with the GPU to itself

    def __call__(self, batch: Batch) -> None:
        if self.graph is None:
            self.eager(batch)
            return
        for name, values in batch.items():
            self.graph_batch[name].copy_(values)
        self.graph.replay()

    def eager(self, batch: Batch) -> None:
        inputs = self.fit.inputs
        arguments = as_arguments(inputs, [one.for_training(batch[one.array_name]) for one in inputs])
        with self.stream.autocast():
            outputs = self.forward(*arguments)
        loss = self.loss.summed(outputs.float(), batch[TARGET])
        self.model.zero_grad()
        (loss * self.loss_scale).backward()
        self.optimizer.step()
        scores = self.loss.task.sample_scores(outputs.detach(), batch[TARGET])
        self.totals += torch.stack([loss.detach(), scores.sum()])

    def tensors(self) -> dict[str, Tensor]:
        """All that steps change: the live tensors, not copies."""
        tensors = {f"model/{name}": values for name, values in self.model.state_dict().items()}
        for kind, by_name in self.optimizer.state.items():
            tensors |= {f"{kind}/{name}": values for name, values in by_name.items()}
        return tensors
