"""Results by class and by subgroup."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from alzray.config.sweep import Metric
from alzray.evaluation.predictions import Predictions
from alzray.report import footnotes
from alzray.report.cells import Panel, number, with_interval
from alzray.report.results import SMALLEST_SHOWN, UNIT_WORDS, Results
from alzray.report.sheet import ReportTable
from alzray.runs.demographics import SMALLEST_GROUP

CLASS_SCORES = ["sensitivity", "specificity", "precision", "f1", "accuracy", "auc"]
AGE_BANDS = {"under 60": 60, "60 to 69": 70, "70 to 79": 80, "80 and over": math.inf}
OF_EVERY_CLASS = ("balanced_accuracy", "auc")


def per_class(results: Results) -> ReportTable | None:
    if not results.classes:
        return None
    rows = [
        {"variant": variant, "split": split, "class": name, "unit": results.unit, **values}
        for split in results.splits
        for variant, scores in results.complete(split).items()
        for name, values in zip(results.classes, _class_scores(scores), strict=True)
    ]
    limits = [f"{name}_{end}" for name in CLASS_SCORES[:2] for end in ("low", "high")]
    data = pd.DataFrame(rows, columns=["variant", "split", "class", "subjects", *CLASS_SCORES, *limits, "unit"])
    data["note"] = list(map(results.note, data.variant, data.split))
    columns = ["Model", "Class", "Subjects", "Sensitivity", "Specificity", "Precision", "F1", "AUC"]
    panels = [
        Panel(
            footnotes.mean_heading(results, split),
            columns,
            [
                [results.label(row["variant"], split), row["class"], str(row["subjects"])]
                + [_bounded(row, name) for name in CLASS_SCORES[:2]]
                + [number(row[name]) for name in ("precision", "f1", "auc")]
                for row in _shown(results, data, split)
            ],
        )
        for split in results.splits
    ]
    notes = [
        f"Each class is set against the rest, by {UNIT_WORDS[results.unit]}. Sensitivity is recall. "
        "A fold without the class stays out of its sensitivity, precision, F1 and AUC. Brackets hold 95% intervals.",
        f"A class of under {SMALLEST_SHOWN} subjects has only its count. The CSV file has every variant.",
    ]
    return ReportTable("Results by class", data, panels, notes, results.manifest.marks)


def subgroups(results: Results) -> ReportTable | None:
    groups = _groups(results.subjects)
    if groups.empty:
        return None
    metrics = results.main_metrics
    rows = [
        {"variant": variant, "split": split, **row, "unit": results.unit, "note": results.note(variant, split)}
        for split in results.own_splits
        for variant, scores in results.complete(split).items()
        if variant in (results.lead, results.benchmark)
        for row in _subgroup_scores(scores, groups, metrics)
    ]
    score_columns = [f"{metric}{end}" for metric in metrics for end in ("", "_low", "_high")]
    data = pd.DataFrame(rows, columns=["variant", "split", "by", "group", "subjects", *score_columns, "unit", "note"])
    panels = [
        Panel(
            f"{results.label(str(variant), str(split))}. {footnotes.split_name(results, str(split))}",
            ["Group", "Subjects", *map(results.heading, metrics)],
            [
                [f"{row['by']}: {row['group']}", str(row["subjects"])]
                + [_bounded(row, metric, results.digits(metric)) for metric in metrics]
                for row in part.to_dict("records")
            ],
        )
        for (split, variant), part in data.groupby(["split", "variant"], sort=False)
    ]
    notes = [
        "Brackets hold 95% intervals. These scores describe; no difference between groups is tested.",
        f"Groups of under {SMALLEST_GROUP} subjects are merged, and have no score unless together they reach "
        f"{SMALLEST_GROUP}.",
    ]
    if results.classes:
        notes.append(
            "A group is too small to be cut into folds, so its AUC rests on each subject's rank within their whole "
            f"fold. Balanced accuracy and AUC need {SMALLEST_SHOWN} subjects of each class."
        )
    else:
        notes.append("A group's folds are pooled. Where its target varies little, R² and correlation are low.")
    return ReportTable("Results by subgroup", data, panels, notes, results.manifest.marks)


def _shown(results: Results, data: pd.DataFrame, split: str) -> list[dict[str, Any]]:
    return list(data[(data.split == split) & data.variant.isin([results.lead, results.benchmark])].to_dict("records"))


def _bounded(row: dict[str, Any], name: str, digits: int = 3) -> str:
    return with_interval(row[name], row[f"{name}_low"], row[f"{name}_high"], digits)


def _class_scores(scores: Predictions) -> Iterator[dict[str, float]]:
    for index, size in enumerate(scores.class_sizes):
        row = {"subjects": size}
        if size >= SMALLEST_SHOWN:
            own = scores.of_class(index)
            rest = scores.of_the_rest(index)
            row |= {metric: own.mean(metric) for metric in ("precision", "f1", "auc")}
            row["accuracy"] = rest.mean("accuracy")
            for name, side in (("sensitivity", own), ("specificity", rest)):
                row[name] = side.mean("recall")
                row[f"{name}_low"], row[f"{name}_high"] = side.interval("recall")
        yield row


def _groups(subjects: pd.DataFrame) -> pd.DataFrame:
    """By subject, a categorical column for each trait that the cohort records."""
    subjects = subjects.set_index("subject")
    ages = pd.cut(subjects.age.astype(float), [-math.inf, *AGE_BANDS.values()], right=False, labels=list(AGE_BANDS))
    traits = {"Sex": subjects.sex.astype("category"), "Age": ages, "Site": subjects.site.astype("category")}
    return pd.DataFrame(traits).dropna(axis="columns", how="all")


def _subgroup_scores(scores: Predictions, groups: pd.DataFrame, metrics: Sequence[Metric]) -> Iterator[dict[str, Any]]:
    for trait, values in groups.reindex(scores.subjects).items():
        members = {str(name): (values == name).to_numpy() for name in values.cat.categories}
        members["not recorded"] = values.isna().to_numpy()
        small = [name for name, rows in members.items() if len(set(scores.subjects[rows])) < SMALLEST_GROUP]
        members["small groups"] = np.any([members.pop(name) for name in small], axis=0)
        for name, rows in members.items():
            if not rows.any():
                continue
            sizes = scores.where(rows).class_sizes
            row: dict[str, Any] = {"by": trait, "group": name, "subjects": sizes.sum()}
            for metric in metrics:
                has_classes = metric not in OF_EVERY_CLASS or sizes[list(scores.counted)].min() >= SMALLEST_SHOWN
                if sizes.sum() >= SMALLEST_GROUP and has_classes:
                    own = scores.of_subgroup(rows, metric)
                    row[metric] = own.mean(metric)
                    row[f"{metric}_low"], row[f"{metric}_high"] = own.interval(metric)
            yield row
