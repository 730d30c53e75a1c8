"""Keeps `run.json` true while a sweep runs, and refuses a run folder that holds something else."""

from collections.abc import Iterator

from alzray.errors import InputError
from alzray.runs.folder import RunFolder
from alzray.runs.records import CohortRecord, Manifest
from alzray.steps.manifest import with_variants
from alzray.steps.roster import Roster
from alzray.steps.searching import Searching


class Recorder:
    def __init__(self, run: RunFolder, manifest: Manifest, roster: Roster, search: Searching | None) -> None:
        self.run, self.manifest, self.roster, self.search = run, manifest, roster, search
        self.earlier = _earlier_manifest(run, manifest)
        if search:
            search.replay(self.earlier)
        if self.earlier:
            # Until this command trains something itself, the hardware remains what it was.
            self.manifest = manifest.model_copy(update={"hardware": self.earlier.hardware})
            if self.earlier.external and not manifest.external:
                self._keep_external(self.earlier.external)

    def write(self, hardware: str | None = None) -> None:
        changes = {"search": self.search and self.search.record(), "hardware": hardware or self.manifest.hardware}
        self.manifest = with_variants(self.manifest, self.roster).model_copy(update=changes)
        self.run.write_manifest(self.manifest)

    def advance_search(self) -> None:
        if self.search and self.search.advance():
            self.write()
            self.search.tidy()
            if winner := self.search.winner_as_yaml():
                self.run.winner.write(winner)
            else:
                self.run.winner.remove()

    def why_retrained(self, done: set[str]) -> list[str]:
        now = with_variants(self.manifest, self.roster)
        return list(_why_retrained(self.earlier, now, done)) if self.earlier else []

    def _keep_external(self, external: CohortRecord) -> None:
        """An earlier command's --external stays in the results while some present network was scored on it."""
        scored = {
            name: all(self.run.fit(key).external_slice_predictions(external.fingerprint) is not None for key in refits)
            for name, entry in self.roster.entries.items()
            if entry.recipe and (refits := [fit.key for fit in entry.fits if fit.split.kind == "test"])
        }
        notes = self.manifest.notes
        if lacking := [name for name in scored if not scored[name] and self.roster.entries[name].wanted]:
            notes += (f"Not scored on {external.name}: {', '.join(lacking)}. Give --external again for that.",)
        kept = external if any(scored.values()) else None
        self.manifest = self.manifest.model_copy(update={"external": kept, "notes": notes})


def _earlier_manifest(run: RunFolder, new: Manifest) -> Manifest | None:
    """Refuses a folder whose results would not be comparable, or that is not a run folder."""
    if not run.has_manifest():
        if run.would_overwrite():
            raise InputError(f"{run} holds files that a sweep would overwrite, and no run.json. Choose another --out.")
        return None
    old, differences = run.manifest(), []
    if old.cohort.fingerprint != new.cohort.fingerprint:
        was, now = (f"{c.name}, {c.people} people, {c.scans} scans" for c in (old.cohort, new.cohort))
        differences.append(f"another cohort ({was}; now {now if now != was else 'with other values or images'})")
    if list(old.task.groups.items()) != list(new.task.groups.items()):
        differences.append(f"another task ({old.task.name}: {old.task.groups}; now {new.task.name}: {new.task.groups})")
    if old.test_fingerprint != new.test_fingerprint and not differences:
        was, now = (f"test_fraction {e.test_fraction}, splits {e.splits}" for e in (old.evaluation, new.evaluation))
        differences.append(f"other test people ({was}; now {now})")
    if differences:
        raise InputError(
            f"{run} holds {' and '.join(differences)}. Choose another --out. "
            f"To keep people in their places there, add --set evaluation.splits={run}."
        )
    return old


def _why_retrained(old: Manifest, new: Manifest, done: set[str]) -> Iterator[str]:
    reasons: dict[str, list[str]] = {}
    for name, variant in new.variants.items():
        before = old.variants.get(name)
        if not before or not variant.recipe or all(fit.key in done for fit in variant.fits):
            continue
        keys = {fit.key for fit in variant.fits}
        places = {(fit.seed, fit.split, fit.fold) for fit in variant.fits}
        if not any(f.key in done and f.key not in keys and (f.seed, f.split, f.fold) in places for f in before.fits):
            continue
        changes = [part for part, value in variant.key_parts.items() if before.key_parts.get(part) != value]
        if "settings" in changes and before.recipe:
            was, now = before.recipe.effective(), variant.recipe.effective()
            changes.remove("settings")
            changes += [f"{s}.{k}" for s in now for k, value in now[s].items() if was[s].get(k) != value] or [
                "settings"
            ]
        reasons.setdefault(", ".join(changes) or "the folds", []).append(name)
    for reason, names in reasons.items():
        yield f"Training again, because {reason} changed: {', '.join(names)}."
