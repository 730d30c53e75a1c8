"""Figures of what happened in training: loss curves, the feature vote and a search."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from alzray.config.sweep import Range
from alzray.report import footnotes
from alzray.report.figures.drawing import (
    MOST_ROWS,
    Drawing,
    add_panels,
    featured,
    grid_shape,
    left_out,
    name_rows,
    row_labels,
)
from alzray.report.leaderboard import last_score, setting_text
from alzray.report.results import SELECTED, Results
from alzray.report.style import BLUE, GREY, PAGE_WIDTH, SKY, VERMILION, new_figure, wrapped

CANDIDATE_LOOKS: dict[str, dict[str, Any]] = {
    "Trained to the end": {"marker": "o", "color": BLUE},
    "Stopped early": {"marker": "o", "color": GREY, "markerfacecolor": "none"},
    f"Winner: {SELECTED}": {"marker": "*", "color": VERMILION, "markersize": 10},
}


def loss_curves(results: Results) -> Drawing | None:
    split = results.main_split
    histories = {name: rows for name in featured(results) if len(rows := results.history(name))}
    if not histories:
        return None
    rows, columns = grid_shape(len(histories), 3)
    width = max(PAGE_WIDTH * columns / 3, 4)
    figure = new_figure("Loss in training, a line for each fit", results.manifest.marks, 1.8 * rows + 0.8, width)
    watched = "Held-out fold" if results.manifest.protocol == "paper" else "Validation set"
    looks: dict[str, dict[str, Any]] = {
        "train_loss": {"color": BLUE, "label": "Training set"},
        "stop_loss": {"color": VERMILION, "linestyle": "--", "label": watched},
    }
    for index, (axes, name) in enumerate(zip(add_panels(figure, len(histories), 3), histories, strict=True)):
        history = histories[name][histories[name].split == split]
        for _, fit in history.groupby(["seed", "fold"]):
            for loss, look in looks.items():
                axes.plot(fit.epoch, fit[loss], linewidth=0.8, alpha=0.8, marker="." if len(fit) < 2 else "", **look)
        axes.set(title=wrapped(results.label(name, split), 32), ylim=(0, None))
        if index >= len(histories) - columns:
            axes.set_xlabel("Epoch")
        if index % columns == 0:
            axes.set_ylabel(results.task.loss_name)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    figure.legend(handles=[Line2D([], [], **look) for look in looks.values()], loc="outside lower right", ncols=2)
    return Drawing(figure, f"Training loss is that of augmented images, with dropout on.{left_out(results)}")


def feature_votes(results: Results) -> Drawing | None:
    split = results.main_split
    names = [name for name in (results.lead, *results.of_kind("model")) if name and (name, split) in results.scores]
    name, votes = next(((name, votes) for name in names if len(votes := results.votes(name))), ("", None))
    if votes is None:
        return None
    votes = votes[votes.split == split]
    fits = votes.groupby(["seed", "fold"]).ngroups
    totals = votes.groupby("feature").agg(vote=("vote", "mean"), kept=("kept", "sum"))
    cut = f" Only the first {MOST_ROWS} features are shown." if len(totals) > MOST_ROWS else ""
    totals = totals.sort_values("vote", ascending=False, kind="stable").head(MOST_ROWS)
    labels, height = row_labels(list(totals.index))
    figure = new_figure(f"The feature vote of {results.label(name, split)}", results.manifest.marks, height + 1.2, 5.2)
    axes = figure.subplots()
    bars = axes.barh(range(len(totals)), totals.vote, 0.7, color=SKY, label="Mean")
    votes = votes[votes.feature.isin(totals.index)]
    dots = axes.plot(votes.vote, totals.index.get_indexer(votes.feature), ".", color="black", label="One fit")
    for place, kept in enumerate(totals.kept):
        axes.text(1.02, place, f"kept in {kept} of {fits}", va="center", transform=axes.get_yaxis_transform())
    axes.set(xlabel="Share of the vote", xlim=(0, None))
    name_rows([axes], labels)
    figure.legend(handles=[bars, *dots], loc="outside lower right", ncols=2)
    return Drawing(figure, f"Five tree ensembles rank the features anew on each fit's training subjects.{cut}")


def search(results: Results) -> Drawing | None:
    record = results.search
    scored = [candidate for candidate in record.candidates if np.isfinite(last_score(candidate))] if record else []
    if not record or not scored:
        return None
    space = record.settings.space
    metric = results.heading(results.metric)
    rows, columns = grid_shape(len(space), 3)
    folds = footnotes.folds(results, of_search=True)
    title = f"Search: {footnotes.metric_word(results)} against each setting, mean over {folds}"
    figure = new_figure(title, results.manifest.marks, 2.1 * rows + 0.7, max(PAGE_WIDTH * columns / 3, 5.4))
    kinds = np.array([2 if one.name == record.winner else int(one.state != "complete") for one in scored])
    scores = np.array([last_score(candidate) for candidate in scored])
    keys = {}
    for index, (axes, name) in enumerate(zip(add_panels(figure, len(space), 3), space, strict=True)):
        places = _setting_axis(axes, space[name], [candidate.settings.get(name) for candidate in scored])
        for kind, (label, look) in enumerate(CANDIDATE_LOOKS.items()):
            if (own := kinds == kind).any():
                (keys[label],) = axes.plot(places[own], scores[own], linestyle="", label=label, **look)
        axes.set(xlabel=name, ylabel=metric if index % columns == 0 else "")
        axes.margins(y=0.1)
        axes.grid(axis="y")
    figure.legend(handles=list(keys.values()), loc="outside lower right", ncols=3)
    return Drawing(figure, "A point for each candidate. One that was stopped shows its score at that time.")


def _setting_axis(axes: Axes, allowed: Range | list[Any], values: list[Any]) -> np.ndarray:
    """Sets up the axis for one searched setting, and returns where each value lies on it."""
    if isinstance(allowed, Range):
        if allowed.log:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(
                LogLocator(subs=(1, 3) if allowed.high / allowed.low <= 100 else (1,), numticks=6)
            )
            axes.xaxis.set_minor_locator(NullLocator())
        tiny = allowed.log and allowed.low < 0.001
        axes.xaxis.set_major_formatter(lambda x, _: f"{x:.0e}".replace("e-0", "e-") if tiny else f"{x:g}")
        return np.array(values, dtype=float)
    choices = list(dict.fromkeys(map(setting_text, [*allowed, *values])))
    crowded = max(map(len, choices)) * len(choices) > 30
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
    axes.set_xticks(range(len(choices)), [wrapped(choice, 22, 2) for choice in choices], **slant)
    axes.set_xlim(-0.5, len(choices) - 0.5)
    # Spread sideways, so that equal scores do not hide each other.
    return np.array([choices.index(setting_text(value)) for value in values]) + np.linspace(-0.15, 0.15, len(values))
