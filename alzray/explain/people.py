"""The people whom a refitted model was trained on, and those held out from it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Console

from alzray.cohort.cohort import Cohort
from alzray.cohort.synthetic import synthetic_cohort
from alzray.errors import InputError
from alzray.plan.task import Task
from alzray.runs.folder import RunFolder
from alzray.steps.cohorts import load_cohort


@dataclass(frozen=True, eq=False)
class Person:
    """Someone's first scan that has a class in the task, by which they are scored."""

    subject: str
    label: str
    pixels: np.ndarray
    values: pd.DataFrame  # one row


@dataclass(frozen=True, eq=False)
class People:
    """Both are in the order of the task's classes."""

    test: list[Person]
    training_values: pd.DataFrame

    @classmethod
    def of(cls, run: RunFolder, cohort: Cohort, seed: int) -> "People":
        task, splits = run.manifest().task, run.splits()
        roles = splits[(splits["split"] == "test") & (splits["seed"] == seed)].set_index("subject")["role"]
        scans = Task.of(task.name, task.groups, cohort).people.join(roles, on="subject")
        scans = scans.sort_values("label", key=pd.Index(list(task.classes)).get_indexer, kind="stable")
        test = [
            Person(
                scan["subject"],
                scan["label"],
                cohort.pixels[scan["first_slice"] : scan["first_slice"] + scan["slices"]],
                cohort.values.loc[[row]],
            )
            for row, scan in scans[scans["role"] == "score"].iterrows()
        ]
        return cls(test, cohort.values.loc[scans.index[scans["role"] == "train"]])

    def chosen(self, subject: str | None, run: RunFolder) -> Person:
        """Unless one is named, the first of the last class, whatever the model makes of them."""
        if subject is None:
            return next(person for person in self.test if person.label == self.test[-1].label)
        for person in self.test:
            if person.subject == subject:
                return person
        raise InputError(
            f"--person {subject}: not one of the {len(self.test)} test people of {run}, who alone were held out from "
            f"the model. Name one such as {self.test[0].subject}; predictions.parquet lists them as `test`."
        )


def cohort_of(run: RunFolder, moved_to: Path | None, console: Console) -> Cohort:
    """The cohort that the run was trained on, and no other."""
    record = run.manifest().cohort
    if moved_to or (record.source and Path(record.source).exists()):
        source = str(moved_to or record.source)
        cohort = load_cohort(Path(source), console)
    elif record.dataset == "synthetic":
        source, cohort = "The built-in synthetic cohort", synthetic_cohort()
    else:
        where = f"is no longer at {record.source}" if record.source else "is not recorded in it"
        raise InputError(f"The cohort of {run} {where}. Say where it is now, with --cohort.")
    if cohort.fingerprint != record.fingerprint:
        raise InputError(
            f"{source} is not the cohort that {run} was trained on ({record.name}, {record.people} people): its "
            "people, values or images differ. Name that cohort with --cohort, or sweep this one into a new folder."
        )
    return cohort


def evenly(count: int, most: int) -> np.ndarray:
    """Positions spread over a list. Of people in the order of their classes, they keep each class's share."""
    kept = min(count, most)
    return ((np.arange(kept) + 0.5) * count / kept).astype(int)
