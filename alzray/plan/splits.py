"""The training, validation and held-out sets. Subjects are split, by hashes of their IDs, so no order matters."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, groupby
from typing import Literal

import numpy as np
import pandas as pd

from alzray.cohort.cohort import Cohort
from alzray.config.sweep import Evaluation, SweepSettings
from alzray.digest import digest
from alzray.errors import InputError
from alzray.tasks.task import Names, Strata, Task, strata_of

AGE_BANDS = 10
SITE_DRAWS = 20  # of a test set of whole sites, of which the best balanced is taken
FEWEST_IN_A_RING = 4  # with fewer folds, an inner fit would train on one of them at most
FEWEST_TESTED_ALONE = 3  # with one split. The scores of one or two subjects are as good as their own values
INNER_FRACTION = 1 / 3  # of a training part, which is then held out instead
SplitKind = Literal["inner", "cv", "test"]  # an inner split serves only to choose among a variant's candidates


@dataclass(frozen=True)
class Split:
    seed: int
    kind: SplitKind
    fold: int  # from 0; a test split's is 0
    train: Names
    validation: Names  # `stop` in splits.parquet
    held_out: Names  # `score` in splits.parquet

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.seed, self.kind, self.fold, self.train, self.validation, self.held_out)

    @property
    def seen(self) -> set[str]:
        """The subjects whom a fit trains or validates on."""
        return {*self.train, *self.validation}


@dataclass(frozen=True, eq=False)
class EarlierSplits:
    """The places that subjects had in an earlier run."""

    origin: str
    in_test: Mapping[str, bool]
    splits: pd.DataFrame  # as `splits_table` gives them

    @cached_property
    def roles(self) -> dict[object, dict[str, str]]:
        """By seed, kind and fold, each subject's role in the splits that had a validation set."""
        splits = self.splits.groupby(["seed", "split", "fold"])
        return {place: dict(rows[["subject", "role"]].values) for place, rows in splits if "stop" in set(rows["role"])}

    def folds(self, seed: int, count: int) -> dict[str, int]:
        """The fold in which each subject was held out, of `count` folds."""
        rows = self.splits.query("seed == @seed and split == 'cv' and role == 'score'")
        earlier = rows["fold"].nunique()
        if earlier not in (0, count):
            raise InputError(
                f"{self.origin} has {earlier} folds, and this sweep {count}. "
                "Subjects can keep their places only with the same evaluation.folds."
            )
        return dict(rows[["subject", "fold"]].values)


def draw_test_set(cohort: Cohort, evaluation: Evaluation, in_test: Mapping[str, bool]) -> frozenset[str]:
    """The test set. It is drawn from the cohort and not from a task or a seed, so that every task and seed shares it.

    Subjects keep the side that `in_test` gives them. Another `test_draw` gives the others other sides.
    """
    subjects = cohort.first_scans.set_index("subject")
    # Those without a diagnosis, whom only a regression has, are balanced by age.
    ages = subjects["age"][subjects["diagnosis"].isna()]
    bands = (ages.rank() - 0.5) * AGE_BANDS // ages.count()
    strata = strata_of(subjects[["diagnosis", "stage"]].assign(band=bands))
    fraction = evaluation.test_fraction
    salt = f"test {evaluation.test_draw}" if evaluation.test_draw else "test"
    if evaluation.by_site and fraction:
        sites = _test_sites(subjects, evaluation, in_test, salt)
        if sites:
            return frozenset(subjects.index[subjects["site"].isin(sites)])
    if in_test.keys().isdisjoint(strata):
        return frozenset(_share(strata, strata, fraction, salt))

    # Newcomers bring each class back to its share. Drawn among themselves, one at a time would never reach the test.
    test = set()
    sizes: Counter[str] = Counter()
    in_class: Counter[str] = Counter()
    for subject in _known_first(_shuffled(strata, strata, salt), in_test):
        diagnosis = strata[subject][0]
        sizes[diagnosis] += 1
        if in_test.get(subject, in_class[diagnosis] + 0.5 <= sizes[diagnosis] * fraction):
            in_class[diagnosis] += 1
            test.add(subject)
    return frozenset(test)


