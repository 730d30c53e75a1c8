"""A model's preprocessing without what only one or two subjects gave it."""

from alzray.clinical.table import Column, TableTransform
from alzray.errors import InputError

WITHHELD = "(withheld {})"


def without_rare_values(
    table: TableTransform, common: dict[str, tuple[str, ...]] | None, *, as_text: bool
) -> TableTransform:
    """Withhold rare values. Predictions stay the same for every row without one.

    Args:
        table: The preprocessing.
        common: The run's `CohortRecord.common_values`.
        as_text: Whether the model reads the values as a sentence.
    """
    if common is None:
        if any(column.categories and column.feature.meaning != "sex" for column in table.columns):
            raise InputError("an older alzray did not count the subjects in each category. Run the sweep again")
        common = {column.feature.name: column.categories for column in table.columns}
    columns = []
    for column in table.columns:
        name = column.feature.name
        shown = column
        if column.categories:
            shown = _without_rare_categories(column, common[name])
        elif not any(column.scale):  # its only value may be one subject's, imputed for all others. It has no effect
            shown = column.model_copy(update={"fill": 0, "mean": (0,)})
        if (shown is column and name not in common) or (as_text and shown.fill != column.fill):
            raise InputError(
                f"it needs a value of {name} that may be a single subject's. Train it with `clinical.drop: [{name}]`"
            )
        columns.append(shown)
    return table.model_copy(update={"columns": tuple(columns)})


def is_withheld(category: str) -> bool:
    return category.startswith(WITHHELD.partition("{")[0])


def _without_rare_categories(column: Column, common: tuple[str, ...]) -> Column:
    names = {}
    for number, name in enumerate(column.categories, 1):
        names[name] = name if name in common else WITHHELD.format(number)
    return column.model_copy(update={"categories": tuple(names.values()), "fill": names[str(column.fill)]})
