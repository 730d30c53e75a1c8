"""Everything that one fit needs, as plain values: a worker reads no file but the fit's own."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from alzray.models.network import Weights
from alzray.models.own import OwnCode
from alzray.models.shape import Shape
from alzray.plan.examples import Examples
from alzray.plan.recipe import Recipe
from alzray.runs.folder import RunFolder


@dataclass(frozen=True, eq=False)
class Part:
    """The slices of one role."""

    examples: Examples
    targets: np.ndarray  # per scan
    clinical: np.ndarray  # per scan


@dataclass(frozen=True, eq=False)
class Keepsake:
    """What a refit saves beside its weights, so that it can score new scans."""

    description: str
    arrays: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Work:
    key: str
    configuration: str
    split: Literal["cv", "test"]
    run: RunFolder
    recipe: Recipe
    classes: tuple[str, ...]
    shape: Shape
    entropy: tuple[int, ...]  # the seed and the fold, from which all of its randomness is drawn
    epochs: int
    stop_on: Literal["loss", "accuracy"]
    train: Part
    stop: Part
    score: Part
    pixels: np.ndarray
    pixels_key: str  # fits with the same one share a copy on the device
    pretrained: Weights | None = None
    own: OwnCode | None = None
    votes: pd.DataFrame | None = None
    keepsake: Keepsake | None = None
    pause_after: int | None = None  # a search's rung: score after this many epochs, save, and wait
    compile: bool = False

    def seed(self, *purpose: int) -> int:
        return int(np.random.SeedSequence([*self.entropy, *purpose]).generate_state(1)[0])
