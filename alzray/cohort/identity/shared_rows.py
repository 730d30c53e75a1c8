"""The same subject in two cohorts' tables, or twice in one, found by rows that agree far better than strangers' do.

This is Fellegi and Sunter's record linkage. Each column gives a pair of rows a log likelihood ratio, "one subject"
against "two strangers": high where they agree on a rare value, negative where they differ.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, triu
from scipy.special import expit

from alzray.cohort.cohort import Cohort
from alzray.cohort.names import value_key

ODDS = 20  # that a lone pair is one subject, before it counts
AGREEMENT = 0.9  # how often one subject's two rows agree in a column, until the pairs found say better
_PRIOR_PAIRS = 5  # how many found pairs that guess is worth
_SAMPLE = 400  # subjects of each cohort, whose pairs show how strangers agree
_STRANGER_RANK = 3  # the closest pairs before this one may be a subject who is in one table twice
_CANDIDATES = 3  # for each row
_RARE = 10  # rows with one value; and values of a fine column
_FEW = 5  # values of a column that may name the study or the visit
_FOLLOWS = 0.9  # a correlation
_CLOSE = 0.25  # standard deviations
_LEAST_NOVELTY = 0.2  # below this, a column only repeats what others say
_FEWEST_COLUMNS = 3  # that agree, besides sex and age
_MOST_COLUMNS = 30
_BLOCK = 256
_ROUNDS = 20

Pairs = np.ndarray | tuple[np.ndarray, np.ndarray]  # the first rows and the second, which are broadcast


class _Evidence:
    """What rows say, as arrays of (rows, columns). The first cohort's rows come first.

    Args:
        codes: Equal for equal values, and -1 where missing.
        cohorts: Each cohort's rows.
        strangers: Pairs of rows that are of two subjects.
    """

    def __init__(self, codes: np.ndarray, cohorts: list[np.ndarray], strangers: np.ndarray) -> None:
        self.codes = codes
        self.rates = np.full(codes.shape[1], 0.5)  # how often one subject's rows agree; a guess until `fit`
        self.chance = np.zeros(codes.shape)  # that a stranger has the same value
        for column, own in enumerate(codes.T):
            for rows in cohorts:
                counts = np.bincount(own[rows] + 1, minlength=own.max() + 2)[1:]
                self.chance[:, column] += counts[own] / counts.sum() / len(cohorts)
        self.novelty = self._novelty(strangers)  # by column: the share of its information that no earlier one gives
        counted = np.flatnonzero(self.novelty > _LEAST_NOVELTY)
        self.novelty[counted[_is_derived(codes[:, counted])]] = 0

    def agreement(self, pairs: Pairs, column: int | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Where both rows have a value, and where it is the same."""
        first, second = (self.codes[rows, column] for rows in pairs)
        both = (first >= 0) & (second >= 0)
        return both, both & (first == second)

    def log_ratio(self, pairs: Pairs) -> np.ndarray:
        """The evidence that each pair is one subject."""
        total = np.zeros(np.broadcast(*pairs).shape)
        for column, rate in enumerate(self.rates):
            both, same = self.agreement(pairs, column)
            # A subject's rows are copies with the chance `rate`, and otherwise agree as strangers' do.
            if_same = np.log(rate / self.chance[pairs[1], column] + 1 - rate)
            total += self.novelty[column] * np.where(same, if_same, both * np.log(1 - rate))
        return total

    def fit(self, pairs: Pairs, all_pairs: int) -> float:
        """Estimate `rates` and the number of shared subjects by EM. Returns the likelihood ratio that a pair needs.

        A volume that the second study measured again agrees for no one, and then counts neither way.
        """
        both, same = self.agreement(pairs)
        self.rates[:] = AGREEMENT
        shared = 1.0
        for _ in range(_ROUNDS):
            weights = expit(self.log_ratio(pairs) + np.log(shared / all_pairs))
            shared = max(1.0, weights.sum())
            self.rates = (weights @ same + _PRIOR_PAIRS * AGREEMENT) / (weights @ both + _PRIOR_PAIRS)
        # Once many are known to be shared, to miss one is as bad as to take a stranger for one.
        return max(1, ODDS / shared) * all_pairs / shared

    def _novelty(self, strangers: np.ndarray) -> np.ndarray:
        """Each column's novelty. Strangers with the same eTIV have the same ASF too, which then adds nothing."""
        both, same = np.array(self.agreement(strangers), np.float32)
        rate = (same.sum(axis=0) + 0.5) / (both.sum(axis=0) + 1)
        rate_given = (same.T @ same + rate) / (same.T @ both + 1)  # [i, j]: of agreeing in j, where they agree in i
        rank = rate.argsort(kind="stable").argsort()
        highest = np.where(rank[:, None] < rank, rate_given, rate).max(axis=0)  # given any rarer column
        return (np.log(highest) / np.log(rate)).astype(float)


