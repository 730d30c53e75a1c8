"""The training, validation and held-out sets. Subjects are split, by hashes of their IDs, so no order matters."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from alzray.cohort.cohort import Cohort
from alzray.config.sweep import Evaluation, Protocol
from alzray.digest import digest
from alzray.errors import InputError
from alzray.tasks.task import Strata, Task

AGE_BANDS = 10
FEWEST_IN_A_RING = 4  # with fewer folds, an inner fit would train on one of them at most
INNER_FRACTION = 1 / 3  # of a training part, which is then held out instead
SplitKind = Literal["inner", "cv", "test"]  # an inner split serves only to choose among a variant's candidates


@dataclass(frozen=True)
class Split:
    seed: int
    kind: SplitKind
    fold: int  # from 0; a test split's is 0
    train: tuple[str, ...]
    validation: tuple[str, ...]  # `stop` in splits.parquet
    held_out: tuple[str, ...]  # `score` in splits.parquet

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.seed, self.kind, self.fold, self.train, self.validation, self.held_out)

    def never_saw(self, subjects: Iterable[str]) -> bool:
        return {*self.train, *self.validation}.isdisjoint(subjects)


@dataclass(frozen=True, eq=False)
class EarlierSplits:
    """The places that subjects had in an earlier run."""

    origin: str
    in_test: Mapping[str, bool]
    splits: pd.DataFrame

    def roles(self, seed: int, kind: str, fold: int) -> dict[str, str]:
        rows = self.splits.query("seed == @seed and split == @kind and fold == @fold")
        return dict(zip(rows["subject"], rows["role"], strict=True))

    def folds(self, seed: int) -> dict[str, int]:
        rows = self.splits.query("seed == @seed and split == 'cv' and role == 'score'")
        return dict(zip(rows["subject"], rows["fold"], strict=True))


def draw_test_set(cohort: Cohort, fraction: float, in_test: Mapping[str, bool], draw: int = 0) -> frozenset[str]:
    """The test set. It is drawn from the cohort and not from a task or a seed, so that every task and seed shares it.

    Subjects keep the side that `in_test` gives them. Another `draw` gives the others other sides.
    """
    rows = cohort.first_scans[["subject", "diagnosis", "stage"]].itertuples(index=False)
    strata: dict[str, tuple[str, ...]] = {subject: (str(diagnosis), str(stage)) for subject, diagnosis, stage in rows}
    # Those without a diagnosis, whom only a regression has, are balanced by age.
    ages = cohort.first_scans[cohort.first_scans["diagnosis"].isna()].set_index("subject")["age"]
    for subject, band in ((ages.rank() - 0.5) * AGE_BANDS // max(ages.count(), 1)).items():
        strata[subject] += (str(band),)
    salt = f"test {draw}" if draw else "test"
    known = strata.keys() & in_test.keys()
    if not known:
        return frozenset(_share(strata, fraction, salt))
    # Newcomers bring each class back to its share. Drawn among themselves, one at a time would never reach the test.
    test = {subject for subject in known if in_test[subject]}
    size = Counter(strata[subject][0] for subject in known)
    held_out = Counter(strata[subject][0] for subject in test)
    for subject in _shuffled(strata, salt):
        if subject not in known:
            diagnosis = strata[subject][0]
            size[diagnosis] += 1
            if held_out[diagnosis] + 0.5 <= size[diagnosis] * fraction:
                held_out[diagnosis] += 1
                test.add(subject)
    return frozenset(test)


def draw_splits(
    task: Task,
    first_scans: pd.DataFrame,
    test: frozenset[str],
    evaluation: Evaluation,
    protocol: Protocol,
    seeds: Iterable[int],
    earlier: EarlierSplits | None = None,
) -> list[Split]:
    development = task.strata(first_scans[~first_scans["subject"].isin(test)])
    test_set = tuple(sorted(test.intersection(first_scans["subject"])))
    if len(development) < evaluation.folds or (evaluation.test == "open" and not test_set):
        raise InputError(
            f"{len(development)} subjects for {evaluation.folds} folds and {len(test_set)} for the test are too few. "
            "Change evaluation.folds or evaluation.test_fraction."
        )

    def split(seed: int, kind: Literal["cv", "test"], fold: int, held_out: tuple[str, ...], validates: bool) -> Split:
        rest = {subject: development[subject] for subject in development.keys() - set(held_out)}
        validation: set[str] = set()
        if validates:
            roles = earlier.roles(seed, kind, fold) if earlier else {}
            validation = _validation_set(rest, evaluation.stop_fraction, f"stop {seed} {fold}", roles)
        train = rest.keys() - validation
        if problem := task.training_problem({subject: rest[subject] for subject in train}):
            raise InputError(f"Fold {fold} would train on {problem}. Use more subjects, or other folds.")
        return Split(seed, kind, fold, tuple(sorted(train)), tuple(sorted(validation)), held_out)

    splits = []
    for seed in seeds:
        if evaluation.folds > 1:
            fold_of = _folds(first_scans, development, evaluation, seed, earlier)
            for fold in range(evaluation.folds):
                held_out = tuple(sorted(subject for subject in development if fold_of[subject] == fold))
                splits.append(split(seed, "cv", fold, held_out, validates=protocol == "strict"))
        if test_set:
            splits.append(split(seed, "test", 0, test_set, validates=evaluation.folds == 1))
    return splits


def ring(folds: int) -> list[tuple[int, int]]:
    """The two folds that each inner fit leaves out. Its score on one of them serves the other's choice."""
    return [(fold, (fold + 1) % folds) for fold in range(folds)]


