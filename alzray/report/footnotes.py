"""The headings of a table's panels, and the way to the notes below it, which are in `templates/notes.jinja`."""

from functools import lru_cache
from typing import Any

from alzray.config.sweep import FIRST_SEEDS
from alzray.evaluation import training_state
from alzray.evaluation.seeds import WORTH_DOUBLING
from alzray.report.prose import TEMPLATES, count, paragraphs, task_words, words
from alzray.report.results import SMALLEST_SHOWN, SPLIT_NAMES, Results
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
TEMPLATES.globals |= {
    "METRIC_INFO": METRIC_INFO,
    "PLACES": {"cv": "in cross-validation", "test": "on the test set", "external": "on the external cohort"},
    "SMALLEST_GROUP": SMALLEST_GROUP,
    "SMALLEST_SHOWN": SMALLEST_SHOWN,
    "WORTH_DOUBLING": WORTH_DOUBLING,
    "training_state": training_state,
}


def words_on(results: Results, template: str, **values: Any) -> Any:
    """`prose.words`, for a template that sees the attributes of `results`, the `task`'s words and the `metric`."""
    own = {"results": results, "task": task_words(results.task), "metric": results.info, "digits": results.digits()}
    return words(template, **vars(results) | own | values)


def notes(results: Results, macro: str, *values: object) -> list[str]:
    """The paragraphs of one macro of `templates/notes.jinja`."""
    return paragraphs(getattr(words_on(results, "notes"), macro)(*values))


def directed_metric(results: Results) -> str:
    """The tested metric, for a heading or an axis of differences. It gives the unit, and which sign is good."""
    return results.info.word if results.info.higher_is_better else f"{results.heading(results.metric)}, lower is better"


@lru_cache(3)  # every row of a table asks
def split_name(results: Results, split: str) -> str:
    scored = results.any_complete(split)
    return f"{SPLIT_NAMES[split]}, {count(scored.size, 'subject')}" if scored else SPLIT_NAMES[split]


def mean_heading(results: Results, split: str, statistic: str = "mean") -> str:
    name = split_name(results, split)
    if split == "cv":
        return f"{name}: {statistic} over {folds(results)}"
    return f"{name}: mean over {results.seeds} seeds" if results.seeds > 1 else name


def table_heading(results: Results, split: str) -> str:
    return mean_heading(results, split, "mean ± SD")


def pooled_heading(results: Results, split: str) -> str:
    """The heading for counts, which do not depend on the folds."""
    if split != "cv":
        return mean_heading(results, split)
    heading = f"{split_name(results, split)}: folds pooled"
    return f"{heading}, mean over {results.seeds} seeds" if results.seeds > 1 else heading


def difference_heading(results: Results, split: str) -> str:
    return f"{split_name(results, split)}: {directed_metric(results)}"


@lru_cache(1)
def folds(results: Results, *, of_search: bool = False) -> str:
    seeds = FIRST_SEEDS if of_search and results.manifest.auto_seeds else results.seeds
    planned = {fit.fold for variant in results.variants.values() for fit in variant.fits if fit.split == "cv"}
    text = f"{len(planned) or results.manifest.evaluation.folds} folds"
    return f"{text} × {seeds} seeds" if seeds > 1 else text
