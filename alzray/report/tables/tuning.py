"""What `tune` found: each candidate's score in the inner fits, and which the folds chose."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from alzray.config.grid import Values
from alzray.config.recipe import without_folder
from alzray.evaluation.design import Family
from alzray.report.cells import Panel, number, setting_text
from alzray.report.footnotes import notes
from alzray.report.formats.sheet import ReportTable
from alzray.report.prose import quoted
from alzray.report.results import Results
from alzray.report.rows import main_pairs, where

LEAST_LEAD = 0.01  # in the metric's scale, for one arm to count as ahead of another


def values_text(values: Values) -> str:
    return ", ".join(without_folder(setting_text(value)) for value in values.values())


def times_chosen(results: Results, variant: str, split: str) -> Counter[int | None]:
    """By candidate, how many folds or refits took it."""
    return Counter(fit.candidate for fit in results.variants[variant].fits if fit.split == split)


def tuning_table(results: Results) -> ReportTable:
    rows = []
    cells = defaultdict(list)  # by the tuned settings
    for name, scores in results.inner_scores.items():
        label = results.labels[name]
        chosen = times_chosen(results, name, results.main_split)
        refits = times_chosen(results, name, "test")
        for place, (values, score) in enumerate(zip(results.variants[name].candidates, scores, strict=True)):
            row = {"variant": name, "label": label, "candidate": place + 1}
            row |= {key: without_folder(value) if isinstance(value, str) else value for key, value in values.items()}
            row |= {"metric": results.metric, "score": score, "diverged": score is None}
            rows.append(row | {"chosen": chosen[place], "folds": chosen.total(), "refits": refits[place]})
            shown = "diverged" if score is None else number(score, results.digits())
            cells[", ".join(values)].append([label, values_text(values), shown, f"{chosen[place]} of {chosen.total()}"])
    heading = results.heading(results.metric)
    panels = [Panel("", ["Model", settings, heading, "Chosen by"], own) for settings, own in cells.items()]
    below = notes(results, "tuning", crossings(results), grid_ends(results))
    return ReportTable("Tuning", pd.DataFrame(rows), panels, below)


def crossings(results: Results) -> Iterator[list[str]]:
    """Each pair of models whose order depends on the candidate: its labels, and where it is most ahead and behind."""
    scores = results.inner_scores
    for row in where(main_pairs(results, results.main_split), family=Family.MODELS):
        one, other = row["variant"], row["against"]
        candidates = results.variants[one].candidates
        if not scores.keys() >= {one, other} or candidates != results.variants[other].candidates:
            continue
        first, second = np.array([scores[one], scores[other]], float)
        leads = np.nan_to_num(results.info.sign * (first - second))
        if min(leads.max(), -leads.min()) > LEAST_LEAD * row["scale"]:
            yield [quoted([row["label"], row["against_label"]])] + [
                f"by {number(abs(leads[place]), results.digits())} at {values_text(candidates[place])}"
                for place in (leads.argmax(), leads.argmin())
            ]


def grid_ends(results: Results) -> list[str]:
    """A sentence for each lowest or highest value that most of some models' folds chose."""
    labels_by_end = defaultdict(list)
    for name in results.inner_scores:
        record = results.variants[name]
        chosen = times_chosen(results, name, results.main_split)
        for setting in record.tuned:
            values = [candidate[setting] for candidate in record.candidates]
            if record.kind != "model" or not set(map(type, values)) <= {int, float} or len(set(values)) == 1:
                continue
            for side, end in (("lowest", min(values)), ("highest", max(values))):
                folds = sum(chosen[place] for place, value in enumerate(values) if value == end)
                if end and 2 * folds > chosen.total():
                    labels_by_end[side, setting, f"{end:g}"].append(record.label)
    return notes(results, "grid_ends", labels_by_end)
