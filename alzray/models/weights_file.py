"""Fill a backbone from a checkpoint, whatever wrapped the network when it was saved."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.serialization import safe_globals

from alzray.errors import InputError
from alzray.models.backbones import Backbone

HEADS = {"head", "classifier"}  # a backbone may keep some of their layers, and leave out the rest
# What training scripts save with them: a score as a NumPy number, under either of its names, and a path.
_SCALAR = np.float64().__reduce__()[0]
_DTYPES = [type(np.dtype(code)) for code in "?ilfd"]
BESIDE_WEIGHTS: list[Any] = [_SCALAR, (_SCALAR, "numpy.core.multiarray.scalar"), np.dtype, *_DTYPES, type(Path())]


def load_weights(backbone: Backbone, file: Path) -> None:
    """Raises InputError unless the file has every tensor of the backbone, and no further layer inside it."""
    if not list(backbone.parameters()):
        raise InputError(f"{backbone.name} has no weights, so it cannot use {file}. Set model.weights: random.")
    net = getattr(backbone, "net", backbone)
    shapes = {name: values.shape for name, values in net.state_dict().items()}
    given = backbone.adapt_weights(_unwrapped(file, shapes))
    fitting = {name: values for name, values in given.items() if values.shape == shapes.get(name)}
    fix = "Name that network in model.backbone, or another file in model.weights."
    unfilled = net.load_state_dict(fitting, strict=False).missing_keys
    if unfilled:
        raise InputError(
            f"{file} is not a checkpoint of {backbone.name}: it lacks {len(unfilled)} of that backbone's tensors, or "
            f"has them in other shapes. The first is {unfilled[0]}, of the shape {list(shapes[unfilled[0]])}. {fix}"
        )
    parts = {name.partition(".")[0] for name in shapes} - HEADS
    for name in given:  # every layer of a ResNet-18 is in a ResNet-34 too
        if name not in shapes and name.partition(".")[0] in parts and name.endswith((".weight", ".bias")):
            raise InputError(f"{file} is a checkpoint of a larger network: {backbone.name} has no {name}. {fix}")


def _unwrapped(file: Path, names: Collection[str]) -> dict[str, Tensor]:
    """The file's tensors under the one prefix that most of these names have there."""
    from timm.models import load_state_dict

    with safe_globals(BESIDE_WEIGHTS):
        tensors = dict(_flattened(load_state_dict(str(file), use_ema=False, weights_only=True)))
    counts = Counter(key.removesuffix(name) for key in tensors for name in names if key.endswith(name))
    prefix, *others = [prefix for prefix, count in counts.items() if count > len(names) / 2] or [""]
    if others:
        raise InputError(f"{file} holds the backbone under both {prefix!r} and {others[0]!r}. Save one of them alone.")
    return {key.removeprefix(prefix): values for key, values in tensors.items() if key.startswith(prefix)}


def _flattened(checkpoint: dict[str, object], prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    """Its tensors by name. The keys of nested dictionaries become prefixes."""
    for key, value in checkpoint.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, Tensor):
            yield f"{prefix}{key}", value