def shared_by_table(a: Cohort, b: Cohort) -> list[tuple[str, str]]:
    """The subjects whom both cohorts' tables describe, each as their name in `a` and their name in `b`.

    Columns are paired by meaning, and a subject is found by any one visit. Coarse columns alone find no one.
    """
    codes = list(_coded_columns(a, b))
    if not codes:
        return []
    subjects = np.concatenate([a.scans["subject"], b.scans["subject"]])
    rows_a, rows_b = np.split(np.arange(len(subjects)), [len(a.scans)])
    strangers = np.hstack([_pairs_of_strangers(a.scans), len(rows_a) + _pairs_of_strangers(b.scans)])
    evidence = _Evidence(np.column_stack(codes), [rows_a, rows_b], strangers)

    # For each row of the second cohort, the first's most alike.
    count = min(_CANDIDATES, len(rows_a))
    best = []
    for start in range(0, len(rows_b), _BLOCK):
        ratios = evidence.log_ratio((rows_a, rows_b[start : start + _BLOCK, None]))
        best.append(np.argpartition(-ratios, count - 1)[:, :count])
    pairs = np.stack([np.concatenate(best, axis=None), rows_b.repeat(count)])
    needed = evidence.fit(pairs, len(rows_a) * len(rows_b))
    threshold = np.log(needed)
    if strangers.shape[1] >= _STRANGER_RANK:
        # Columns may go together in ways that `novelty` misses, so a pair must also stand out from real strangers.
        closest = np.sort(evidence.log_ratio(strangers))[-_STRANGER_RANK]
        threshold = max(threshold, closest + np.log(max(1, needed * _STRANGER_RANK / strangers.shape[1])))
    return _names(subjects, pairs[:, evidence.log_ratio(pairs) > threshold])


