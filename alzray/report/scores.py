"""One variant's predictions on one split, and the figures that follow from them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from alzray.plan.sweep import Metric
from alzray.report.metrics import METRIC_NAMES, weighted_metrics
from alzray.report.statistics import Estimate, bounded_interval, over_folds, over_resamples, resample_weights

Values = dict[Metric, np.ndarray]


@dataclass(frozen=True, eq=False)
class Scores:
    """Each array has a row per seed and scored person, or slice."""

    subjects: np.ndarray
    seeds: np.ndarray
    folds: np.ndarray
    labels: np.ndarray  # class indices
    probabilities: np.ndarray
    counted: Sequence[int]  # the classes in macro figures
    cross_validated: bool
    corrected: bool = True  # the papers' t-test is not

    @classmethod
    def of(cls, rows: pd.DataFrame, classes: Sequence[str], counted: Sequence[int], corrected: bool) -> "Scores":
        return cls(
            subjects=rows.subject.to_numpy(str),
            seeds=rows.seed.to_numpy(int),
            folds=rows.fold.to_numpy(int),
            labels=pd.Index(classes).get_indexer(rows.label),
            probabilities=rows[[f"p_{name}" for name in classes]].to_numpy(float),
            counted=counted,
            cross_validated=rows.split.iloc[0] == "cv",
            corrected=corrected,
        )

    def where(self, keep: np.ndarray) -> "Scores":
        arrays = ("subjects", "seeds", "folds", "labels", "probabilities")
        return replace(self, **{name: getattr(self, name)[keep] for name in arrays})

    def each_seed(self) -> Iterator["Scores"]:
        return (self.where(self.seeds == seed) for seed in np.unique(self.seeds))

    @cached_property
    def class_sizes(self) -> np.ndarray:
        """People per class."""
        first_rows = np.unique(self.subjects, return_index=True)[1]
        return np.bincount(self.labels[first_rows], minlength=self.probabilities.shape[1])

    @property
    def people(self) -> int:
        return int(self.class_sizes.sum())

    @cached_property
    def by_seed(self) -> Values:
        """Each seed's figures, with its folds pooled."""
        return self._by(self.seeds)

    @cached_property
    def by_fold(self) -> Values:
        """The figures of each seed and fold.

        A fold that lacks a class has another chance level, so it gives no macro figure but AUC, which needs two.
        """
        _, fold = np.unique(self.seeds * (self.folds.max() + 1) + self.folds, return_inverse=True)
        whole = np.ones(fold.max() + 1, bool)
        for k in np.intersect1d(self.counted, self.labels):
            whole &= np.bincount(fold, self.labels == k) > 0
        return {
            metric: values if metric in ("accuracy", "auc") else np.where(whole, values, np.nan)
            for metric, values in self._by(fold).items()
        }

    def pooled(self, metric: Metric) -> float:
        return float(self.by_seed[metric].mean())

    def spread(self, metric: Metric) -> float:
        """The standard deviation over folds."""
        values = self.by_fold[metric][np.isfinite(self.by_fold[metric])]
        return float(values.std(ddof=1)) if self.cross_validated and len(values) > 1 else math.nan

    def estimate(self, metric: Metric) -> Estimate:
        """The figure that tables show: the mean over folds, or on held-out people the mean over seeds."""
        if self.cross_validated:
            return over_folds(self.by_fold[metric], self._fold_count, self.corrected)
        return over_resamples(self.by_seed[metric], self._resampled[metric], self._freedom(metric))

    def interval(self, metric: Metric) -> tuple[float, float]:
        return bounded_interval(self.estimate(metric), self._worth(metric))

    def minus(self, other: "Scores", metric: Metric) -> Estimate:
        """The paired difference from another variant, which was scored on the same people and folds."""
        if self.cross_validated:
            difference = over_folds(self.by_fold[metric] - other.by_fold[metric], self._fold_count, self.corrected)
        else:
            by_seed = self.by_seed[metric] - other.by_seed[metric]
            resampled = self._resampled[metric] - other._resampled[metric]
            difference = over_resamples(by_seed, resampled, self._freedom(metric))
        if difference.error < 1e-9:
            # The same gap in every fold is chance more often than certainty: count it as a share of the people.
            gap = round(difference.value, 9)
            share = min(abs(gap), 0.5)
            return replace(difference, value=gap, error=math.sqrt(share * (1 - share) / self._worth(metric)))
        return difference

    def detectable(self, other: "Scores", metric: Metric) -> float:
        """The smallest true difference that `minus` would find.

        A few folds can agree by luck, so the error counts as at least that of resampling the people.
        """
        difference = self.minus(other, metric)
        between_people = float(np.std(self._resampled[metric] - other._resampled[metric], ddof=1))
        return replace(difference, error=max(difference.error, between_people)).detectable

    @property
    def _fold_count(self) -> int:
        return len(np.unique(self.folds))

    def _worth(self, metric: Metric) -> float:
        """How many people a figure rests on. A macro figure weighs classes alike, so its smallest class dominates."""
        sizes = [size for size in self.class_sizes[list(self.counted)] if size]
        if metric == "accuracy" or not sizes:
            return self.people
        return float(len(sizes) ** 2 / sum(1 / size for size in sizes))

    def _freedom(self, metric: Metric) -> float:
        """NaN where a class has one person, who looks the same in every resample."""
        freedom = self._worth(metric) - np.count_nonzero(self.class_sizes)
        alone = metric != "accuracy" and 1 in self.class_sizes[list(self.counted)]
        return math.nan if alone or freedom <= 0 else float(freedom)

    def _by(self, group: np.ndarray) -> Values:
        members = (group == value for value in np.unique(group))
        parts = [self._metrics(rows, np.ones((rows.sum(), 1))) for rows in members]
        return {metric: np.concatenate([part[metric] for part in parts]) for metric in METRIC_NAMES}

    @cached_property
    def _resampled(self) -> Values:
        """People are resampled whole, with all their seeds and slices, and alike for every variant."""
        _, first_rows, person = np.unique(self.subjects, return_index=True, return_inverse=True)
        weights = resample_weights(self.labels[first_rows])
        members = (self.seeds == seed for seed in np.unique(self.seeds))
        parts = [self._metrics(rows, weights[person[rows]]) for rows in members]
        return {metric: np.mean([part[metric] for part in parts], axis=0) for metric in METRIC_NAMES}

    def _metrics(self, rows: np.ndarray, weights: np.ndarray) -> Values:
        return weighted_metrics(self.labels[rows], self.probabilities[rows], self.counted, weights)
