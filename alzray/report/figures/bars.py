"""Draws bars in rows: every variant's scores, the controls, and the feature vote."""

from math import nan

import pandas as pd
from matplotlib.axes import Axes

from alzray.config.sweep import Metric
from alzray.report.cells import where
from alzray.report.figures.drawing import Drawing
from alzray.report.figures.style import PALE, SKY, VERMILION, annotate_rows, mark_zero, wrapped
from alzray.report.tables.controls import HONEST, control_rows
from alzray.tasks.metric_info import METRIC_INFO

LOWEST_SHOWN = -1  # one diverged model's R² would squeeze the others
STYLES: dict[str, dict] = {
    "Model": {"color": SKY},
    "Baseline": {"color": PALE},
    "Honest": {"color": SKY},
    "Deliberate mistake": {"color": "#F5CFB0", "edgecolor": VERMILION, "linewidth": 0, "hatch": "///"},
}


def metrics(drawing: Drawing) -> None:
    complete = where(drawing.split.variants.values(), state="complete")
    rows = pd.DataFrame(drawing.first(where(complete, kind="model"), "models") + where(complete, kind="baseline"))
    if rows.empty:
        return
    shown = [metric for metric in drawing.results.task.metrics if metric != "balanced_accuracy"]  # which equals recall
    for axes, metric in zip(drawing.add_rows(rows.name, len(shown)), shown, strict=True):
        axes.errorbar(rows[metric], rows.index, xerr=rows[f"{metric}_sd"], fmt="none", color="black")
        _draw_scores(drawing, axes, metric, rows[metric], rows.kind.str.title())
    drawing.add_legend()


def controls(drawing: Drawing) -> None:
    complete = where(control_rows(drawing.results), state="complete")
    if not where(complete, kind="control"):
        return
    rows = pd.DataFrame(complete)
    is_honest = rows.mistake == HONEST
    labels = rows.name.where(is_honest, rows.name + "\nwith " + rows.mistake)
    kinds = is_honest.map({True: "Honest", False: "Deliberate mistake"})
    shown = drawing.results.task.control_metrics
    for axes, metric in zip(drawing.add_rows(labels, len(shown)), shown, strict=True):
        axes.hlines(rows.index, rows[f"{metric}_low"], rows[f"{metric}_high"], "black", label="95% interval")
        axes.axvline(drawing.results.chance_scores.get(metric, nan), color="black", linestyle="--", label="Chance")
        annotate_rows(axes, rows[f"{metric}_text"])
        _draw_scores(drawing, axes, metric, rows[metric], kinds)
    drawing.add_legend()


def _draw_scores(drawing: Drawing, axes: Axes, metric: Metric, scores: pd.Series, kinds: pd.Series) -> None:
    """Draws a bar for each score, in the style of its kind, and then fits the axis to the metric's range."""
    for kind, own in scores.groupby(kinds, sort=False):
        axes.barh(own.index, own, 0.7, label=kind, **STYLES[kind])
    info = METRIC_INFO[metric]
    axes.set_title(drawing.results.heading(metric) + ("" if info.higher_is_better else ", lower is better"))
    low, high = axes.get_xlim()
    axes.set_xlim(max(min(low, 0), info.low, LOWEST_SHOWN), high if info.in_label_units else info.high)
    mark_zero(axes)


def feature_votes(drawing: Drawing) -> None:
    """Draws the vote of the leading model, or else of the first that has one."""
    for name in drawing.models:
        votes = drawing.results.votes(name)
        if len(votes):
            break
    else:
        return
    votes = votes[votes.split == drawing.split.name]
    fits = votes.groupby(["seed", "fold"]).ngroups
    totals = votes.groupby("feature").agg({"vote": "mean", "kept": "sum"})
    totals = drawing.first(totals.sort_values("vote", ascending=False, kind="stable"), "features")
    votes = votes[votes.feature.isin(totals.index)]
    (axes,) = drawing.add_rows(totals.index)
    axes.barh(range(len(totals)), totals.vote, 0.7, color=SKY, label="Mean")
    axes.plot(votes.vote, totals.index.get_indexer(votes.feature), ".", color="black", label="One fit")
    annotate_rows(axes, [f"kept in {kept} of {fits}" for kept in totals.kept])
    axes.set(title=wrapped(drawing.label(name), 70), xlabel="Share of the vote")
    drawing.add_legend()
