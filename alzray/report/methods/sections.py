"""The methods section, as Markdown, as plain text and for the page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from alzray.config.sweep import FIRST_SEEDS, MOST_SEEDS, Range
from alzray.evaluation.seeds import WORTH_DOUBLING
from alzray.evaluation.training_state import DID_NOT_TRAIN, LEAST_FIT
from alzray.report import footnotes
from alzray.report.cells import Panel, one_line
from alzray.report.methods.cohort import cohort_words, outcome_facts
from alzray.report.methods.models import Description, describe, value_text
from alzray.report.prose import task_words, words
from alzray.report.results import Results
from alzray.report.sheet import markdown_table, markdown_text
from alzray.report.tuning import tuning_methods

SOFTWARE = ("alzray", "torch", "timm", "transformers", "scikit-learn", "ray")


class Section(NamedTuple):
    title: str
    text: str  # its line breaks mean nothing
    items: Sequence[str] = ()  # a list below the text
    panels: Sequence[Panel] = ()


def methods(results: Results) -> list[Section]:
    """The sections that apply to this run."""
    text = methods_words(results)
    models = _described(results, "model")
    variants = [_difference(text, model, models[:place]) for place, model in enumerate(models) if place]
    controls = [_difference(text, control, models) for control in _described(results, "control") if models]
    sections = [
        Section("Before you use this", text.warnings),
        Section("Participants", text.participants),
        Section("Outcome", text.outcomes),
        Section("Images", text.images),
        Section("Partitions", text.partitions),
        Section("Model", text.model, panels=[lead.table for lead in models[:1]]),
        Section("Training", text.training),
        Section("Variants", text.differences, variants),
        Section("Factorial design", text.factors),
        Section("Tuning", text.tuning),
        Section("Search", text.searching),
        Section("Baselines", text.comparators),
        Section("Controls", text.mistakes(controls), controls),
        Section("External validation", text.validation),
        Section("Statistics", text.statistics()),
        Section("Software", text.versions),
        Section("Acknowledgements", text.credits),
    ]
    return [section._replace(text=one_line(section.text)) for section in sections if section.text.strip()]


def methods_words(results: Results) -> Any:
    """The paragraphs of `templates/methods/sections.jinja`."""
    manifest = results.manifest
    models = _described(results, "model")
    values = defaultdict(set)  # that any model has, by setting
    for model in models:
        for setting, value in model.settings.items():
            values[setting].update(value.split(" or "))
    external = manifest.external
    return words(
        "methods/sections",
        **vars(manifest),
        results=results,
        footnotes=footnotes,
        words=task_words(results.task),
        own=cohort_words(results, manifest.cohort),
        other=external and cohort_words(results, external),
        outcome=outcome_facts(results),
        unfinished=_unfinished(results),
        held_out=manifest.task.size - sum(~results.subjects.test.astype(bool)),
        models=models,
        values=values,
        baselines={name: describe(results, name) for name in results.of_kind("baseline")},
        tuned=tuning_methods(results),
        space=_search_space(results),
        did_not_train=results.in_state(DID_NOT_TRAIN),
        software=[f"{name} {manifest.packages[name]}" for name in SOFTWARE if name in manifest.packages],
        seed_rule=(FIRST_SEEDS, MOST_SEEDS, WORTH_DOUBLING),
        least_fit=LEAST_FIT,
    )


def as_markdown(sections: Sequence[Section]) -> str:
    blocks = []
    for title, text, items, panels in sections:
        blocks += [f"## {title}", markdown_text(text), "\n".join(f"- {markdown_text(item)}" for item in items)]
        blocks += [markdown_table(panel) for panel in panels if panel.rows]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_plain_text(sections: Sequence[Section]) -> str:
    blocks = []
    for title, text, items, panels in sections:
        rows = [" = ".join(row) for panel in panels for row in panel.rows]
        blocks.append("\n- ".join([f"{title}. {text}", *items, *rows]))
    return "\n\n".join(blocks)


def _described(results: Results, kind: str) -> list[Description]:
    """The leading model comes first. Once it is complete, those that were not run, as after --only, are left out."""
    lead = results.lead
    names = sorted(results.of_kind(kind), key=lambda name: name != (lead or results.leading_fused))
    return [describe(results, name) for name in names if not lead or results.finished(name)]


def _difference(text: Any, model: Description, earlier: Sequence[Description]) -> str:
    """Says how a model differs from the nearest of those that were described before it."""
    reference = min(earlier, key=lambda one: len(model.changes(one)))
    said = reference.words.sentences.splitlines()
    sentences = [line for line in model.words.sentences.splitlines() if line not in said]
    return one_line(text.difference(model, reference, sentences))


def _unfinished(results: Results) -> list[str]:
    """The labels of the models that lack fits. The text follows the plan, and a reader would take it all for done."""
    return [
        results.variants[name].label
        for name in results.of_kind("model")
        if results.design.arms[name].is_possible
        and any((name, split) not in results.predictions for split in results.own_splits)
    ]


def _search_space(results: Results) -> Iterator[str]:
    search = results.manifest.search
    for setting, values in search.settings.space.items() if search else ():
        if not isinstance(values, Range):
            yield f"{setting} ({', '.join(map(value_text, values))})"
        elif values.log:
            yield f"{setting} ({values.low:g} to {values.high:g}, on a logarithmic scale)"
        else:
            yield f"{setting} ({values.low:g} to {values.high:g})"
