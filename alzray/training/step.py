"""One training step, run eagerly or replayed from a CUDA graph."""

import pickle
import random
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from alzray.plan.recipe import Recipe
from alzray.training.adam import Adam
from alzray.training.augment import augment
from alzray.training.batches import Batch
from alzray.training.device import Lane
from alzray.training.ranks import Ranks

WARM_UP_STEPS = 3


class Step:
    def __init__(self, model: nn.Module, recipe: Recipe, lane: Lane, ranks: Ranks, batch_size: int) -> None:
        self.model, self.lane = model, lane
        self.forward: Any = ranks.parallel(model, may_skip_weights=bool(recipe.model.network))
        self.augmentation = recipe.augmentation if recipe.uses_images else None
        # Workers average their gradients, and their shares of a batch need not be equal.
        self.loss_scale = ranks.size / batch_size
        self.totals = torch.zeros(2, device=lane.device)  # the epoch's summed loss and right answers
        self.graph: torch.cuda.CUDAGraph | None = None
        self.optimizer = Adam(model, recipe.training.weight_decay, lane.device)

    def __call__(self, batch: Batch) -> None:
        if self.graph is None:
            return self._eager(batch)
        for buffer, part in zip(self.buffers, batch, strict=True):
            buffer.copy_(part)
        return self.graph.replay()

    def tensors(self) -> dict[str, Tensor]:
        """All that steps change: the live tensors, not copies."""
        return {f"model/{name}": values for name, values in self.model.state_dict().items()} | self.optimizer.tensors()

    def speed_up(self, batch: Batch, compiled: bool) -> str | None:
        """On a GPU. The answer is None, or a remark on why the step is slower than it could be."""
        uncompiled_because = None
        if compiled:
            self._compile()
            if not (uncompiled_because := self.capture(batch)):
                return None
            self.forward = self.model  # no C compiler, or a card that is too old for it
        if eager_because := self.capture(batch):
            return f"runs eagerly, since it cannot be captured in a CUDA graph: {eager_because}"
        return uncompiled_because and f"runs uncompiled, since torch.compile failed: {uncompiled_because}"

    def _compile(self) -> None:
        torch._dynamo.config.recompile_limit = 256  # one process meets every shape of a sweep
        # Compiled dropout would otherwise draw other numbers than eager dropout.
        self.forward = torch.compile(self.model, dynamic=False, options={"fallback_random": True})

    def capture(self, batch: Batch) -> str | None:
        """Record the step, and undo what the warm-up changed. The answer is None, or why it cannot be recorded."""
        before = {name: values.clone() for name, values in self.tensors().items()}
        self.buffers = Batch(*(part.clone() for part in batch))
        try:
            self._eager(self.buffers)
            # Waiting for the device inside a capture would spoil the stream, so find it out beforehand.
            torch.cuda.set_sync_debug_mode("error")
            host_draws, held = _host_random_state(), self.tensors()
            for _ in range(WARM_UP_STEPS - 1):
                self._eager(self.buffers)
            torch.cuda.set_sync_debug_mode("default")
            if _host_random_state() != host_draws:
                return "it draws random numbers on the host, and a graph would repeat one draw for ever"
            if any(values.data_ptr() != held[name].data_ptr() for name, values in self.tensors().items()):
                return "it replaces a buffer at each step, and a graph would keep the old one. Change it in place"
            self.optimizer.zero_grad()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self.lane.stream, capture_error_mode="thread_local"):
                self._eager(self.buffers)
            self.graph = graph
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            self.lane.renew_generator()
            return next(iter(str(error).strip().splitlines()), type(error).__name__)
        finally:
            torch.cuda.set_sync_debug_mode("default")
            for name, values in self.tensors().items():
                values.copy_(before[name])
        return None

    def _eager(self, batch: Batch) -> None:
        images, clinical = batch.inputs()
        if self.augmentation:
            images = augment(images, self.augmentation)
        with self.lane.autocast():
            logits = self.forward(images, clinical)
        loss = cross_entropy(logits.float(), batch.targets, reduction="sum")
        self.optimizer.zero_grad()
        (loss * self.loss_scale).backward()
        self.optimizer.step()
        self.totals += torch.stack([loss.detach(), (logits.argmax(1) == batch.targets).sum()])


def _host_random_state() -> bytes:
    return pickle.dumps((torch.get_rng_state().tolist(), random.getstate(), np.random.get_state(legacy=True)))
