"""A fit's people → the scans and slices that it trains on, stops on and scores."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from alzray.plan.fits import Fit
from alzray.plan.task import Task


@dataclass(frozen=True, eq=False)
class Examples:
    scans: pd.DataFrame  # rows of the cohort, with `subject`, `scan` and `label`
    owner: np.ndarray  # for each slice, its scan's position in `scans`
    rows: np.ndarray  # for each slice, its row in the cohort's pixels

    @classmethod
    def of(cls, scans: pd.DataFrame) -> "Examples":
        counts = scans["slices"].to_numpy(dtype=np.int64)
        owner = np.repeat(np.arange(len(scans)), counts)
        within = np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts)
        kept = scans[["subject", "scan", "label", "first_slice"]]
        return cls(kept, owner, scans["first_slice"].to_numpy(dtype=np.int64)[owner] + within)

    def __len__(self) -> int:
        return len(self.rows)

    def targets(self, classes: tuple[str, ...]) -> np.ndarray:
        """Each scan's class, as an index."""
        return np.array([classes.index(label) for label in self.scans["label"]], dtype=np.int64)

    def with_probabilities(self, probabilities: np.ndarray, classes: tuple[str, ...]) -> pd.DataFrame:
        """A row per slice, as a run folder keeps predictions."""
        scans = self.scans.iloc[self.owner].reset_index(drop=True)
        table = scans[["subject", "scan", "label"]].assign(slice=self.rows - scans["first_slice"])
        return table.assign(**{f"p_{name}": probabilities[:, i].astype(float) for i, name in enumerate(classes)})


@dataclass(frozen=True)
class Roles:
    train: Examples
    stop: Examples
    score: Examples


def examples_of(fit: Fit, task: Task) -> Roles:
    split, control = fit.split, fit.recipe.control if fit.recipe else None
    scans = task.scans[task.scans["subject"].isin({*split.train, *split.stop, *split.score})]
    if control and control.permute_labels:
        scans = _permuted(scans, split.seed)
    if control and control.split_slices:
        return _split_by_slice(Examples.of(scans), fit)
    first = scans.drop_duplicates("subject")
    stops_on_scored = fit.protocol == "paper" and split.kind == "cv"
    return Roles(
        train=Examples.of(scans[scans["subject"].isin(split.train)]),
        stop=Examples.of(first[first["subject"].isin(split.score if stops_on_scored else split.stop)]),
        score=Examples.of(first[first["subject"].isin(split.score)]),
    )


def _permuted(scans: pd.DataFrame, seed: int) -> pd.DataFrame:
    first = scans.drop_duplicates("subject")
    labels = np.random.default_rng(seed).permutation(first["label"].to_numpy())
    return scans.assign(label=scans["subject"].map(dict(zip(first["subject"], labels, strict=True))))


def _split_by_slice(pool: Examples, fit: Fit) -> Roles:
    """The mistake behind many published accuracies, kept only as a control."""
    order = np.random.default_rng(fit.split.seed).permutation(len(pool))
    scored = np.arange(len(pool)) % fit.evaluation.folds == fit.split.fold
    stop, train = np.split(order[~scored], [max(1, round((~scored).sum() * fit.evaluation.stop_fraction))])
    parts = (np.sort(part) for part in (train, stop, order[scored]))
    return Roles(*(replace(pool, owner=pool.owner[part], rows=pool.rows[part]) for part in parts))
