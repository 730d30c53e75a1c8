"""A search's winner keeps its place through later searches, and its mark under any name and in later sweeps."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from alzray.config.sweep import Sweep
from alzray.config.sweep_file import with_searched
from alzray.digest import digest
from alzray.runs.records import Manifest, VariantRecord


def with_earlier_searches(sweep: Sweep, earlier: Manifest) -> Sweep:
    """While the sweep file has a search, its unchanged variants keep what the folder's earlier searches chose."""
    search = sweep.settings.search
    variants = dict(sweep.variants)
    notes = list(sweep.notes)
    for name, record in earlier.variants.items():
        values = record.searched.values
        if search and search.variant == name:
            values = {setting: value for setting, value in values.items() if setting not in search.space}
        if not values or name not in variants:
            continue
        chosen = ", ".join(f"{setting}: {value}" for setting, value in values.items())
        if search and record.searched.recipe == digest(variants[name].recipe):
            variants[name] = with_searched(variants[name], values)
            notes.append(f"{name} keeps what an earlier search in this folder chose ({chosen}).")
        else:
            notes.append(f"{name} is now as the sweep file has it, whatever an earlier search chose ({chosen}).")
    return replace(sweep, variants=variants, notes=tuple(notes))


def winners_of(manifest: Manifest) -> list[VariantRecord]:
    return [*manifest.winners, *(record for record in manifest.variants.values() if record.selected)]


def winners_nearby(manifest: Manifest, others: Iterable[Manifest]) -> Iterator[VariantRecord]:
    """Those of other runs on the same subjects and task, unless the search only confirmed what it started from."""
    for other in others:
        if other.cohort.has_scans_of(manifest.cohort) and other.task.definition == manifest.task.definition:
            yield from (one for one in winners_of(other) if one.searched.recipe not in ("", digest(one.recipe)))


def with_winners(manifest: Manifest, earlier: Iterable[VariantRecord] = ()) -> Manifest:
    """The manifest, with every variant marked that is the same model as one of its own winners or an earlier one.

    More seeds or newer code do not clear the mark, since the same subjects chose the model.
    """
    winners: list[VariantRecord] = []
    for record in (*earlier, *winners_of(manifest)):
        if _model(record) not in map(_model, winners):
            winners.append(record.model_copy(update={"fits": ()}))
    models = [_model(winner) for winner in winners]
    variants = dict(manifest.variants)
    for name, record in manifest.variants.items():
        if record.kind == "model" and _model(record) in models:
            variants[name] = record.model_copy(update={"selected": True})
    return manifest.model_copy(update={"variants": variants, "winners": tuple(winners)})


def _model(record: VariantRecord) -> tuple[Any, ...]:
    pretrained = [record.key_parts.get(part) for part in ("weights", "text encoder")]
    return record.recipe and record.recipe.effective(), record.candidates, record.features, pretrained
