"""Another cohort's columns under the names that a model was trained with."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from alzray.clinical.table import Column
from alzray.cohort.cohort import Cohort, Feature
from alzray.errors import InputError
from alzray.plan.fits import AGE

MANY = 10
FAR_FOR_MANY, FAR_FOR_FEW = 4, 10  # training standard deviations


def matched_values(
    features: Sequence[Feature], cohort: Cohort, impute: Sequence[str], how_to_impute: str
) -> pd.DataFrame:
    """`how_to_impute` is the option that lists `impute`, with {} for the names."""
    columns, problems = {}, {}
    for feature in features:
        same_name = [other for other in cohort.features if other.name.casefold() == feature.name.casefold()]
        twin = next(iter(same_name or [other for other in cohort.features if other.meaning == feature.meaning]), None)
        if feature.name in impute:
            columns[feature.name] = pd.Series(np.nan, index=cohort.scans.index)
        elif feature == AGE and cohort.scans["age"].notna().any():
            columns[feature.name] = cohort.scans["age"].astype(float)
        elif twin is None or cohort.values[twin.name].isna().all():
            problems[feature.name] = f"has no {feature.name}"
        elif twin.kind != feature.kind or (twin.unit and feature.unit and twin.unit != feature.unit):
            theirs, ours = (f.unit or f.kind for f in (twin, feature))
            problems[feature.name] = f"has {twin.name} as {theirs}, where the model learnt {feature.name} as {ours}"
        else:
            columns[feature.name] = cohort.values[twin.name]
    if problems:
        names = ",".join(dict.fromkeys([*impute, *problems]))
        raise InputError(
            f"{cohort.name} {', and '.join(problems.values())}. Convert or add the column in its table; or treat it as "
            f"missing there, with {how_to_impute.format(names)}; or train without it, with `clinical.drop`."
        )
    return pd.DataFrame(columns, index=cohort.scans.index)


def refuse_other_scales(trained: Sequence[Column], values: pd.DataFrame, cohort: str, how_to_impute: str) -> None:
    """Most tables state no units, but values far from all that training saw give them away."""
    for column in trained:
        name, known = column.feature.name, values[column.feature.name].dropna()
        if known.empty or not any(column.scale):
            continue
        if column.categories:
            strange = sorted(set(known.astype(str)) - set(column.categories))
            if known.astype(str).isin(strange).mean() <= 0.5:
                continue
            problem = (
                f"codes {name} as {', '.join(strange[:5])}, where the model learnt {', '.join(column.categories[:5])}"
            )
        else:
            # One person can be far out by illness alone; the middle of many cannot.
            limit = FAR_FOR_MANY if len(known) >= MANY else FAR_FOR_FEW
            if abs(known.median() - column.mean[0]) <= limit * column.scale[0]:
                continue
            problem = (
                f"has {name} around {known.median():.4g}, where the model learnt {column.mean[0]:.4g} ± "
                f"{column.scale[0]:.2g}: other units, it seems"
            )
        raise InputError(
            f"{cohort} {problem}. Convert the column in its table, or treat it as missing with "
            f"{how_to_impute.format(name)}."
        )
