"""Figures of sweeps with a design: a factorial's effects, and learning curves."""

from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from alzray.report import effects, footnotes, learning_curve
from alzray.report.comparison import OTHER_INPUTS
from alzray.report.figures.drawing import LABEL_WIDTH, MOST_ROWS, Drawing, name_rows, row_labels
from alzray.report.results import Results
from alzray.report.style import BLUE, COLOURS, DASHES, GREY, MARKERS, VERMILION, new_figure, wrapped


def effect_sizes(results: Results) -> Drawing | None:
    """A forest plot: the main effects, and below them the interactions."""
    tested = [(one.effect, one.test) for one in effects.leading_effects(results) if one.test]
    if not tested:
        return None
    cut = f" Only the first {MOST_ROWS} rows are shown." if len(tested) > MOST_ROWS else ""
    tested = tested[:MOST_ROWS]
    labels, height = row_labels(
        [_effect_label(effect.label) + (f" {OTHER_INPUTS}" if test.inputs else "") for effect, test in tested]
    )
    metric = footnotes.metric_word(results)
    figure = new_figure(f"{effects.TITLE} in {metric}, with 95% intervals", results.manifest.marks, height + 1.3)
    axes = figure.subplots()
    axes.axvline(0, color="black", linewidth=0.6)
    for row, (effect, test) in enumerate(tested):
        colour, marker = (BLUE, "o") if effect.is_main else (VERMILION, "D")
        axes.plot([test.result.low, test.result.high], [row, row], color=colour, linewidth=1.1)
        fill = colour if test.is_clear else "white"
        axes.plot(test.result.difference, row, marker, color=colour, markerfacecolor=fill, markersize=4.5)
    axes.set(
        title=footnotes.split_name(results, results.main_split),
        xlabel=f"Effect on {footnotes.directed_metric(results)}",
    )
    axes.spines.left.set_visible(False)
    name_rows([axes], labels)
    keys = [Line2D([], [], color=BLUE, marker="o", label="Main effect")]
    if not tested[-1][0].is_main:
        keys.append(Line2D([], [], color=VERMILION, marker="D", label="Interaction"))
    keys.append(
        Line2D([], [], color=GREY, marker="o", markerfacecolor="white", label="Not clear after Holm's adjustment")
    )
    if any(test.inputs for _, test in tested):
        keys.append(Line2D([], [], linestyle="", label=f"{OTHER_INPUTS} Different inputs"))
    figure.legend(handles=keys, loc="outside lower right", ncols=len(keys))
    if len({setting for effect, _ in tested for setting in effect.settings}) > 2:
        cut = f" Interactions of three factors or more are shown where clear.{cut}"
    return Drawing(figure, effects.MEANING + cut)


def _effect_label(label: str) -> str:
    return label if len(label) <= LABEL_WIDTH else label.replace(" × ", "\n× ")


def learning_curves(results: Results) -> Drawing | None:
    split = results.main_split
    frame = learning_curve.curve_frame(results, split)
    curves = [(name, points) for name, points in frame.groupby("curve", sort=False) if len(points) > 1]
    if not curves:
        return None
    figure = new_figure(f"{learning_curve.TITLE}, with 95% intervals", results.manifest.marks, 3.2)
    axes = figure.subplots()
    for (name, points), colour, marker, dashes in zip(curves, COLOURS, MARKERS, DASHES, strict=False):
        label = wrapped(results.label(name, split), 32)
        axes.plot(points.subjects_per_fit, points.score, color=colour, marker=marker, linestyle=dashes, label=label)
        axes.fill_between(
            points.subjects_per_fit, points.score_low, points.score_high, color=colour, alpha=0.12, linewidth=0
        )
    if benchmark := results.benchmark:
        label = f"{results.variants[benchmark].label},\nwith all subjects"
        axes.axhline(results.scores[benchmark, split].mean(results.metric), color=GREY, linestyle=":", label=label)
    axes.set(title=footnotes.mean_heading(results, split), xlim=(0, None))
    axes.set(xlabel="Subjects per fit, for training and validation", ylabel=results.heading(results.metric))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")
    figure.legend(loc="outside right center")
    cut = f" Only the first {len(COLOURS)} curves are shown." if len(curves) > len(COLOURS) else ""
    return Drawing(figure, f"{learning_curve.MEANING} A curve is named after its last point.{cut}")
