"""The one training loop: a fit that advances an epoch at a time, and can save and load itself."""

import math
import time
from collections.abc import Generator, Iterator

import numpy as np
import torch
from torch import Tensor

from alzray.inputs.frozen import FrozenInput
from alzray.inputs.input import CLINICAL, has_sample_per_slice, image_inputs, under
from alzray.models.factory import build_model
from alzray.models.frozen import FrozenBackbone
from alzray.models.memory_format import use_channels_last
from alzray.models.network import MultimodalNetwork
from alzray.runs.records import Epoch
from alzray.tasks.metrics import ScoresByClass
from alzray.training.batch_norm import FEW_STEPS, measure_statistics
from alzray.training.batches import Batch, BatchSource, network_arguments
from alzray.training.capture import speed_up
from alzray.training.device import DeviceStream
from alzray.training.failures import DivergedError
from alzray.training.fit_inputs import TARGET, FitInputs
from alzray.training.ranks import Ranks
from alzray.training.schedule import epoch_order, learning_rate
from alzray.training.small_maps import speed_up_small_maps
from alzray.training.step import TrainingStep
from alzray.training.strided_bfloat16 import guard_strided_convolutions

WEIGHTS, ORDER, NOISE = range(3)  # what a seed is for
SCORING_BATCHES = 4  # scoring keeps no activations, so its batch is this many training batches


