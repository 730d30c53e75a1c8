"""The audit's measures for a label that is a number."""

import numpy as np
from pandas import Series
from pandas.api.types import is_numeric_dtype
from scipy.stats import chatterjeexi

from alzray.cohort.cohort import IMAGE_COLUMNS
from alzray.cohort.names import words_of
from alzray.tasks.audit.scores import AuditScore, AuditScores
from alzray.tasks.metrics import SMALLEST_CLASS

NOTABLE_CORRELATION = 0.3
NOTABLE_GAP = 0.5  # standard deviations of the label
NEAR_COPY = 0.95  # a correlation
FUNCTION_OF = 0.8  # Chatterjee's ξ, which two normal columns reach at a correlation of 0.98
FEWEST_SUBJECTS = 8
SUBJECTS_PER_LEVEL = 3


class NumberScores(AuditScores):
    """`labels` is named after its column, and is the only target."""

    copy_score = 0.999

    def column(self, name: str, values: Series) -> AuditScore:
        strength = correlation(values, self.labels)
        return strength, strength >= NOTABLE_CORRELATION, f"{name} correlates at {strength:.2f} with {self.labels.name}"

    def leak(self, name: str, values: Series, score: AuditScore, in_cdr: bool) -> str:
        target = str(self.labels.name)
        if how := self.repeats_label(values):
            return f"{name} {how} {target}"
        if set() < set(words_of(target)) < set(words_of(name)) and name not in IMAGE_COLUMNS:
            return f"{name} is by its name a part or a version of {target}"
        return f"{name} is a part of the CDR" if in_cdr else ""

    def repeats_label(self, values: Series) -> str:
        strength = correlation(values, self.labels)
        if strength >= NEAR_COPY:
            return f"correlates at {strength:.3f} with"
        column, labels = _known(values, self.labels)
        if not len(labels):
            return ""
        # A code such as 999 in a few rows would hide a copy from a correlation.
        equal = np.isclose(column, labels).mean()
        by_chance = Series(labels).value_counts(normalize=True).max()
        if equal >= (1 + by_chance) / 2:
            return f"is for {equal:.0%} of the subjects equal to"
        order = np.random.default_rng(0).permutation(len(labels))  # equal labels must stand in no telling order
        if chatterjeexi(labels[order], column[order]).statistic >= FUNCTION_OF:
            return "follows, as a band or a formula would, from"
        return ""

    def age(self, ages: Series) -> AuditScore | None:
        strength, notable, text = self.column("Age", ages)
        if not strength:
            return None
        if notable:
            text += ". A model can score by age alone, which the age baseline shows"
        return strength, notable, f"{text}."

    def sex(self, is_woman: Series) -> AuditScore | None:
        gap = self._gap(is_woman)
        if gap is None:
            return None
        text = f"The mean {self.labels.name} of women and of men is {gap:.2f} standard deviations apart."
        return gap, gap >= NOTABLE_GAP, text

    def site(self, sites: Series) -> AuditScore | None:
        known = self.labels[sites.notna()]
        count = sites.nunique()
        if not (1 < count < len(known) and known.var()):
            return None
        within = np.square(known - known.groupby(sites).transform("mean")).sum() / (len(known) - count)
        share = max(0.0, 1 - within / known.var())
        text = f"The site, of which there are {count}, explains {share:.0%} of the variance of {known.name}."
        return share, share >= NOTABLE_CORRELATION**2, text

    def missing(self, name: str, is_missing: Series) -> AuditScore:
        text = f"{name} is missing for {is_missing.mean():.0%} of the subjects"
        gap = self._gap(is_missing)
        if gap is None:
            return 0, False, f"{text}. It is imputed."
        apart = f"whose mean {self.labels.name} is {gap:.2f} standard deviations from the others'"
        return gap, gap >= NOTABLE_GAP, f"{text}, {apart}. It is imputed."

    def _gap(self, holds: Series) -> float | None:
        """The gap between two groups' mean labels. None for a group so small that it would tell of single subjects."""
        labels = self.labels[holds.index]
        if min(holds.sum(), (~holds).sum()) < SMALLEST_CLASS or not labels.std():
            return None
        return abs(labels[holds].mean() - labels[~holds].mean()) / labels.std()


def correlation(values: Series, target: Series) -> float:
    """The larger of Pearson's and Spearman's, without its sign. 0 where too little is known or varies."""
    column, labels = map(Series, _known(values, target))
    if labels.empty:
        return 0.0
    return max(abs(column.corr(labels)), abs(column.rank().corr(labels.rank())))


def _known(values: Series, target: Series) -> np.ndarray:
    """The two as numbers, where the first is known. There are none if they are too few or do not vary."""
    if not is_numeric_dtype(values):
        # A category becomes its subjects' mean target. One that few have would fit their targets by chance.
        common = values.where(values.map(values.value_counts()) >= SUBJECTS_PER_LEVEL)
        values = common.map(target.groupby(common).mean())
    both = np.array([values, target], float)[:, values.notna()]
    if both.shape[1] < FEWEST_SUBJECTS or not np.ptp(both, axis=1).all():
        return both[:, :0]
    return both
