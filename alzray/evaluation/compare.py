"""The paired comparison, for predictions from anywhere."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from alzray.errors import InputError, suggest
from alzray.evaluation.difference import Difference
from alzray.evaluation.scores import Scores
from alzray.tasks.classification import COLUMN_PREFIX, Classification, classes_in_columns
from alzray.tasks.metrics import counted_classes
from alzray.tasks.regression import COLUMN, Regression
from alzray.tasks.task import Task

if TYPE_CHECKING:
    from alzray.config.sweep import Metric

KEYS = ("variant", "seed", "split", "fold", "subject", "label")


def compare(
    predictions: pd.DataFrame, variant: str, against: str, split: str = "cv", metric: Metric | None = None
) -> Difference:
    """Test whether one recipe scores better than another, allowing for the subjects and for the luck of training.

    Args:
        predictions: Laid out like predictions.parquet: a row per variant, seed and scored subject, with the columns
            `variant`, `seed`, `split`, `fold`, `subject`, `label` and a `p_<class>` for each class, or for a
            regression `prediction`. The two variants must have the same seeds, folds and subjects.
        variant: The recipe in question.
        against: The recipe whose score is subtracted.
        split: `cv` for cross-validation. Any other, such as `test` or `external`, is a held-out set. It needs two
            seeds, or the `cv` rows of both variants, to show the luck of training; else `p`, `low` and `high` are NaN.
        metric: `auc` (the default), `accuracy`, `balanced_accuracy`, `precision`, `recall` or `f1`. For a regression,
            `mae` (the default), `r2` or `correlation`.

    Returns:
        The `difference`, the ends `low` and `high` of its 95% interval, the unadjusted `p`, and what limits it.
        In `mae` a negative difference is the better one; `gain` is positive for the better recipe in every metric.

    Example:
        >>> predictions = pd.read_parquet("runs/ablation/predictions.parquet")
        >>> result = alzray.compare(predictions, "no_cbam", against="full")
        >>> print(result.difference, result.low, result.high, result.p)
    """
    table = _Predictions(predictions)
    metric = metric or table.task.main_metrics[0]
    if metric not in table.task.metrics:
        raise InputError(
            f"There is no metric {metric!r} for these predictions. {suggest(str(metric), table.task.metrics)}"
        )
    one, other = table.pair(variant, against, split)
    return one.minus(other, metric)


class _Predictions:
    """A user's table, checked and numbered."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.classes = classes_in_columns(frame.columns)
        columns = [COLUMN_PREFIX + name for name in self.classes]
        self.task: type[Task] = Classification
        if len(columns) < 2 and COLUMN in frame.columns:
            self.task = Regression
            self.classes = []
            columns = [COLUMN]
        if missing := [name for name in KEYS if name not in frame.columns]:
            raise InputError(f"The predictions lack the column {missing[0]!r}. They need {', '.join(KEYS)}.")
        if self.task is Classification and len(columns) < 2:
            raise InputError(
                "The predictions need a column of probabilities for each class, such as p_NC and p_AD, or for a "
                f"regression the column {COLUMN!r}."
            )
        if repeated := [name for name in frame.columns[frame.columns.duplicated()] if name in (*KEYS, *columns)]:
            raise InputError(f"The predictions have two columns named {repeated[0]!r}. Keep one.")
        self.codes: dict[str, np.ndarray] = {}
        self.names: dict[str, list[str]] = {}
        for key in KEYS:
            self.codes[key], values = pd.factorize(frame[key], sort=True)
            self.names[key] = [str(value) for value in values.tolist()]
        numbers = [pd.to_numeric(frame[name], errors="coerce").to_numpy(float, na_value=np.nan) for name in columns]
        self.predictions = np.column_stack(numbers)

    def pair(self, variant: str, against: str, split: str) -> tuple[Scores, Scores]:
        rows = [self._rows(name, split) for name in (variant, against)]
        for name, own in zip((variant, against), rows, strict=True):
            if not len(own):
                raise InputError(f"The variant {name!r} has no predictions in the split {split!r}.")
        self._refuse_unpaired(*rows)
        development: list[Scores | None] = [None, None]
        if split != "cv" and "cv" in self.names["split"]:
            in_folds = [self._rows(name, "cv") for name in (variant, against)]
            if all(map(len, in_folds)):
                self._refuse_unpaired(*in_folds)
                development = [self._scores(own, "cv", None) for own in in_folds]
        return self._scores(rows[0], split, development[0]), self._scores(rows[1], split, development[1])

    def _is(self, key: str, name: str) -> np.ndarray:
        if str(name) not in self.names[key]:
            raise InputError(f"The predictions have no {key} {name!r}. {suggest(str(name), self.names[key])}")
        return self.codes[key] == self.names[key].index(str(name))

    def _rows(self, variant: str, split: str) -> np.ndarray:
        rows = np.flatnonzero(self._is("variant", variant) & self._is("split", split))
        for key in KEYS:
            if (self.codes[key][rows] < 0).any() and (key != "fold" or split == "cv"):
                raise InputError(f"A row of the variant {variant!r} has no {key}. Fill it in.")
        if (bad := rows[~np.isfinite(self.predictions[rows]).all(axis=1)]).size:
            what = "probability" if self.classes else "prediction"
            raise InputError(f"A {what} is missing or is no number: {self._describe(bad[0])}.")
        places = self._places(rows)
        order = np.argsort(places)
        if (twice := rows[order][1:][np.diff(places[order]) == 0]).size:
            raise InputError(
                f"A subject is scored twice under one seed: {self._describe(twice[0])}. "
                "Average a subject's slices, or keep one scan; give each repeat of the folds its own seed."
            )
        return rows[order]

    def _places(self, rows: np.ndarray) -> np.ndarray:
        return self.codes["seed"][rows] * len(self.names["subject"]) + self.codes["subject"][rows]

    def _refuse_unpaired(self, one: np.ndarray, other: np.ndarray) -> None:
        for rows, counterpart in ((one, other), (other, one)):
            if (alone := rows[~np.isin(self._places(rows), self._places(counterpart))]).size:
                raise InputError(
                    f"The other variant has no prediction to pair with {self._describe(alone[0])}. "
                    "Keep the seeds and subjects that both have."
                )
        for key in ("fold", "label"):
            if (unlike := one[self.codes[key][one] != self.codes[key][other]]).size:
                raise InputError(f"The two variants differ in the {key} of {self._describe(unlike[0])}.")

    def _scores(self, rows: np.ndarray, split: str, development: Scores | None) -> Scores:
        labels = self._labels(rows)
        subjects = self.codes["subject"][rows]
        label_of = np.empty(len(self.names["subject"]), labels.dtype)
        label_of[subjects] = labels
        if (changed := rows[label_of[subjects] != labels]).size:
            raise InputError(f"A subject's label differs between seeds: {self._describe(changed[0])}.")
        folds = self.codes["fold"][rows] if split == "cv" else np.zeros(len(rows), int)
        return Scores(
            subjects=subjects,
            seeds=self.codes["seed"][rows],
            folds=folds,
            labels=labels,
            predictions=self.predictions[rows],
            counted=self._counted(split),
            cross_validated=split == "cv",
            development=development,
            task=self.task,
        )

    def _class_of_label(self) -> np.ndarray:
        """By the label's code: its class, or -1. The last entry is for a missing label."""
        known = [name if name in self.classes else name.removesuffix(".0") for name in self.names["label"]]
        return np.array([self.classes.index(name) if name in self.classes else -1 for name in known] + [-1])

    def _numbers(self, rows: np.ndarray) -> np.ndarray:
        labels: np.ndarray = pd.to_numeric(self.names["label"], errors="coerce").astype(float)[
            self.codes["label"][rows]
        ]
        if (bad := rows[~np.isfinite(labels)]).size:
            raise InputError(
                f"A label is no number: {self._describe(bad[0])}. To compare classes, give a column of probabilities "
                "for each, such as p_NC and p_AD."
            )
        return labels

    def _labels(self, rows: np.ndarray) -> np.ndarray:
        if not self.classes:
            return self._numbers(rows)
        labels = self._class_of_label()[self.codes["label"][rows]]
        if (unknown := rows[labels < 0]).size:
            name = self.names["label"][self.codes["label"][unknown[0]]]
            classes = ", ".join(self.classes)
            raise InputError(f"The label {name!r} has no column {COLUMN_PREFIX}{name}. The classes are {classes}.")
        return labels

    def _counted(self, split: str) -> list[int]:
        """Cross-validation and the test are one cohort. Any other split is a cohort of its own."""
        together = ("cv", "test") if split in ("cv", "test") else (split,)
        rows = np.isin(self.codes["split"], [i for i, name in enumerate(self.names["split"]) if name in together])
        labels = self._class_of_label()[self.codes["label"][rows]]
        subjects = self.codes["subject"][rows]
        return counted_classes([len(np.unique(subjects[labels == k])) for k in range(len(self.classes))])

    def _describe(self, row: int) -> str:
        return ", ".join(f"{key} {self.names[key][self.codes[key][row]]}" for key in ("variant", "seed", "subject"))
