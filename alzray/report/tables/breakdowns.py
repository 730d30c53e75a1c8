"""Results by class and by subgroup."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from alzray.evaluation.predictions import Predictions
from alzray.report.cells import Row
from alzray.report.results import SMALLEST_SHOWN, Results
from alzray.report.split import ScoredSplit
from alzray.report.tables.layout import ReportTable, lay_out, score_headings, with_ends
from alzray.runs.demographics import SMALLEST_GROUP
from alzray.tasks.metric_info import METRIC_INFO

AGE_BANDS = {"under 60": 60, "60 to 69": 70, "70 to 79": 80, "80 and over": math.inf}


def per_class(results: Results) -> ReportTable:
    rows = []
    featured = (results.lead, results.benchmark)
    for split in results.splits:
        for variant, scored in split.predictions.items():
            for index, name in enumerate(results.task.classes):
                size = scored.class_sizes[index]
                row = split.described(variant)
                if variant not in featured:
                    row["panel"] = None
                if size >= SMALLEST_SHOWN:
                    own = scored.of_class(index)
                    rest = scored.of_the_rest(index)
                    row |= split.score_cells(own.score("recall"), "sensitivity")
                    row |= split.score_cells(rest.score("recall"), "specificity")
                    row |= {metric: own.mean(metric) for metric in ("precision", "f1", "auc")}
                    row["accuracy"] = rest.mean("accuracy")
                rows.append(row | {"class": name, "subjects": size})
    values = [
        "variant",
        "split",
        "class",
        "subjects",
        "sensitivity",
        "specificity",
        "precision",
        "f1",
        "accuracy",
        "auc",
    ]
    values += ["sensitivity_low", "sensitivity_high", "specificity_low", "specificity_high", "unit", "note"]
    shown = {"name": "Model", "class": "Class", "subjects": "Subjects", "sensitivity_with_interval": "Sensitivity"}
    shown |= {"specificity_with_interval": "Specificity", "precision": "Precision", "f1": "F1", "auc": "AUC"}
    return lay_out(results, "per_class", "Results by class", rows, values, shown)


def subgroups(results: Results) -> ReportTable:
    subjects = results.subjects.set_index("subject")
    ages = pd.cut(subjects.age.astype(float), [-math.inf, *AGE_BANDS.values()], right=False, labels=list(AGE_BANDS))
    traits = pd.DataFrame({"Sex": subjects.sex, "Age": ages, "Site": subjects.site})
    traits = traits.dropna(axis="columns", how="all").astype("category")
    rows = []
    for split in results.own_splits:
        for variant, scored in split.predictions.items():
            if variant in (results.lead, results.benchmark):
                row = split.described(variant)
                row["panel"] = f"{row['name']}. {split.title}"
                rows += [row | scores for scores in _subgroup_scores(split, scored, traits)]
    values = ["variant", "split", "by", "group", "subjects", *with_ends(*results.main_metrics), "unit", "note"]
    shown = {"who": "Group", "subjects": "Subjects"} | score_headings(results, results.main_metrics, "with_interval")
    return lay_out(results, "subgroups", "Results by subgroup", rows, values, shown)


def _subgroup_scores(split: ScoredSplit, scored: Predictions, traits: pd.DataFrame) -> Iterator[Row]:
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
            for metric in split.results.main_metrics:
                if sizes.sum() >= SMALLEST_GROUP and (has_every_class or not METRIC_INFO[metric].needs_every_class):
                    row |= split.score_cells(scored.of_subgroup(rows, metric).score(metric))
            yield row
