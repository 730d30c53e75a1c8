"""The one training loop: a fit that advances an epoch at a time, and can save and load itself."""

import json
import math
from collections.abc import Generator, Iterator
from contextlib import nullcontext

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from alzray.models.factory import build_model, count_flops
from alzray.runs.records import Epoch
from alzray.training.batches import Source, shared_pixels
from alzray.training.device import Lane
from alzray.training.ranks import Ranks
from alzray.training.small_maps import speed_up_small_maps
from alzray.training.step import Step
from alzray.training.work import Work

WEIGHTS, ORDER, NOISE = range(3)  # what a seed is for
SCORING_BATCHES = 4  # scoring keeps no activations, so its batch is this many training batches


class DivergedError(Exception):
    pass


class Learner:
    """Use it inside `lane.entered()`. Its generators yield wherever another fit may have a turn."""

    def __init__(self, work: Work, lane: Lane, ranks: Ranks) -> None:
        self.work, self.lane, self.ranks = work, lane, ranks
        pixels = shared_pixels(work.pixels_key, work.pixels, lane.device)
        self.train, self.stop, self.score = (
            Source(p, pixels, lane.device) for p in (work.train, work.stop, work.score)
        )
        self.batch_size = min(work.recipe.training.batch_size, len(self.train))

        model = build_model(work.recipe, work.shape, work.pretrained, work.own, work.seed(WEIGHTS)).to(lane.device)
        if not work.own:  # a user's `view` may count on the usual layout
            model.to(memory_format=torch.channels_last)
            if lane.device.type == "cpu":
                speed_up_small_maps(model)
        sample = self.train.gather(self.train.rows(np.arange(self.batch_size)), slice(None))
        lane.reseed(work.seed(WEIGHTS))  # lazy layers make their weights at this first call
        self.flops = count_flops(model, *sample.inputs())

        self.model = model.train()
        self.step = Step(model, work.recipe, lane, ranks, self.batch_size)
        self.best = {name: values.clone() for name, values in model.state_dict().items()} if len(self.stop) else {}
        self.history: list[Epoch] = []
        self.seconds = 0.0
        self.remark = self.step.speed_up(sample, work.compile) if lane.stream and ranks.size == 1 else None

    @property
    def best_epoch(self) -> int:
        """The first of equally good ones. Without stop people, the last."""
        if not len(self.stop) or not self.history:
            return len(self.history)
        if self.work.stop_on == "accuracy":
            return max(self.history, key=lambda epoch: epoch.stop_accuracy or 0).epoch
        return min(self.history, key=lambda epoch: epoch.stop_loss or 0).epoch

    @property
    def finished(self) -> bool:
        patience = self.work.recipe.training.patience or math.inf
        return len(self.history) >= self.work.epochs or len(self.history) - self.best_epoch >= patience

    @property
    def parameters(self) -> int:
        return sum(weight.numel() for weight in self.step.optimizer.weights.values())

    def epoch(self) -> Iterator[None]:
        number, steps = len(self.history) + 1, len(self.train) // self.batch_size
        # Seeded afresh, so that a fit which resumes here draws what an unbroken one would.
        self.lane.reseed(self.work.seed(NOISE, number, self.ranks.rank))
        order = np.random.default_rng(self.work.seed(ORDER, number)).permutation(len(self.train))
        rows = self.train.rows(order[: steps * self.batch_size].reshape(steps, -1)[:, self.ranks.share])
        self.model.train()
        self.step.totals.zero_()
        for index in range(steps):
            self.step.optimizer.rate.fill_(self._learning_rate(number - 1 + index / steps))
            self.step(self.train.gather(rows, index))
            yield
        self.ranks.agree_on_statistics(self.model)
        yield from self.lane.caught_up()
        losses = (self.ranks.summed(self.step.totals) / (steps * self.batch_size)).tolist()
        if len(self.stop):
            logits = yield from self._logits(self.stop, exact=False)
            targets = torch.from_numpy(self.work.stop.targets[self.work.stop.examples.owner])
            losses += [cross_entropy(logits, targets).item(), (logits.argmax(1) == targets).float().mean().item()]
        if not all(map(math.isfinite, losses)):
            raise DivergedError(f"the loss is no longer a number in epoch {number}. Lower training.lr.")
        self.history.append(Epoch(**dict(zip(Epoch.model_fields, [number, *losses], strict=False))))
        if self.best and self.best_epoch == number:
            _copy(self.model.state_dict(), into=self.best)

    def probabilities(self) -> Generator[None, None, np.ndarray]:
        """For the scored slices. It leaves the best weights in the model, so save the state first."""
        if self.best:
            _copy(self.best, into=self.model.state_dict())
        logits = yield from self._logits(self.score, exact=True)
        if not logits.isfinite().all():
            raise DivergedError("its predictions are not numbers. Lower training.lr.")
        return logits.double().softmax(1).numpy()

    def state(self) -> bytes:
        notes = json.dumps({"history": [epoch.model_dump() for epoch in self.history], "seconds": self.seconds})
        tensors = self._tensors() | {"notes": torch.tensor(list(notes.encode()), dtype=torch.uint8)}
        return as_safetensors(tensors)

    def restore(self, state: bytes) -> None:
        tensors = safetensors.torch.load(state)
        notes = json.loads(tensors.pop("notes").numpy().tobytes())
        self.history, self.seconds = [Epoch(**epoch) for epoch in notes["history"]], notes["seconds"]
        _copy(tensors, into=self._tensors())

    def _tensors(self) -> dict[str, Tensor]:
        return self.step.tensors() | {f"best/{name}": values for name, values in self.best.items()}

    def _learning_rate(self, epochs_done: float) -> float:
        training = self.work.recipe.training
        if training.schedule == "constant":
            return training.lr
        return training.lr * (1 + math.cos(math.pi * epochs_done / training.epochs)) / 2

    def _logits(self, source: Source, exact: bool) -> Generator[None, None, Tensor]:
        self.model.eval()
        logits = torch.zeros(len(source), self.work.shape.classes, device=self.lane.device)
        mine, size = logits[self.ranks.share], SCORING_BATCHES * self.batch_size
        rows = source.rows(np.arange(len(source))[self.ranks.share])
        for start in range(0, len(mine), size):
            batch = slice(start, start + size)
            with torch.no_grad(), nullcontext() if exact else self.lane.autocast():
                mine[batch] = self.model(*source.gather(rows, batch).inputs())
            yield
        yield from self.lane.caught_up()
        return self.ranks.summed(logits).cpu()


def as_safetensors(tensors: dict[str, Tensor]) -> bytes:
    # Copies, because safetensors takes neither channels-last nor tied weights.
    plain = {"device": "cpu", "memory_format": torch.contiguous_format, "copy": True}
    return safetensors.torch.save({name: values.to(**plain) for name, values in tensors.items()})  # type: ignore[call-overload]


def _copy(source: dict[str, Tensor], into: dict[str, Tensor]) -> None:
    for name, values in into.items():
        values.copy_(source[name])
