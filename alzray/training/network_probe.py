"""Runs a user's network on fixed noise: for its fingerprint, and to refuse what would train wrongly."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from alzray.config.recipe import Training
from alzray.errors import InputError
from alzray.machine import usable_memory
from alzray.training.device import CPU
from alzray.training.optimizer import Optimizer
from alzray.training.probe import MOST_BYTES, summary

OUTLIER = 5  # in standard deviations, so that what a model does to rare values is probed too


def probe_network(model: nn.Module, name: str, images: Any, clinical: Tensor, *present: Any) -> str:
    """A fingerprint of the numbers that a model holds and of its outputs. Call it in `repeatable`. It spoils the model.

    Raises InputError if its outputs are probabilities, or if a step leaves a weight that has a gradient as it was.
    """
    import joblib  # a worker is spared it

    attributes = tree_leaves([vars(module) for module in model.modules()])
    held = []
    for value in attributes:
        if isinstance(value, Tensor):
            value = value.detach().to_dense().float().numpy()
        if isinstance(value, np.ndarray | float):
            held.append(joblib.hash(value))
    for weight in model.parameters():
        if not weight.any():  # it would hide the layers before it
            nn.init.uniform_(weight, -0.1, 0.1)
    optimizer = Optimizer(model, Training(), CPU)
    images = tree_map(torch.rand_like, images)
    clinical = torch.randn_like(clinical)
    clinical[1] *= OUTLIER
    with torch.no_grad():
        scored = model.eval()(images, clinical, *present)
    with torch.set_grad_enabled(sum(map(torch.numel, tree_leaves(images))) * MOST_BYTES < usable_memory()):
        trained = model.train()(images, clinical, *present)
    if (scored.abs().sum(1) - 1).abs().max() < 1e-5 or _are_probabilities(trained):
        raise InputError(f"{name} returns probabilities, and must return logits. Remove its last softmax or sigmoid.")
    if trained.grad_fn:
        _refuse_still_weights(name, trained, optimizer, {id(value) for value in attributes})
    return joblib.hash([held, summary([scored, trained.detach()])])


def refuse_random_buffers(name: str, build: Callable[..., nn.Module]) -> None:
    """Refuses a buffer that the seed decides and that is not saved. A loaded model would predict otherwise."""
    one = build(seed=0)
    other = build(seed=1)
    saved = one.state_dict()
    for key, values in one.named_buffers():
        if key not in saved and not values.equal(other.get_buffer(key)):
            raise InputError(f"{name} draws its buffer {key} at random, and would not save it. Make it persistent.")


def _graph(outputs: Tensor, ends: tuple[str, ...] = ()) -> list[Any]:
    """The nodes that compute the outputs, back to those whose names start with one of `ends`."""
    nodes: list[Any] = [outputs.grad_fn]
    for node in nodes:
        if not node.name().startswith(ends):
            nodes += {earlier for earlier, _ in node.next_functions if earlier and earlier not in nodes}
    return nodes


def _are_probabilities(outputs: Tensor) -> bool:
    """Whether they lie from 0 to 1, and no weight reaches them but through a sigmoid or a softmax."""
    if not outputs.grad_fn or outputs.min() < 0 or outputs.max() > 1.001:
        return False
    last = _graph(outputs, ("Sigmoid", "Softmax"))
    # A subtraction centres them, as for a bounded regression.
    return not any(hasattr(node, "variable") or node.name().startswith("Sub") for node in last)


def _refuse_still_weights(name: str, outputs: Tensor, optimizer: Optimizer, attributes: set[int]) -> None:
    """The graph shows every weight in use, registered or not. `attributes` are the ids of what the model holds."""
    leaves = [node.variable for node in _graph(outputs) if hasattr(node, "variable")]
    outputs.backward(torch.randn_like(outputs))
    weights = [one for one in leaves if isinstance(one, nn.Parameter) or id(one) in attributes]
    before: dict[Any, Tensor] = {one: one.clone() for one in weights if one.grad is not None}
    optimizer.set_rate(1)
    optimizer.step()
    for weight, values in before.items():
        if ((weight == values) & (weight.grad.abs() > 1e-6)).any():
            raise InputError(
                f"{name} has a weight of the shape {list(weight.shape)} that gets a gradient and would never train. "
                "Make it an nn.Parameter, once, in __init__, and keep it in an attribute or an nn.ModuleList. "
                "If it is meant to stay as it is, call requires_grad_(False) on it."
            )
