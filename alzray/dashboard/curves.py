"""Learning curves, as the points of SVG lines."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from alzray.dashboard.axis import Axis
from alzray.dashboard.states import Snapshot, State, fit_name
from alzray.runs.records import FitRecord

MOST_FITS = 18  # in a chart
MOST_POINTS = 100
MOST_LISTED = 6  # kept epochs
MOST_OTHERS = 4  # charts beside the chosen one
WILDEST = 4  # times the usual first loss, above which a line leaves the chart so as not to flatten the others
DRAWN: dict[State, int] = {"running": 0, "failed": 1, "done": 2, "paused": 3}  # in the order of who gets a place


@dataclass(frozen=True)
class History:
    train: list[float]  # the loss, by epoch
    validation: list[float]  # a refit has none
    kept: int = 0  # the epoch, once the fit is done


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    title: str


@dataclass(frozen=True)
class Curve:
    fit: str
    role: str  # train or validation
    running: bool
    points: str


@dataclass(frozen=True)
class Chart:
    """Without curves, its note says why."""

    variant: str
    label: str
    note: str
    curves: Sequence[Curve] = ()
    kept: Sequence[Mark] = ()
    x_ticks: Sequence[tuple[float, str]] = ()
    y_ticks: Sequence[tuple[float, str]] = ()


class Curves:
    """A finished fit's history is read once."""

    def __init__(self) -> None:
        self._finished: dict[str, History] = {}

    def charts(self, snapshot: Snapshot, chosen: str | None, leader: str | None) -> list[Chart]:
        """The large chart, and then those of the other variants that are training.

        Until the reader chooses, the large one is of a variant that is training, or else of the best model.
        """
        variants = snapshot.manifest.variants
        running = [name for name, one in variants.items() if "running" in _states(snapshot, one.fits)]
        charts = [self._chart(snapshot, name) for name in running[: MOST_OTHERS + 1] if name != chosen]
        drawn = [chart for chart in charts if chart.curves]
        if chosen in variants:
            return [self._chart(snapshot, chosen), *drawn[:MOST_OTHERS]]
        if drawn:
            return drawn
        networks = [name for name, one in variants.items() if one.recipe and not one.recipe.model.estimator]
        begun = [name for name in networks if "done" in _states(snapshot, variants[name].fits)]
        default = [leader] if leader in begun else [*begun, *running, *networks, *variants]
        return [self._chart(snapshot, name) for name in default[:1]]

    def _chart(self, snapshot: Snapshot, name: str) -> Chart:
        variant = snapshot.manifest.variants[name]
        if not variant.recipe or variant.recipe.model.estimator:
            kind = "An estimator" if variant.recipe else "A baseline"
            return Chart(name, variant.label, f"{kind} is fitted in one step, so it has no curves.")
        states = snapshot.states
        begun = sorted((fit for fit in variant.fits if states[fit.key] in DRAWN), key=lambda f: DRAWN[states[f.key]])
        histories = {fit: self._history(snapshot, fit) for fit in begun[:MOST_FITS]}
        histories = {fit: history for fit, history in histories.items() if history.train}
        if not histories:
            return Chart(name, variant.label, _why_no_epoch(_states(snapshot, variant.fits)))
        if all(len(history.train) == 1 for history in histories.values()):
            return Chart(name, variant.label, _of_one_epoch(histories.values()))

        series = [losses for one in histories.values() for losses in (one.train, one.validation) if losses]
        ceiling = WILDEST * abs(median(losses[0] for losses in series))
        x = Axis.around([1, max(map(len, series))], most_ticks=10, smallest_step=1)
        y = Axis.around((min(loss, ceiling) for losses in series for loss in losses), most_ticks=7)
        curves = [
            Curve(fit_name(fit), role, states[fit.key] == "running", _points(losses, x, y))
            for fit, history in reversed(histories.items())
            for role, losses in (("train", history.train), ("validation", history.validation))
            if losses
        ]
        kept = [_kept(fit, history, x, y) for fit, history in histories.items() if history.kept]
        notes = [_kept_text(histories)]
        if len(begun) > MOST_FITS:
            notes.append(f"These are {len(histories)} of its {len(variant.fits)} fits.")
        x_ticks = [tick for tick in x.ticks if x.place(1) <= tick[0] <= 100 - x.place(1)]
        y_ticks = [(round(100 - place, 1), text) for place, text in y.ticks]
        return Chart(name, variant.label, " ".join(notes), curves, kept, x_ticks, y_ticks)

    def _history(self, snapshot: Snapshot, fit: FitRecord) -> History:
        folder = snapshot.run.fit(fit.key)
        if snapshot.states[fit.key] != "done":
            progress = folder.progress()
            epochs = progress.history if progress else ()
            return History(_finite(epoch.train_loss for epoch in epochs), _finite(epoch.stop_loss for epoch in epochs))
        if fit.key not in self._finished:
            table = folder.history()
            train = _finite(table["train_loss"])
            done = folder.done()
            validation = _finite(table["stop_loss"])
            kept = min(done.best_epoch, len(validation or train)) if done else 0
            self._finished[fit.key] = History(train, validation, kept)
        return self._finished[fit.key]


def _states(snapshot: Snapshot, fits: Iterable[FitRecord]) -> set[State]:
    return {snapshot.states[fit.key] for fit in fits}


def _why_no_epoch(states: set[State]) -> str:
    reasons: dict[State, str] = {
        "running": "its first epoch has not ended",
        "failed": "it failed before an epoch was recorded",
        "paused": "it is paused, and TensorBoard has its epochs so far",
        "stopped": "the search stopped it, and TensorBoard has its epochs",
        "left-out": "--only leaves it out",
    }
    reason = next((text for state, text in reasons.items() if state in states), "none of its fits has started")
    return f"No curves: {reason}."


def _of_one_epoch(histories: Iterable[History]) -> str:
    histories = list(histories)
    text = f"One epoch makes no curve. The mean loss is {fmean(one.train[0] for one in histories):.3f} in training"
    validation = [one.validation[0] for one in histories if one.validation]
    return f"{text} and {fmean(validation):.3f} on the validation set." if validation else f"{text}."


def _kept(fit: FitRecord, history: History, x: Axis, y: Axis) -> Mark:
    loss = (history.validation or history.train)[history.kept - 1]
    title = f"{fit_name(fit)}: epoch {history.kept} was kept"
    return Mark(x.place(history.kept), round(max(0, 100 - y.place(loss)), 1), title)


def _kept_text(histories: dict[FitRecord, History]) -> str:
    """A refit keeps its last epoch, which says nothing new."""
    kept = [one.kept for one in histories.values() if one.kept and one.validation]
    if len(kept) > MOST_LISTED:
        return f"Kept epochs: {min(kept)} to {max(kept)}, median {median(kept):g}."
    return f"Kept {'epoch' if len(kept) == 1 else 'epochs'}: {', '.join(map(str, kept))}." if kept else ""


def _finite(losses: Iterable[float | None]) -> list[float]:
    return [loss for loss in losses if loss is not None and math.isfinite(loss)]


def _points(losses: Sequence[float], x: Axis, y: Axis) -> str:
    # Two at least, since a line draws a single epoch as a dot only if it has both ends.
    shown = np.linspace(0, len(losses) - 1, np.clip(len(losses), 2, MOST_POINTS)).round().astype(int)
    return " ".join(f"{x.place(index + 1):g},{100 - y.place(losses[index]):.4g}" for index in shown)
