"""Results by class and by subgroup."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from alzray.evaluation.predictions import Predictions
from alzray.report import footnotes
from alzray.report.cells import Panel, Row
from alzray.report.results import SMALLEST_SHOWN, Results
from alzray.report.rows import described, score_cells
from alzray.report.sheet import ReportTable
from alzray.runs.demographics import SMALLEST_GROUP
from alzray.tasks.metric_info import METRIC_INFO

AGE_BANDS = {"under 60": 60, "60 to 69": 70, "70 to 79": 80, "80 and over": math.inf}


def per_class(results: Results) -> ReportTable:
    rows = [
        described(results, variant, split) | {"class": name} | _class_scores(results, scored, index)
        for split in results.splits
        for variant, scored in results.complete(split).items()
        for index, name in enumerate(results.classes)
    ]
    scores = ["sensitivity", "specificity", "precision", "f1", "accuracy", "auc"]
    ends = ["sensitivity_low", "sensitivity_high", "specificity_low", "specificity_high"]
    data = pd.DataFrame(rows, columns=["variant", "split", "class", "subjects", *scores, *ends, "unit", "note"])
    shown = {
        "name": "Model",
        "class": "Class",
        "subjects": "Subjects",
        "sensitivity_with_interval": "Sensitivity",
        "specificity_with_interval": "Specificity",
        "precision": "Precision",
        "f1": "F1",
        "auc": "AUC",
    }
    featured = (results.lead, results.benchmark)
    panels = footnotes.split_panels(results, [row for row in rows if row["variant"] in featured], shown)
    return ReportTable("Results by class", data, panels, footnotes.notes(results, "per_class"))


def _class_scores(results: Results, scored: Predictions, index: int) -> Row:
    row = {}
    size = scored.class_sizes[index]
    if size >= SMALLEST_SHOWN:
        own = scored.of_class(index)
        rest = scored.of_the_rest(index)
        row = score_cells(results, own.score("recall"), "sensitivity")
        row |= score_cells(results, rest.score("recall"), "specificity")
        row |= {metric: own.mean(metric) for metric in ("precision", "f1", "auc")}
        row["accuracy"] = rest.mean("accuracy")
    return row | {"subjects": size}


def subgroups(results: Results) -> ReportTable | None:
    subjects = results.subjects.set_index("subject")
    ages = pd.cut(subjects.age.astype(float), [-math.inf, *AGE_BANDS.values()], right=False, labels=list(AGE_BANDS))
    traits = pd.DataFrame({"Sex": subjects.sex, "Age": ages, "Site": subjects.site})
    traits = traits.dropna(axis="columns", how="all").astype("category")
    if traits.empty:
        return None
    shown = {"who": "Group", "subjects": "Subjects"}
    shown |= footnotes.metric_columns(results, results.main_metrics, "with_interval")
    rows = []
    panels = []
    for split in results.own_splits:
        for variant, scored in results.complete(split).items():
            if variant in (results.lead, results.benchmark):
                own = [described(results, variant, split) | row for row in _subgroup_scores(results, scored, traits)]
                panels.append(Panel.select(f"{own[0]['name']}. {footnotes.split_name(results, split)}", own, shown))
                rows += own
    scores = [metric + end for metric in results.main_metrics for end in ("", "_low", "_high")]
    data = pd.DataFrame(rows, columns=["variant", "split", "by", "group", "subjects", *scores, "unit", "note"])
    return ReportTable("Results by subgroup", data, panels, footnotes.notes(results, "subgroups"))


def _subgroup_scores(results: Results, scored: Predictions, traits: pd.DataFrame) -> Iterator[Row]:
    for trait, values in traits.reindex(scored.subjects).items():
        members = {str(name): (values == name).to_numpy() for name in values.cat.categories}
        members["not recorded"] = values.isna().to_numpy()
        small = [name for name, rows in members.items() if len(set(scored.subjects[rows])) < SMALLEST_GROUP]
        members["small groups"] = np.any([members.pop(name) for name in small], axis=0)
        for name, rows in members.items():
            if not rows.any():
                continue
            sizes = scored.where(rows).class_sizes
            has_every_class = sizes[list(scored.counted)].min() >= SMALLEST_SHOWN
            row = {"by": trait, "group": name, "who": f"{trait}: {name}", "subjects": sizes.sum()}
            for metric in results.main_metrics:
                if sizes.sum() >= SMALLEST_GROUP and (has_every_class or not METRIC_INFO[metric].needs_every_class):
                    row |= score_cells(results, scored.of_subgroup(rows, metric).score(metric))
            yield row
