"""Subjects → counts, age and sex by class, from which no one's own values can be worked out."""

from collections.abc import Sequence

import pandas as pd

from alzray.runs.records import Demographics

SMALLEST_GROUP = 5  # subjects that a subgroup or a mean needs
ALL = "All"


def demographics(subjects: pd.DataFrame, classes: Sequence[str]) -> tuple[Demographics, ...]:
    """Of each class, and last of all subjects. `subjects` has `age`, `sex`, and `label`, which may be a number."""
    groups = {name: subjects[subjects["label"] == name] for name in classes}
    # Small classes stay out of the total too, or subtraction would give their values.
    large = subjects[~subjects["label"].isin([name for name, own in groups.items() if len(own) < SMALLEST_GROUP])]
    return (*(_described(name, len(own), own) for name, own in groups.items()), _described(ALL, len(subjects), large))


def _described(group: str, size: int, subjects: pd.DataFrame) -> Demographics:
    age, age_sd = _mean_and_sd(subjects["age"])
    sexes = subjects["sex"].dropna()
    women = float((sexes == "F").mean()) if len(sexes) >= SMALLEST_GROUP else None
    target, target_sd = _mean_and_sd(subjects.select_dtypes("number").get("label", pd.Series()))
    return Demographics(
        group=group, subjects=size, age=age, age_sd=age_sd, women=women, target=target, target_sd=target_sd
    )


def _mean_and_sd(values: pd.Series) -> tuple[float, float] | tuple[None, None]:
    known = values.dropna().astype(float)
    return (float(known.mean()), float(known.std())) if len(known) >= SMALLEST_GROUP else (None, None)
