"""What an earlier command left in the run folder, and what of it this one keeps."""

from collections.abc import Iterator

from alzray.config.recipe import Recipe
from alzray.plan.variants import Variants, wanted_fits
from alzray.report.written_files import WrittenFiles, table_files
from alzray.runs.folder import RunFolder
from alzray.runs.manifest import with_earlier_versions
from alzray.runs.out_folder import earlier_manifest
from alzray.runs.records import CohortRecord, Manifest, VariantRecord
from alzray.runs.repair import damaged_fits, keep_outdated_results, set_aside


class EarlierRun:
    """Refuses a folder that the planned sweep may not write into. Only `set_aside_damaged` changes a file."""

    def __init__(self, run: RunFolder, planned: Manifest, variants: Variants) -> None:
        self.run = run
        self.planned = planned
        self.manifest = earlier_manifest(run, planned)
        self._variants: dict[str, VariantRecord] = {}
        if self.manifest:
            WrittenFiles(run).refuse_users_files(table_files(planned.tables))
            self._variants = self.manifest.variants
        self.damaged = damaged_fits(run, self._recipes_by_key(variants))  # what is wrong, by key

    def carried_over(self, variants: Variants, done: set[str]) -> Manifest:
        """Gives the planned manifest the hardware, versions and external cohort that still hold."""
        if not self.manifest:
            return self.planned
        # Until this command trains something itself, the hardware remains what it was.
        manifest = self.planned.model_copy(update={"hardware": self.manifest.hardware})
        if self.manifest.external and not manifest.external:
            manifest = self._with_external(manifest, self.manifest.external, variants)
        return with_earlier_versions(manifest, self.manifest, variants, done)

    def why_retrained(self, now: Manifest, done: set[str]) -> Iterator[str]:
        for problem in self.damaged.values():
            yield f"{problem}. Its fit moves to damaged/, to be trained again."
        names_by_reason: dict[str, list[str]] = {}
        for name, variant in now.variants.items():
            before = self._variants.get(name)
            if before and _replaces_finished_fits(variant, before, done):
                reason = ", ".join(_changes(variant, before)) or "the folds"
                names_by_reason.setdefault(reason, []).append(name)
        for reason, names in names_by_reason.items():
            yield f"Training again, because {reason} changed: {', '.join(names)}."

    def set_aside_damaged(self) -> None:
        """Call it with the folder locked, before anything is written."""
        for key in self.damaged:
            set_aside(self.run, key)
        if self.run.has_lost_fits(self.manifest or self.planned.model_copy(update={"variants": {}})):
            keep_outdated_results(self.run)

    def _recipes_by_key(self, variants: Variants) -> dict[str, Recipe | None]:
        """Lists the fits that this command answers for.

        A search's winner, added seeds and chosen folds are known from the last command alone.
        """
        recipes = {fit.key: fit.recipe for fit in wanted_fits(variants)}
        search = self.planned.search
        for name, variant in self._variants.items():
            grew = (self.planned.auto_seeds or variant.candidates) and variant.kind != "candidate"
            is_wanted = variant.fits and variant.fits[0].key in recipes
            if (grew and is_wanted) or (search and search.settings.variant == name):
                recipes = {fit.key: variant.recipe for fit in variant.fits} | recipes
        return recipes

    def _with_external(self, manifest: Manifest, external: CohortRecord, variants: Variants) -> Manifest:
        """Keeps an earlier command's --external in the results while some present network was scored on it."""
        lacking = []
        for name, variant in variants.items():
            refits = [self.run.fit(fit.key) for fit in variant.fits if fit.recipe and fit.split.kind == "test"]
            is_scored = all(one.external_slice_predictions(external.fingerprint) is not None for one in refits)
            if refits and is_scored:
                manifest = manifest.model_copy(update={"external": external})
            elif refits and variant.wanted:
                lacking.append(name)
        if not lacking:
            return manifest
        note = f"Not scored on {external.name}: {', '.join(lacking)}. Give --external again for that."
        return manifest.model_copy(update={"notes": (*manifest.notes, note)})


def _replaces_finished_fits(variant: VariantRecord, before: VariantRecord, done: set[str]) -> bool:
    keys = {fit.key for fit in variant.fits}
    if not variant.recipe or keys <= done:
        return False
    places = {(fit.seed, fit.split, fit.fold) for fit in variant.fits}
    return any(
        fit.key in done and fit.key not in keys and (fit.seed, fit.split, fit.fold) in places for fit in before.fits
    )


def _changes(variant: VariantRecord, before: VariantRecord) -> list[str]:
    """Names the parts of the key that differ, and the settings."""
    parts = [part for part, value in variant.key_parts.items() if before.key_parts.get(part) != value]
    others = [part for part in parts if part != "settings"]
    if variant.candidates != before.candidates:
        return [*others, "tune"]
    settings = []
    if "settings" in parts and variant.recipe and before.recipe:
        earlier = before.recipe.effective()
        for section, now in variant.recipe.effective().items():
            settings += [f"{section}.{key}" for key, value in now.items() if earlier[section].get(key) != value]
    if settings:
        return others + settings
    return parts
