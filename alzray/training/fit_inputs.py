"""Everything that one fit needs, as plain values: a worker reads no file but the fit's own."""

import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from alzray.config.part import Part
from alzray.config.recipe import Recipe
from alzray.inputs.input import CLINICAL, Input
from alzray.inputs.samples import Samples, ScanData
from alzray.models.own import OwnCode
from alzray.models.pretrained import Weights
from alzray.models.shape import Shape
from alzray.plan.splits import SplitKind
from alzray.runs.fit_folder import FitFolder, SavedModel
from alzray.runs.folder import RunFolder
from alzray.runs.records import Done, Epoch
from alzray.tasks.metrics import ScoresByClass, by_class
from alzray.tasks.task import Task

TARGET = "target"


class SampleArray(NamedTuple):
    """One named array of many samples. Several samples may have the same row, as a scan's slices have its age."""

    values: np.ndarray
    rows: np.ndarray  # for each sample
    shared_key: str | None = None  # arrays with the same one share a copy on the device

    @classmethod
    def of(cls, one: Input, data: ScanData, samples: Samples) -> Self:
        """An input's array of some samples' scans, which are among those of `data`."""
        if one.image:
            data = data._replace(scans=samples.scans).image(one.image)
            if data.scans.empty:
                return cls(one.blank(), np.zeros_like(samples.owner))
            samples = samples.showing(data.scans)
        scans = samples.scans
        return cls(one.transform(data._replace(scans=scans)), samples.rows_in(scans, per_slice=one.per_slice))

    def corrected(self, factors: np.ndarray, owner: np.ndarray) -> Self:
        """Frozen features with each scan's gain and offset, in all of its slices and views. Padding stays zero."""
        outputs = self.values[self.rows]
        gain, offset = np.expand_dims(factors[:, owner], tuple(range(2, outputs.ndim)))
        return type(self)((outputs * gain + offset) * outputs.any(axis=-1, keepdims=True), np.arange(len(owner)))


@dataclass(frozen=True, eq=False)
class SampleSet:
    """A fit's training, validation or held-out set."""

    arrays: dict[str, SampleArray]  # by each input's `array_name`, and TARGET

    def __len__(self) -> int:
        return len(self.arrays[CLINICAL].rows)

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
    inputs: tuple[Input, ...]  # as `inputs_of` orders them
    shape: Shape
    entropy: tuple[int, ...]  # the seed and the fold, from which all of its randomness is drawn
    epochs: int
    monitor: Literal["loss", "accuracy"]  # on the validation set, to choose the best epoch
    train: SampleSet
    validation: SampleSet
    held_out: SampleSet
    held_out_rows: pd.DataFrame  # what each held-out sample is, for its predictions
    train_subjects: np.ndarray  # a number per training scan, equal for one subject's
    site_stays: Sequence[bool] = ()  # for each held-out scan
    pretrained: Mapping[str, Weights] | None = None  # by the image's name
    linear_outputs: np.ndarray | None = None  # a linear model's for the training set, beside a network on numbers
    flops: int = 0  # of one sample forward, through the whole network
    backbone_parts: tuple[Part, ...] = ()  # of an estimator, whose worker never builds its backbone
    saves_model: bool = False  # only a refit does
    pause_after: int | None = None  # a search's rung, or a head start: save after this many epochs, and wait
    pauses_at_rung: bool = False  # which needs its predictions
    compile: bool = False
    calibrates: bool = False
    slope_of_folds: float | None = None  # for the calibration of a refit, which has no validation set
    needs_validation_scores: bool = False
    # An estimator trains on its validation set too. So those scores come from this fit, which leaves that set out.
    threshold_fit: "FitInputs | None" = None

    @property
    def folder(self) -> FitFolder:
        return self.run.fit(self.key)

    @property
    def own(self) -> OwnCode:
        return self.inputs[0].assets.own

    def finish(self, predictions: np.ndarray, saved: SavedModel | None, history: Sequence[Epoch], **facts: Any) -> None:
        """Writes its result. `facts` are the fields of `Done` that only the model knows."""
        facts |= {"scored": len(self.site_stays), "site_stays": sum(self.site_stays)}
        done = Done(
            split=self.split, configuration=self.configuration, node=socket.gethostname(), finished=time.time(), **facts
        )
        table = self.task.with_predictions(self.held_out_rows, predictions)
        self.folder.finish(done, table, tuple(history), self.inputs[-1].votes, saved)

    def validation_scores(self, predictions: np.ndarray) -> ScoresByClass:
        """From the predictions for its validation samples, of which each scan gets the mean."""
        targets, scans, _ = self.validation.arrays[TARGET]
        return by_class(targets, pd.Series(predictions[:, 1]).groupby(scans).mean())

    def seed(self, *purpose: int) -> int:
        return int(np.random.SeedSequence([*self.entropy, *purpose]).generate_state(1)[0])
