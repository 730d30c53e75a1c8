"""Subjects → counts, age and sex by class, from which no one's own values can be worked out."""

from collections.abc import Sequence

import pandas as pd

from alzray.runs.records import Demographics

SMALLEST_GROUP = 5  # subjects that a subgroup or a mean needs
ALL = "All"


def demographics(subjects: pd.DataFrame, classes: Sequence[str]) -> tuple[Demographics, ...]:
    """Describes each class, and last all subjects. `subjects` has `age`, `sex`, and `label`, which may be a number."""
    groups = {name: subjects[subjects["label"] == name] for name in classes}
    # Small classes stay out of the total too, or subtraction would give their values.
    large = subjects[~subjects["label"].isin([name for name, own in groups.items() if len(own) < SMALLEST_GROUP])]
    return (*(_described(name, len(own), own) for name, own in groups.items()), _described(ALL, len(subjects), large))


def _described(group: str, size: int, subjects: pd.DataFrame) -> Demographics:
    target = subjects.select_dtypes("number").get("label")
    women = subjects["sex"].dropna() == "F"
    values = pd.DataFrame({"age": subjects["age"], "women": women, "target": target}, dtype=float)
    known = values.loc[:, values.count() >= SMALLEST_GROUP]
    # The record keeps no SD of a share.
    return Demographics(group=group, subjects=size, **known.mean(), **known.std().add_suffix("_sd"))
