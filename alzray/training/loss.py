"""The loss that a recipe asks for. Its class weights come from the fit's training set alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from alzray.config.recipe import Training
from alzray.errors import InputError
from alzray.models.own import OwnCode
from alzray.tasks.task import Task


class TrainingLoss:
    """The validation set is judged by it too, so that early stopping wants what training does."""

    def __init__(
        self, settings: Training, task: Task, targets: np.ndarray, device: torch.device, own: OwnCode | None = None
    ) -> None:
        self.task = task
        self.smoothing = settings.label_smoothing
        self.focal_gamma = settings.focal_gamma if settings.loss == "focal" else 0
        self.own = _own_function(own, device) if own else None
        self.name = settings.loss
        self.class_weights = None
        if settings.class_weights == "balanced":
            self.class_weights = torch.from_numpy(task.balanced_weights(targets)).to(device, torch.float32)

    def summed(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.own is not None:
            # A regression's one output gets the targets' shape, or the two would broadcast to a square.
            losses = self._own_losses(self.own(outputs.squeeze(1), targets), len(targets))
        elif self.smoothing or self.focal_gamma or self.class_weights is not None:
            losses = self.task.sample_losses(outputs, targets, self.smoothing, self.focal_gamma)
        else:
            return self.task.named_loss(self.name, outputs, targets)
        if self.class_weights is not None:
            losses = losses * self.class_weights[targets]
        return losses.sum()

    def _own_losses(self, result: object, count: int) -> Tensor:
        if not isinstance(result, Tensor) or result.shape not in ((), (count,)):
            raise InputError(f"{self.name} must return a tensor with one loss for each sample, or their mean.")
        if result.ndim == 0 and self.class_weights is not None:
            raise InputError(f"{self.name} returns a mean, and training.class_weights needs one loss for each sample.")
        return result.expand(count)


def _own_function(own: OwnCode, device: torch.device) -> Callable[[Tensor, Tensor], object]:
    loaded: Any = own.load()
    function: Callable[[Tensor, Tensor], object] = loaded() if isinstance(loaded, type) else loaded
    if isinstance(function, nn.Module):
        if any(weight.requires_grad for weight in function.parameters()):
            raise InputError(f"{own.path} has weights, and a loss is not trained. Move them into the model.")
        function.to(device)
    return function
