"""How each network's fits went, and a model's score against the number of subjects that it learnt from."""

from collections import defaultdict
from statistics import fmean

from pandas import DataFrame

from alzray.report.cells import Panel, Rows, number
from alzray.report.results import Results
from alzray.report.split import ScoredSplit
from alzray.report.tables.layout import ReportTable, lay_out, with_ends


def training_table(results: Results) -> ReportTable:
    rows = [{"variant": name, "label": results.labels[name]} | row for name, row in results.training.items()]
    data = DataFrame(rows)
    for row in rows:
        row |= {name: f"{row[name]} of {row['fits']}" for name in ("not_trained", "still_improving")}
        row["epochs"] = f"{row['epochs']:g}"
    shown = {"label": "Model", "state": "State", "not_trained": "Not trained", "still_improving": "Improving"}
    shown["epochs"] = "Epochs"
    shown |= {f"{loss}_loss": loss.title() for loss in ("first", "lowest", "guessing", "validation")}
    return ReportTable("How training went", data, [Panel.select(rows, shown)], results.notes("training"))


def curve_rows(split: ScoredSplit) -> Rows:
    """A row per complete point, by rising fraction.

    A curve's models differ in `training.fraction` alone, and it has the name of the one with the most.
    """
    variants = split.results.variants
    curves: dict[str, dict[float, str]] = defaultdict(dict)
    for name, record in variants.items():
        if record.kind == "model" and record.recipe:
            others = record.recipe.model_dump_json(exclude={"training": {"fraction"}})
            curves[others].setdefault(record.recipe.training.fraction, name)
    trained_for = "cv" if split.name == "cv" else "test"
    rows = []
    for points in curves.values():
        for fraction, name in sorted(points.items()):
            if name in split.predictions and len(points) > 1:
                subjects = fmean(fit.subjects for fit in variants[name].fits if fit.split == trained_for)
                row = split.described(name) | split.score_cells(split.predictions[name].score(split.metric), "score")
                row |= {"curve": points[max(points)], "fraction": fraction, "subjects_per_fit": subjects}
                rows.append(row | {"fraction_text": f"{fraction:g}", "subjects_text": number(subjects, 0)})
    return rows


def learning_curve_table(results: Results) -> ReportTable:
    rows = [row for split in results.splits for row in curve_rows(split)]
    values = [
        "curve",
        "variant",
        "label",
        "split",
        "fraction",
        "subjects_per_fit",
        "metric",
        *with_ends("score"),
        "note",
    ]
    shown = {"name": "Model", "fraction_text": "Fraction", "subjects_text": "Subjects per fit"}
    shown |= {"score": results.heading(), "score_interval": "95% interval"}
    return lay_out(results, "learning_curve", "Learning curve", rows, values, shown)