def repeated_in_table(scans: pd.DataFrame, values: pd.DataFrame) -> list[tuple[str, str]]:
    """The pairs of names under which one cohort's table has the same visit.

    Any two rows might be one subject's, except those of different sex. So those show how alike strangers can be.
    """
    finest = values[values.nunique().nlargest(_MOST_COLUMNS).index]
    ranks = pd.concat([scans[["sex", "age"]], finest], axis=1, ignore_index=True).rank(method="dense")
    ranks = ranks.loc[:, ranks.max() > 1]
    if ranks.columns.min() not in (0, 1):  # without sex or age, nothing shows who are strangers
        return []
    sex = ranks.to_numpy()[:, 0]  # or else the age
    codes = ranks.fillna(0).to_numpy(int) - 1
    rows = np.arange(len(scans))
    sample = _pairs_of_strangers(scans)
    evidence = _Evidence(codes, [rows], sample[:, np.ptp(sex[sample], axis=0) > 0])
    evidence.novelty[0] = 0  # it agrees in none of these strangers

    # Only rows that have a rare value of a fine column in common are compared, so a large table takes no time.
    row, column = np.nonzero((codes >= 0) & (evidence.chance * len(rows) < _RARE) & (codes.max(axis=0) > _RARE))
    has_value = csr_array((np.ones(len(row)), (row, codes[row, column] + column * len(rows))), (len(rows), codes.size))
    pairs = np.stack(triu(has_value @ has_value.T).nonzero())
    subjects = scans["subject"].to_numpy()
    strangers = np.ptp(sex[pairs], axis=0) > 0
    other_age = np.ptp(scans["age"].to_numpy(float)[pairs], axis=0) >= 1
    possible = ~(strangers | other_age | np.equal(*subjects[pairs]))

    needed = evidence.fit(pairs[:, possible], len(rows) ** 2 // 4)
    ratios = evidence.log_ratio(pairs)
    closest = np.sort(np.append(ratios[strangers], np.zeros(_STRANGER_RANK)))[-_STRANGER_RANK]
    threshold = max(np.log(needed), closest + np.log(ODDS))
    found = pairs[:, possible & (ratios > threshold)]
    alike = _are_alike(finest, found)
    # Twins and matched controls share a code or a normed score by design, and the rest only by chance.
    always_agrees = 1 - evidence.rates < (1 - AGREEMENT) * (1 - evidence.chance.mean(axis=0))
    agreeing = always_agrees & (evidence.novelty > _LEAST_NOVELTY) & (ranks.columns > 1)
    if alike.sum() <= len(alike) / 2 or agreeing.sum() < _FEWEST_COLUMNS:
        return []
    return _names(subjects, found[:, alike])


def _names(subjects: np.ndarray, pairs: np.ndarray) -> list[tuple[str, str]]:
    return sorted(set(map(tuple, subjects[pairs.T])))


def _are_alike(values: pd.DataFrame, pairs: Pairs) -> np.ndarray:
    """Whether two rows are close in every measure, but for one that a second study has on another scale."""
    measures = values.loc[:, values.nunique() > _FEW].select_dtypes("number")
    first, second = (measures.iloc[rows].reset_index(drop=True) for rows in pairs)
    rescaled = (first.corrwith(second) > _FOLLOWS) & ((first - second).count() >= _RARE)
    return ~((abs(first - second) > _CLOSE * measures.std()) & ~rescaled).any(axis=1).to_numpy()


def _coded_columns(a: Cohort, b: Cohort) -> Iterator[np.ndarray]:
    """The codes of each column that both cohorts have, with a value in common."""
    ours = _columns_by_meaning(a)
    theirs = _columns_by_meaning(b)
    for meaning in sorted(ours.keys() & theirs.keys()):
        pair = [ours[meaning], theirs[meaning]]
        if all(map(pd.api.types.is_numeric_dtype, pair)):
            values = pd.concat(pair).round(min(map(_decimals, pair)))  # one table may round what the other does not
        else:
            values = pd.concat(pair).map(lambda value: value_key(str(value)), na_action="ignore")
        codes = pd.factorize(values, sort=True)[0]
        if np.intersect1d(codes[: len(a.scans)], codes[len(a.scans) :]).max(initial=-1) >= 0:
            yield codes


def _columns_by_meaning(cohort: Cohort) -> dict[str, pd.Series]:
    columns = {**cohort.unused_values, **{feature: cohort.values[feature.name] for feature in cohort.features}}
    by_meaning = {feature.meaning.casefold(): values for feature, values in columns.items()}
    return by_meaning | dict(cohort.scans[["age", "sex"]].dropna(axis=1, how="all"))


def _decimals(values: pd.Series) -> int:
    known = values.dropna().to_numpy(dtype=float)
    return next((places for places in range(9) if np.allclose(known, known.round(places), rtol=1e-12, atol=0)), 9)


def _pairs_of_strangers(scans: pd.DataFrame) -> np.ndarray:
    """(2, pairs): the rows of every two of a sample of subjects."""
    sample = np.random.default_rng(0).permutation(np.flatnonzero(~scans["subject"].duplicated()))[:_SAMPLE]
    return sample[np.stack(np.triu_indices(len(sample), k=1))]


def _is_derived(codes: np.ndarray) -> np.ndarray:
    """By column: whether a regression on the coarser ones gives it, as for a sum, a ratio or a normed score."""
    table = pd.DataFrame(codes).where(codes >= 0)
    predictors = np.ones((len(codes), 1))
    derived = np.zeros(codes.shape[1], bool)
    for column in table.max().sort_values().index:
        known = codes[:, column] >= 0
        target = codes[known, column]
        fitted = predictors[known] @ np.linalg.lstsq(predictors[known], target)[0]
        derived[column] = fitted.std() > _FOLLOWS * target.std()
        predictors = np.c_[predictors, table[column].fillna(target.mean())]
    return derived
