"""A task: which scans take part, and under which class."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from alzray.cohort.cohort import Cohort
from alzray.errors import InputError, suggest

SMALLEST_CLASS = 5
TASKS = {
    "three_class": {"NC": ["NC"], "MCI": ["MCI"], "AD": ["AD"]},
    "nc_vs_ad": {"NC": ["NC"], "AD": ["AD"]},
    "nc_vs_impaired": {"NC": ["NC"], "impaired": ["MCI", "AD"]},
    "four_stage": {stage: [stage] for stage in ("none", "very_mild", "mild", "moderate")},
}


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    groups: dict[str, list[str]]  # each class, and the diagnoses or stages in it
    scans: pd.DataFrame  # the cohort's rows that have a class, with `label`
    empty: tuple[str, ...] = ()  # classes that were asked for, and that nobody is in

    @classmethod
    def of(cls, name: str, groups: dict[str, list[str]], cohort: Cohort) -> "Task":
        return cls(name, groups, _labelled(cohort, groups))

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.groups)

    @cached_property
    def people(self) -> pd.DataFrame:
        """Each person's first usable scan, by which they are stratified and scored."""
        return self.scans.drop_duplicates("subject")

    @cached_property
    def counts(self) -> dict[str, int]:
        return {name: int((self.people["label"] == name).sum()) for name in self.classes}

    @property
    def small(self) -> tuple[str, ...]:
        return tuple(name for name, count in self.counts.items() if count < SMALLEST_CLASS)


def make_task(wanted: str | dict[str, list[str]], cohort: Cohort, origin: str) -> Task:
    known = [*cohort.classes, *cohort.stages]
    if isinstance(wanted, str):
        if wanted not in TASKS:
            raise InputError(f"{origin}: unknown task {wanted!r}. {suggest(wanted, TASKS)}")
        name, groups = wanted, TASKS[wanted]
    else:
        name, groups = "_vs_".join(wanted), wanted
        members = [member for group in groups.values() for member in group]
        for member in members:
            if member not in known:
                raise InputError(
                    f"{origin}: the task names {member!r}, a class that the cohort lacks. {suggest(member, known)}"
                )
            if members.count(member) > 1:
                raise InputError(f"{origin}: the task puts {member!r} in two classes. Keep it in one.")
        if not (set(members) <= set(cohort.classes) or set(members) <= set(cohort.stages)):
            raise InputError(f"{origin}: the task mixes diagnoses and stages, which overlap. Group one kind.")

    scans = _labelled(cohort, groups)
    empty = tuple(label for label in groups if not (scans["label"] == label).any())
    task = Task(name, {label: group for label, group in groups.items() if label not in empty}, scans, empty)
    if len(task.classes) - len(task.small) < 2:
        found = ", ".join(f"{label} has {task.counts.get(label, 0)}" for label in groups)
        raise InputError(
            f"{origin}: the task {name} needs two classes of at least {SMALLEST_CLASS} people, but in {cohort.name} "
            f"{found}. Choose another task, or group the cohort's classes ({', '.join(known)}) yourself, as in "
            f"`task: {{a: [{known[0]}], b: [{known[-1]}]}}`."
        )
    return task


def _labelled(cohort: Cohort, groups: dict[str, list[str]]) -> pd.DataFrame:
    class_of = {member: label for label, group in groups.items() for member in group}
    column = "diagnosis" if class_of.keys() & set(cohort.classes) else "stage"
    scans = cohort.scans.assign(label=cohort.scans[column].astype(object).map(class_of))
    return scans[scans["label"].notna()]
