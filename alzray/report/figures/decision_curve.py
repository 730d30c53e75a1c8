"""Draws net benefit against the threshold probability."""

from pandas import DataFrame

from alzray.report.figures.drawing import Drawing
from alzray.report.figures.style import BENCHMARK_STYLE, LINE_STYLES, PALE, wrapped
from alzray.report.tables.clinical import net_benefits


def decision_curve(drawing: Drawing) -> None:
    axes = None
    styles = dict(zip(drawing.featured, LINE_STYLES, strict=False)) | {drawing.results.benchmark: BENCHMARK_STYLE}
    for name, scored in drawing.featured.items():
        curve = DataFrame(net_benefits(drawing.split, name))
        if curve.empty:
            return
        if not axes:  # the first model has the band
            axes = drawing.add_chart()
            highest = scored.labels.mean()
            axes.set(xlim=(0, 1), ylim=(-0.2 * highest, 1.1 * highest))
            axes.fill_between(curve.risk, curve.net_benefit_low, curve.net_benefit_high, alpha=0.15, linewidth=0)
            axes.plot(curve.risk, curve.treat_all, "--", color=PALE, label=drawing.words.treat_all)
            axes.axhline(0, color=PALE, label=drawing.words.treat_none)
        axes.plot(curve.risk, curve.net_benefit, label=wrapped(drawing.label(name), 30), markersize=0, **styles[name])
        axes.legend(handles=axes.lines, loc="center left", bbox_to_anchor=(1.02, 0.5))
