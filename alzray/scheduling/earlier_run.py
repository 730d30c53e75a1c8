"""What an earlier command left in the run folder, and what of it this one keeps."""

from collections.abc import Iterator

from alzray.config.recipe import Recipe
from alzray.plan.variants import wanted_fits
from alzray.report.written_files import WrittenFiles, table_files
from alzray.runs.folder import RunFolder
from alzray.runs.manifest import with_earlier_versions
from alzray.runs.out_folder import earlier_manifest
from alzray.runs.records import CohortRecord, Manifest, VariantRecord
from alzray.runs.repair import damaged_fits, keep_outdated_results, set_aside
from alzray.scheduling.scheduler import Scheduler


class EarlierRun:
    """Resumes a scheduler from its run folder, or refuses a folder that the planned sweep may not write into.

    Only `set_aside_damaged` changes a file.

    Attributes:
        manifest: The earlier command's. In a new folder it is the planned one, which has no variants.
        resumed: The manifest to go on with, which has the hardware, versions and external cohort that still hold.
    """

    def __init__(self, run: RunFolder, planned: Manifest, scheduler: Scheduler) -> None:
        self.run = run
        self.scheduler = scheduler
        earlier = earlier_manifest(run, scheduler.recorded_in(planned))
        if earlier:
            WrittenFiles(run).refuse_users_files(table_files(planned.tables))
        self.manifest = earlier or planned
        self.damaged = damaged_fits(run, self._recipes_by_key())  # what is wrong, by key
        scheduler.resume(earlier, self.damaged)
        # Until this command trains something itself, the hardware remains what it was.
        resumed = planned.model_copy(update={"hardware": self.manifest.hardware})
        if self.manifest.external and not planned.external:
            resumed = self._with_external(resumed, self.manifest.external)
        resumed = with_earlier_versions(resumed, earlier, scheduler.variants(), scheduler.done)
        self.resumed = scheduler.recorded_in(resumed)

    def why_retrained(self) -> Iterator[str]:
        for problem in self.damaged.values():
            yield f"{problem}. Its fit moves to damaged/, to be trained again."
        names_by_reason: dict[str, list[str]] = {}
        for name, variant in self.resumed.variants.items():
            before = self.manifest.variants.get(name)
            if before and _replaces_finished_fits(variant, before, self.scheduler.done):
                reason = ", ".join(_changes(variant, before)) or "the folds"
                names_by_reason.setdefault(reason, []).append(name)
        for reason, names in names_by_reason.items():
            yield f"Training again, because {reason} changed: {', '.join(names)}."

    def set_aside_damaged(self) -> None:
        """Call it with the folder locked, before anything is written."""
        for key in self.damaged:
            set_aside(self.run, key)
        if self.run.has_lost_fits(self.manifest):
            keep_outdated_results(self.run)

    def _recipes_by_key(self) -> dict[str, Recipe | None]:
        """Lists the fits that this command answers for.

        A search's winner, added seeds and chosen folds are known from the last command alone.
        """
        recipes = {fit.key: fit.recipe for fit in wanted_fits(self.scheduler.variants())}
        search = self.scheduler.search
        for name, variant in self.manifest.variants.items():
            goes_on = variant.fits and variant.fits[0].key in recipes
            if goes_on or (search and search.variant.name == name):
                recipes = {fit.key: variant.recipe for fit in variant.fits} | recipes
        return recipes

    def _with_external(self, manifest: Manifest, external: CohortRecord) -> Manifest:
        """Keeps an earlier command's --external in the results while some present network was scored on it."""
        lacking = []
        for name, variant in self.scheduler.variants().items():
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
    settings = []
    if variant.candidates != before.candidates:
        settings = ["tune"]
    elif "settings" in parts and variant.recipe and before.recipe:
        earlier = before.recipe.effective()
        for section, now in variant.recipe.effective().items():
            settings += [f"{section}.{key}" for key, value in now.items() if earlier[section].get(key) != value]
    return [part for part in parts if part != "settings" or not settings] + settings
