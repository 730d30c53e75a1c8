"""Settings that one kind of task takes and another cannot."""

import numpy as np
import pandas as pd

from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.tasks.task import Task


def check_folds_suit(metric: str, task: Task, held_out: pd.DataFrame, counted: list[int]) -> None:
    """Refuses folds of which none has a score. `held_out` has each subject's label and `fold`."""
    targets = task.targets(held_out)
    anything = np.ones((len(targets), len(task.columns)))  # the labels alone decide whether a fold has a score
    scores, _ = task.score_fits(metric, held_out["fold"].to_numpy(), targets, anything, counted)
    if np.isnan(scores).all():
        most = np.bincount(task.class_indices(targets))[counted].min() // task.fewest_in_fold
        raise InputError(
            f"each fold's subjects are too few or too alike for {metric}. Set evaluation.folds to {most} or fewer, "
            "without evaluation.by_site."
        )


def check_recipe_suits(recipe: Recipe, task: Task) -> None:
    """Refuses a loss, or an option of it, that the task lacks."""
    training = recipe.training
    if "training.loss" in recipe.effective() and not training.own_loss and training.loss not in task.losses:
        raise InputError(
            f"training.loss is {training.loss}, and the task {task.name} takes {' or '.join(task.losses)}."
        )
    for setting, is_set in (
        ("class_weights", training.class_weights != "none"),
        ("label_smoothing", training.label_smoothing),
    ):
        if is_set and setting not in task.options:
            raise InputError(f"training.{setting} needs classes, and the task {task.name} has none. Remove it.")
