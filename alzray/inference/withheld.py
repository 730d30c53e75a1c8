"""A model's preprocessing without what only one or two training subjects gave it."""

from alzray.clinical.table import Column, TableTransform
from alzray.errors import InputError
from alzray.report.results import SMALLEST_SHOWN

WITHHELD = "(withheld {})"


def without_rare_values(table: TableTransform, subjects: int, *, as_text: bool) -> TableTransform:
    """Predictions stay the same for every row without such a value.

    Args:
        table: The preprocessing.
        subjects: How many it was fitted on.
        as_text: Whether the model reads the values as a sentence.
    """
    columns = []
    for column in table.columns:
        if any(column.scale):
            columns.append(_without_rare_categories(column, subjects))
        elif as_text:
            name = column.feature.name
            raise InputError(
                f"its sentences hold the only value of {name} in training, which may be a single subject's. "
                f"Train it with `clinical.drop: [{name}]`"
            )
        else:  # its only value may be one subject's, imputed for all others. It has no effect
            categories = (WITHHELD.format(1),) if column.categories else ()
            columns.append(
                Column(
                    feature=column.feature, fill=categories[0] if categories else 0, categories=categories, scale=(0,)
                )
            )
    return table.model_copy(update={"columns": tuple(columns)})


def is_withheld(category: str) -> bool:
    return category.startswith(WITHHELD.partition("{")[0])


def _without_rare_categories(column: Column, subjects: int) -> Column:
    if not column.categories:
        return column
    shares = (1 - column.mean[0], column.mean[0]) if len(column.categories) == 2 else column.mean
    names = {}
    for number, (name, share) in enumerate(zip(column.categories, shares, strict=True), 1):
        names[name] = WITHHELD.format(number) if round(share * subjects) < SMALLEST_SHOWN else name
    return column.model_copy(update={"categories": tuple(names.values()), "fill": names[str(column.fill)]})
