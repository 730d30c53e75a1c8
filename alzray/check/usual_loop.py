"""A network trained as researchers usually write it, for `alzray check` and the speed benchmark to compare with.

It has PNG files, PIL augmentation, a DataLoader with four workers that stay alive, and PyTorch's default precision and
optimizer.
"""

import time
import warnings
from collections.abc import Iterable
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from alzray.config.recipe import Training


class Slices(Dataset):
    """Reads and augments slices. A sample is a slice's file, its clinical input and its class."""

    def __init__(self, samples: Iterable[tuple[Path, np.ndarray, int]], size: int) -> None:
        self.samples = list(samples)
        changes = [transforms.RandomHorizontalFlip(), transforms.RandomRotation(10), transforms.ColorJitter(0.1)]
        self.transform = transforms.Compose([transforms.Resize((size, size)), *changes, transforms.ToTensor()])

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, int]:
        file, clinical, label = self.samples[index]
        with Image.open(file) as image:
            return self.transform(image), torch.tensor(clinical), label


def time_usual_loop(
    model: nn.Module, slices: Slices, settings: Training, seconds: float, device: torch.device
) -> tuple[float, float]:
    """Trains for about that long. Returns the clock's time after the first step, and the steady slices a second."""
    warnings.filterwarnings("ignore", "This DataLoader will create")
    loader = DataLoader(
        slices,
        settings.batch_size,
        shuffle=True,
        drop_last=True,
        num_workers=4,
        persistent_workers=True,
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork",
    )
    optimizer = torch.optim.Adam(model.to(device).parameters(), settings.lr, weight_decay=settings.weight_decay)
    ends = []
    for batch in chain.from_iterable(repeat(loader)):
        images, clinical, labels = (part.to(device, non_blocking=True) for part in batch)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images, clinical), labels)
        loss.backward()
        optimizer.step()
        loss.item()
        ends.append(time.perf_counter())
        if len(ends) >= 5 and ends[-1] - ends[1] >= seconds:
            break
    return ends[0], settings.batch_size / np.diff(ends[1:]).mean()
