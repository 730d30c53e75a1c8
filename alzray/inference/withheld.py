"""A model's preprocessing without what only one or two subjects gave it."""

from alzray.clinical.table import TableTransform
from alzray.errors import InputError
from alzray.runs.migration import common_values_of_format_2
from alzray.runs.records import CohortRecord

WITHHELD = "(withheld"  # and a number


def without_rare_values(table: TableTransform, cohort: CohortRecord, *, as_text: bool) -> TableTransform:
    """Withholds rare values. Predictions stay the same for every row without one.

    Args:
        table: The preprocessing.
        cohort: The run's record of its cohort.
        as_text: Whether the model reads the values as a sentence.
    """
    common = cohort.common_values
    if common is None:
        common = {one.feature.name: common_values_of_format_2(one, cohort) for one in table.columns}
    columns = []
    for column in table.columns:
        name = column.feature.name
        shown = column
        if column.categories:
            names = {
                category: category if category in common[name] else f"{WITHHELD} {number})"
                for number, category in enumerate(column.categories, 1)
            }
            shown = column.model_copy(update={"categories": tuple(names.values()), "fill": names[str(column.fill)]})
        elif not any(column.scale):  # its only value may be one subject's, imputed for all others. It has no effect
            shown = column.model_copy(update={"fill": 0.0, "mean": (0,)})
        if (shown is column and name not in common) or (as_text and shown.fill != column.fill):
            raise InputError(
                f"it needs a value of {name} that may be a single subject's. Train it with `clinical.drop: [{name}]`"
            )
        columns.append(shown)
    return table.model_copy(update={"columns": tuple(columns)})