def draw_splits(
    task: Task,
    subjects: pd.DataFrame,
    strata: Strata,
    settings: SweepSettings,
    earlier: EarlierSplits,
    seeds: Iterable[int],
) -> Iterator[Split]:
    """Each seed's folds, and then its test split. Of the task's `subjects`, those without `strata` are the test set."""
    evaluation = settings.evaluation
    sites = subjects.set_index("subject")["site"]
    test = set(sites.index) - strata.keys()
    fewest_tested = FEWEST_TESTED_ALONE if evaluation.folds == 1 else 1
    if len(strata) < evaluation.folds or (evaluation.test == "open" and len(test) < fewest_tested):
        raise InputError(
            f"{len(strata)} subjects for {evaluation.folds} folds and {len(test)} for the test are too few. "
            "Change evaluation.folds or evaluation.test_fraction."
        )

    def split(seed: int, kind: SplitKind, fold: int, held_out: Set[str], validates: bool) -> Split:
        stop_fraction = evaluation.stop_fraction if validates else 0
        drawn = _split(seed, kind, fold, strata, held_out, stop_fraction, earlier.roles.get((seed, kind, fold), {}))
        if len({strata[subject][0] for subject in drawn.train}) < task.fewest_strata:
            raise InputError(f"Fold {fold} would train on one class alone. Use more subjects, or other folds.")
        return drawn

    for seed in seeds:
        if evaluation.folds > 1:
            known = earlier.folds(seed, evaluation.folds)
            if evaluation.by_site:
                fold_of = _folds_by_site(sites.drop(list(test)), evaluation.folds, known, seed)
            else:
                fold_of = _deal(strata, Counter(list(strata)), evaluation.folds, known, f"folds {seed}")
            for fold in range(evaluation.folds):
                held_out = {subject for subject in strata if fold_of[subject] == fold}
                yield split(seed, "cv", fold, held_out, settings.protocol == "strict")
        if test:
            yield split(seed, "test", 0, test, evaluation.folds == 1)


def inner_splits(strata: Strata, evaluation: Evaluation, splits: Sequence[Split]) -> list[Split]:
    """For one seed's splits, those of nested cross-validation.

    The folds stand in a ring, and an inner fit leaves out two neighbours. Its score on one serves the other's choice.
    """
    inner = []
    for outer in splits[: evaluation.folds]:
        if evaluation.folds >= FEWEST_IN_A_RING:
            following = splits[(outer.fold + 1) % evaluation.folds]
            subjects, held_out = strata, {*outer.held_out, *following.held_out}
        else:
            subjects = {subject: strata[subject] for subject in outer.seen}
            held_out = _share(subjects, strata, INNER_FRACTION, f"inner {outer.seed} {outer.fold}")
        split = _split(outer.seed, "inner", outer.fold, subjects, held_out, evaluation.stop_fraction, {})
        if len(split.train) < 2 or not held_out:
            raise InputError("there are too few subjects to tune. Use more folds, or set `tune: null`.")
        inner.append(split)
    return inner


def with_fewer_subjects(split: Split, strata: Strata, fraction: float) -> Split:
    """A split for a learning curve. The validation set shrinks too, as it would in a smaller study.

    Each class keeps its first subjects in an order that only the seed sets, so a smaller part lies in a larger one.
    """

    def part(subjects: Names, least_per_class: int) -> Names:
        classes = {subject: strata[subject][:1] for subject in subjects}
        kept = []
        for _, group in groupby(_shuffled(subjects, classes, "fraction", split.seed), classes.get):
            members = list(group)
            kept += members[: max(least_per_class, round(fraction * len(members)))]
        return tuple(sorted(kept))

    return replace(split, train=part(split.train, 2), validation=part(split.validation, 1))


def splits_table(splits: Iterable[Split]) -> pd.DataFrame:
    """The rows of splits.parquet."""
    rows = [
        (split.seed, split.kind, split.fold, subject, role)
        for split in splits
        for role, subjects in (("train", split.train), ("stop", split.validation), ("score", split.held_out))
        for subject in subjects
    ]
    return pd.DataFrame(rows, columns=["seed", "split", "fold", "subject", "role"])


NO_EARLIER_SPLITS = EarlierSplits("", {}, splits_table([]))


def _shuffled(names: Iterable[str], strata: Strata, *salt: object) -> list[str]:
    """The names by stratum, and within each in an order that the salt sets."""
    return sorted(names, key=lambda name: (strata[name], digest(*salt, name)))


