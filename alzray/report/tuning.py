"""What `tune` found: each candidate's score in the inner fits, and which the folds chose."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from alzray.config.grid import Values
from alzray.config.recipe import without_folder
from alzray.plan.splits import FEWEST_IN_A_RING
from alzray.report import footnotes
from alzray.report.cells import Panel, number
from alzray.report.comparison import IMAGE_CONTROLS, MODELS, planned
from alzray.report.leaderboard import setting_text
from alzray.report.prose import listed, quoted
from alzray.report.results import Results
from alzray.report.sheet import ReportTable
from alzray.runs.records import VariantRecord
from alzray.tasks.metric_info import METRIC_INFO

RATE = "training.lr"
LEAST_LEAD = 0.01  # in the metric's scale, for one arm to count as ahead of another
MOST_NAMED = 4
MEANING = (
    "A candidate's score is its mean over the inner fits, which train on fewer subjects than a fold does. Each fold "
    "chose by the inner fits that never saw its subjects, so the other tables' scores are not optimistic."
)


def values_text(values: Values) -> str:
    return ", ".join(without_folder(setting_text(value)) for value in values.values())


def times_chosen(results: Results, variant: str, split: str) -> Counter[int | None]:
    """By candidate, how many folds or refits took it."""
    return Counter(fit.candidate for fit in results.variants[variant].fits if fit.split == split)


def tuning_table(results: Results) -> ReportTable | None:
    rows = []
    cells: dict[str, list[list[str]]] = {}  # by the tuned settings
    for name, scores in results.inner_scores.items():
        record = results.variants[name]
        chosen = times_chosen(results, name, results.main_split)
        refits = times_chosen(results, name, "test")
        for place, (values, score) in enumerate(zip(record.candidates, scores, strict=True)):
            row = {"variant": name, "label": record.label, "candidate": place + 1}
            row |= {
                setting: without_folder(value) if isinstance(value, str) else value for setting, value in values.items()
            }
            row |= {"metric": results.metric, "score": score, "diverged": score is None}
            rows.append(row | {"chosen": chosen[place], "folds": chosen.total(), "refits": refits[place]})
            shown = "diverged" if score is None else number(score, results.digits())
            cells.setdefault(", ".join(values), []).append(
                [record.label, values_text(values), shown, f"{chosen[place]} of {chosen.total()}"]
            )
    if not rows:
        return None
    heading = results.heading(results.metric)
    panels = [Panel("", ["Model", settings, heading, "Chosen by"], own) for settings, own in cells.items()]
    notes = [MEANING, *(text for _, text in _crossings(results)), *_grid_ends(results)]
    return ReportTable("Tuning", pd.DataFrame(rows), panels, notes, results.manifest.marks)


def what_tuning_found(results: Results) -> Iterator[str]:
    """A paragraph on the comparisons that one shared setting would have decided, and on grids that may be too short."""
    sentences = list(_grid_ends(results))
    pairs = [pair for pair, _ in _crossings(results)]
    if len(pairs) > MOST_NAMED:
        pairs[MOST_NAMED:] = [f"{len(pairs) - MOST_NAMED} more pairs"]
    if pairs:
        crossing = "These change places along the grid, so one setting for all would have decided between them"
        sentences.insert(0, f"{crossing}: {'; '.join(pairs)}.")
    if sentences:
        yield " ".join([*sentences, "tables/tuning has the scores."])


def untuned(results: Results) -> Iterator[str]:
    """A sentence, where the run compares networks whose learning rate it did not choose."""
    families = planned(results, results.main_split)
    compared = {name for pair, family in families.items() if family in (MODELS, IMAGE_CONTROLS) for name in pair}
    compared.update(results.cells)
    networks = [name for name in results.training if name in compared]
    names = [name for name in networks if not _chose_its_rate(results.variants[name])]
    if not names:
        return
    who = "The networks are compared untuned"
    if len(names) < len(networks):
        who = f"Compared untuned: {quoted(results.variants[name].label for name in names)}"
    yield f"{who}. The learning rate may have decided a verdict; list some rates under `tune`."


def tuning_methods(results: Results) -> str:
    labels_by_grid: dict[str, list[str]] = {}
    for record in results.variants.values():
        if record.candidates:
            labels_by_grid.setdefault(_grid_text(record), []).append(record.label)
    if not labels_by_grid:
        return ""
    sentences = [f"{quoted(labels, most=math.inf)} chose {grid}." for grid, labels in labels_by_grid.items()]
    inner = "An inner fit held out a third of a fold's training subjects, and was scored on those."
    if results.manifest.evaluation.folds >= FEWEST_IN_A_RING:
        inner = (
            "The folds were set in a ring. An inner fit left out two neighbouring folds, and its score on each served "
            "the other's choice."
        )
    sentences += [
        "These choices replace any value given above. Each model chose for itself, by nested cross-validation within "
        f"each seed. {inner} A fold took the candidate with the best mean {footnotes.metric_word(results)} in the "
        "inner fits that never saw its subjects. A candidate that diverged lost.",
    ]
    if results.own_splits == ["cv", "test"]:
        sentences.append("The refit took the candidate that was best over all inner fits, and their median best epoch.")
    return " ".join(sentences)


def _grid_text(record: VariantRecord) -> str:
    parts = []
    for setting in record.tuned:
        values = dict.fromkeys(values_text({setting: candidate[setting]}) for candidate in record.candidates)
        parts.append(f"{setting} from {listed(values)}")
    return ", and ".join(parts)


def _chose_its_rate(record: VariantRecord) -> bool:
    return record.selected or RATE in record.tuned


def _crossings(results: Results) -> Iterator[tuple[str, str]]:
    """Each compared pair whose order depends on the candidate: its labels, and a sentence."""
    for pair, family in planned(results, results.main_split).items():
        one, other = (results.variants[name] for name in pair)
        if family != MODELS or not results.inner_scores.keys() >= set(pair) or one.candidates != other.candidates:
            continue
        first, second = (np.array(results.inner_scores[name], float) for name in pair)
        leads = np.nan_to_num(METRIC_INFO[results.metric].sign * (first - second))
        least = LEAST_LEAD * results.predictions[pair[0], results.main_split].scale(results.metric)
        if leads.max() > least and leads.min() < -least:
            labels = quoted([one.label, other.label])
            ahead, behind = (
                f"by {number(abs(leads[place]), results.digits())} at {values_text(one.candidates[place])}"
                for place in (leads.argmax(), leads.argmin())
            )
            yield labels, f"{labels} change places: the first is ahead {ahead}, and behind {behind}."


def _grid_ends(results: Results) -> Iterator[str]:
    """A sentence for each lowest or highest value that most of some models' folds chose."""
    labels_by_end: dict[tuple[str, str, float], list[str]] = {}
    for name in results.inner_scores:
        record = results.variants[name]
        if record.kind != "model":
            continue
        chosen = times_chosen(results, name, results.main_split)
        for setting in record.tuned:
            values = [candidate[setting] for candidate in record.candidates]
            if not all(type(value) in (int, float) for value in values) or len(set(values)) == 1:
                continue
            for side, end in (("lowest", min(values)), ("highest", max(values))):
                folds = sum(chosen[place] for place, value in enumerate(values) if value == end)
                if end and 2 * folds > chosen.total():
                    labels_by_end.setdefault((side, setting, end), []).append(record.label)
    for (side, setting, end), labels in labels_by_end.items():
        yield (
            f"Most folds of {quoted(labels)} chose the {side} {setting}, {end:g}. That is the grid's end, and a value "
            "beyond it may do better."
        )
