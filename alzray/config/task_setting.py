"""The forms of `task:`, and the settings that follow from it."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from alzray.errors import suggest

PREDICT = "predict"
WORSENS = "worsens_within_days"
MOST_DAYS = 36_500
REGRESSION_DEFAULTS = {"evaluation.metric": "mae", "training.loss": "mse"}


def _checked(task: Any) -> Any:
    """One message for each form, where a union would give them all."""
    if isinstance(task, str):
        return task
    if not isinstance(task, Mapping) or not task:
        raise ValueError(f"{task!r} is no task. Write a name such as nc_vs_ad, or `{{{PREDICT}: COLUMN}}`.")
    (key, value), *others = task.items()
    if key == PREDICT and not others:
        if not isinstance(value, str) or not value.strip():
            raise ValueError(f"`{PREDICT}` is {value!r}. Name one column of the table, as in `{PREDICT}: Age`.")
    elif key == WORSENS and not others:
        if type(value) is not int or not 0 < value <= MOST_DAYS:
            raise ValueError(f"`{WORSENS}` is {value!r}. Give a whole number from 1 to {MOST_DAYS:,}, such as 730.")
    elif lone := [name for name, members in task.items() if not _is_list_of_names(members)]:
        if {PREDICT, WORSENS} & task.keys():
            raise ValueError(f"a task is one thing, and this has {' and '.join(map(str, task))}. Keep one.")
        advice = "Write each class's members in brackets, as in `{well: [NC], ill: [AD]}`, and a number in quotes."
        if not others:
            advice = suggest(str(key), (PREDICT, WORSENS))
        raise ValueError(f"{lone[0]!r} is {task[lone[0]]!r}, which is no list of classes. {advice}")
    return task


def _is_list_of_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(name, str) for name in value)


TaskSetting = Annotated[str | dict[str, list[str] | str | int], BeforeValidator(_checked)]


def defaults_for(task: Any) -> dict[str, Any]:
    """The dotted settings whose defaults this task changes."""
    return REGRESSION_DEFAULTS if isinstance(task, Mapping) and list(task) == [PREDICT] else {}
