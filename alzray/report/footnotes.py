"""What a reader must be told about a table's scores."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from alzray.config.sweep import FIRST_SEEDS
from alzray.evaluation.training_state import DID_NOT_TRAIN
from alzray.report.prose import count, listed
from alzray.report.results import SELECTED, SPLIT_NAMES, Results
from alzray.tasks.metric_info import METRIC_INFO
from alzray.tasks.metrics import CALIBRATION_BINS

CALIBRATION = (
    "The Brier score runs from 0 to 1. The calibration error is the expected gap between confidence and accuracy, "
    f"in {CALIBRATION_BINS} bins. Lower is better for both."
)
REGRESSION = (
    "MAE is the mean absolute error: lower is better. R² is the share of the variance explained, and is below 0 for "
    "a model that errs more than the scored subjects' own mean would. Correlation is Pearson's, and 0 for a constant."
)
FOLD_BIAS = (
    "Holding a fold out changes which class is the training set's majority, so accuracy can be far too low. Its "
    "intervals and p-values allow for that. Larger folds avoid it."
)
EXTRAS = {
    "flops": "FLOPs are counted for one slice forward, a multiply-add as two.",
    "parameters": "Parameters are those of the whole network, without a text encoder.",
    "training_accuracy": "Training accuracy is that of augmented slices, with dropout on, in the epoch that was kept.",
    "training_time": "Seconds are those of the training steps alone. Fits of release 0.1.0 give wall time.",
}
SELECTION = (
    f"“{SELECTED}”: a search chose this variant by these very folds, so its cross-validation score is too good, "
    "and no test on those folds holds for it."
)
MARKS = {
    "synthetic": "The cohort is synthetic: these scores show that the pipeline works, and nothing about patients.",
    "quick": "This is a quick run, with a smaller recipe: the networks' scores are not those of full size.",
    "paper protocol": (
        "The paper protocol was used: the rating that defines the label is an input, training stops on the held-out "
        "fold, slices are scored in place of subjects, and the t-test is uncorrected. Its scores are too high."
    ),
}


def extra(results: Results, name: str) -> str:
    return EXTRAS[name].replace("Training accuracy", f"Training {results.task.epoch_score_name}")


def subjects(number: int) -> str:
    return count(number, "subject")


def metric_word(results: Results) -> str:
    """The tested metric's name inside a sentence."""
    return METRIC_INFO[results.metric].word


def directed_metric(results: Results) -> str:
    """The same for a heading or an axis of differences, where a reader must know the unit and which sign is good."""
    info = METRIC_INFO[results.metric]
    return info.word if info.higher_is_better else f"{results.heading(results.metric)}, lower is better"


def split_name(results: Results, split: str) -> str:
    scored = next(iter(results.complete(split).values()), None)
    return SPLIT_NAMES[split] + (f", {subjects(scored.size)}" if scored else "")


def pooled_heading(results: Results, split: str) -> str:
    """For counts, which do not depend on the folds."""
    if split != "cv":
        return mean_heading(results, split)
    seeds = len(results.manifest.evaluation.seeds)
    return f"{split_name(results, split)}: folds pooled" + (f", mean over {seeds} seeds" if seeds > 1 else "")


def mean_heading(results: Results, split: str) -> str:
    if split == "cv":
        return f"{split_name(results, split)}: mean over {folds(results)}"
    seeds = len(results.manifest.evaluation.seeds)
    return split_name(results, split) + (f": mean over {seeds} seeds" if seeds > 1 else "")


def table_heading(results: Results, split: str) -> str:
    if split != "cv":
        return mean_heading(results, split)
    return f"{split_name(results, split)}: mean ± SD over {folds(results)}"


def folds(results: Results, *, of_search: bool = False) -> str:
    evaluation = results.manifest.evaluation
    number = FIRST_SEEDS if of_search and results.manifest.auto_seeds else len(evaluation.seeds)
    planned = {fit.fold for variant in results.variants.values() for fit in variant.fits if fit.split == "cv"}
    seeds = f" × {number} seeds" if number > 1 else ""
    return f"{len(planned) or evaluation.folds} folds{seeds}"


