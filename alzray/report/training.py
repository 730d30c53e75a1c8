"""How each network's fits went, and what to change for one that did not train."""

from collections.abc import Iterator
from dataclasses import asdict

import pandas as pd

from alzray.evaluation.training_state import CUT_SHORT, DID_NOT_TRAIN, LEAST_FIT, LEAST_GAIN
from alzray.report.cells import Panel, number
from alzray.report.prose import quoted
from alzray.report.results import Results
from alzray.report.sheet import ReportTable

OVERSHOOT = 1.5  # a first epoch's loss of this many times that of guessing says that the rate is too high
RULE = (
    f"A network did not train if in most fits its training loss never fell {LEAST_FIT:.0%} below that of guessing, "
    "unless it reads only the table and fits that about as well as a linear model does. Guessing is the best output "
    "that ignores the input or, under late fusion, the image. Such a network's comparisons have no verdict, and "
    "keep their place in Holm's adjustment."
)


def training_table(results: Results) -> ReportTable | None:
    if not results.training:
        return None
    rows = []
    cells = []
    for name, summary in results.training.items():
        label = results.variants[name].label
        rows.append({"variant": name, "label": label, **asdict(summary)})
        losses = (summary.first_loss, summary.lowest_loss, summary.guessing_loss, summary.validation_loss)
        counts = (f"{count} of {summary.fits}" for count in (summary.not_trained, summary.still_improving))
        cells.append([label, summary.state, *counts, f"{summary.epochs:g}", *map(number, losses)])
    columns = ["Model", "State", "Not trained", "Improving", "Epochs", "First", "Lowest", "Guessing", "Validation"]
    notes = [
        "The last four columns are the training loss in the first epoch, at its lowest and by guessing, and the lowest "
        "validation loss. They and the epochs are medians over the fits.",
        RULE,
        f"It {CUT_SHORT} if in most fits the last quarter of the epochs lowered both losses by {LEAST_GAIN:.0%}.",
    ]
    panel = Panel("", columns, cells)
    return ReportTable("How training went", pd.DataFrame(rows), [panel], notes, results.manifest.marks)


def what_to_change(results: Results) -> Iterator[str]:
    """A paragraph for the networks that did not train at too high a rate, and one for the others."""
    by_advice: dict[str, list[str]] = {}
    for name in results.in_state(DID_NOT_TRAIN):
        summary = results.training[name]
        rate = "training.lr"
        if rate in results.variants[name].tuned:
            rate = "the rates under `tune`"
        advice = f"Raise {rate}, training.epochs or training.patience"
        if summary.first_loss > OVERSHOOT * abs(summary.guessing_loss):
            advice = f"Lower {rate}, or raise training.warmup or training.patience"
        by_advice.setdefault(advice, []).append(results.variants[name].label)
    for advice, labels in by_advice.items():
        yield (
            f"{quoted(labels)} did not train, and so got no verdict: the training loss stayed near or above that of "
            f"guessing. {advice}. tables/training has the losses."
        )


def what_was_cut_short(results: Results) -> Iterator[str]:
    labels = [results.variants[name].label for name in results.in_state(CUT_SHORT)]
    if labels:
        yield f"{quoted(labels)} {CUT_SHORT}, and may do better with more training.epochs."
