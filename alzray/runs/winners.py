"""A search's winner keeps its place through later searches, and its mark under any name and in later sweeps."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from alzray.config.sweep import Sweep
from alzray.config.sweep_file import with_searched
from alzray.digest import digest
from alzray.runs.records import Manifest, VariantRecord


def with_earlier_searches(sweep: Sweep, earlier: Manifest) -> Sweep:
    """Gives unchanged variants what the folder's earlier searches chose, while the sweep file has a search."""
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
    """Yields those of other runs on the same subjects and task, unless a search only confirmed its start."""
    for other in others:
        if other.cohort.has_scans_of(manifest.cohort) and other.task.definition == manifest.task.definition:
            yield from (one for one in winners_of(other) if one.searched.recipe not in ("", digest(one.recipe)))


def with_winners(manifest: Manifest, earlier: Iterable[VariantRecord] = ()) -> Manifest:
    """Marks every variant that is the same model as one of the manifest's own winners, or as an earlier one.

    More seeds or newer code do not clear the mark, since the same subjects chose the model.
    """
    winners: dict[str, VariantRecord] = {}
    for record in (*earlier, *winners_of(manifest)):
        winners.setdefault(_identity(record), record.model_copy(update={"fits": ()}))
    variants = dict(manifest.variants)
    for name, record in variants.items():
        if winners and record.kind == "model" and _identity(record) in winners:
            variants[name] = record.model_copy(update={"selected": True})
    return manifest.model_copy(update={"variants": variants, "winners": tuple(winners.values())})


def _identity(record: VariantRecord) -> str:
    return digest(record.model, record.features, record.key_parts.get("weights"), record.key_parts.get("text encoder"))