def scoring(results: Results, splits: Sequence[str]) -> list[str]:
    unit = "Each subject is scored once." if results.unit == "person" else "Slices are scored, not subjects."
    if not results.classes:
        return [f"{unit} {REGRESSION}"]
    macro = "Precision, recall, F1 and AUC are macro averages, so recall equals balanced accuracy."
    return [f"{unit} {macro}", *small_classes(results, splits)]


def small_classes(results: Results, splits: Sequence[str]) -> list[str]:
    notes = []
    if own := dict.fromkeys(name for split in splits if split != "external" for name in results.left_out(split)):
        notes.append(f"Macro scores leave out {listed(own)}: a class needs five scored subjects.")
    if "external" in splits and (outside := results.left_out("external")):
        notes.append(f"External macro scores leave out {listed(outside)}: a class needs five subjects there.")
    return notes


def inference(results: Results, splits: Sequence[str], paired: bool) -> list[str]:
    notes = []
    if "cv" in splits and results.manifest.protocol == "paper":
        notes.append("Cross-validated intervals and p-values rest on the uncorrected t statistic.")
        if len(splits) > 1:
            notes.append("The others allow for the chance of the subjects and for the luck of training.")
    elif "cv" in results.splits or len(results.manifest.evaluation.seeds) > 1:
        notes.append("Intervals and p-values allow for the chance of the subjects and for the luck of training.")
    else:
        notes.append(
            "One split and one seed do not show the luck of training. So a score's interval speaks of the model as "
            "trained, and a difference has no verdict."
        )
    if "cv" in splits and (scored := next(iter(results.complete("cv").values()), None)):
        unscored = {metric: int(np.isnan(scored.by_fit(metric)).sum()) for metric in results.task.metrics}
        if macro := unscored.get("recall"):
            folds_out = count(macro, "fold")
            notes.append(f"Macro means leave out {folds_out} without every class; AUC leaves out {unscored['auc']}.")
        if flat := unscored.get("correlation"):
            notes.append(f"Correlation leaves out {count(flat, 'fold')} with too few subjects or too narrow a range.")
        if "accuracy" in unscored and scored.fold_bias("accuracy") > 0.05:
            notes.append(FOLD_BIAS)
    if paired:
        notes.append(
            "A difference is the row minus its reference. P-values are Holm-adjusted over all tables of a split, and "
            "comparisons with a baseline apart from those between models; intervals are not adjusted. "
            "“No clear difference” does not mean that two models are equal."
        )
    return notes


def other_inputs(results: Results, table: pd.DataFrame) -> list[str]:
    """For a table with comparisons. It spells out the inputs of models; a baseline's name gives its own."""
    rows = table[table.inputs != ""].drop_duplicates(["variant", "against"])
    if rows.empty:
        return []
    labels = {name: record.label for name, record in results.variants.items()}
    if "label" in table:
        labels |= dict(zip(table.variant, table.label, strict=True))
    return ["† The two sides have different inputs, so the difference is not that of a component alone."] + [
        f"Against “{labels[row.against]}”, “{labels[row.variant]}” {row.inputs}."
        for row in rows.itertuples()
        if results.variants[row.variant].kind == results.variants[row.against].kind == "model"
    ]


def states(results: Results, variants: Sequence[str]) -> list[str]:
    found = {results.state(variant, split) for variant in variants for split in results.own_splits}
    notes = []
    if "incomplete" in found:
        notes.append("An incomplete variant lacks a fit, so it has no score.")
    if not set(variants).isdisjoint(results.in_state(DID_NOT_TRAIN)):
        notes.append("A network that did not train gets no verdict.")
    if any(results.variants[variant].selected for variant in variants):
        notes.append(SELECTION)
    return notes
