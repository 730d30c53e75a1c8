"""`task:` in the sweep file. Each kind of task checks its own form of it, and has its own defaults."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from alzray.tasks.task import kind_of, label_request


def _checked(setting: Any) -> Any:
    label_request(setting)
    return setting


TaskSetting = Annotated[str | dict[str, Any], BeforeValidator(_checked)]


def defaults_for(setting: Any) -> dict[str, str]:
    """The dotted settings whose defaults depend on the task."""
    kind = kind_of(setting)
    return {"evaluation.metric": kind.main_metrics[0], "training.loss": kind.losses[0]}
