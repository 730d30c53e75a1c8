"""The audit's measures for classes."""

from itertools import combinations

import numpy as np
from pandas import Series, crosstab
from pandas.api.types import is_numeric_dtype
from scipy.stats import contingency, rankdata

from alzray.tasks.audit.scores import DETERMINES_LABEL, AuditScore, AuditScores
from alzray.tasks.metrics import SMALLEST_CLASS

NOTABLE_AUC = 0.65
NOTABLE_AGE = 0.5  # standard deviations between two classes' means
NOTABLE_SHARE = 0.15  # between two classes' shares of women, or of missing values
NOTABLE_SITE = 0.3  # Cramér's V
FEW_VALUES = 10


class ClassScores(AuditScores):
    """`labels` is categorical, and `targets` tells each class from the rest."""

    def column(self, name: str, values: Series) -> AuditScore:
        auc, label = max((_lone_auc(values, target.to_numpy()), label) for label, target in self.targets.items())
        return auc, auc >= NOTABLE_AUC, f"{name} alone tells {label} from the rest with an AUC of {auc:.3f}"

    def leak(self, name: str, values: Series, score: AuditScore, in_cdr: bool) -> str:
        auc, _, tells = score
        if in_cdr:
            return f"{tells}, being a part of the CDR"
        if auc >= DETERMINES_LABEL:
            return tells
        return ""

    def age(self, ages: Series) -> AuditScore | None:
        groups = ages.groupby(self.labels, observed=True).agg(["mean", "var"]).dropna()
        pairs = combinations(groups.itertuples(), 2)
        gaps = [abs(a.mean - b.mean) / np.sqrt((a.var + b.var) / 2) for a, b in pairs if a.var + b.var]
        if not gaps:
            return None
        gap = max(gaps)
        means = ", ".join(f"{mean:.1f} in {name}" for name, mean in groups["mean"].items())
        text = f"Mean age is {means}: up to {gap:.2f} standard deviations apart."
        if gap < NOTABLE_AGE:
            return gap, False, text
        return gap, True, f"{text} A model can score by age alone; `min_age` in the cohort file may even it out."

    def sex(self, is_woman: Series) -> AuditScore:
        gap, notable, shares = self._shares(is_woman)
        return gap, notable, f"Women are {shares}."

    def site(self, sites: Series) -> AuditScore | None:
        counts = crosstab(sites, self.labels.astype(str))
        if min(counts.shape) < 2:
            return None
        strength = contingency.association(counts.to_numpy())
        text = f"Class and site, of which there are {len(counts)}, go together with Cramér's V {strength:.2f}."
        return strength, strength >= NOTABLE_SITE, text

    def missing(self, name: str, is_missing: Series) -> AuditScore:
        gap, notable, shares = self._shares(is_missing)
        return gap, notable, f"{name} is missing for {shares}. It is imputed before any model sees it."

    def _shares(self, holds: Series) -> AuditScore:
        shares = holds.astype(float).groupby(self.labels, observed=True).mean()
        gap = shares.max() - shares.min()
        listed = ", ".join(f"{share:.0%} of {name}" for name, share in shares.items())
        return gap, gap >= NOTABLE_SHARE, f"{listed}: up to {gap * 100:.0f} points apart"


class DiagnosisScores(ClassScores):
    """A diagnosis is made from cognitive scores, so in any honest table the strong ones together come close to it."""

    strong_score = 0.85


def _lone_auc(values: Series, positive: np.ndarray) -> float:
    """The best AUC that one column gives: as a number, as a set of codes, or by being missing."""
    known = values.notna().to_numpy()
    scores = [_auc(known, positive)]
    numeric = is_numeric_dtype(values)
    if numeric and min(positive[known].sum(), (~positive[known]).sum()) >= min(SMALLEST_CLASS, positive.sum()):
        scores.append(_auc(values.to_numpy()[known], positive[known]))
    if not numeric or values.nunique() <= FEW_VALUES:
        # A code that only one or two subjects have would fit their labels by chance.
        codes = values.astype(object).where(values.map(values.value_counts()) > 2, "").to_numpy()
        rates = Series(positive).groupby(codes, sort=False).transform("mean").to_numpy()
        scores.append(_auc(rates, positive))
        if known.mean() >= 0.5:
            scores.append(_auc(rates[known], positive[known]))
    return max(scores)


def _auc(scores: np.ndarray, positive: np.ndarray) -> float:
    count = positive.sum()
    if count in (0, len(positive)):
        return 0.5
    auc = (rankdata(scores)[positive].mean() - (count + 1) / 2) / (len(positive) - count)
    return float(max(auc, 1 - auc))
