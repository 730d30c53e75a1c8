"""How a score, or a difference of two, varies between subjects, fits and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import nan

import numpy as np
from numpy import ndarray

from alzray.evaluation.layout import Layout
from alzray.tasks.metrics import count_below, ratio


def centred_ranks(layout: Layout, predictions: ndarray) -> ndarray:
    """By class probability, seed and subject: its rank within the seed, less the mean rank of the subject's class."""
    everyone = np.ones(len(predictions), bool)
    rows = layout.by_seed_and_subject(np.bincount(layout.entry_of_row))
    members = np.eye(len(layout.class_sizes))[layout.label_of_subject]
    ranks = []
    for column in predictions.T:
        (below,) = count_below(layout.seed_of_row, column, [everyone])
        rank = layout.by_seed_and_subject(np.bincount(layout.entry_of_row, below)) / np.maximum(rows, 1)
        class_means = rank @ members / np.maximum(layout.class_sizes, 1)
        ranks.append(rank - class_means[:, layout.label_of_subject])
    return np.array(ranks)


@dataclass(frozen=True, eq=False)
class Variation:
    """Unless it says otherwise, a variance here is that of one seed's mean over its folds."""

    layout: Layout
    by_fit: ndarray  # the scores; NaN for a fit that has none
    changes: ndarray  # by entry of the layout: its part in its fit's score
    ranks: ndarray  # from `centred_ranks`
    unseen: float = 0  # a variance that the training set causes, and that seeds do not repeat

    @classmethod
    def of(cls, layout: Layout, by_fit: ndarray, jackknife: ndarray, ranks: ndarray) -> "Variation":
        cell_of_row = layout.cell[layout.entry_of_row]
        rows = np.bincount(cell_of_row)[cell_of_row]
        # Leaving one of n rows out moves a mean n / (n - 1) times as far as that row's own part in it.
        return cls(layout, by_fit, np.bincount(layout.entry_of_row, jackknife * (rows - 1) / rows), ranks)

    @classmethod
    def weighted_sum(cls, terms: Sequence[tuple[float, "Variation"]]) -> "Variation":
        by_fit, changes, ranks = (
            np.sum([weight * getattr(term, array) for weight, term in terms], axis=0)
            for array in ("by_fit", "changes", "ranks")
        )
        return cls(terms[0][1].layout, by_fit, changes, ranks, sum(weight**2 * term.unseen for weight, term in terms))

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
