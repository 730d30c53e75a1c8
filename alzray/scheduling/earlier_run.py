"""What an earlier command left in the run folder, and what of it this one keeps."""

import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

from alzray.plan.variants import wanted_fits
from alzray.report.written_files import WrittenFiles, table_files
from alzray.runs.damage import DamagedFileError
from alzray.runs.fit_folder import DONE
from alzray.runs.folder import RunFolder
from alzray.runs.out_folder import earlier_manifest
from alzray.runs.records import CohortRecord, Manifest, VariantRecord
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
        self.damaged = damaged_fits(run, self._wanted_keys())  # what is wrong, by key
        scheduler.resume(self.manifest, self.damaged)
        self.resumed = scheduler.recorded_in(planned)
        # Until this command trains something itself, the hardware and the versions remain those that made the fits.
        self.resumed.hardware = self.manifest.hardware
        if any(fit.key in scheduler.done for variant in self.resumed.variants.values() for fit in variant.fits):
            self.resumed.packages = self.manifest.packages
        if self.manifest.external and not planned.external:
            self._keep_external(self.manifest.external)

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
        """Moves damaged fits to `damaged/`, and keeps results whose fits are lost. Call it with the folder locked."""
        run = self.run
        for key in self.damaged:
            source = run.fit(key).store
            target = run.store / "damaged" / f"{key}-{time.strftime('%Y%m%d-%H%M%S')}"
            for name in sorted(source.files(), key=lambda name: name == DONE):  # so a move that breaks off is noticed
                (target / name).write((source / name).read())
                (source / name).remove()
        if run.has_lost_fits(self.manifest):
            for file in (run.predictions_file, run.report):  # the page holds every table and figure
                if file.exists():
                    file.keep_outdated()
            run.predictions_file.remove()

    def _wanted_keys(self) -> set[str]:
        """Lists the fits that this command answers for.

        A search's winner, added seeds and chosen folds are known from the last command alone.
        """
        keys = {fit.key for fit in wanted_fits(self.scheduler.variants())}
        search = self.scheduler.search
        for name, variant in self.manifest.variants.items():
            own = [fit.key for fit in variant.fits]
            grows = self.scheduler.seeds or variant.candidates
            if (grows and keys.intersection(own[:1])) or (search and search.variant.name == name):
                keys.update(own)
        return keys

    def _keep_external(self, external: CohortRecord) -> None:
        """Keeps an earlier command's --external in the results while some present network was scored on it."""
        lacking = []
        for name, variant in self.scheduler.variants().items():
            refits = [self.run.fit(fit.key) for fit in variant.fits if fit.recipe and fit.split.kind == "test"]
            is_scored = all(one.external_slice_predictions(external.fingerprint) is not None for one in refits)
            if refits and is_scored:
                self.resumed.external = external
            elif refits and variant.wanted:
                lacking.append(name)
        if lacking:
            note = f"Not scored on {external.name}: {', '.join(lacking)}. Give --external again for that."
            self.resumed.notes += (note,)


def damaged_fits(run: RunFolder, wanted: Collection[str]) -> dict[str, str]:
    """Says what is wrong with each fit that cannot be read, by key.

    Only the `wanted` fits need their saved model: older ones may do without.
    """
    files = run.files_by_fit()

    def problem(key: str) -> str | None:
        try:
            run.fit(key).check(files[key], needs_model=key in wanted)
        except DamagedFileError as error:
            return error.problem.removeprefix(f"{run}/")
        return None

    with ThreadPoolExecutor() as threads:  # a bucket is slow to answer each request
        return {key: found for key, found in zip(files, threads.map(problem, files), strict=True) if found}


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
