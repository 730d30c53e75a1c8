"""What a map is evidence for: a class, or for a regression a lower or a higher value."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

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
    targets = task.targets(pd.Series([subject.label for subject in test]))
    return [Outcome(*one[:3], [test[place] for place in one.members]) for one in task.evidence(targets)]
