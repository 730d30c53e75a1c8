"""Each tuned variant's score against its candidates, and what its folds chose."""

import numpy as np
from matplotlib.lines import Line2D

from alzray.report import footnotes
from alzray.report.figures.drawing import Drawing, add_panels, grid_shape
from alzray.report.results import Results
from alzray.report.style import BLUE, PAGE_WIDTH, PALE, new_figure, wrapped
from alzray.report.tuning import MEANING, times_chosen, values_text

MOST_PANELS = 20
MOST_COLUMNS = 4
MOST_LEVEL_LETTERS = 22  # of a panel's ticks together; more are slanted


def tuning(results: Results) -> Drawing | None:
    scores = {name: np.array(own, float) for name, own in results.inner_scores.items()}
    names = list(scores)[:MOST_PANELS]
    if not names:
        return None
    rows, columns = grid_shape(len(names), MOST_COLUMNS)
    title = f"Tuning: {footnotes.directed_metric(results)} in the inner fits"
    width = max(PAGE_WIDTH * columns / MOST_COLUMNS, 4.5)
    figure = new_figure(title, results.manifest.marks, 1.7 * rows + 0.7, width)
    panels = add_panels(figure, len(names), MOST_COLUMNS)
    reference = results.variants[names[0]]
    for index, (axes, name) in enumerate(zip(panels, names, strict=True)):
        record = results.variants[name]
        if index and record.candidates == reference.candidates:
            axes.plot(scores[names[0]], color=PALE)
        axes.plot(scores[name], "o-", color=BLUE)
        chosen = times_chosen(results, name, results.main_split)
        for place, score in enumerate(scores[name]):
            axes.annotate(str(chosen[place]), (place, score), (0, 4), textcoords="offset points", ha="center")
        ticks = [wrapped(values_text(values), 22, 2) for values in record.candidates]
        axes.set_xticks(range(len(ticks)), ticks)
        if sum(map(len, ticks)) > MOST_LEVEL_LETTERS:
            axes.tick_params(axis="x", labelrotation=45)
        axes.set(title=wrapped(record.label, 26, 2), xlabel=wrapped(", ".join(record.tuned), 26))
        axes.set_xlim(-0.5, len(ticks) - 0.5)
        axes.margins(y=0.15)
        axes.grid(axis="y")
        axes.sharey(panels[0])
        if index % columns == 0:
            axes.set_ylabel(results.heading(results.metric))
    keys = [Line2D([], [], color=BLUE, marker="o", label="With the number of folds that chose it")]
    if len(names) > 1:
        keys.append(Line2D([], [], color=PALE, label=wrapped(reference.label, 30, 2)))
    figure.legend(handles=keys, loc="outside lower right", ncols=2)
    caption = f"{MEANING} A candidate that diverged has no point."
    if len(scores) > MOST_PANELS:
        caption += f" Only the first {MOST_PANELS} models are shown."
    return Drawing(figure, caption)
