"""What an earlier command left in the run folder, and what of it this one keeps."""

from collections.abc import Collection, Iterator

from alzray.config.recipe import Recipe
from alzray.plan.variants import Variants, wanted_fits
from alzray.report.written_files import WrittenFiles, table_files
from alzray.runs.folder import RunFolder
from alzray.runs.manifest import with_earlier_versions
from alzray.runs.out_folder import earlier_manifest
from alzray.runs.records import CohortRecord, Manifest, VariantRecord
from alzray.runs.repair import damaged_fits, keep_outdated_results, set_aside


class EarlierRun:
    """It refuses a folder that the planned sweep may not write into. Only `set_aside_damaged` changes a file."""

    def __init__(self, run: RunFolder, planned: Manifest, variants: Variants) -> None:
        self.run = run
        self.planned = planned
        self.manifest = earlier_manifest(run, planned)
        if self.manifest:
            WrittenFiles(run).refuse_users_files(table_files(planned.tables))
        self.damaged = damaged_fits(run, self._recipes_by_key(variants))  # what is wrong, by key

    def carried_over(self, variants: Variants, done: set[str]) -> Manifest:
        """The planned manifest, with the hardware, versions and external cohort that still hold."""
        if not self.manifest:
            return self.planned
        # Until this command trains something itself, the hardware remains what it was.
        manifest = self.planned.model_copy(update={"hardware": self.manifest.hardware})
        if self.manifest.external and not manifest.external:
            manifest = self._with_external(manifest, self.manifest.external, variants)
        return with_earlier_versions(manifest, self.manifest, variants, done)

    def why_retrained(self, now: Manifest, done: set[str]) -> list[str]:
        sentences = [f"{problem}. Its fit moves to damaged/, to be trained again." for problem in self.damaged.values()]
        names_by_reason: dict[str, list[str]] = {}
        for name, variant in now.variants.items():
            before = self.manifest.variants.get(name) if self.manifest else None
            if before and _replaces_finished_fits(variant, before, done):
                reason = ", ".join(_changes(variant, before)) or "the folds"
                names_by_reason.setdefault(reason, []).append(name)
        for reason, names in names_by_reason.items():
            sentences.append(f"Training again, because {reason} changed: {', '.join(names)}.")
        return sentences

    def set_aside_damaged(self) -> None:
        """Call it with the folder locked, before anything is written."""
        for key in self.damaged:
            set_aside(self.run, key)
        if self.run.has_lost_fits(self.manifest or self.planned.model_copy(update={"variants": {}})):
            keep_outdated_results(self.run)

    def _recipes_by_key(self, variants: Variants) -> dict[str, Recipe | None]:
        """Of the fits that this command answers for. A search's winner is known from the last command alone."""
        recipes = {fit.key: fit.recipe for fit in wanted_fits(variants)}
        search = self.planned.search
        if self.manifest and search and (winner := self.manifest.variants.get(search.settings.variant)):
            recipes |= {fit.key: winner.recipe for fit in winner.fits}
        for variant in self.manifest.variants.values() if self.manifest else ():  # so are added seeds and chosen folds
            grew = self.planned.auto_seeds or variant.candidates
            if grew and variant.fits and variant.fits[0].key in recipes and variant.kind != "candidate":
                recipes = {fit.key: variant.recipe for fit in variant.fits} | recipes
        return recipes

    def _with_external(self, manifest: Manifest, external: CohortRecord, variants: Variants) -> Manifest:
        """An earlier command's --external stays in the results while some present network was scored on it."""
        is_scored = {}
        for name, variant in variants.items():
            refits = [self.run.fit(fit.key) for fit in variant.fits if fit.split.kind == "test"]
            if variant.recipe and refits:
                is_scored[name] = all(
                    one.external_slice_predictions(external.fingerprint) is not None for one in refits
                )
        notes = manifest.notes
        if lacking := [name for name in is_scored if not is_scored[name] and variants[name].wanted]:
            notes += (f"Not scored on {external.name}: {', '.join(lacking)}. Give --external again for that.",)
        return manifest.model_copy(update={"external": external if any(is_scored.values()) else None, "notes": notes})


def _replaces_finished_fits(variant: VariantRecord, before: VariantRecord, done: Collection[str]) -> bool:
    if not variant.recipe or all(fit.key in done for fit in variant.fits):
        return False
    keys = {fit.key for fit in variant.fits}
    places = {(fit.seed, fit.split, fit.fold) for fit in variant.fits}
    replaced = (fit for fit in before.fits if fit.key not in keys and (fit.seed, fit.split, fit.fold) in places)
    return any(fit.key in done for fit in replaced)


def _changes(variant: VariantRecord, before: VariantRecord) -> Iterator[str]:
    """The parts of the key that differ, and the settings by name."""
    parts = [part for part, value in variant.key_parts.items() if before.key_parts.get(part) != value]
    yield from (part for part in parts if part != "settings")
    if variant.candidates != before.candidates:
        yield "tune"
    elif "settings" in parts:
        yield from list(_changed_settings(variant.recipe, before.recipe)) or ["settings"]


def _changed_settings(now: Recipe | None, before: Recipe | None) -> Iterator[str]:
    if now and before:
        earlier = before.effective()
        for section, settings in now.effective().items():
            yield from (f"{section}.{key}" for key, value in settings.items() if earlier[section].get(key) != value)
