"""What a model keeps outside its parameters and buffers. A CUDA graph runs no Python, so it would freeze that."""

from collections import deque

import numpy as np
from torch import Tensor, nn


def python_state(model: nn.Module) -> list[object]:
    """For each attribute, a value that compares equal until the attribute changes, such as a count of steps."""
    return [
        _comparable(value, depth=3)
        for module in model.modules()
        for name, value in vars(module).items()
        if name not in ("_parameters", "_buffers", "_modules")
    ]


def _comparable(value: object, depth: int) -> object:
    if isinstance(value, Tensor):
        return value.data_ptr(), value._version if value.is_cpu else None  # a graph does replay changes on the device
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, bool | int | float | str | np.generic):
        return repr(value)  # since NaN differs from itself
    if depth == 0 or isinstance(value, nn.Module) or callable(value):
        return None
    if isinstance(value, list | tuple | deque):
        return [_comparable(item, depth - 1) for item in value]
    attributes = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return {name: _comparable(item, depth - 1) for name, item in attributes.items()}
