"""The audit of a regression: what each input gives away of the target. The test subjects are never looked at."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from alzray.cohort.cohort import IMAGE_COLUMNS, Feature
from alzray.cohort.meanings import is_part_of_cdr
from alzray.cohort.names import words_of
from alzray.plan.finding import Finding
from alzray.plan.fits import Plan
from alzray.plan.target_copies import correlation, how_it_repeats
from alzray.tasks.metrics import SMALLEST_CLASS

NOTABLE_CORRELATION = 0.3
NOTABLE_GAP = 0.5  # standard deviations of the target


def regression_findings(plan: Plan, features: Sequence[Feature], values: pd.DataFrame) -> Iterator[Finding]:
    scans = plan.development_scans
    target = scans["label"]
    name = plan.task.request.column
    if plan.age_is_an_input:
        yield from _age(scans["age"].astype(float), target, name)
    yield from _sex(scans["sex"], target, name)
    yield from _site(scans["site"], target, name)
    for feature in features:
        column = values[feature.name]
        strength = correlation(column, target)
        text = f"{feature.name} correlates at {strength:.2f} with {name}."
        if tells := _gives_away(feature, column, target, name):
            yield Finding.of("determines_label", feature.name, strength, True, f"{tells}, and is an input.")
        elif feature.cognitive:
            text += " It is a cognitive score, and stays an input."
            yield Finding.of("cognitive", feature.name, strength, True, text)
        elif feature.name in IMAGE_COLUMNS:
            yield Finding.of("images", feature.name, strength, strength >= NOTABLE_CORRELATION, text)
        yield from _missing(feature.name, column, target, name)


def _gives_away(feature: Feature, column: pd.Series, target: pd.Series, name: str) -> str:
    if how := how_it_repeats(column, target):
        return f"{feature.name} {how} {name}"
    if set(words_of(name)) < set(words_of(feature.name)) and words_of(name) and feature.name not in IMAGE_COLUMNS:
        return f"{feature.name} is by its name a part or a version of {name}"
    if is_part_of_cdr(feature.name):
        return f"{feature.name} is a part of the CDR"
    return ""


def _age(age: pd.Series, target: pd.Series, name: str) -> Iterator[Finding]:
    if strength := correlation(age, target):
        notable = strength >= NOTABLE_CORRELATION
        advice = " A model can score by age alone, which the age baseline shows." if notable else ""
        yield Finding.of("age", "age", strength, notable, f"Age correlates at {strength:.2f} with {name}.{advice}")


def _sex(sex: pd.Series, target: pd.Series, name: str) -> Iterator[Finding]:
    known = sex.notna()
    if (gap := _gap(sex[known] == "F", target[known])) is not None:
        text = f"The mean {name} of women and of men is {gap:.2f} standard deviations apart."
        yield Finding.of("sex", "sex", gap, gap >= NOTABLE_GAP, text)


def _site(site: pd.Series, target: pd.Series, name: str) -> Iterator[Finding]:
    known = target[site.notna()]
    sites = site.nunique()
    if 1 < sites < len(known) and known.var():
        within = np.square(known - known.groupby(site).transform("mean")).sum() / (len(known) - sites)
        share = max(0.0, float(1 - within / known.var()))
        notable = share >= NOTABLE_CORRELATION**2
        advice = " A model can score by scanner; evaluation.by_site tests that." if notable else ""
        text = f"The site, of which there are {sites}, explains {share:.0%} of the variance of {name}.{advice}"
        yield Finding.of("site", "site", share, notable, text)


def _missing(column: str, values: pd.Series, target: pd.Series, name: str) -> Iterator[Finding]:
    if values.isna().any():
        gap = _gap(values.isna(), target)
        apart = "" if gap is None else f", whose mean {name} is {gap:.2f} standard deviations from the others'"
        text = f"{column} is missing for {values.isna().mean():.0%} of the subjects{apart}. It is imputed."
        yield Finding.of("missing", column, gap or 0, (gap or 0) >= NOTABLE_GAP, text)


def _gap(holds: pd.Series, target: pd.Series) -> float | None:
    """None for a group so small that its mean would tell of single subjects."""
    if min(holds.sum(), (~holds).sum()) < SMALLEST_CLASS or not target.std():
        return None
    return float(abs(target[holds].mean() - target[~holds].mean()) / target.std())
