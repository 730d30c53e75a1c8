"""The paired comparison of variants from two run folders."""

import warnings
from dataclasses import replace

import numpy as np

from alzray.config.sweep import Metric
from alzray.errors import InputError
from alzray.evaluation.difference import Difference
from alzray.evaluation.predictions import Predictions
from alzray.report.results import Results


def difference_across_runs(
    ours: Results, variant: str, theirs: Results, against: str, split: str, metric: Metric
) -> Difference:
    """On the seeds that both have. The cohorts may differ in their columns, but not in who is scored where."""
    both = f"{ours.run} and {theirs.run}"
    if ours.manifest.task.definition != theirs.manifest.task.definition or ours.as_paper != theirs.as_paper:
        raise InputError(f"{both} have different tasks or protocols, so their scores cannot be compared.")
    for results, name in ((ours, variant), (theirs, against)):
        if (name, split) not in results.predictions:
            raise InputError(f"{results.run} has no complete {split} scores of {name!r}. Run its sweep again.")
        if split == "cv" and results.variants[name].selected:
            warnings.warn(f"A search chose {name!r} by these folds, so the test does not hold.", stacklevel=3)

    one = ours.predictions[variant, split]
    other = theirs.predictions[against, split]
    seeds = np.intersect1d(one.seeds, other.seeds)
    if not len(seeds):
        raise InputError(f"{both} share no seed. Run one of them again with the other's evaluation.seeds.")
    one = _on_seeds(one, seeds, like=one)
    other = _on_seeds(other, seeds, like=one)
    if _places(one) != _places(other):
        raise InputError(
            f"{both} do not score the same subjects, with the same labels, in the same folds. If they have the same "
            f"subjects, run the second again with --set evaluation.splits={ours.run}."
        )
    if one.development and other.development and _places(one.development) != _places(other.development):
        one = replace(one, development=None)  # so the seeds alone must show the luck of training
    return one.minus(other, metric)


def _on_seeds(scores: Predictions, seeds: np.ndarray, like: Predictions) -> Predictions:
    """A sealed test can leave a small class out of one run's macro scores, so both count the same classes."""
    development = scores.development and _on_seeds(scores.development, seeds, like)
    return replace(scores.where(np.isin(scores.seeds, seeds)), development=development, counted=like.counted)


def _places(scores: Predictions) -> set[tuple[object, ...]]:
    return set(zip(scores.seeds, scores.folds, scores.subjects, scores.labels, strict=True))