def _known_first(names: Iterable[str], known: Container[str]) -> list[str]:
    return sorted(names, key=lambda name: name not in known)


def _share(subjects: Iterable[str], strata: Strata, fraction: float, salt: str) -> set[str]:
    """Every nth subject of a list sorted by class: each class gives its share, to within one subject."""
    shuffled = _shuffled(subjects, strata, salt)
    taken = np.floor(np.arange(len(shuffled) + 1) * fraction + 0.5)
    return set(compress(shuffled, np.diff(taken)))


def _split(
    seed: int, kind: SplitKind, fold: int, strata: Strata, held_out: Set[str], fraction: float, roles: Mapping[str, str]
) -> Split:
    """Of those who are not held out, a `fraction` validate: at least one, unless it is 0. Earlier `roles` stay."""
    seen = strata.keys() - held_out
    validation = set()
    if fraction:
        salt = f"inner stop {seed} {fold}" if kind == "inner" else f"stop {seed} {fold}"
        validation = _share(seen - roles.keys(), strata, fraction, salt)
        validation |= {subject for subject in seen if roles.get(subject) == "stop"}
        validation = validation or set(_shuffled(seen, strata, salt)[:1])
    return Split(seed, kind, fold, tuple(sorted(seen - validation)), tuple(sorted(validation)), tuple(sorted(held_out)))


def _deal(
    strata: Strata, sizes: Mapping[str, int], folds: int, known: Mapping[str, int], *salt: object
) -> dict[str, int]:
    """Gives each subject or site its known fold, or else the one with the fewest of its class, and then of all."""
    fold_of = {}
    in_fold = [0] * folds
    in_class: Counter[tuple[str, int]] = Counter()
    for name in _known_first(_shuffled(strata, strata, *salt), known):
        label = strata[name][0]
        emptiest = min(range(folds), key=lambda fold: (in_class[label, fold], in_fold[fold]))
        fold = fold_of[name] = known.get(name, emptiest)
        in_fold[fold] += sizes[name]
        in_class[label, fold] += sizes[name]
    return fold_of


def _test_sites(subjects: pd.DataFrame, evaluation: Evaluation, in_test: Mapping[str, bool], salt: str) -> set[str]:
    """Whole sites that hold about the test's share of each class, and leave a site for each fold.

    There are none if the sites are too few, if one is missing, or if the known sides cut through one.
    """
    sides = {(site, in_test[subject]) for subject, site in subjects["site"].items() if subject in in_test}
    known = dict(sides)
    if len(known) < len(sides) or subjects["site"].isna().any():
        return set()
    counts = pd.crosstab(subjects["site"], subjects["diagnosis"].fillna(""))
    shares = dict(zip(counts.index, (counts / counts.sum()).to_numpy(), strict=True))

    def miss(sites: Set[str]) -> float:
        return float(np.abs(sum(shares[site] for site in sites) - evaluation.test_fraction).mean())

    draws = []
    for attempt in range(SITE_DRAWS):
        test = {site for site in known if known[site]}
        for site in sorted(shares.keys() - known.keys(), key=lambda site: digest(salt, attempt, site)):
            has_room = len(shares) - len(test) > evaluation.folds
            if has_room and (not test or miss(test | {site}) < miss(test)):
                test.add(site)
        draws.append(test)
    return min(draws, key=miss)


def _folds_by_site(site_of: pd.Series, folds: int, known: Mapping[str, int], seed: int) -> dict[str, int]:
    """Each subject's fold, such that a fold is whole sites."""
    if site_of.isna().any() or site_of.nunique() < folds:
        raise InputError(
            f"evaluation.by_site needs a site for everyone and at least {folds} sites, but there are "
            f"{site_of.nunique()}, and {site_of.isna().sum()} subjects have none. "
            "Name the column as `site` in the cohort file, or lower evaluation.folds."
        )
    placed = {(site_of[subject], known[subject]) for subject in site_of.index if subject in known}
    if len(dict(placed)) < len(placed):
        raise InputError("The folds of evaluation.splits cut through sites. Remove it, or evaluation.by_site.")
    fold_of_site = _deal(dict.fromkeys(site_of, ("",)), Counter(site_of), folds, dict(placed), "sites", seed)
    return dict(site_of.map(fold_of_site))
