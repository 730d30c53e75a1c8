"""Compares a sweep with the one in its --out folder: whether it may write there, and what it trains again."""

from collections.abc import Iterator

from alzray.config.sweep import FIRST_SEEDS
from alzray.config.sweep_file import changed
from alzray.errors import InputError
from alzray.runs.folder import RunFolder
from alzray.runs.records import Manifest, VariantRecord

WRITTEN = (
    "splits.parquet",
    "predictions.parquet",
    "report.html",
    "tables",
    "figures",
    "people/people.parquet",
    "winner.yaml",
    "status.json",
    "ray.log",
)


def earlier_manifest(run: RunFolder, new: Manifest) -> Manifest | None:
    """Refuses a folder whose results would not be comparable, or where the sweep would overwrite another's."""
    if not run.has_manifest():
        if any((run.store / name).exists() for name in WRITTEN) and not run.done_keys():
            raise InputError(f"{run} holds files that a sweep would overwrite, and no run.json. Choose another --out.")
        return None
    old = run.manifest()
    _refuse_other_data(run, old, new)
    replaced = [] if old.sweep == new.sweep else list(_replaced(old, new, run.done_keys()))
    if replaced:
        raise InputError(
            f"{run} holds the sweep {old.sweep!r}, and {new.sweep!r} would remove or replace its "
            f"{', '.join(replaced)}. Choose another --out. To add to that sweep, start this file with "
            f"`extends: {old.sweep}.yaml` and leave those as they are."
        )
    return old


def why_retrained(old: Manifest, new: Manifest, done: set[str]) -> Iterator[str]:
    """Says what has changed in the variants whose finished fits are replaced."""
    names_by_reason: dict[str, list[str]] = {}
    for name, variant in new.variants.items():
        before = old.variants.get(name)
        if before and _replaces_finished_fits(variant, before, done):
            reason = ", ".join(_changes(variant, before)) or "the folds"
            names_by_reason.setdefault(reason, []).append(name)
    for reason, names in names_by_reason.items():
        yield f"Training again, because {reason} changed: {', '.join(names)}."


def _refuse_other_data(run: RunFolder, old: Manifest, new: Manifest) -> None:
    differences = []
    if not old.cohort.has_scans_of(new.cohort):
        was, now = (f"{c.name}, {c.people} subjects, {c.scans} scans" for c in (old.cohort, new.cohort))
        if now == was:
            now = "with other content"
        differences.append(f"another cohort ({was}; now {now})")
    if old.task.definition != new.task.definition:
        was, now = (f"{task.name}: {task.groups or task.load().description}" for task in (old.task, new.task))
        differences.append(f"another task ({was}; now {now})")
    if old.test_fingerprint != new.test_fingerprint and not differences:
        was, now = (f"test_fraction {e.test_fraction}, splits {e.splits}" for e in (old.evaluation, new.evaluation))
        differences.append(f"another test set ({was}; now {now})")
    if differences:
        raise InputError(
            f"{run} holds {' and '.join(differences)}. Choose another --out. "
            f"Subjects keep their sides there; to keep their folds too, add --set evaluation.splits={run}."
        )


def _replaced(old: Manifest, new: Manifest, done: set[str]) -> Iterator[str]:
    """Names the finished variants of one sweep file, and its tables, that would not be there after another's."""
    if old.auto_seeds and new.auto_seeds:  # the same results will call for the further seeds again
        old = old.on_first_seeds(FIRST_SEEDS)
    finished = [
        name
        for name, variant in old.variants.items()
        if variant.recipe and any(fit.key in done for fit in variant.fits)
    ]
    if not finished:
        return
    searched = old.search.settings.variant if old.search else None
    if not _keeps_search(new, old):
        yield "search"
    for name in finished:
        if old.variants[name].kind in ("candidate", "image_control") or name == searched:
            continue
        if name not in new.variants or not _includes(new.variants[name], old.variants[name]):
            yield f"variant {name!r}"
    for name, table in old.tables.items():
        shown = {row.variant for row in table.rows}
        if name not in new.tables or not shown <= {row.variant for row in new.tables[name].rows}:
            yield f"table {name!r}"


def _keeps_search(new: Manifest, old: Manifest) -> bool:
    if not old.search or not old.search.candidates:
        return True
    if not new.search or new.search.settings != old.search.settings or new.evaluation != old.evaluation:
        return False
    first = old.search.candidates[0]
    base = new.variants[new.search.settings.variant].recipe
    return bool(base and changed(base, first.settings, new.sweep) == old.variants[first.name].recipe)


def _includes(new: VariantRecord, old: VariantRecord) -> bool:
    """Tells whether it is the same model, on the same seeds and folds or more, whatever alzray's version."""
    return (
        new.model == old.model
        and all(new.key_parts.get(part) == old.key_parts.get(part) for part in ("features", "protocol"))
        and new.places >= old.places
    )


def _replaces_finished_fits(variant: VariantRecord, before: VariantRecord, done: set[str]) -> bool:
    keys = {fit.key for fit in variant.fits}
    if not variant.recipe or keys <= done:
        return False
    replaced = [fit for fit in before.fits if fit.key in done and fit.key not in keys]
    return not variant.places.isdisjoint(fit.place for fit in replaced)


def _changes(variant: VariantRecord, before: VariantRecord) -> list[str]:
    """Names the parts of the key that differ, and the settings."""
    parts = [part for part, value in variant.key_parts.items() if before.key_parts.get(part) != value]
    settings = []
    if variant.candidates != before.candidates:
        settings = ["tune"]
    elif "settings" in parts and variant.recipe and before.recipe:
        earlier = before.recipe.effective()
        settings = [name for name, value in variant.recipe.effective().items() if earlier.get(name) != value]
    return [part for part in parts if part != "settings" or not settings] + settings
