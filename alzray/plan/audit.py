"""What the inputs give away before any training. The test subjects are never looked at."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from scipy.stats.contingency import association

from alzray.cohort.cohort import IMAGE_COLUMNS, Feature
from alzray.cohort.images.forms import image_forms
from alzray.cohort.later_columns import sounds_like_later_visits
from alzray.cohort.meanings import CDR, is_part_of_cdr
from alzray.errors import InputError
from alzray.plan.finding import Finding
from alzray.plan.fits import Plan
from alzray.plan.joint_model import DETERMINES_LABEL, determining_columns
from alzray.plan.regression_audit import regression_findings
from alzray.plan.target_copies import COPY, NEAR_COPY, correlation
from alzray.tasks.metrics import SMALLEST_CLASS, small_classes

STRONG_SCORE = 0.85  # an AUC
NOTABLE_AUC = 0.65
NOTABLE_AGE = 0.5  # standard deviations between two classes' means
NOTABLE_SHARE = 0.15  # between two classes' shares of women, or of missing values
NOTABLE_SITE = 0.3  # Cramér's V
FEW_VALUES = 10


def audit(plan: Plan, features: Iterable[Feature]) -> list[Finding]:
    """Raises where inputs, alone or together, all but determine the label. `allow` lets in any but a target's copy."""
    scans = plan.development_scans
    scans = scans[~scans["label"].isin(small_classes(plan.class_sizes))]
    inputs = {feature.name: feature for feature in features}
    values = plan.cohort.values.loc[scans.index, list(inputs)]
    if any(variant.recipe.uses_images for variant in plan.sweep.variants.values()):
        values = values.assign(**image_forms(scans, plan.cohort.image_files))
    columns = [inputs.get(name, Feature(name, name)) for name in values]
    if plan.task.classes:
        targets = dict(pd.get_dummies(scans["label"]).items())
        findings = list(_class_findings(plan, scans, columns, values, targets))
    else:
        targets = {plan.task.request.column: scans["label"]}
        findings = list(regression_findings(plan, columns, values))

    # Under `protocol: paper`, the rating is meant to be an input.
    allowed = {*plan.sweep.settings.allow, *(feature.name for feature in columns if feature.defines_label)}
    alone = {found.column: found for found in findings if found.kind == "determines_label"}
    copies = {name for name in alone if alone[name].size >= COPY and not plan.task.classes}
    if leaks := [name for name in alone if name in copies or name not in allowed]:
        raise _refusal(plan, " ".join(alone[name].text for name in leaks), leaks, may_allow=not copies)

    # A diagnosis is made from cognitive scores, so in any honest table the strong ones together come close to it.
    strong = DETERMINES_LABEL
    if plan.task.classes and not plan.task.request.follow_up:
        strong = STRONG_SCORE
    scores = [found.column for found in findings if found.kind == "cognitive" and found.size >= strong]
    values = values.drop(columns=[*alone, *scores])
    for label, target in targets.items():
        while leaks := determining_columns(values, target):
            text = f"The label {label!r} can be worked out from {', '.join(leaks)}, which are inputs."
            if not allowed.issuperset(leaks):
                raise _refusal(plan, text, leaks)
            findings.append(Finding.of("determines_label", ", ".join(leaks), 1, True, text))
            values = values.drop(columns=leaks)  # or they would hide another leak
    return findings


def _refusal(plan: Plan, tells: str, columns: list[str], *, may_allow: bool = True) -> InputError:
    text = f"{plan.cohort.name}: {tells} A model would only read the label off."
    features = [name for name in columns if name not in IMAGE_COLUMNS]
    if features:
        text += (
            " Take what comes from the label, or from later visits, out of the cohort file's features, or write in "
            f"{plan.sweep.path} `clinical.drop: [{', '.join(features)}]`."
        )
    if features != columns:
        text += " Give all scans as many slices, of one size and format; the cohort file's `files` chooses among them."
    if may_allow:
        text += f" For fair inputs, write `allow: [{', '.join(columns)}]` in the sweep file."
    return InputError(text)


def _class_findings(
    plan: Plan, scans: pd.DataFrame, features: list[Feature], values: pd.DataFrame, targets: dict[str, pd.Series]
) -> Iterator[Finding]:
    labels = scans["label"].astype(pd.CategoricalDtype(plan.task.classes)).cat.remove_unused_categories()
    yield from _age(scans["age"].astype(float), labels)
    yield from _sex(scans["sex"], labels)
    yield from _site(scans["site"], labels)
    for feature in features:
        name = feature.name
        auc, label = max((lone_auc(values[name], target.to_numpy()), label) for label, target in targets.items())
        tells = f"{name} alone tells {label} from the rest with an AUC of {auc:.3f}"
        if is_later := _later_evidence(plan, name, values[name]):
            yield Finding.of("determines_label", name, auc, True, f"{is_later}, and is an input.")
        elif (feature.meaning == CDR.meaning or is_part_of_cdr(name)) and plan.task.request.follow_up:
            text = f"{tells}. It is the rating at the first visit, which precedes the label, and stays an input."
            yield Finding.of("cognitive", name, auc, True, text)
        elif is_part_of_cdr(name) and plan.sweep.settings.protocol == "strict":
            yield Finding.of("determines_label", name, auc, True, f"{tells}, being a part of the CDR, and is an input.")
        elif auc >= DETERMINES_LABEL:
            yield Finding.of("determines_label", name, auc, True, f"{tells}, and is an input.")
        elif feature.cognitive:
            yield Finding.of("cognitive", name, auc, True, f"{tells}. It is a cognitive score, and stays an input.")
        elif name in IMAGE_COLUMNS:
            yield Finding.of("images", name, auc, auc >= NOTABLE_AUC, f"{tells}.")
        yield from _missing(name, values[name], labels)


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
