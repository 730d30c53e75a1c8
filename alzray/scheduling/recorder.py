"""Keeps `run.json`, `splits.parquet` and `winner.yaml` true to the scheduler, which it only observes."""

import yaml

from alzray.plan.fits import Fit, Plan
from alzray.plan.splits import splits_table
from alzray.runs.folder import RunFolder
from alzray.runs.manifest import subjects_table, with_installed_versions, with_variants, with_versions
from alzray.runs.neighbours import Neighbours
from alzray.runs.outdated import keep_outdated
from alzray.runs.records import Manifest
from alzray.runs.winners import winners_nearby, winners_of, with_winners
from alzray.scheduling.scheduler import Scheduler
from alzray.scheduling.search import SearchRule
from alzray.scheduling.status_file import StatusFile


def with_schedule(manifest: Manifest, scheduler: Scheduler) -> Manifest:
    """With the variants, the search and the seeds as they are now."""
    if rule := scheduler.seeds:
        evaluation = manifest.evaluation.model_copy(update={"seeds": rule.seeds})
        manifest = manifest.model_copy(update={"evaluation": evaluation, "auto_seeds": rule.state})
    search = scheduler.search.record() if scheduler.search else None
    return with_variants(manifest, scheduler.variants).model_copy(update={"search": search})


class Recorder:
    def __init__(self, run: RunFolder, manifest: Manifest, earlier: Manifest | None, scheduler: Scheduler) -> None:
        self.run = run
        self.manifest = manifest
        self.scheduler = scheduler
        self.neighbours = Neighbours(run)
        self.winners = list(winners_nearby(manifest, self.neighbours.manifests))
        if earlier:
            self.winners += winners_of(earlier)
        self.status = StatusFile(run, scheduler)
        self._choices: dict[str, int] = {}
        self._abandoned: set[tuple[str, int]] = set()

    def write(self, *, trains: bool = False, hardware: str | None = None) -> None:
        """`trains` says that this command makes results, so that the installed versions are recorded too."""
        if trains:
            self.manifest = with_installed_versions(self.manifest)
        if hardware:
            self.manifest = self.manifest.model_copy(update={"hardware": hardware})
        self.manifest = with_winners(with_schedule(self.manifest, self.scheduler), self.winners)
        self.run.write_manifest(self.manifest)
        if self.scheduler.tuning:
            self._choices = dict(self.scheduler.tuning.choices)

    def take_from_neighbours(self, fit: Fit) -> bool:
        """Copy a fit that a run folder beside this one has finished, and record the versions that made it."""
        packages = self.neighbours.take(fit)
        if packages is None:
            return False
        manifest = with_versions(self.manifest, packages)
        if manifest.packages != self.manifest.packages:
            self.manifest = manifest
            self.write()
        return True

    def write_splits(self, plan: Plan) -> None:
        """Of the seeds so far."""
        added = self.scheduler.seeds.seeds if self.scheduler.seeds else ()
        splits = [*plan.splits, *(split for split in plan.further_splits if split.seed in added)]
        self.run.write_splits(splits_table(splits), subjects_table(plan))

    def update(self) -> None:
        """Write what the scheduler's rules have changed since."""
        recorded = self.manifest
        self._update_search()
        rule = self.scheduler.seeds
        if rule and (rule.seeds, rule.state) != (recorded.evaluation.seeds, recorded.auto_seeds):
            self.write_splits(rule.plan)
            self.write()
        elif self.scheduler.tuning and self.scheduler.tuning.choices != self._choices:
            self.write()

    def _update_search(self) -> None:
        """It also removes the checkpoints that the search has no more use for."""
        search = self.scheduler.search
        if not search or search.record() == self.manifest.search:
            return
        self.write()
        abandoned = set(search.abandoned_fits()) - self._abandoned
        for key, _ in abandoned:
            self.run.fit(key).drop_checkpoint()
        self._abandoned |= abandoned

        winner = _winner_as_yaml(search)
        if self.run.winner.exists() and self.run.winner.read() != winner.encode():
            keep_outdated(self.run.winner)
        if winner:
            self.run.winner.write(winner)
        else:
            self.run.winner.remove()


def _winner_as_yaml(search: SearchRule) -> str:
    """A variant to paste into the sweep file. Empty while there is no winner."""
    if not search.winner:
        return ""
    base = search.plan.sweep.base.model_dump(mode="json")
    own: dict[str, object] = {}
    for section, settings in search.variant.written.model_dump(mode="json").items():
        own |= {f"{section}.{key}": value for key, value in settings.items() if value != base[section][key]}
    own |= search.variant.searched.values | search.winner.values
    if search.variant.grid:
        own["tune"] = search.variant.grid
    own["selected"] = True
    return yaml.safe_dump({"variants": {f"{search.variant.name}_tuned": own}}, sort_keys=False)
