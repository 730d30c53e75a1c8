"""Which fit scored which subject. Variants that are compared have the same layout."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy import ndarray
from scipy import special

GROUPED_BELOW = 1e-4  # how unlikely the overlap of two seeds' folds must be, had they been drawn at random


class Layout:
    """Its arrays have an entry per fit and subject, sorted, however many slices a subject has.

    Seeds, fits and subjects are numbered from 0. A cell is the subjects of one class that one fit scored.
    """

    def __init__(
        self, subjects: ndarray, seeds: ndarray, folds: ndarray, labels: ndarray, counted: Sequence[int]
    ) -> None:
        subject, seed, fold = map(_numbered, (subjects, seeds, folds))
        self.subjects = int(subject.max()) + 1
        self.seeds = int(seed.max()) + 1
        self.fit_of_row = _numbered(seed * (fold.max() + 1) + fold)
        _, rows, self.entry_of_row, _ = np.unique_all(self.fit_of_row * self.subjects + subject)
        self.subject = subject[rows]
        self.seed_of_row = seed
        self.seed = seed[rows]
        self.fit = self.fit_of_row[rows]
        self.label = labels[rows]
        self.seed_of_fit = self.seed[np.unique_all(self.fit).indices]
        self.cell = self.fit * (labels.max() + 1) + self.label
        self.cell_size = np.bincount(self.cell)[self.cell]
        self.is_counted = np.isin(self.label, counted)
        self.label_of_subject = np.zeros(self.subjects, int)
        self.label_of_subject[self.subject] = self.label
        self.class_sizes = np.bincount(self.label_of_subject)

    @property
    def folds(self) -> float:
        """Per seed."""
        return len(self.seed_of_fit) / self.seeds

    def changes_by_entry(self, jackknife: ndarray) -> ndarray:
        """Each entry's part in its fit's score, from the jackknife of its rows."""
        cell_of_row = self.cell[self.entry_of_row]
        rows = np.bincount(cell_of_row)[cell_of_row]
        # Leaving one of n rows out moves a mean n / (n - 1) times as far as that row's own part in it.
        return np.bincount(self.entry_of_row, jackknife * (rows - 1) / rows)

    def by_seed_and_subject(self, values: ndarray) -> ndarray:
        """The entries' values, summed into a matrix."""
        sums = np.bincount(self.seed * self.subjects + self.subject, values, self.seeds * self.subjects)
        return sums.reshape(self.seeds, self.subjects)

    @cached_property
    def groups(self) -> ndarray | None:
        """By subject, the group that it shares a fold with under every seed. None if seeds deal subjects afresh.

        Folds by site keep groups together, and so do seeds that change only the weights. What sets such groups
        apart does not average out over seeds.
        """
        if self.seeds == 1 or self.folds == 1:
            return None
        fit_of = np.zeros((self.seeds, self.subjects), int)
        fit_of[self.seed, self.subject] = self.fit
        fold_of = list(map(_numbered, fit_of))
        statistic = 0.0
        freedom = 0
        for one, other in pairwise(fold_of):
            shared = np.zeros((one.max() + 1, other.max() + 1))
            np.add.at(shared, (one, other), 1)
            expected = np.outer(shared.sum(axis=1), shared.sum(axis=0)) / self.subjects
            statistic += (np.square(shared - expected) / expected).sum()
            freedom += one.max() * other.max()
        groups = np.unique(fold_of, axis=1, return_inverse=True)[1].ravel()
        # Folds of one subject are the same under every seed, which no test of their overlap can show.
        if groups.max() < self.folds or special.chdtrc(freedom, statistic) < GROUPED_BELOW:
            return groups
        return None


def _numbered(values: ndarray) -> ndarray:
    """Each value's place among the distinct ones."""
    from pandas import factorize

    return factorize(values, sort=True)[0]
