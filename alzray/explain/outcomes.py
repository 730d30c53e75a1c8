"""What a map is evidence for: a class, or for a regression a lower or a higher value."""

from dataclasses import dataclass

import numpy as np

from alzray.explain.subjects import RefitSubjects, ScoredSubject
from alzray.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Outcome:
    name: str  # to follow "evidence for"
    direction: np.ndarray  # the weight of each of the model's outputs
    group: str  # what its subjects are called
    subjects: list[ScoredSubject]  # the test subjects who have it


def outcomes_of(task: Task, subjects: RefitSubjects) -> list[Outcome]:
    test = subjects.test
    if not task.classes:
        half = len(test) // 2
        return [
            Outcome(f"a lower {task.description}", -np.ones(1), "Lower half", test[:half]),
            Outcome(f"a higher {task.description}", np.ones(1), "Upper half", test[half:]),
        ]
    # What raises every logit alike changes no probability, so it is evidence for nothing.
    directions = np.eye(task.outputs) - 1 / task.outputs
    return [
        Outcome(name, direction, name, [subject for subject in test if subject.label == name])
        for name, direction in zip(task.classes, directions, strict=True)
    ]
