"""A model's preprocessing without what only one or two subjects gave it."""

from alzray.clinical.table import Column, TableTransform
from alzray.errors import InputError
from alzray.runs.manifest import FEWEST_SHARING
from alzray.runs.records import CohortRecord

WITHHELD = "(withheld"  # and a number
TRAINING_SHARE = 0.8  # the usual share of a cohort
SURELY_SEVERAL = 0.1  # a share of the scans that is more than two subjects'


def without_rare_values(table: TableTransform, cohort: CohortRecord, *, as_text: bool) -> TableTransform:
    """Withholds rare values. Predictions stay the same for every row without one.

    Args:
        table: The preprocessing.
        cohort: The run's record of its cohort.
        as_text: Whether the model reads the values as a sentence.
    """
    common = cohort.common_values
    if common is None:
        common = {column.feature.name: _common_by_share(column, cohort) for column in table.columns}
    columns = []
    for column in table.columns:
        name = column.feature.name
        shown = column
        if column.categories:
            names = {category: f"{WITHHELD} {number})" for number, category in enumerate(column.categories, 1)}
            names |= {category: category for category in common[name] if category in names}
            shown = column.model_copy(update={"categories": tuple(names.values()), "fill": names[str(column.fill)]})
        elif not any(column.scale):  # its only value may be one subject's, imputed for all others. It has no effect
            shown = column.model_copy(update={"fill": 0.0, "mean": (0,)})
        if (shown is column and name not in common) or (as_text and shown.fill != column.fill):
            raise InputError(
                f"it needs a value of {name} that may be a single subject's. Train it with `clinical.drop: [{name}]`"
            )
        columns.append(shown)
    return table.model_copy(update={"columns": tuple(columns)})


def is_withheld(category: str) -> bool:
    """Whether this stands for a rare category."""
    return category.startswith(WITHHELD)


def _common_by_share(column: Column, cohort: CohortRecord) -> tuple[str, ...]:
    """For a run folder of format 1 or 2, which knows only each category's share of the training scans."""
    if not column.categories or not any(column.scale):
        return ()
    shares = (1 - column.mean[0], column.mean[0]) if len(column.categories) == 2 else column.mean
    if cohort.scans > cohort.people and min(shares) < SURELY_SEVERAL:
        raise InputError(f"an older alzray did not count the subjects with each {column.feature.name}. Sweep again")
    counts = (round(share * TRAINING_SHARE * cohort.people) for share in shares)
    return tuple(name for name, count in zip(column.categories, counts, strict=True) if count >= FEWEST_SHARING)
