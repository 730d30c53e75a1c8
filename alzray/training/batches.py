"""Slices and clinical inputs on the device, or streamed to it where they would not fit."""

import warnings
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from alzray.training.work import Part

RESIDENT_SHARE = 0.25  # of a card's memory, for one array

_resident: WeakValueDictionary[tuple[str, torch.device], Tensor] = WeakValueDictionary()


class Batch(NamedTuple):
    pixels: Tensor
    clinical: Tensor
    targets: Tensor

    def inputs(self) -> tuple[Tensor, Tensor]:
        return self.pixels[:, None] / 255, self.clinical.float()


def placed(array: np.ndarray, device: torch.device) -> Tensor:
    """On the CPU, and for an array too large for the card, this is the node's one shared copy."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # read-only, and never written to
        tensor = torch.from_numpy(array)
    if device.type == "cuda" and array.nbytes <= RESIDENT_SHARE * torch.cuda.mem_get_info(device)[1]:
        return tensor.to(device)
    return tensor


def shared_pixels(key: str, pixels: np.ndarray, device: torch.device) -> Tensor:
    tensor = _resident.get((key, device))
    if tensor is None:
        tensor = _resident[key, device] = placed(pixels, device)
    return tensor


class Source:
    """Batches of one role's slices."""

    def __init__(self, part: Part, pixels: Tensor, device: torch.device) -> None:
        self.device, self.examples = device, part.examples
        self.tables = Batch(pixels, placed(part.clinical, device), placed(part.targets, device))

    def __len__(self) -> int:
        return len(self.examples)

    def rows(self, slices: np.ndarray) -> Batch:
        """Where some slices lie in each table. It is sent once for an epoch, and indexed for each step."""
        owner = self.examples.owner[slices]
        rows = (self.examples.rows[slices], owner, owner)
        return Batch(*(torch.from_numpy(r).to(table.device) for r, table in zip(rows, self.tables, strict=True)))

    def gather(self, rows: Batch, which: int | slice) -> Batch:
        parts = (table.index_select(0, index[which]) for table, index in zip(self.tables, rows, strict=True))
        return Batch(*(self._on_device(part) for part in parts))

    def _on_device(self, part: Tensor) -> Tensor:
        return part if part.device == self.device else part.pin_memory().to(self.device, non_blocking=True)
