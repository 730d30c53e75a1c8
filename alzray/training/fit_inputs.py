"""Everything that one fit needs, as plain values: a worker reads no file but the fit's own."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from alzray.config.part import Part
from alzray.config.recipe import Recipe
from alzray.inputs.input import Input
from alzray.models.own import OwnCode
from alzray.models.shape import Shape
from alzray.models.starting_weights import Weights
from alzray.plan.splits import SplitKind
from alzray.runs.fit_folder import FitFolder
from alzray.runs.folder import RunFolder
from alzray.tasks.task import Task
from alzray.training.metadata import ModelMetadata

TARGET = "target"


@dataclass(frozen=True, eq=False)
class SampleArray:
    """One named array of many samples. Several samples may have the same row, as a scan's slices have its age."""

    values: np.ndarray
    rows: np.ndarray  # for each sample
    shared_key: str | None = None  # arrays with the same one share a copy on the device


@dataclass(frozen=True, eq=False)
class SampleSet:
    """A fit's training, validation or held-out set."""

    arrays: dict[str, SampleArray]  # by each input's name, and TARGET

    def __len__(self) -> int:
        return len(self.arrays[TARGET].rows)

    def values(self, name: str) -> np.ndarray:
        """A copy of one array, with a row per sample."""
        return self.arrays[name].values[self.arrays[name].rows]


@dataclass(frozen=True, eq=False)
class FitInputs:
    key: str
    configuration: str
    split: SplitKind
    run: RunFolder
    recipe: Recipe
    task: Task
    inputs: tuple[Input, ...]  # in the order of the network's arguments
    shape: Shape
    entropy: tuple[int, ...]  # the seed and the fold, from which all of its randomness is drawn
    epochs: int
    monitor: Literal["loss", "accuracy"]  # on the validation set, to choose the best epoch
    train: SampleSet
    validation: SampleSet
    held_out: SampleSet
    held_out_rows: pd.DataFrame  # what each held-out sample is, for its predictions
    train_subjects: np.ndarray | None = None  # a number per training scan, equal for one subject's
    pretrained: Weights | None = None
    own: OwnCode | None = None
    own_loss: OwnCode | None = None
    flops: int = 0  # of one sample forward, through the whole network
    backbone_parts: tuple[Part, ...] = ()  # of an estimator, whose worker never builds its backbone
    votes: pd.DataFrame | None = None
    metadata: ModelMetadata | None = None  # only a refit saves its model
    pause_after: int | None = None  # a search's rung, or a refit's head start: save after this many epochs, and wait
    compile: bool = False
    calibrates: bool = False
    slope_of_folds: float | None = None  # for the calibration of a refit, which has no validation set

    @property
    def folder(self) -> FitFolder:
        return self.run.fit(self.key)

    def seed(self, *purpose: int) -> int:
        return int(np.random.SeedSequence([*self.entropy, *purpose]).generate_state(1)[0])
