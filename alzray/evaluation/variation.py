"""How a score, or a difference of two, varies between subjects, fits and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import nan

import numpy as np
from numpy import ndarray

from alzray.evaluation.layout import Layout
from alzray.tasks.metric_info import MetricInfo
from alzray.tasks.metrics import ratio


def rows_below(groups: ndarray, predictions: ndarray) -> ndarray:
    """For each prediction, how many of its column and its group of rows are lower. A tie counts half."""
    from pandas import DataFrame

    return DataFrame(predictions).groupby(groups).rank().to_numpy() - 0.5


def centred_ranks(layout: Layout, predictions: ndarray) -> ndarray:
    """By class probability, seed and subject: its rank within the seed, less the mean rank of the subject's class."""
    rows, *sums = (  # of each subject's rows under each seed: their number, and their sum in each column
        layout.by_seed_and_subject(np.bincount(layout.entry_of_row, values))
        for values in (None, *rows_below(layout.seed_of_row, predictions).T)
    )
    ranks = sums / np.maximum(rows, 1)
    members = np.eye(len(layout.class_sizes))[layout.label_of_subject]
    return ranks - (ranks @ members / np.maximum(layout.class_sizes, 1)) @ members.T


@dataclass(frozen=True, eq=False)
class Variation:
    """Unless it says otherwise, a variance here is that of one seed's mean over its folds."""

    metric: MetricInfo
    layout: Layout
    by_fit: ndarray  # the scores; NaN for a fit that has none
    changes: ndarray  # by entry of the layout: its part in its fit's score
    ranks: ndarray  # from `centred_ranks`
    in_folds: "Variation | None"  # for held-out subjects: the same in cross-validation, if two fits have a score there
    unseen: float = 0  # a variance that the training set causes, and that seeds do not repeat

    @cached_property
    def scores(self) -> ndarray:
        """Of the fits that have one."""
        return self.by_fit[np.isfinite(self.by_fit)]

    @property
    def mean(self) -> float:
        return float(self.scores.mean()) if len(self.scores) else nan

    @property
    def folds(self) -> float:
        """Per seed, with a score."""
        return len(self.scores) / self.layout.seeds

    @cached_property
    def sizes(self) -> ndarray:
        """Of the groups of subjects that the metric weighs alike, in the folds that have a score."""
        layout = self.layout
        sizes = np.bincount(layout.label, np.isfinite(self.by_fit)[layout.fit] & layout.is_counted) / layout.seeds
        if self.metric.weighs_subjects_alike or not sizes.any():
            return np.array([layout.subjects])
        return sizes[sizes > 0]

    @property
    def worth(self) -> float:
        """How many subjects the score rests on. In a macro score, the smallest class dominates."""
        return float(len(self.sizes) ** 2 / (1 / self.sizes).sum())

    @property
    def freedom(self) -> float:
        """Welch's degrees of freedom. NaN where a class has one subject, who shows no spread."""
        sizes = self.sizes
        return float((1 / sizes).sum() ** 2 / (1 / (sizes**2 * (sizes - 1))).sum()) if sizes.min() > 1 else nan

    @cached_property
    def by_seed(self) -> ndarray:
        sums = np.bincount(self.layout.seed_of_fit, np.nan_to_num(self.by_fit))
        return ratio(sums, np.bincount(self.layout.seed_of_fit, np.isfinite(self.by_fit)))

    @cached_property
    def between_subjects(self) -> float:
        """From how subjects of one class differ within a fit. It holds the luck of each single prediction too."""
        size = self.layout.cell_size
        shares = self._shares * np.sqrt(size / np.maximum(size - 1, 1))
        # A subject with no other of its class in the fold answers for all that sets the fold apart.
        shares = np.where((size == 1) & self.layout.is_counted, self._deviations, shares)
        return float(np.square(self.layout.by_seed_and_subject(shares)).sum() / self.layout.seeds)

    @cached_property
    def repeated(self) -> float:
        """The part of that which every seed repeats: the covariance of a subject's share between seeds."""
        layout = self.layout
        seeds = layout.seeds
        size = layout.class_sizes[layout.label_of_subject]
        # Centring on a fold's few subjects would hide a part of it, so the fold's own deviation is put back.
        shares = layout.by_seed_and_subject(self._shares + self._deviations / layout.cell_size)
        products = (np.square(shares.sum(axis=0)) - np.square(shares).sum(axis=0)) / (seeds * (seeds - 1))
        return max(float(products @ (size / np.maximum(size - 1, 1))), 0)

    @cached_property
    def between_classes(self) -> float:
        """From the chance mix of classes in a cohort, which moves accuracy, precision and F1."""
        sizes = self.layout.class_sizes
        sums = np.bincount(self.layout.label, self._cell_means) / len(self.scores)
        return float((np.square(sums - sums.sum() * sizes / sizes.sum()) / np.maximum(sizes, 1)).sum())

    @property
    def between_fits(self) -> float:
        """From how the fits' scores differ, for whatever reason."""
        return float(self.scores.var(ddof=1) / self.folds) if len(self.scores) > 1 else nan

    @property
    def between_seeds(self) -> float:
        """From how the seeds' means differ."""
        means = self.by_seed[np.isfinite(self.by_seed)]
        return float(means.var(ddof=1)) if len(means) > 1 else nan

    def between_groups(self, groups: ndarray) -> float:
        """Of the mean over all seeds, where whole groups of subjects are what was sampled."""
        layout = self.layout
        shares = self._shares + self._deviations / np.bincount(layout.fit)[layout.fit]
        sums = np.bincount(groups[layout.subject], shares) / layout.seeds
        return float(np.square(sums).sum() * len(sums) / (len(sums) - 1))

    @cached_property
    def instability(self) -> float:
        """From 0 to 1: the share of a subject's rank that is owed to which other subjects were trained on.

        Folds vary only 1 / folds of the development set, so seeds show 1 / (folds - 1) of what they all share.
        Where they do not deal the subjects afresh they cannot show it, and it is taken to be 1.
        """
        seeds = self.layout.seeds
        if seeds == 1 or self.layout.groups is not None:
            return 1.0
        redrawn = self.ranks.var(axis=1, ddof=1).sum()
        shared = np.square(self.ranks.mean(axis=1)).sum() - redrawn / seeds
        owed = (self.layout.folds - 1) * redrawn
        return float(owed / shared) if owed < shared else 1.0

    @cached_property
    def _cell_means(self) -> ndarray:
        return np.bincount(self.layout.cell, self.changes)[self.layout.cell] / self.layout.cell_size

    @cached_property
    def _shares(self) -> ndarray:
        """By entry: its part in its seed's mean, beside the others of its cell."""
        return (self.changes - self._cell_means) / self.folds

    @cached_property
    def _deviations(self) -> ndarray:
        """By entry: its whole fit's part in its seed's mean."""
        return np.nan_to_num(self.by_fit - self.by_seed[self.layout.seed_of_fit])[self.layout.fit] / self.folds


def weighted_sum(terms: Sequence[tuple[float, Variation]]) -> Variation:
    """The variation of a weighted sum of scores that share a layout."""
    by_fit, changes, ranks = (
        np.sum([weight * getattr(term, array) for weight, term in terms], axis=0)
        for array in ("by_fit", "changes", "ranks")
    )
    in_folds = [(weight, term.in_folds) for weight, term in terms if term.in_folds]
    first = terms[0][1]
    return Variation(
        first.metric,
        first.layout,
        by_fit,
        changes,
        ranks,
        weighted_sum(in_folds) if len(in_folds) == len(terms) else None,
        sum(weight**2 * term.unseen for weight, term in terms),
    )
