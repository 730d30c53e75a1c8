"""The audit of a regression: what the table gives away of the target. The test subjects are never looked at."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from alzray.cohort.cohort import Feature
from alzray.cohort.meanings import is_part_of_cdr
from alzray.cohort.names import words_of
from alzray.errors import InputError
from alzray.plan.finding import Finding
from alzray.plan.fits import Plan
from alzray.plan.target_copies import COPY, columns_that_add_up, correlation, how_it_repeats
from alzray.tasks.metrics import SMALLEST_CLASS

NOTABLE_CORRELATION = 0.3
NOTABLE_GAP = 0.5  # standard deviations of the target


def audit_regression(plan: Plan, features: Sequence[Feature]) -> list[Finding]:
    """Raises where inputs give the target away. `allow` lets in any but a copy."""
    scans = plan.development_scans
    target = scans["label"]
    name = plan.task.request.column
    allowed = plan.sweep.settings.allow
    values = plan.cohort.values.loc[scans.index, [feature.name for feature in features]]
    findings = [*_sex(scans["sex"], target, name), *_site(scans["site"], target, name)]
    if plan.age_is_an_input:
        findings[:0] = _age(scans["age"].astype(float), target, name)

    leaks = {}
    copies = []
    for feature in features:
        column = values[feature.name]
        strength = correlation(column, target)
        if tells := _gives_away(feature, column, target, name):
            findings.append(Finding.of("determines_label", feature.name, strength, True, f"{tells}, and is an input."))
            if strength >= COPY:
                copies.append(feature.name)
            if strength >= COPY or feature.name not in allowed:
                leaks[feature.name] = tells
        elif feature.cognitive:
            text = (
                f"{feature.name} correlates at {strength:.2f} with {name}. It is a cognitive score, and stays an input."
            )
            findings.append(Finding.of("cognitive", feature.name, strength, True, text))
        findings += _missing(feature.name, column, target, name)
    if leaks:
        raise _refusal(plan, "; ".join(leaks.values()), list(leaks), may_allow=not copies)

    found_already = [finding.column for finding in findings if finding.kind == "determines_label"]
    if parts := columns_that_add_up(values.drop(columns=found_already), target):
        tells = f"{name} can be worked out from {', '.join(parts)}"
        if not set(parts) <= set(allowed):
            raise _refusal(plan, tells, parts, may_allow=True)
        findings.append(Finding.of("determines_label", ", ".join(parts), 1, True, f"{tells}, which are inputs."))
    return findings


def _gives_away(feature: Feature, column: pd.Series, target: pd.Series, name: str) -> str:
    if how := how_it_repeats(column, target):
        return f"{feature.name} {how} {name}"
    if set(words_of(name)) < set(words_of(feature.name)) and words_of(name):
        return f"{feature.name} is by its name a part or a version of {name}"
    if is_part_of_cdr(feature.name):
        return f"{feature.name} is a part of the CDR"
    return ""


def _refusal(plan: Plan, tells: str, columns: Sequence[str], *, may_allow: bool) -> InputError:
    names = ", ".join(columns)
    otherwise = f" or, if it is a fair input, `allow: [{names}]`" if may_allow else ""
    return InputError(
        f"{plan.cohort.name}: {tells}. A model would only read the target off. Take it out of the cohort file's "
        f"features, or write in {plan.sweep.path} `clinical.drop: [{names}]`{otherwise}."
    )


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
