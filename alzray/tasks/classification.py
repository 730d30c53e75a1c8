"""Classification: a scan's diagnosis or stage, grouped into classes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from alzray.errors import InputError, suggest
from alzray.tasks.metrics import SMALLEST_CLASS, score_fits, small_classes
from alzray.tasks.task import Strata, Task

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

    from alzray.cohort.cohort import Cohort

Groups = dict[str, list[str]]  # each class, and the diagnoses or stages in it
TASKS: dict[str, Groups] = {
    "three_class": {"NC": ["NC"], "MCI": ["MCI"], "AD": ["AD"]},
    "nc_vs_ad": {"NC": ["NC"], "AD": ["AD"]},
    "nc_vs_impaired": {"NC": ["NC"], "impaired": ["MCI", "AD"]},
    "four_stage": {stage: [stage] for stage in ("none", "very_mild", "mild", "moderate")},
}
COLUMN_PREFIX = "p_"
NEVER = -30.0  # the logit of a class that is never predicted


@dataclass(frozen=True)
class Classification(Task):
    kind = "classification"
    loss_name = "Cross-entropy"
    names = tuple(TASKS)

    groups: Groups
    empty: tuple[str, ...] = ()  # classes that were asked for, and that no subject is in

    @classmethod
    def from_setting(cls, setting: Any, cohort: Cohort, origin: str) -> Self | None:
        if isinstance(setting, Mapping):
            _check_grouping(setting, cohort, origin)
            task = cls("_vs_".join(setting), dict(setting))
        elif setting in TASKS:
            task = cls(setting, TASKS[setting])
        else:
            return None

        if not cohort.classes:
            raise InputError(
                f"{origin}: the task {task.name} needs diagnoses, and {cohort.name} has none. Name their column as "
                "`label` in the cohort file, or predict a number with `task: {predict: COLUMN}`."
            )
        sizes = task.class_sizes(task.labelled(cohort).drop_duplicates("subject"))
        if len(sizes) - len(small_classes(sizes)) < 2:
            known = [*cohort.classes, *cohort.stages]
            found = ", ".join(f"{label} has {size}" for label, size in sizes.items())
            raise InputError(
                f"{origin}: the task {task.name} needs two classes of at least {SMALLEST_CLASS} subjects, "
                f"but in {cohort.name} {found}. Choose another task, or group the cohort's classes "
                f"({', '.join(known)}) yourself, as in `task: {{a: [{known[0]}], b: [{known[-1]}]}}`."
            )
        present = set(task.labelled(cohort)["label"])
        groups = {label: group for label, group in task.groups.items() if label in present}
        return replace(task, groups=groups, empty=tuple(label for label in task.groups if label not in present))

    @classmethod
    def of_classes(cls, classes: Iterable[str], name: str = "") -> Self:
        return cls(name, {label: [label] for label in classes})

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        if not record.get("groups"):
            return cls.of_classes(record["classes"], record.get("name", ""))
        return cls(record["name"], record["groups"])

    def record(self) -> dict[str, Any]:
        # The classes are listed too, since their order is that of the outputs.
        return super().record() | {"classes": list(self.classes), "groups": self.groups}

    def labelled(self, cohort: Cohort) -> pd.DataFrame:
        class_of = {member: label for label, group in self.groups.items() for member in group}
        column = "diagnosis" if class_of.keys() & set(cohort.classes) else "stage"
        scans = cohort.scans.assign(label=cohort.scans[column].astype(object).map(class_of))
        return scans[scans["label"].notna()]

    def targets(self, labels: pd.Series) -> np.ndarray:
        index_of = {label: index for index, label in enumerate(self.classes)}
        return np.array([index_of[label] for label in labels.tolist()], dtype=np.int64)

    def strata(self, first_scans: pd.DataFrame) -> Strata:
        rows = first_scans[["subject", "label", "diagnosis", "stage"]].itertuples(index=False)
        return {subject: tuple(map(str, stratum)) for subject, *stratum in rows}

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.groups)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"No subject is {name}, so the task goes without it." for name in self.empty)

    @property
    def columns(self) -> list[str]:
        return [COLUMN_PREFIX + name for name in self.classes]

    def loss(self, outputs: Tensor, targets: Tensor, reduction: Literal["sum", "mean"]) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, targets, reduction=reduction)

    def sample_losses(self, outputs: Tensor, targets: Tensor, smoothing: float, focal_gamma: float) -> Tensor:
        """The focal loss is that of Lin and others (2017)."""
        from torch.nn.functional import cross_entropy

        losses = cross_entropy(outputs, targets, reduction="none", label_smoothing=smoothing)
        if not focal_gamma:
            return losses
        wrong = 1 - outputs.softmax(1).gather(1, targets[:, None])[:, 0]
        return losses * wrong.clamp(min=1e-12) ** focal_gamma  # a power below 1 has no gradient at 0

    def constant_outputs(self, targets: np.ndarray) -> np.ndarray:
        """From the prevalence to equal classes, to which weights, smoothing and the focal loss move the best guess."""
        return np.linspace(1, 0, 5)[:, None] * super().constant_outputs(targets)

    def sample_scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return outputs.argmax(1) == targets

    def predictions(self, outputs: Tensor) -> Tensor:
        logits = outputs.double()
        if self.calibration:
            guess = logits.new_tensor(self.calibration.log_prevalence)
            logits = guess + self.calibration.slope * (logits - guess)
        return logits.softmax(1)

    def decisions(self, predictions: np.ndarray) -> np.ndarray:
        return np.array(self.classes)[predictions.argmax(axis=1)]

    def linear_model(self) -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(max_iter=1000)

    def fit_linear(self, values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A logistic regression. Without features, it gives each class's prevalence."""
        weights = np.zeros((self.outputs, values.shape[1]))
        intercepts = np.full(self.outputs, NEVER)
        if values.shape[1]:
            fitted = self.linear_model().fit(values, targets)
            intercepts[fitted.classes_] = 0
            modelled = fitted.classes_[-len(fitted.coef_) :]  # of two classes, only the second has a logit
            weights[modelled] = fitted.coef_
            intercepts[modelled] = fitted.intercept_
        else:
            present, counts = np.unique(targets, return_counts=True)
            intercepts[present] = np.log(counts / len(targets))
        return weights, intercepts

    score_fits = staticmethod(score_fits)

    @staticmethod
    def class_indices(targets: np.ndarray) -> np.ndarray:
        return targets


def classes_in_columns(columns: Iterable[object]) -> list[str]:
    """The classes that a table of predictions has probabilities for."""
    return [str(name).removeprefix(COLUMN_PREFIX) for name in columns if str(name).startswith(COLUMN_PREFIX)]


def _check_grouping(groups: Mapping[str, list[str]], cohort: Cohort, origin: str) -> None:
    known = [*cohort.classes, *cohort.stages]
    members = [member for group in groups.values() for member in group]
    for member in members:
        if member not in known:
            raise InputError(
                f"{origin}: the task names {member!r}, a class that the cohort lacks. {suggest(member, known)}"
            )
        if members.count(member) > 1:
            raise InputError(f"{origin}: the task puts {member!r} in two classes. Keep it in one.")
    if not (set(members) <= set(cohort.classes) or set(members) <= set(cohort.stages)):
        raise InputError(f"{origin}: the task mixes diagnoses and stages, which overlap. Group one kind.")