class TrainingLoop:
    """Trains one fit, an epoch at a time, inside `stream.entered()`. It yields after each step, so fits share a GPU."""

    def __init__(self, fit: FitInputs, stream: DeviceStream, ranks: Ranks) -> None:
        self.fit = fit
        self.task = fit.task  # `predictions` calibrates it
        self.settings = fit.recipe.training
        self.targets = fit.train.values(TARGET)
        self.per_slice = has_sample_per_slice(fit.inputs)
        self.stream = stream
        self.ranks = ranks
        self.train = BatchSource(fit.train, stream.device)
        self.validation = BatchSource(fit.validation, stream.device)
        self.held_out = BatchSource(fit.held_out, stream.device)
        self.batch_size = min(self.settings.batch_size, len(self._order(1)))

        sample = self.train.batch(np.arange(self.batch_size))
        self._build(sample)
        self.remark = None
        if stream.cuda and ranks.size == 1:
            another = self.train.batch(np.arange(len(self.train))[::-1][: self.batch_size])
            self.remark = speed_up(self.step, (sample, another))
            if self.step.graph is None:  # it may keep state in Python, where the trial steps cannot be undone
                seconds_alone = self.step.seconds_alone
                self._build(sample)
                self.step.seconds_alone = seconds_alone

        self.best: dict[str, Tensor] = {}  # the best epoch's weights
        if len(self.validation):
            self.best = {name: values.clone() for name, values in self.model.state_dict().items()}
        self.history: list[Epoch] = []
        self.validation_scores: ScoresByClass | None = None  # `predictions` sets them
        self.seconds = 0.0  # in training steps
        self.batches_done = 0  # trained on or scored, to show that the fit is alive

    def _build(self, sample: Batch) -> None:
        fit = self.fit
        stream = self.stream
        model = build_model(fit.recipe, fit.shape, fit.pretrained, fit.own, fit.seed(WEIGHTS))
        self.parameters = 0  # those that train, and those of `model.freeze`
        images = image_inputs(fit.inputs)
        branches = model.branches if isinstance(model, MultimodalNetwork) else {}
        whole = model.state_dict() if fit.saves_model else {}
        for name, branch in branches.items():
            if isinstance(branch.backbone, FrozenBackbone):
                self.parameters += branch.backbone.frozen_parameters
                if isinstance(images[name], FrozenInput):
                    branch.backbone.set_frozen_part_aside()
        # Those that training has no use for, and a saved model has.
        self.frozen_weights = {name: whole[name] for name in whole.keys() - model.state_dict().keys()}
        model.to(stream.device)
        for name, branch in branches.items():
            if images[name].recipe.model.stock_backbone:  # a user's `view` may count on the usual layout
                if stream.prefers_channels_last:
                    use_channels_last(branch.backbone)
                if stream.device.type == "cpu":
                    speed_up_small_maps(branch.backbone)
        if stream.device.type == "cpu" and stream.bfloat16:
            guard_strided_convolutions(model)
        stream.reseed(fit.seed(WEIGHTS))
        with torch.no_grad():  # lazy layers make their weights at this first call
            model.eval()(*network_arguments(fit.inputs, {name: batch[:1] for name, batch in sample.items()}))
        self.model = model.train()
        self.step = TrainingStep(model, fit, stream, self.ranks, self.batch_size)
        self.parameters += sum(weight.numel() for weight in self.step.optimizer.weights.values())

    @property
    def best_epoch(self) -> int:
        """The first of equally good ones. Without a validation set, the last."""
        if not len(self.validation) or not self.history:
            return len(self.history)
        if self.fit.monitor == "accuracy":
            return max(self.history, key=lambda epoch: epoch.stop_accuracy or 0).epoch
        return min(self.history, key=lambda epoch: epoch.stop_loss or 0).epoch

    @property
    def finished(self) -> bool:
        patience = self.settings.patience or math.inf
        return len(self.history) >= self.fit.epochs or len(self.history) - self.best_epoch >= patience

    def epoch(self) -> Iterator[None]:
        number = len(self.history) + 1
        order = self._order(number)
        steps = math.ceil(len(order) / self.batch_size)
        # Seeded afresh, so that a fit which resumes here draws what an unbroken one would.
        self.stream.reseed(self.fit.seed(NOISE, number, self.ranks.rank))
        # The last batch is filled up with the epoch's first samples, since a CUDA graph takes one size.
        rows = self.train.rows(np.resize(order, (steps, self.batch_size))[:, self.ranks.share])
        self.model.train()
        self.step.totals.zero_()
        started = time.monotonic()
        for index in range(steps):
            self.step.optimizer.set_rate(learning_rate(self.settings, (number - 1) * steps + index, steps))
            self.step(self.train.gather(rows, index))
            self.batches_done += 1
            yield
        if steps < FEW_STEPS and not self.fit.recipe.model.network:  # without augmentation, which blurs the images
            batches = (network_arguments(self.fit.inputs, self.train.gather(rows, index)) for index in range(steps))
            with self.stream.autocast():
                measure_statistics(self.model, batches)
        self.ranks.agree_on_statistics(self.model)
        yield from self.stream.caught_up()
        if self.step.seconds_alone:  # on a shared GPU the clock would count the other fits' steps too
            self.seconds += steps * self.step.seconds_alone
        else:
            self.seconds += time.monotonic() - started
        train_loss, train_accuracy = (self.ranks.summed(self.step.totals) / (steps * self.batch_size)).tolist()
        record = {"train_loss": train_loss, "train_accuracy": train_accuracy}
        if len(self.validation):
            outputs = yield from self._outputs(self.validation, exact=False)
            targets = torch.from_numpy(self.fit.validation.values(TARGET))
            record["stop_loss"] = self._mean_loss(outputs, targets)
            record["stop_accuracy"] = self.task.sample_scores(outputs, targets).float().mean().item()
        if not all(map(math.isfinite, record.values())):
            raise DivergedError(f"the loss is no longer a number in epoch {number}. Lower training.lr.")
        self.history.append(Epoch(epoch=number, **record))
        if self.best_epoch == number:
            _copy(self.model.state_dict(), into=self.best)

    def predictions(self) -> Generator[None, None, np.ndarray]:
        """For the held-out samples. It leaves the best weights in the model, so save the state first."""
        if self.best:
            _copy(self.best, into=self.model.state_dict())
        outputs = yield from self._outputs(self.held_out, exact=True)
        if not outputs.isfinite().all():
            raise DivergedError("its predictions are not numbers. Lower training.lr.")
        fit = self.fit
        if fit.calibrates or fit.needs_validation_scores:
            scored = (yield from self._outputs(self.validation, exact=True)).double().numpy()
        if fit.calibrates:
            labels, rows, _ = fit.validation.arrays[TARGET]
            self.task = fit.task.calibrated(self.settings, self.targets, scored, labels[rows], rows, fit.slope_of_folds)
        if fit.needs_validation_scores:
            self.validation_scores = fit.validation_scores(self.task.predictions(scored))
        return self.task.predictions(outputs.double().numpy())

    def guessing_loss(self) -> float:
        """The training loss of the best output that needs no training."""
        if self.fit.recipe.model.fusion == "late" and not self.fit.recipe.model.network:
            return self._loss_with_best_bias(self.fit.train.values(CLINICAL))  # it starts with that answer
        return self._loss_with_best_bias(self.task.constant_outputs(self.targets)[:1].repeat(len(self.targets), axis=0))

    def linear_loss(self) -> float | None:
        """The training loss of a linear model, if this network reads only the table's numbers."""
        outputs = self.fit.linear_outputs
        return None if outputs is None else self._loss_with_best_bias(outputs)

    def _loss_with_best_bias(self, outputs: np.ndarray) -> float:
        """The outputs suit the plain loss. Class weights and other losses move the best bias."""
        guesses = self.task.constant_outputs(self.targets)
        shifted = (torch.from_numpy(outputs + (guess - guesses[0])).float() for guess in guesses)
        return min(self._mean_loss(one, torch.from_numpy(self.targets)) for one in shifted)

    def tensors(self) -> dict[str, Tensor]:
        """The live tensors of a checkpoint. The best weights are left out while they are the present ones."""
        tensors = self.step.tensors()
        if self.best_epoch < len(self.history):
            tensors |= {f"best/{name}": values for name, values in self.best.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor], history: list[Epoch], seconds: float) -> None:
        self.history = history
        self.seconds = seconds
        _copy(tensors, into=self.step.tensors())
        _copy(under("best/", tensors) or under("model/", tensors), into=self.best)

    def _order(self, epoch: int) -> np.ndarray:
        scans = self.fit.train.arrays[TARGET].rows
        drawn = self.settings.slices_per_scan if self.per_slice else None
        return epoch_order(scans, drawn, self.fit.seed(ORDER, epoch))

    def _mean_loss(self, outputs: Tensor, targets: Tensor) -> float:
        device = self.stream.device
        return self.step.loss.summed(outputs.to(device), targets.to(device)).item() / len(targets)

    def _outputs(self, source: BatchSource, exact: bool) -> Generator[None, None, Tensor]:
        self.model.eval()
        outputs = torch.zeros(len(source), self.task.outputs, device=self.stream.device)
        mine = outputs[self.ranks.share]
        size = SCORING_BATCHES * self.batch_size
        if not self.per_slice:  # a step on bags or volumes may already fill the memory
            size = max(1, self.batch_size // self.ranks.size)
        rows = source.rows(np.arange(len(source))[self.ranks.share])
        for start in range(0, len(mine), size):
            batch = slice(start, start + size)
            with torch.no_grad(), self.stream.autocast(enabled=not exact):
                mine[batch] = self.model(*network_arguments(self.fit.inputs, source.gather(rows, batch)))
            self.batches_done += 1
            yield
        yield from self.stream.caught_up()
        return self.ranks.summed(outputs).cpu()


def _copy(source: dict[str, Tensor], into: dict[str, Tensor]) -> None:
    for name, values in into.items():
        values.copy_(source[name])
