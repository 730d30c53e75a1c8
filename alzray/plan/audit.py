"""What the table gives away before any training. The test subjects are never looked at."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from scipy.stats.contingency import association

from alzray.cohort.cohort import Feature
from alzray.cohort.later_columns import sounds_like_later_visits
from alzray.cohort.meanings import CDR, is_part_of_cdr
from alzray.errors import InputError
from alzray.plan.finding import Finding
from alzray.plan.fits import Plan
from alzray.plan.regression_audit import audit_regression
from alzray.plan.target_copies import NEAR_COPY, correlation
from alzray.tasks.metrics import SMALLEST_CLASS, small_classes

DETERMINES_LABEL = 0.99
NOTABLE_AGE = 0.5  # standard deviations between two classes' means
NOTABLE_SHARE = 0.15  # between two classes' shares of women, or of missing values
NOTABLE_SITE = 0.3  # Cramér's V
FEW_VALUES = 10


def audit(plan: Plan, features: Iterable[Feature]) -> list[Finding]:
    """Raises where an input all but determines the label and the user has not allowed it."""
    if not plan.task.classes:
        return audit_regression(plan, list(features))
    scans = plan.development_scans
    small = small_classes(plan.class_sizes)
    development = scans[~scans["label"].isin(small)]
    labels = development["label"].astype(pd.CategoricalDtype(plan.task.classes)).cat.remove_unused_categories()
    findings = [
        *_age(development["age"].astype(float), labels),
        *_sex(development["sex"], labels),
        *_site(development["site"], labels),
    ]
    leaks = []
    for feature in features:
        values = plan.cohort.values.loc[development.index, feature.name]
        auc, label = max((lone_auc(values, (labels == name).to_numpy()), name) for name in labels.cat.categories)
        tells = f"{feature.name} alone tells {label} from the rest with an AUC of {auc:.3f}"
        of_cdr = is_part_of_cdr(feature.name) and plan.sweep.settings.protocol == "strict"
        is_rating = feature.meaning == CDR.meaning or is_part_of_cdr(feature.name)
        if is_later := _later_evidence(plan, feature.name, values):
            findings.append(Finding.of("determines_label", feature.name, auc, True, f"{is_later}, and is an input."))
            if feature.name not in plan.sweep.settings.allow:
                leaks.append((feature.name, is_later))
        elif is_rating and plan.task.request.follow_up:
            text = f"{tells}. It is the rating at the first visit, which precedes the label, and stays an input."
            findings.append(Finding.of("cognitive", feature.name, auc, True, text))
        elif auc >= DETERMINES_LABEL or of_cdr:
            if of_cdr:
                tells += ", being a part of the CDR"
            findings.append(Finding.of("determines_label", feature.name, auc, True, f"{tells}, and is an input."))
            if not feature.defines_label and feature.name not in plan.sweep.settings.allow:
                leaks.append((feature.name, tells))
        elif feature.cognitive:
            text = f"{tells}. It is a cognitive score, and stays an input."
            findings.append(Finding.of("cognitive", feature.name, auc, True, text))
        findings += _missing(feature.name, values, labels)
    if leaks:
        names = ", ".join(name for name, _ in leaks)
        harm = "That all but determines the label, so a model would only read it off."
        if plan.task.request.follow_up:
            harm = "A model would read off it what was not yet known at the first scan."
        raise InputError(
            f"{plan.cohort.name}: {'; '.join(tells for _, tells in leaks)}. {harm} Take it out of the cohort file's "
            f"features, or write in {plan.sweep.path} either `clinical.drop: [{names}]` or, if it is a fair input, "
            f"`allow: [{names}]`."
        )
    return findings


def _later_evidence(plan: Plan, name: str, values: pd.Series) -> str:
    """For progression: why a column of the first visit seems to have been filled in from the later ones."""
    if plan.cohort.follow_up is None:
        return ""
    later = plan.cohort.follow_up.loc[values.index]
    for column, what in (("visits", "number of later visits"), ("last_day", "length of the follow-up")):
        if (strength := correlation(values, later[column])) >= NEAR_COPY:
            return f"{name} correlates at {strength:.3f} with the {what}"
    return f"{name} is by its name from later visits" if sounds_like_later_visits(name) else ""


def lone_auc(values: pd.Series, positive: np.ndarray) -> float:
    """The best AUC that one column gives: as a number, as a set of codes, or by being missing."""
    known = values.notna().to_numpy()
    scores = [_auc(known, positive)]
    numeric = pd.api.types.is_numeric_dtype(values)
    if numeric and min(positive[known].sum(), (~positive[known]).sum()) >= min(SMALLEST_CLASS, positive.sum()):
        scores.append(_auc(values.to_numpy()[known], positive[known]))
    if not numeric or values.nunique() <= FEW_VALUES:
        # A code that only one or two subjects have would fit their labels by chance.
        codes = values.astype(object).where(values.map(values.value_counts()) > 2, "").to_numpy()
        rates = pd.Series(positive).groupby(codes, sort=False).transform("mean").to_numpy()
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


def _age(age: pd.Series, labels: pd.Series) -> Iterator[Finding]:
    groups = age.groupby(labels, observed=True).agg(["mean", "var"]).dropna()
    pairs = combinations(groups.itertuples(index=False), 2)
    if gaps := [abs(a.mean - b.mean) / np.sqrt((a.var + b.var) / 2) for a, b in pairs if a.var + b.var]:
        means = ", ".join(f"{mean:.1f} in {name}" for name, mean in groups["mean"].items())
        notable = max(gaps) >= NOTABLE_AGE
        advice = " A model can score by age alone; `min_age` in the cohort file may even it out." if notable else ""
        text = f"Mean age is {means}: up to {max(gaps):.2f} standard deviations apart.{advice}"
        yield Finding.of("age", "age", max(gaps), notable, text)


def _sex(sex: pd.Series, labels: pd.Series) -> Iterator[Finding]:
    known = sex.notna()
    if known.any():
        gap, shares = _shares(sex[known] == "F", labels[known])
        yield Finding.of("sex", "sex", gap, gap >= NOTABLE_SHARE, f"Women are {shares}.")


def _site(site: pd.Series, labels: pd.Series) -> Iterator[Finding]:
    counts = pd.crosstab(site, labels.astype(str))
    if min(counts.shape, default=0) > 1:
        strength = association(counts.to_numpy())
        notable = strength >= NOTABLE_SITE
        advice = " A model can score by scanner; evaluation.by_site tests that." if notable else ""
        text = f"Class and site, of which there are {len(counts)}, go together with Cramér's V {strength:.2f}.{advice}"
        yield Finding.of("site", "site", strength, notable, text)


def _missing(name: str, values: pd.Series, labels: pd.Series) -> Iterator[Finding]:
    if values.isna().any():
        gap, shares = _shares(values.isna(), labels)
        text = f"{name} is missing for {shares}. It is imputed before any model sees it."
        yield Finding.of("missing", name, gap, gap >= NOTABLE_SHARE, text)


def _shares(holds: pd.Series, labels: pd.Series) -> tuple[float, str]:
    shares = holds.astype(float).groupby(labels, observed=True).mean()
    gap = float(shares.max() - shares.min())
    listed = ", ".join(f"{share:.0%} of {name}" for name, share in shares.items())
    return gap, f"{listed}: up to {gap * 100:.0f} points apart"
