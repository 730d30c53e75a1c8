"""Run a user's code on fixed noise: to key its fits by what it computes, and to refuse what would train wrongly.

Its source alone would not show a change to a file that it reads, or to a package that it imports.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from alzray.config.recipe import Training
from alzray.errors import InputError
from alzray.machine import usable_memory
from alzray.training.device import CPU
from alzray.training.optimizer import make_optimizer

MOST_BYTES = 2000  # no usual network needs more for a voxel of a training step


@contextmanager
def repeatable() -> Iterator[None]:
    """Seeds the global generators, and uses one thread, so that sums have one order."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]), threadpool_limits(1):
        for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
            seed(0)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def summary(values: Any) -> str:
    """One random projection, to five digits. Another processor changes about the seventh."""
    values = np.ravel(values)
    return f"{values @ np.random.default_rng(0).normal(size=len(values)):.4e}"


def probe_network(model: nn.Module, name: str, arguments: Sequence[Tensor]) -> str:
    """A fingerprint of the numbers that a model holds and of its outputs. Call it in `repeatable`. It spoils the model.

    Raises InputError if its outputs are probabilities, or if a step leaves a weight that has a gradient as it was.
    """
    held = []
    for value in tree_leaves([vars(module) for module in model.modules()]):
        if isinstance(value, Tensor):
            value = value.detach().to_dense().float().numpy()
        if isinstance(value, np.ndarray | float):
            held.append(joblib.hash(value))
    for weight in model.parameters():
        if not weight.any():  # it would hide the layers before it
            nn.init.uniform_(weight, -0.1, 0.1)
    optimizer = make_optimizer(model, Training(), CPU)
    noise = [torch.rand_like(one) for one in arguments]  # from 0 to 1, which any input may be
    with torch.no_grad():
        scored = model.eval()(*noise)
    with torch.set_grad_enabled(noise[0].numel() * MOST_BYTES < usable_memory()):
        trained = model.train()(*noise)
    if (scored.abs().sum(1) - 1).abs().max() < 1e-5 or "<Sigmoid" in str(trained.grad_fn):
        raise InputError(f"{name} returns probabilities, and must return logits. Remove its last softmax or sigmoid.")
    if trained.grad_fn:
        _refuse_still_weights(name, trained, optimizer)
    return joblib.hash([held, summary([scored, trained.detach()])])


def _refuse_still_weights(name: str, outputs: Tensor, optimizer: torch.optim.Optimizer) -> None:
    """The graph shows every weight in use, registered or not."""
    nodes: list[Any] = [outputs.grad_fn]
    for node in nodes:
        nodes += {earlier for earlier, _ in node.next_functions if earlier and earlier not in nodes}
    outputs.backward(torch.randn_like(outputs))
    leaves = [getattr(node, "variable", None) for node in nodes]
    before: dict[Any, Tensor] = {
        one: one.clone() for one in leaves if isinstance(one, nn.Parameter) and one.grad is not None
    }
    optimizer.param_groups[0]["lr"].fill_(1)
    optimizer.step()
    for weight, values in before.items():
        if ((weight == values) & (weight.grad.abs() > 1e-6)).any():
            raise InputError(
                f"{name} has a weight of the shape {list(weight.shape)} that gets a gradient and would never train. "
                "Make it once, in __init__, and keep it in an attribute, an nn.ModuleList or an nn.ParameterList. "
                "If it is meant to stay as it is, call requires_grad_(False) on it."
            )