def inner_splits(splits: Sequence[Split], development: Strata, stop_fraction: float) -> list[Split]:
    """For one seed's splits, those of nested cross-validation."""
    seed = splits[0].seed
    folds = [split for split in splits if split.kind == "cv"] or splits
    parts: list[tuple[Strata, set[str]]] = []  # the subjects of each inner split, and those that it holds out
    if len(folds) >= FEWEST_IN_A_RING:
        for one, other in ring(len(folds)):
            parts.append((development, {*folds[one].held_out, *folds[other].held_out}))
    else:
        for split in folds:
            part = {subject: development[subject] for subject in (*split.train, *split.validation)}
            parts.append((part, _share(part, INNER_FRACTION, f"inner {seed} {split.fold}")))
    inner = []
    for number, (subjects, held_out) in enumerate(parts):
        rest = {subject: stratum for subject, stratum in subjects.items() if subject not in held_out}
        validation = _validation_set(rest, stop_fraction, f"inner stop {seed} {number}", {})
        train = rest.keys() - validation
        if len(train) < 2 or not held_out:
            raise InputError("there are too few subjects to tune. Use more folds, or set `tune: null`.")
        inner.append(
            Split(seed, "inner", number, tuple(sorted(train)), tuple(sorted(validation)), tuple(sorted(held_out)))
        )
    return inner


def with_fewer_subjects(split: Split, strata: Strata, fraction: float) -> Split:
    """For a learning curve. The validation set shrinks too, as it would in a smaller study.

    Each class keeps its first subjects in an order that only the seed sets, so a smaller part lies in a larger one.
    """

    def part(subjects: tuple[str, ...], least_per_class: int) -> tuple[str, ...]:
        by_class: dict[str, list[str]] = {}
        for subject in sorted(subjects, key=lambda subject: digest("fraction", split.seed, subject)):
            by_class.setdefault(strata[subject][0], []).append(subject)
        kept = (members[: max(least_per_class, round(fraction * len(members)))] for members in by_class.values())
        return tuple(sorted(subject for members in kept for subject in members))

    return replace(split, train=part(split.train, 2), validation=part(split.validation, 1))


def splits_table(splits: Sequence[Split]) -> pd.DataFrame:
    rows = [
        (split.seed, split.kind, split.fold, subject, role)
        for split in splits
        for role, subjects in (("train", split.train), ("stop", split.validation), ("score", split.held_out))
        for subject in subjects
    ]
    return pd.DataFrame(rows, columns=["seed", "split", "fold", "subject", "role"])


def _shuffled(strata: Strata, salt: str) -> list[str]:
    return sorted(strata, key=lambda subject: (strata[subject], digest(salt, subject)))


def _share(strata: Strata, fraction: float, salt: str) -> set[str]:
    """Every nth subject of a list sorted by class: each class gives its share, to within one subject."""
    taken = np.floor(np.arange(len(strata) + 1) * fraction + 0.5)
    return {subject for subject, step in zip(_shuffled(strata, salt), np.diff(taken), strict=True) if step}


def _validation_set(part: Strata, fraction: float, salt: str, roles: Mapping[str, str]) -> set[str]:
    known = roles if "stop" in roles.values() else {}
    newcomers = {subject: stratum for subject, stratum in part.items() if subject not in known}
    chosen = _share(newcomers, fraction, salt) | {subject for subject in part if known.get(subject) == "stop"}
    return chosen or set(_shuffled(part, salt)[:1])


def _folds(
    first_scans: pd.DataFrame, development: Strata, evaluation: Evaluation, seed: int, earlier: EarlierSplits | None
) -> dict[str, int]:
    known = earlier.folds(seed) if earlier else {}
    if earlier and known and len(set(known.values())) != evaluation.folds:
        raise InputError(
            f"{earlier.origin} has {len(set(known.values()))} folds, and this sweep {evaluation.folds}. "
            "Subjects can keep their places only with the same evaluation.folds."
        )
    fold_of = {subject: fold for subject, fold in known.items() if subject in development}
    if evaluation.by_site:
        return _site_folds(first_scans, development, evaluation.folds, seed, fold_of)
    sizes = Counter(fold_of.values())
    in_class = Counter((development[subject][0], fold) for subject, fold in fold_of.items())
    for subject in _shuffled(development, f"folds {seed}"):
        if subject not in fold_of:
            label = development[subject][0]
            fold = min(range(evaluation.folds), key=lambda f: (in_class[label, f], sizes[f]))
            fold_of[subject] = fold
            sizes[fold] += 1
            in_class[label, fold] += 1
    return fold_of


def _site_folds(
    first_scans: pd.DataFrame, development: Strata, folds: int, seed: int, known: Mapping[str, int]
) -> dict[str, int]:
    site_of = first_scans.set_index("subject")["site"].loc[list(development)]
    if site_of.isna().any() or site_of.nunique() < folds:
        raise InputError(
            f"evaluation.by_site needs a site for everyone and at least {folds} sites, but there are "
            f"{site_of.nunique()}, and {site_of.isna().sum()} subjects have none. "
            "Name the column as `site` in the cohort file, or lower evaluation.folds."
        )
    fold_of_site = {site_of[subject]: fold for subject, fold in known.items()}
    if any(fold_of_site[site_of[subject]] != fold for subject, fold in known.items()):
        raise InputError("The folds of evaluation.splits cut through sites. Remove it, or evaluation.by_site.")
    sizes = site_of.value_counts()
    for site in sorted(sizes.index, key=lambda site: digest("sites", seed, site)):
        if site not in fold_of_site:
            loads = [sum(sizes[s] for s, f in fold_of_site.items() if f == fold) for fold in range(folds)]
            fold_of_site[site] = int(np.argmin(loads))
    return dict(site_of.map(fold_of_site))
