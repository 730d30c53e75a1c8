"""Which task a user's table of predictions is of."""

from collections.abc import Collection

from alzray.errors import InputError
from alzray.tasks.classification import COLUMN_PREFIX, Classification
from alzray.tasks.regression import COLUMN, Regression
from alzray.tasks.survival import RISK, Survival
from alzray.tasks.task import Task


def task_of_columns(columns: Collection[object]) -> Task:
    """The task whose predictions these columns hold."""
    classes = [name.removeprefix(COLUMN_PREFIX) for name in map(str, columns) if name.startswith(COLUMN_PREFIX)]
    if len(classes) > 1:
        return Classification.of_classes(classes)
    if COLUMN in columns:
        return Regression("")
    if RISK in columns:
        return Survival("")
    raise InputError(
        "The predictions need a column of probabilities for each class, such as p_NC and p_AD; for a "
        f"regression the column {COLUMN!r}; or for a time to an event {RISK!r}."
    )
