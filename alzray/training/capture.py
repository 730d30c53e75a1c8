"""The fast path on a GPU: compile the model, capture the step in a CUDA graph, and prove that both give its answer."""

import gc
import pickle
import random
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from alzray.digest import digest
from alzray.errors import first_line
from alzray.training.batches import Batch
from alzray.training.python_state import python_state
from alzray.training.step import TrainingStep

WARM_UP_STEPS = 2
TIMED_STEPS = 3
PROOF_RATE = 1e-3
UNCAPTURED = "its step cannot be captured in a CUDA graph"
# Relative errors. A wrong step is off by about 1. A graph runs the very same kernels, of which a few add in no fixed
# order. Compiled kernels round differently, which a deep network's gradients magnify in bfloat16.
GRAPH_TOLERANCES = {"loss": 0.01, "gradients": 0.05, "weights": 0.25, "buffers": 0.05}
COMPILED_TOLERANCES = {"loss": 0.05, "gradients": 0.5, "buffers": 0.1}

Batches = tuple[Batch, Batch]
Effect = dict[str, list[Tensor]]  # what two steps changed, under the names of the tolerances

# By shape: None where the fast path has agreed with the eager step in this process, and else how it did not.
_proofs: dict[str, str | None] = {}


def speed_up(step: TrainingStep, batches: Batches) -> str | None:
    """Make the step as fast as it can be while right. Returns None, or a remark on why it is slower."""
    remark = None
    if step.fit.compile:
        compile_model(step)
        obstacle = _proven_capture(step, batches)
        if obstacle:
            remark = f"runs uncompiled, since {obstacle}"  # such as no C compiler, or a GPU too old for it
            step.forward = step.model
    if step.graph is None:
        obstacle = _proven_capture(step, batches)
        if obstacle:
            remark = f"runs eagerly, since {obstacle}"
    step.seconds_alone = _seconds_per_step(step, batches[0])
    return remark


def compile_model(step: TrainingStep) -> None:
    torch._dynamo.config.recompile_limit = 256  # one process meets every shape of a sweep
    options: dict[str, Any] = {
        "fallback_random": True,  # compiled dropout would otherwise draw other numbers than eager dropout
        # A maximum's gradient goes to the values that equal it. Computed again without rounding, none does: 0 / 0.
        "emulate_precision_casts": True,
    }
    step.forward = torch.compile(step.model, dynamic=False, options=options)


def _proven_capture(step: TrainingStep, batches: Batches) -> str | None:
    """None with the step captured, or what stood in the way."""
    shape = _shape(step, batches[0])
    if _proofs.get(shape):
        return _proofs[shape]
    try:
        with _undone(step):
            obstacle = _warm_up(step, batches[0])
        if obstacle:
            return f"{UNCAPTURED}: {obstacle}"
        if shape in _proofs:
            _capture(step, batches[0])
        else:
            _proofs[shape] = _capture_and_compare(step, batches)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        step.stream.renew_generator()
        step.graph = None
        return f"{UNCAPTURED}: {first_line(error)}"
    if _proofs[shape]:
        step.graph = None
        step.model.zero_grad()  # the gradients lie in the graph's memory
    return _proofs[shape]


def _shape(step: TrainingStep, batch: Batch) -> str:
    """All that decides which kernels a step runs."""
    fit = step.fit
    recipe = fit.recipe
    return digest(
        recipe.model,
        recipe.clinical,
        recipe.augmentation,
        (recipe.image.optional, recipe.image.hide, recipe.images),
        recipe.training.model_dump(include={"optimizer", "loss", "class_weights"}),
        [bool(recipe.training.label_smoothing), bool(recipe.training.backbone_lr)],
        fit.own.digests,
        type(fit.task),
        [type(one) for one in fit.inputs],
        fit.shape,
        [values.shape for values in batch.values()],
        step.stream.bfloat16,
        step.forward is step.model,
    )


def _capture(step: TrainingStep, batch: Batch) -> None:
    step.graph_batch = {name: values.clone() for name, values in batch.items()}
    step.model.zero_grad()
    graph = torch.cuda.CUDAGraph()
    with _undone(step), _without_garbage_collection():  # noqa: SIM117
        with torch.cuda.graph(graph, stream=step.stream.cuda, capture_error_mode="thread_local"):
            step.eager(step.graph_batch)
    step.graph = graph


