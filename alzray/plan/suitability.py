"""Settings that one kind of task takes and another cannot."""

import numpy as np
import pandas as pd

from alzray.config.recipe import Recipe
from alzray.config.sweep import CONSTANT_BASELINES, Sweep
from alzray.errors import InputError
from alzray.tasks.task import Task


def check_sweep_suits(sweep: Sweep, task: Task) -> None:
    """Refuses a metric, a protocol or a baseline that the task lacks."""
    settings = sweep.settings
    if settings.evaluation.metric not in task.metrics:
        raise InputError(
            f"{sweep.path}: evaluation.metric is {settings.evaluation.metric}, which the task {task.name} lacks. "
            f"Choose from: {', '.join(task.metrics)}."
        )
    if settings.protocol not in task.protocols:
        raise InputError(
            f"{sweep.path}: `protocol: paper` repeats the leaks of papers that predict a diagnosis, and would give "
            f"the task {task.name} its own label. Remove it."
        )
    if all(variant.recipe.is_control for variant in sweep.variants.values()):
        return
    lacking = CONSTANT_BASELINES.keys() - task.constant_baselines
    for name, table in settings.tables.items():
        wrong = lacking & {table.against, *(variant for row in table.rows for variant in (row.variant, row.against))}
        if wrong:
            raise InputError(
                f"{sweep.path}: the table {name!r} names {min(wrong)}, a baseline that the task {task.name} lacks. "
                f"Use {' or '.join(task.constant_baselines)}."
            )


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
    has_loss = "loss" in recipe.effective()["training"]
    if has_loss and not training.own_loss and training.loss not in task.losses:
        raise InputError(
            f"training.loss is {training.loss}, and the task {task.name} takes {' or '.join(task.losses)}."
        )
    for setting, is_set in (
        ("class_weights", training.class_weights != "none"),
        ("label_smoothing", training.label_smoothing),
    ):
        if is_set and setting not in task.options:
            raise InputError(f"training.{setting} needs classes, and the task {task.name} has none. Remove it.")
