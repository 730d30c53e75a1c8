"""Settings that one kind of task takes and another cannot."""

import numpy as np
import pandas as pd

from alzray.config.recipe import Recipe
from alzray.config.sweep import BASELINES, CLINICAL_BASELINES, Sweep
from alzray.errors import InputError
from alzray.tasks.task import Task


def check_sweep_suits(sweep: Sweep, task: Task) -> None:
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
    lacking = set(BASELINES) - {*task.constant_baselines, "age_only", *CLINICAL_BASELINES}
    for name, table in settings.tables.items():
        named = {table.against, *(variant for row in table.rows for variant in (row.variant, row.against))}
        has_models = any(not variant.recipe.is_control for variant in sweep.variants.values())
        if has_models and (wrong := lacking & named):
            raise InputError(
                f"{sweep.path}: the table {name!r} names {min(wrong)}, a baseline that the task {task.name} lacks. "
                f"Use {' or '.join(task.constant_baselines)}."
            )


def check_folds_suit(sweep: Sweep, task: Task, held_out: pd.DataFrame, counted: list[int]) -> None:
    """Refuses folds of which none has a score. `held_out` has each subject's `label` and `fold`."""
    metric = sweep.settings.evaluation.metric
    targets = task.targets(held_out["label"])
    anything = np.ones((len(targets), len(task.columns)))  # the labels alone decide whether a fold has a score
    if np.isnan(task.score_fits(metric, held_out["fold"].to_numpy(), targets, anything, counted)[0]).all():
        raise InputError(
            f"{sweep.path}: each fold's subjects are too few or too alike for {metric}. Set evaluation.folds to "
            f"{task.most_folds(targets, counted)} or fewer, without evaluation.by_site."
        )


def check_recipe_suits(recipe: Recipe, task: Task, origin: str) -> None:
    training = recipe.training
    if not (recipe.model.estimator or training.own_loss or training.loss in task.losses):
        raise InputError(
            f"{origin}: training.loss is {training.loss}, and the task {task.name} takes {' or '.join(task.losses)}."
        )
    for_classes = {"class_weights": training.class_weights != "none", "label_smoothing": training.label_smoothing}
    for setting, is_set in for_classes.items():
        if is_set and setting not in task.options:
            raise InputError(
                f"{origin}: training.{setting} needs classes, and the task {task.name} has none. Remove it."
            )
