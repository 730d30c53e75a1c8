"""The paired comparison, for predictions from anywhere."""

from collections.abc import Sequence

import numpy as np
from pandas import DataFrame, Series, to_numeric

from alzray.errors import InputError, suggest
from alzray.evaluation.difference import Difference
from alzray.evaluation.predictions import Predictions
from alzray.tasks.metric_info import Metric
from alzray.tasks.of_columns import task_of_columns
from alzray.tasks.task import Task

OWN_SPLITS = ("cv", "test")  # these are one cohort, and any other split is a cohort of its own
KEYS = ("variant", "seed", "split", "fold", "subject")


def compare(
    predictions: DataFrame, variant: str, against: str, split: str = "cv", metric: Metric | None = None
) -> Difference:
    """Test whether one recipe scores better than another, allowing for the subjects and for the luck of training.

    Args:
        predictions: Laid out like predictions.parquet: a row per variant, seed and scored subject, with the columns
            `variant`, `seed`, `split`, `fold`, `subject`, `label` and a `p_<class>` for each class, or for a
            regression `prediction`, or for a time to an event `time`, `event` and `risk`. The two variants must have
            the same seeds, folds and subjects.
        variant: The recipe in question.
        against: The recipe whose score is subtracted.
        split: `cv` for cross-validation. Any other, such as `test` or `external`, is a held-out set. It needs two
            seeds, or the `cv` rows of both variants, to show the luck of training; else `p`, `low` and `high` are NaN.
        metric: `auc` (the default), `accuracy`, `balanced_accuracy`, `precision`, `recall` or `f1`. For a regression,
            `mae` (the default), `r2` or `correlation`. For a time to an event, `c_index`.

    Returns:
        The `difference`, the ends `low` and `high` of its 95% interval, the unadjusted `p`, and what limits it.
        In `mae` a negative difference is the better one; `gain` is positive for the better recipe in every metric.

    Example:
        >>> predictions = pd.read_parquet("runs/ablation/predictions.parquet")
        >>> result = alzray.compare(predictions, "no_cbam", against="full")
        >>> print(result.difference, result.low, result.high, result.p)
    """
    task = task_of_columns(predictions.columns)
    table = _read(predictions, task)
    metric = metric or task.main_metrics[0]
    if metric not in task.metrics:
        raise InputError(f"There is no metric {metric!r} for these predictions. {suggest(str(metric), task.metrics)}")
    names = str(variant), str(against)
    if split not in table.split.array:
        raise InputError(f"The predictions have no split {split!r}. {suggest(split, table.split.unique())}")
    known = table.variant[table.split == split].unique()
    for name in names:
        if name not in known:
            raise InputError(f"The predictions have no variant {name!r} in the split {split!r}. {suggest(name, known)}")
    one, other = _paired(table, task, names, split)
    return one.minus(other, metric)


def _read(predictions: DataFrame, task: Task) -> DataFrame:
    """The columns that matter. Predictions become numbers, and a label that the task cannot score is missing."""
    needed = [*KEYS, *task.label_columns, *task.columns]
    for name in needed:
        if name not in predictions:
            raise InputError(f"The predictions lack the column {name!r}. They need {', '.join(needed)}.")
        if list(predictions).count(name) > 1:
            raise InputError(f"The predictions have two columns named {name!r}. Keep one.")
    table = predictions.reset_index(drop=True)
    numbers = table[[*task.label_columns[1:], *task.columns]].apply(to_numeric, errors="coerce").astype(float)
    keys = table[list(KEYS)].astype({"variant": str, "split": str})
    return keys.assign(label=task.read_labels(table.assign(**numbers)), **numbers)


def _paired(table: DataFrame, task: Task, names: tuple[str, str], split: str) -> list[Predictions]:
    """Both variants' predictions. Those of a held-out set get their cross-validation too, where the table has it."""
    rows = table[table.variant.isin(names) & (table.split == split)]
    development: Sequence[Predictions | None] = [None, None]
    if split != "cv":
        rows = rows.assign(fold=0)
        if set(names) <= set(table.variant[table.split == "cv"]):
            development = _paired(table, task, names, "cv")
    _check(rows, task)
    cohort = table[table.split.isin(OWN_SPLITS if split in OWN_SPLITS else [split])]
    counted = task.counted_groups(cohort[["subject", *task.label_columns]].dropna().drop_duplicates())
    return [
        Predictions.of(rows[rows.variant == name], task, counted, development=in_folds)
        for name, in_folds in zip(names, development, strict=True)
    ]


def _check(rows: DataFrame, task: Task) -> None:
    """Raises InputError unless both scored the same subjects, once a seed, with the same labels and folds."""

    def refuse(is_bad: Series, problem: str, advice: str) -> None:
        for row in rows[is_bad].itertuples():
            raise InputError(f"{problem}: variant {row.variant}, seed {row.seed}, subject {row.subject}. {advice}")

    for key in ("seed", "subject", "fold"):
        refuse(rows[key].isna(), f"A row has no {key}", "Fill it in.")
    refuse(
        rows.label.isna(),
        f"A row has no label that {', '.join(task.columns)} can predict",
        "Each class needs a column of probabilities, such as p_AD, and a regression's label is a number. That of "
        "a time is censored, event or competing, where `event` is 0, 1 or 2.",
    )
    for column in (*task.label_columns[1:], *task.columns):
        refuse(~np.isfinite(rows[column]), f"{column} is missing or is no number", "Fill it in.")
    refuse(
        rows.duplicated(["variant", "seed", "subject"]),
        "A subject is scored twice under one seed",
        "Average a subject's slices, or keep one scan; give each repeat of the folds its own seed.",
    )
    places = rows.groupby(["seed", "subject"], observed=True)
    refuse(
        places.variant.transform("size") < rows.variant.nunique(),
        "The other variant has no prediction to pair with",
        "Keep the seeds and subjects that both have.",
    )
    for key in ("fold", *task.label_columns):
        refuse(places[key].transform("nunique") > 1, f"The two variants differ in the {key}", "Give both the same.")
    by_subject = rows.groupby("subject", observed=True)
    refuse(by_subject.label.transform("nunique") > 1, "A subject's label differs between seeds", "Give it one.")
