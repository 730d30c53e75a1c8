"""What a reader must be told about a table's figures."""

from collections.abc import Iterable, Sequence

import numpy as np

from alzray.report.metrics import CALIBRATION_BINS, METRIC_NAMES
from alzray.report.results import SELECTED, SPLIT_NAMES, Results

CALIBRATION = (
    "The Brier score runs from 0 to 1. The calibration error is the expected gap between confidence and accuracy, "
    f"in {CALIBRATION_BINS} bins. Lower is better for both."
)
EXTRAS = {
    "flops": "FLOPs are counted for one slice forward, a multiply-add as two.",
    "parameters": "Parameters are the trainable ones.",
    "training_accuracy": "Training accuracy is that of augmented slices, with dropout on, in the epoch that was kept.",
    "training_time": "Seconds are wall time, on hardware that other fits may have shared.",
}
SELECTION = (
    f"“{SELECTED}”: a search chose this variant by these very folds, so its cross-validation figure is too high, "
    "and no test on those folds holds for it."
)
MARKS = {
    "synthetic": "The cohort is synthetic: these figures show that the pipeline works, and nothing about patients.",
    "quick": "This is a quick run, with small images and few epochs: the networks' figures are not those of full size.",
    "paper protocol": (
        "The paper protocol was used: the rating that defines the label is an input, training stops on the scored "
        "fold, slices are scored in place of people, and the t-test is uncorrected. Its figures are too high."
    ),
}


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def people(number: int) -> str:
    return count(number, "person", "people")


def listed(words: Iterable[str]) -> str:
    *first, last = list(words) or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def metric_word(results: Results) -> str:
    """The tested metric's name inside a sentence."""
    name = METRIC_NAMES[results.metric]
    return name if name.isupper() else name.lower()


def split_name(results: Results, split: str) -> str:
    scored = next(iter(results.complete(split).values()), None)
    return SPLIT_NAMES[split] + (f", {people(scored.people)}" if scored else "")


def pooled_heading(results: Results, split: str) -> str:
    seeds = len(results.manifest.evaluation.seeds)
    how = "folds pooled" if split == "cv" else "pooled"
    return f"{split_name(results, split)}: {how}" + (f", mean over {seeds} seeds" if seeds > 1 else "")


def table_heading(results: Results, split: str) -> str:
    if split != "cv":
        return pooled_heading(results, split)
    return f"{split_name(results, split)}: mean ± SD over {folds(results)}"


def folds(results: Results) -> str:
    evaluation = results.manifest.evaluation
    planned = {fit.fold for variant in results.variants.values() for fit in variant.fits if fit.split == "cv"}
    seeds = f" × {len(evaluation.seeds)} seeds" if len(evaluation.seeds) > 1 else ""
    return f"{len(planned) or evaluation.folds} folds{seeds}"


def scoring(results: Results) -> list[str]:
    unit = "Each person is scored once." if results.unit == "person" else "Slices are scored, not people."
    notes = [f"{unit} Precision, recall, F1 and AUC are macro averages, so recall equals balanced accuracy."]
    task = results.manifest.task
    if task.small:
        small = listed(f"{name} ({people(task.classes[name])})" for name in task.small)
        notes.append(f"Macro figures leave out {small}: a class needs five.")
    return notes


def inference(results: Results, splits: Sequence[str], paired: bool) -> list[str]:
    notes = []
    if "cv" in splits:
        test = "corrected resampled" if results.manifest.protocol == "strict" else "uncorrected"
        notes.append(f"Cross-validated intervals and p-values rest on the {test} t statistic.")
    if set(splits) - {"cv"}:
        notes.append(
            "On held-out people they come from a paired bootstrap of people, and speak of the models as trained."
            if "cv" in splits
            else "Intervals and p-values come from a paired bootstrap of people, and speak of the models as trained."
        )
    if "cv" in splits and (scored := next(iter(results.complete("cv").values()), None)):
        macro, auc = (int(np.isnan(scored.by_fold[metric]).sum()) for metric in ("recall", "auc"))
        if macro:
            notes.append(f"Macro means leave out {count(macro, 'fold')} without every class; AUC leaves out {auc}.")
        if len(scored.by_fold["auc"]) < 4:
            notes.append("So few folds can show only very large differences.")
    if paired:
        notes.append(
            "A difference is the row minus its reference. P-values are Holm-adjusted within each split of this table; "
            "intervals are not. “No clear difference” does not mean that two models are equal."
        )
    return notes


def states(results: Results, variants: Sequence[str]) -> list[str]:
    found = {results.state(variant, split) for variant in variants for split in results.own_splits}
    notes = ["An incomplete variant lacks a fit, so it has no figure."] * ("incomplete" in found)
    return notes + [SELECTION] * any(results.variants[variant].selected for variant in variants)