def _warm_up(step: TrainingStep, inputs: Batch) -> str | None:
    """Returns what a graph would silently get wrong, if anything."""
    step.eager(inputs)  # compiles, and lets the libraries set themselves up
    host_state = _host_random_state()
    held = step.tensors()
    attributes = python_state(step.model)
    # Waiting for the device inside a capture would spoil the stream, so find it out beforehand.
    with warnings.catch_warnings(action="ignore"):  # that this mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(WARM_UP_STEPS):
            step.eager(inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    if _host_random_state() != host_state:
        return "it draws random numbers on the host, and a graph would repeat one draw for ever"
    if any(values.data_ptr() != held[name].data_ptr() for name, values in step.tensors().items()):
        return "it replaces a buffer or a weight at each step, and a graph would keep the old one. Change it in place"
    if python_state(step.model) != attributes:
        return "it changes an attribute at each step, and a graph runs no Python. Keep that in a buffer"
    return None


def _capture_and_compare(step: TrainingStep, batches: Batches) -> str | None:
    """Returns a disagreement. The eager steps come first: beside a graph they would need its memory a second time."""
    eager = _effect(step, step.eager, batches)
    if step.forward is not step.model:
        compiled_forward = step.forward
        step.forward = step.model
        uncompiled = _effect(step, step.eager, batches)
        step.forward = compiled_forward
        error = _excess_error(eager, uncompiled, COMPILED_TOLERANCES)
        if error:
            return f"a compiled step disagreed with an uncompiled one, {error}"
    _capture(step, batches[0])
    error = _excess_error(_effect(step, step, batches), eager, GRAPH_TOLERANCES)
    if error:
        return f"a replayed step disagreed with an eager one, {error}"
    return None


def _effect(step: TrainingStep, run: Callable[[Batch], None], batches: Batches) -> Effect:
    """Two steps, each with its own batch, random numbers and rate, so that a graph which keeps any of them shows.

    The first rate is 0. Both gradients are then taken at the same weights, and rounding has no time to grow.
    """
    with _undone(step) as before:
        step.stream.reseed(0)
        for rate, batch in zip((0, PROOF_RATE), reversed(batches), strict=True):
            step.optimizer.set_rate(rate)
            run(batch)
        effect: Effect = {"loss": [step.totals[:1].to("cpu", copy=True)], "gradients": [], "weights": [], "buffers": []}
        for name, values in step.tensors().items():
            section, _, tensor = name.partition("/")
            if section in ("exp_avg", "momentum_buffer"):
                kind = "gradients"
            elif section == "model":
                kind = "weights" if tensor in step.optimizer.weights else "buffers"
            else:
                continue
            effect[kind].append((values.float() - before[name].float()).nan_to_num().cpu())
        return effect


def _excess_error(effect: Effect, expected: Effect, tolerances: dict[str, float]) -> str | None:
    for kind, tolerance in tolerances.items():
        size = _norm(expected[kind])
        error = _norm([ours - theirs for ours, theirs in zip(effect[kind], expected[kind], strict=True)])
        if not error <= tolerance * size:  # so that NaN fails too
            return f"by {error / max(size, error):.0%} in its {kind}"
    return None


def _norm(tensors: list[Tensor]) -> float:
    return float(np.linalg.norm([values.norm().item() for values in tensors]))


def _seconds_per_step(step: TrainingStep, batch: Batch) -> float:
    """The other fits' steps are queued by this thread too, so after one wait the GPU runs this step alone."""
    with _undone(step):
        step(batch)
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(TIMED_STEPS):
            step(batch)
        torch.cuda.synchronize()
        return (time.perf_counter() - started) / TIMED_STEPS


@contextmanager
def _undone(step: TrainingStep) -> Iterator[dict[str, Tensor]]:
    """Steps taken inside leave no trace in the weights, the batch-norm statistics or the optimizer."""

    def live() -> dict[str, Tensor]:
        """With the buffers that a state dict leaves out."""
        return {f"model/{name}": values for name, values in step.model.named_buffers()} | step.tensors()

    before = {name: values.clone() for name, values in live().items()}
    step.totals.zero_()
    try:
        yield before
    finally:
        step.optimizer.set_rate(0)
        for name, values in live().items():
            values.copy_(before[name])


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Collecting another fit's graph is a CUDA call that a capture does not survive."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _host_random_state() -> bytes:
    return pickle.dumps((torch.get_rng_state().tolist(), random.getstate(), np.random.get_state(legacy=True)))
