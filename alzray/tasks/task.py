"""What the rest of alzray asks of a task. Reports use it too, so a task imports PyTorch inside its methods."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from alzray.cohort.label_request import LabelRequest
from alzray.discovery import classes_in_package
from alzray.errors import InputError, suggest
from alzray.tasks.metrics import METRICS

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

    from alzray.cohort.cohort import Cohort, Feature
    from alzray.config.sweep import Metric

Strata = Mapping[str, tuple[str, ...]]  # by subject: what folds must balance, the most important first


class Calibration(NamedTuple):
    """A network's logits become `log_prevalence + slope * (logits - log_prevalence)`."""

    slope: float
    log_prevalence: Sequence[float]


@dataclass(frozen=True)
class Task(ABC):
    """It holds no patient data, so it goes to workers and into saved models as it is.

    A *label* is what tables show, such as `AD`. A *target* is the same as the loss takes it. A network gives
    *outputs*, such as logits, and these become *predictions*, such as probabilities.

    Args:
        name: Its name in the report and in the default run folder's.
        calibration: That of one trained network, for `predictions` to apply.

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
    epoch_score_name: ClassVar[str] = "accuracy"  # what the mean of `sample_scores` is
    losses: ClassVar[tuple[str, ...]] = ("cross_entropy", "focal")  # the values of `training.loss` that suit it
    metrics: ClassVar[tuple[Metric, ...]] = METRICS  # in the order of a table's columns. `METRIC_INFO` describes each
    main_metrics: ClassVar[tuple[Metric, ...]] = ("auc", "balanced_accuracy", "accuracy")  # the most telling first
    constant_baselines: ClassVar[tuple[str, ...]] = ("majority",)  # those that read no input
    # The report's figures and tables that only some tasks have, by file name.
    figures: ClassVar[tuple[str, ...]] = ("confusion", "roc", "calibration")
    tables: ClassVar[tuple[str, ...]] = ("per_class",)

    name: str
    calibration: Calibration | None = field(default=None, kw_only=True)

    @classmethod
    def request_for(cls, setting: Any) -> LabelRequest | None:
        """What the cohort must be read for, if a sweep file's `task:` is of this kind and diagnoses will not do."""
        return None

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

    @property
    def request(self) -> LabelRequest:
        """What a cohort must be read for, before `labelled` is given it."""
        return LabelRequest()

    @property
    def description(self) -> str:
        """What is predicted, to follow "It predicts"."""
        return f"the class, of {', '.join(self.classes)}"

    @abstractmethod
    def labelled(self, cohort: Cohort) -> pd.DataFrame:
        """The rows of `cohort.scans` that take part, with the column `label`."""

    def left_out(self, cohort: Cohort) -> dict[str, int]:
        """How many of the cohort's subjects take no part, by reason."""
        count = len(cohort.first_scans) - self.labelled(cohort)["subject"].nunique()
        return {"in none of the task's classes": count} if count else {}

    def gives_label_away(self, feature: Feature) -> bool:
        """Whether a feature is by its nature no input. The audit then looks at the values of the others."""
        return feature.defines_label

    def for_training(self, labels: pd.Series) -> Self:
        """The task as a model with these training labels has it, for a kind that scales its targets."""
        return self

    @abstractmethod
    def targets(self, labels: pd.Series) -> np.ndarray:
        """One for each label."""

    @abstractmethod
    def strata(self, first_scans: pd.DataFrame) -> Strata:
        """For the rows of `labelled` that are each subject's first, of the development set."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty for a task that has none."""
        return ()

    @property
    def unit(self) -> str:
        """Of a label that is a number, where it is known."""
        return ""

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

    def named_loss(self, name: str, outputs: Tensor, targets: Tensor) -> Tensor:
        """The sum of one of `losses`."""
        return self.loss(outputs, targets, "sum")

    def sample_losses(self, outputs: Tensor, targets: Tensor, smoothing: float, focal_gamma: float) -> Tensor:
        """One for each sample, for a recipe with label smoothing, a focal loss or class weights."""
        raise InputError(f"Label smoothing, the focal loss and class weights need classes, which {self.name} lacks.")

    def constant_outputs(self, targets: np.ndarray) -> np.ndarray:
        """(guesses, outputs): what a network can give without reading its input. One of them suits each loss."""
        return self.fit_linear(np.empty((len(targets), 0)), targets)[1][None]

    def balanced_weights(self, targets: np.ndarray) -> np.ndarray:
        """For each class, so that all weigh the same among these targets, whose mean weight is 1."""
        counts = np.bincount(self.class_indices(targets), minlength=len(self.classes))
        return np.asarray((counts > 0) * len(targets) / (np.count_nonzero(counts) * counts.clip(1)))

    @abstractmethod
    def sample_scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """How well each sample is predicted; higher is better. The mean is `train_accuracy` or `stop_accuracy`."""

    @abstractmethod
    def predictions(self, outputs: Tensor) -> Tensor:
        """(samples, columns), such that those of a scan's slices can be averaged."""

    def estimator_predictions(self, outputs: np.ndarray) -> np.ndarray:
        """The same from a scikit-learn estimator's outputs."""
        return outputs

    @abstractmethod
    def decisions(self, predictions: np.ndarray) -> np.ndarray:
        """The label that each row predicts."""

    def linear_model(self) -> Any:
        """The unfitted scikit-learn estimator that `fit_linear` uses, if it uses one. The methods describe it."""
        return None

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

    @staticmethod
    def apart_from_labels(targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The predictions without what the label explains beyond `class_indices`, for the statistics."""
        return predictions

    @staticmethod
    def widening_in_folds(metric: str, targets: np.ndarray, predictions: np.ndarray) -> float:
        """A factor for the standard error of a cross-validated score, where the jackknife is known to fall short."""
        return 1.0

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


def label_request(setting: Any) -> LabelRequest:
    """What a cohort must be read for, before `make_task` is given it."""
    return next(filter(None, (kind.request_for(setting) for kind in _kinds())), LabelRequest())


def load_task(record: Mapping[str, Any]) -> Task:
    """The task of a run folder or of a saved model."""
    for kind in _kinds():
        if kind.kind == record["kind"]:
            return kind.from_record(record)
    raise InputError(f"This alzray has no task of the kind {record['kind']!r}. Upgrade alzray.")


def _kinds() -> list[type[Task]]:
    return classes_in_package(__package__, Task)  # type: ignore[type-abstract]
