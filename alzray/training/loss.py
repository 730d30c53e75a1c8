"""The loss that a recipe asks for. Its class weights come from the fit's training set alone."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from alzray.config.recipe import Training
from alzray.errors import InputError
from alzray.models.parts import find_part
from alzray.tasks.classification import balanced_weights
from alzray.tasks.task import Task


class TrainingLoss:
    """The validation set is judged by it too, so that early stopping wants what training does."""

    def __init__(self, settings: Training, task: Task, targets: np.ndarray, device: torch.device) -> None:
        self.task = task
        self.settings = settings
        self.own = _own_function(settings.loss, device) if settings.own_loss else None
        self.class_weights = None
        if settings.class_weights == "balanced":
            self.class_weights = torch.tensor(balanced_weights(targets, task.outputs)).to(device, torch.float32)

    def summed(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The sum of a batch's losses."""
        if self.own is None:
            losses = self.task.loss(outputs, targets, self.settings)
        else:
            # A regression's one output gets the targets' shape, or the two would broadcast to a square.
            losses = self.own(outputs.squeeze(1), targets)
            name = self.settings.loss
            if not isinstance(losses, Tensor) or losses.shape not in ((), (len(targets),)):
                raise InputError(f"{name} must return a tensor with one loss for each sample, or their mean.")
            if losses.ndim == 0 and self.class_weights is not None:
                raise InputError(f"{name} returns a mean, and training.class_weights needs one loss for each sample.")
            losses = losses.expand(len(targets))
        if self.class_weights is not None:
            losses = losses * self.class_weights[targets]
        return losses.sum()


def _own_function(name: str, device: torch.device) -> Any:
    """The user's function, or an instance of their class."""
    function = find_part("loss", name)
    if isinstance(function, type):
        function = function()
    if isinstance(function, nn.Module):
        if any(weight.requires_grad for weight in function.parameters()):
            raise InputError(f"{name} has weights, and a loss is not trained. Move them into the model.")
        function.to(device)
    return function
