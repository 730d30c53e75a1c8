"""Results by class and by subgroup."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from alzray.plan.sweep import Metric
from alzray.report import footnotes
from alzray.report.cells import Panel, number, with_interval
from alzray.report.metrics import auc, confusion, ratio
from alzray.report.results import SMALLEST_GROUP, SMALLEST_SHOWN, Results
from alzray.report.scores import Scores
from alzray.report.sheet import Sheet
from alzray.report.statistics import clopper_pearson

CLASS_FIGURES = ["sensitivity", "specificity", "precision", "f1", "accuracy", "auc"]
AGE_BANDS = {"under 60": 60, "60 to 69": 70, "70 to 79": 80, "80 and over": math.inf}
SUBGROUP_METRICS: tuple[Metric, ...] = ("accuracy", "balanced_accuracy", "auc")


def per_class(results: Results) -> Sheet:
    rows = [
        {"variant": variant, "split": split, "class": name, "unit": results.unit, **figures}
        for split in results.splits
        for variant, scores in results.complete(split).items()
        for name, figures in zip(results.classes, _class_figures(scores), strict=True)
    ]
    limits = [f"{name}_{end}" for name in CLASS_FIGURES[:2] for end in ("low", "high")]
    data = pd.DataFrame(rows, columns=["variant", "split", "class", "subjects", *CLASS_FIGURES, *limits, "unit"])
    data["note"] = list(map(results.note, data.variant, data.split))
    columns = ["Model", "Class", "People", "Sensitivity", "Specificity", "Precision", "F1", "AUC"]
    panels = [
        Panel(
            footnotes.pooled_heading(results, split),
            columns,
            [
                [results.label(row["variant"], split), row["class"], str(row["subjects"])]
                + [_bounded(row, name) for name in CLASS_FIGURES[:2]]
                + [number(row[name]) for name in ("precision", "f1", "auc")]
                for row in _shown(results, data, split)
            ],
        )
        for split in results.splits
    ]
    notes = [
        f"Each class is set against the rest, by {results.unit}. Sensitivity is recall. "
        "Brackets hold 95% Clopper–Pearson intervals on the number of people.",
        f"A class of under {SMALLEST_SHOWN} people has only its count. The CSV file has every variant.",
    ]
    return Sheet("Results by class", data, panels, notes, results.manifest.marks)


def subgroups(results: Results) -> Sheet | None:
    groups = _groups(results.people)
    if groups.empty:
        return None
    rows = [
        {"variant": variant, "split": split, **row, "unit": results.unit, "note": results.note(variant, split)}
        for split in results.own_splits
        for variant, scores in results.complete(split).items()
        if variant in (results.lead, results.benchmark)
        for row in _subgroup_figures(scores, groups)
    ]
    figures = [f"{metric}{end}" for metric in SUBGROUP_METRICS for end in ("", "_low", "_high")]
    data = pd.DataFrame(rows, columns=["variant", "split", "by", "group", "subjects", *figures, "unit", "note"])
    panels = [
        Panel(
            f"{results.label(str(variant), str(split))}. {footnotes.pooled_heading(results, str(split))}",
            ["Group", "People", "Accuracy", "Balanced accuracy", "AUC"],
            [
                [f"{row['by']}: {row['group']}", str(row["subjects"]), *(_bounded(row, m) for m in SUBGROUP_METRICS)]
                for row in part.to_dict("records")
            ],
        )
        for (split, variant), part in data.groupby(["split", "variant"], sort=False)
    ]
    notes = [
        "Brackets hold 95% intervals. These figures describe; no difference between groups is tested.",
        f"Groups of under {SMALLEST_GROUP} people are merged, and have no figure unless together they reach "
        f"{SMALLEST_GROUP}. Balanced accuracy and AUC need {SMALLEST_SHOWN} people of each class.",
    ]
    return Sheet("Results by subgroup", data, panels, notes, results.manifest.marks)


def _shown(results: Results, data: pd.DataFrame, split: str) -> list[dict[str, Any]]:
    return list(data[(data.split == split) & data.variant.isin([results.lead, results.benchmark])].to_dict("records"))


def _bounded(row: dict[str, Any], name: str) -> str:
    return with_interval(row[name], row[f"{name}_low"], row[f"{name}_high"])


def _class_figures(scores: Scores) -> Iterator[dict[str, float]]:
    by_seed = []
    for own in scores.each_seed():
        ones = np.ones((len(own.labels), 1))
        counts = confusion(own.labels, own.probabilities, ones)[..., 0]
        hits, truly, called, total = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0), counts.sum()
        spared = total - truly - called + hits
        figures = [ratio(hits, truly), ratio(spared, total - truly), np.nan_to_num(ratio(hits, called))]
        figures += [ratio(2 * hits, truly + called), (hits + spared) / total]
        by_seed.append([*figures, [auc(own.labels == k, p, ones)[0] for k, p in enumerate(own.probabilities.T)]])
    for size, means in zip(scores.class_sizes, np.mean(by_seed, axis=0).T, strict=True):
        row = {"subjects": size}
        if size >= SMALLEST_SHOWN:
            row |= dict(zip(CLASS_FIGURES, means, strict=True))
            for name, people in (("sensitivity", size), ("specificity", scores.people - size)):
                row[f"{name}_low"], row[f"{name}_high"] = clopper_pearson(row[name] * people, people)
        yield row


def _groups(people: pd.DataFrame) -> pd.DataFrame:
    """By subject, a categorical column for each trait that the cohort records."""
    people = people.set_index("subject")
    ages = pd.cut(people.age.astype(float), [-math.inf, *AGE_BANDS.values()], right=False, labels=list(AGE_BANDS))
    traits = {"Sex": people.sex.astype("category"), "Age": ages, "Site": people.site.astype("category")}
    return pd.DataFrame(traits).dropna(axis="columns", how="all")


def _subgroup_figures(scores: Scores, groups: pd.DataFrame) -> Iterator[dict[str, Any]]:
    pooled = replace(scores, cross_validated=False)  # a subgroup is too small to be cut into folds
    for trait, values in groups.reindex(scores.subjects).items():
        members = {str(name): (values == name).to_numpy() for name in values.cat.categories}
        members["not recorded"] = values.isna().to_numpy()
        small = [name for name, rows in members.items() if len(set(scores.subjects[rows])) < SMALLEST_GROUP]
        members["small groups"] = np.any([members.pop(name) for name in small], axis=0)
        for name, rows in members.items():
            if not rows.any():
                continue
            own = pooled.where(rows)
            row: dict[str, Any] = {"by": trait, "group": name, "subjects": own.people}
            if own.people >= SMALLEST_GROUP:
                row["accuracy"] = own.pooled("accuracy")
                row["accuracy_low"], row["accuracy_high"] = clopper_pearson(row["accuracy"] * own.people, own.people)
                if own.class_sizes[list(own.counted)].min() >= SMALLEST_SHOWN:
                    for metric in SUBGROUP_METRICS[1:]:
                        row[metric] = own.pooled(metric)
                        row[f"{metric}_low"], row[f"{metric}_high"] = own.interval(metric)
            yield row
