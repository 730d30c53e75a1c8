"""The headings of a table's panels, and the way to the notes below it, which are in `templates/notes.jinja`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from alzray.config.sweep import FIRST_SEEDS, Metric
from alzray.evaluation import intervals, training_state
from alzray.evaluation.comparisons import Limit
from alzray.evaluation.seeds import WORTH_DOUBLING
from alzray.report.cells import Panel, Row
from alzray.report.prose import count, paragraphs, task_words, words
from alzray.report.results import SMALLEST_SHOWN, SPLIT_NAMES, Results
from alzray.report.rows import where
from alzray.runs.demographics import SMALLEST_GROUP
from alzray.tasks.metric_info import METRIC_INFO

MARKS = {
    "synthetic": "The cohort is synthetic: these scores show that the pipeline works, and nothing about patients.",
    "quick": "This is a quick run, with a smaller recipe: the networks' scores are not those of full size.",
    "paper protocol": (
        "The paper protocol was used: the rating that defines the label is an input, training stops on the held-out "
        "fold, slices are scored in place of subjects, and the t-test is uncorrected. Its scores are too high."
    ),
}
CONSTANTS = {
    "ALPHA": intervals.ALPHA,
    "POWER": intervals.POWER,
    "WORTH_DOUBLING": WORTH_DOUBLING,
    "SMALLEST_SHOWN": SMALLEST_SHOWN,
    "SMALLEST_GROUP": SMALLEST_GROUP,
    "PLACES": {"cv": "in cross-validation", "test": "on the test set", "external": "on the external cohort"},
    "Limit": Limit,
    "training_state": training_state,
}


def words_on(results: Results, template: str, **values: Any) -> Any:
    """`prose.words`, for a template that speaks of a run's results."""
    task = task_words(results.task)
    metric = METRIC_INFO[results.metric]
    return words(template, results=results, task=task, metric=metric, digits=results.digits(), **CONSTANTS, **values)


def notes(results: Results, macro: str, *values: object) -> list[str]:
    """The paragraphs of one macro of `templates/notes.jinja`."""
    return paragraphs(getattr(words_on(results, "notes"), macro)(*values))


def scoring(results: Results, splits: Sequence[str]) -> list[str]:
    return notes(results, "scoring", splits)


def small_classes(results: Results, splits: Sequence[str]) -> list[str]:
    return notes(results, "small_classes", splits)


def states(results: Results, variants: Sequence[str]) -> list[str]:
    return notes(results, "states", variants)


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
    scored = results.any_complete(split)
    return f"{SPLIT_NAMES[split]}, {subjects(scored.size)}" if scored else SPLIT_NAMES[split]


def mean_heading(results: Results, split: str, statistic: str = "mean") -> str:
    name = split_name(results, split)
    if split == "cv":
        return f"{name}: {statistic} over {folds(results)}"
    return f"{name}: mean over {results.seeds} seeds" if results.seeds > 1 else name


def table_heading(results: Results, split: str) -> str:
    return mean_heading(results, split, "mean ± SD")


def pooled_heading(results: Results, split: str) -> str:
    """For counts, which do not depend on the folds."""
    if split != "cv":
        return mean_heading(results, split)
    heading = f"{split_name(results, split)}: folds pooled"
    return f"{heading}, mean over {results.seeds} seeds" if results.seeds > 1 else heading


def difference_heading(results: Results, split: str) -> str:
    return f"{split_name(results, split)}: {directed_metric(results)}"


def folds(results: Results, *, of_search: bool = False) -> str:
    seeds = FIRST_SEEDS if of_search and results.manifest.auto_seeds else results.seeds
    planned = {fit.fold for variant in results.variants.values() for fit in variant.fits if fit.split == "cv"}
    text = f"{len(planned) or results.manifest.evaluation.folds} folds"
    return f"{text} × {seeds} seeds" if seeds > 1 else text


def metric_columns(results: Results, metrics: Iterable[Metric], form: str) -> dict[str, str]:
    """The headings of some scores, by their entry in a row. `form` is one of the endings of `rows.score_cells`."""
    return {f"{metric}_{form}": results.heading(metric) for metric in metrics}


def split_panels(
    results: Results,
    rows: Sequence[Row],
    columns: Mapping[str, str],
    heading: Callable[[Results, str], str] = mean_heading,
) -> list[Panel]:
    """A panel for each split's rows."""
    digits = results.digits()
    return [
        Panel.select(heading(results, split), where(rows, split=split), columns, digits) for split in results.splits
    ]
