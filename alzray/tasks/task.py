"""What the rest of alzray asks of a task. Reports use it too, so a task imports PyTorch inside its methods."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from alzray.discovery import classes_in_package
from alzray.errors import InputError, suggest

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

    from alzray.cohort.cohort import Cohort

Strata = Mapping[str, tuple[str, ...]]  # by subject: what folds must balance, the most important first


@dataclass(frozen=True)
class Task(ABC):
    """It holds no patient data, so it goes to workers and into saved models as it is.

    A *label* is what tables show, such as `AD`. A *target* is the same as the loss takes it. A network gives
    *outputs*, such as logits, and these become *predictions*, such as probabilities.

    Args:
        name: Its name in the report and in the default run folder's.

    Example:
        >>> class Sex(Classification):
        ...     kind = "sex"
        ...
        ...     @classmethod
        ...     def from_setting(cls, setting, cohort, origin):
        ...         return cls.of_classes(["F", "M"], "sex") if setting == "sex" else None
        ...
        ...     def labelled(self, cohort):
        ...         return cohort.scans.assign(label=cohort.scans["sex"]).dropna(subset="label")
    """

    kind: ClassVar[str]  # its name in run.json and model.json
    loss_name: ClassVar[str] = "Loss"  # on a figure's axis
    names: ClassVar[tuple[str, ...]] = ()  # the values of `task:` that it answers to, for a misspelt one

    name: str

    @classmethod
    @abstractmethod
    def from_setting(cls, setting: Any, cohort: Cohort, origin: str) -> Self | None:
        """The task that a sweep file's `task:` asks for, or None if that is of another kind.

        Raises InputError, starting with `origin`, if the cohort cannot serve it.
        """

    @classmethod
    @abstractmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """The reverse of `record`."""

    def record(self) -> dict[str, Any]:
        """All that defines it, as JSON values. But for the name, they are part of every fit's key."""
        return {"kind": self.kind, "name": self.name}

    @abstractmethod
    def labelled(self, cohort: Cohort) -> pd.DataFrame:
        """The rows of `cohort.scans` that take part, with the column `label`."""

    @abstractmethod
    def targets(self, labels: pd.Series) -> np.ndarray:
        """One for each label."""

    @abstractmethod
    def strata(self, first_scans: pd.DataFrame) -> Strata:
        """For the rows of `labelled` that are each subject's first."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty for a task that has none."""
        return ()

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the user and the report."""
        return ()

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The names of its predictions in a table, one for each output."""

    @property
    def outputs(self) -> int:
        """The width of a network's last layer."""
        return len(self.columns)

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor, reduction: Literal["sum", "mean"]) -> Tensor:
        """It runs inside a CUDA graph, so it must not read a value back."""

    def sample_losses(self, outputs: Tensor, targets: Tensor, smoothing: float, focal_gamma: float) -> Tensor:
        """One for each sample, for a recipe with label smoothing, a focal loss or class weights."""
        raise InputError(f"Label smoothing, the focal loss and class weights need classes, which {self.name} lacks.")

    def balanced_weights(self, targets: np.ndarray) -> np.ndarray:
        """For each class, so that all weigh the same among these targets, whose mean weight is 1."""
        counts = np.bincount(self.class_indices(targets), minlength=len(self.classes))
        return np.asarray((counts > 0) * len(targets) / (np.count_nonzero(counts) * counts.clip(1)))

    @abstractmethod
    def sample_scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """How well each sample is predicted. The mean is an epoch's `train_accuracy` or `stop_accuracy`."""

    @abstractmethod
    def predictions(self, outputs: Tensor) -> Tensor:
        """(samples, columns), such that those of a scan's slices can be averaged."""

    @abstractmethod
    def decisions(self, predictions: np.ndarray) -> np.ndarray:
        """The label that each row predicts."""

    @abstractmethod
    def fit_linear(self, values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A linear baseline's weights, (outputs, features), and intercepts. There may be no feature at all."""

    @staticmethod
    @abstractmethod
    def score_fits(
        metric: str, fits: np.ndarray, targets: np.ndarray, predictions: np.ndarray, counted: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each fit's score, and each row's jackknife. See `metrics.score_fits`."""

    @staticmethod
    def class_indices(targets: np.ndarray) -> np.ndarray:
        """The groups within which the statistics compare subjects. Without classes there is one."""
        return np.zeros(len(targets), int)

    def class_sizes(self, rows: pd.DataFrame) -> dict[str, int]:
        """Subjects per class, in a table with `subject` and `label`."""
        return {name: int(rows["subject"][rows["label"] == name].nunique()) for name in self.classes}

    def with_predictions(self, rows: pd.DataFrame, predictions: np.ndarray) -> pd.DataFrame:
        return rows.assign(**dict(zip(self.columns, predictions.astype(float).T, strict=True)))


def make_task(setting: Any, cohort: Cohort, origin: str) -> Task:
    """The task that a sweep file names. Classification is asked last, since it takes any mapping for a grouping."""
    kinds = sorted(_kinds(), key=lambda kind: kind.kind == "classification")
    for kind in kinds:
        if task := kind.from_setting(setting, cohort, origin):
            return task
    names = dict.fromkeys(name for kind in kinds for name in kind.names)
    raise InputError(f"{origin}: unknown task {setting!r}. {suggest(str(setting), names)}")


def load_task(record: Mapping[str, Any]) -> Task:
    """The task of a run folder or of a saved model."""
    for kind in _kinds():
        if kind.kind == record["kind"]:
            return kind.from_record(record)
    raise InputError(f"This alzray has no task of the kind {record['kind']!r}. Upgrade alzray.")


def _kinds() -> list[type[Task]]:
    return classes_in_package(__package__, Task)  # type: ignore[type-abstract]
