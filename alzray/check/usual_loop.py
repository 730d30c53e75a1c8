"""NeuroNet-AD trained as researchers usually write it, for `alzray check` and the speed benchmark to compare with.

It has the same network as alzray, PNG files, PIL augmentation, a DataLoader with four workers that stay alive, and
PyTorch's default precision and optimizer.
"""

import copy
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from alzray.config.recipe import Recipe
from alzray.models.factory import build_model
from alzray.models.shape import Shape


@dataclass
class Problem:
    recipe: Recipe
    files: list[Path]
    labels: np.ndarray  # per slice, like the next two
    states: np.ndarray  # BERT's, encoded beforehand
    tokens: np.ndarray  # for the arm that runs BERT at every step
    train: int  # the first so many slices
    stop: int  # and the next so many


@dataclass
class Timing:
    setup: float  # seconds until the first batch has been trained on
    train: float  # seconds per slice, in the steady state
    validate: float  # seconds per epoch


class Slices(Dataset):
    def __init__(self, problem: Problem, rows: range, changes: list[Any], text: np.ndarray) -> None:
        size = problem.recipe.image.size
        self.transform = transforms.Compose([transforms.Resize((size, size)), *changes, transforms.ToTensor()])
        self.problem = problem
        self.rows = rows
        self.text = text

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor, int]:
        row = self.rows[index]
        with Image.open(self.problem.files[row]) as image:
            return self.transform(image), torch.tensor(self.text[row]), int(self.problem.labels[row])


def time_usual_loop(problem: Problem, seconds: float, device: torch.device, bert: Any = None) -> Timing:
    """Train for about that long, then validate once."""
    began = time.perf_counter()
    recipe = problem.recipe
    warnings.filterwarnings("ignore", "This DataLoader will create")
    text = problem.tokens if bert else problem.states
    options: dict[str, Any] = {"num_workers": 4, "persistent_workers": True, "pin_memory": device.type == "cuda"}
    options |= {"batch_size": recipe.training.batch_size, "multiprocessing_context": "fork"}
    changes = [transforms.RandomHorizontalFlip(), transforms.RandomRotation(10), transforms.ColorJitter(0.1)]
    train = DataLoader(Slices(problem, range(problem.train), changes, text), shuffle=True, drop_last=True, **options)
    stop = DataLoader(Slices(problem, range(problem.train, problem.train + problem.stop), [], text), **options)
    model = build_model(recipe, Shape(3, recipe.image.size, problem.states.shape[-1])).to(device)
    optimizer = torch.optim.Adam(model.parameters(), recipe.training.lr, weight_decay=recipe.training.weight_decay)
    bert = bert and bert.to(device).eval()

    def loss_of(batch: list[torch.Tensor]) -> torch.Tensor:
        images, clinical, labels = (part.to(device, non_blocking=True) for part in batch)
        if bert:
            with torch.no_grad():
                clinical = bert(clinical).last_hidden_state
        return torch.nn.functional.cross_entropy(model(images, clinical), labels)

    ends: list[float] = []
    while len(ends) < 5 or ends[-1] - ends[1] < seconds:
        for batch in train:
            optimizer.zero_grad()
            loss = loss_of(batch)
            loss.backward()
            optimizer.step()
            loss.item()
            ends.append(time.perf_counter())
            if len(ends) >= 5 and ends[-1] - ends[1] >= seconds:
                break
    steady = (ends[-1] - ends[1]) / (len(ends) - 2) / recipe.training.batch_size

    iter(stop)  # its workers start once per fit, not once per epoch
    validating = time.perf_counter()
    with torch.no_grad():
        model.eval()
        sum(loss_of(batch).item() for batch in stop)
        copy.deepcopy(model.state_dict())
    return Timing(ends[0] - began, steady, time.perf_counter() - validating)
