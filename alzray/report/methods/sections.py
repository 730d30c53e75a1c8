"""The methods section, as Markdown, as plain text and for the page."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from alzray.cohort.names import count
from alzray.config.sweep import FIRST_SEEDS, MOST_SEEDS
from alzray.plan.splits import FEWEST_IN_A_RING
from alzray.report.cells import Panel
from alzray.report.formats.sheet import markdown_table, markdown_text
from alzray.report.methods.cohort import cohort_words
from alzray.report.methods.models import Description, describe, value_text
from alzray.report.prose import SECTION, listed, paragraphs
from alzray.report.results import Results


class Section(NamedTuple):
    text: str
    items: Sequence[str]  # a list below the text
    panels: Sequence[Panel]


Sections = dict[str, Section]  # by title


@lru_cache(1)  # the checklist and the page show them too
def methods(results: Results, *, with_statistics: bool = True) -> Sections:
    """The sections that apply to this run. That on statistics needs all comparisons, which take time."""
    manifest = results.manifest
    models = _described(results, "model")
    values = defaultdict(set)  # that any model has, by setting
    for model in models:
        for setting, text in model.settings.items():
            values[setting].update(text.split(" or "))
    lacking = results.unfinished("incomplete") + results.unfinished("not run")
    sides_by_site = results.run.subjects().groupby("site", dropna=False).test
    document = results.words(
        "methods/sections.jinja",
        unfinished=[row["label"] for row in lacking if row["kind"] == "model"],
        own=cohort_words(results, manifest.cohort),
        external=manifest.external and cohort_words(results, manifest.external),
        held_out=manifest.task.subjects - sum(~results.subjects.test),
        has_test_sites=results.evaluation.by_site and sides_by_site.nunique().max() == 1,
        models=models,
        values=values,
        controls=_described(results, "control"),
        baselines={name: describe(results, name) for name in results.of_kind("baseline")},
        grids=_grids(results),
        has_ring=results.evaluation.folds >= FEWEST_IN_A_RING,
        value_text=value_text,
        with_statistics=with_statistics,
        families=(row["family"] for split in results.splits for row in split.comparisons),
        seed_range=f"{FIRST_SEEDS} to at most {MOST_SEEDS}",
    )
    return sections_of(document, Model=[lead.table for lead in models[:1]])


def sections_of(document: object, **panels: Sequence[Panel]) -> Sections:
    """Splits a rendered template at each line "§ Title", and leaves out empty sections. A ¶ starts a list's item."""
    sections = {}
    for part in str(document).split(f"{SECTION} ")[1:]:
        title, _, body = part.partition("\n")
        if body.strip():
            text, *items = paragraphs(body)
            sections[title] = Section(text, items, panels.get(title, ()))
    return sections


def as_markdown(sections: Sections) -> str:
    blocks = []
    for title, (text, items, panels) in sections.items():
        blocks += [f"## {title}", markdown_text(text), "\n".join(f"- {markdown_text(item)}" for item in items)]
        blocks += [markdown_table(panel) for panel in panels if panel.rows]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_plain_text(sections: Sections) -> str:
    blocks = []
    for title, (text, items, panels) in sections.items():
        rows = [" = ".join(row) for panel in panels for row in panel.rows]
        blocks.append("\n- ".join([f"{title}. {text}", *items, *rows]))
    return "\n\n".join(blocks)


def hardware(results: Results) -> str:
    """What trained the models, by the word of the finished fits themselves."""
    keys = {fit.key for record in results.variants.values() if record.recipe for fit in record.fits}
    devices = Counter(done.device for done in map(results.done, sorted(keys)) if done)
    if len(devices) == 1:
        return next(iter(devices))
    return ", ".join(f"{name} ({count(fits, 'fit')})" for name, fits in devices.most_common())


def _grids(results: Results) -> dict[str, list[str]]:
    """The labels of the tuned variants, by what they chose from."""
    labels = defaultdict(list)
    for record in results.variants.values():
        choices = {name: dict.fromkeys(value_text(one[name]) for one in record.candidates) for name in record.tuned}
        if choices:
            labels[", and ".join(f"{name} from {listed(own)}" for name, own in choices.items())].append(record.label)
    return labels


def _described(results: Results, kind: str) -> list[Description]:
    """The leading model comes first. Once it is complete, those that were not run, as after --only, are left out."""
    lead = results.lead
    names = sorted(results.of_kind(kind), key=lambda name: name != (lead or results.leading_fused))
    return [describe(results, name) for name in names if not lead or results.finished(name)]
