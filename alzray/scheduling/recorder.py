"""Keeps `run.json`, `splits.parquet` and `winner.yaml` true to the scheduler, which it only observes."""

import yaml

from alzray.plan.fits import Fit, Plan
from alzray.plan.splits import splits_table
from alzray.runs.manifest import subjects_table
from alzray.runs.neighbours import neighbour_with, neighbours_of
from alzray.runs.winners import winners_nearby, winners_of, with_winners
from alzray.scheduling.earlier_run import EarlierRun
from alzray.scheduling.search import SearchRule


class Recorder:
    """Writes the manifest and the splits as it is made, so make it with the run folder locked."""

    def __init__(self, plan: Plan, earlier: EarlierRun) -> None:
        self.plan = plan
        self.run = earlier.run
        self.scheduler = earlier.scheduler
        self.manifest = earlier.resumed
        self.neighbours = neighbours_of(self.run)
        self.winners = [*winners_nearby(self.manifest, self.neighbours.values()), *winners_of(earlier.manifest)]
        self._abandoned: set[tuple[str, int]] = set()
        self.write()
        self._write_splits()

    def write(self) -> None:
        self.manifest = with_winners(self.scheduler.recorded_in(self.manifest), self.winners)
        self.run.write_manifest(self.manifest)
        self._choices = dict(self.scheduler.choices)

    def add_versions(self, added: dict[str, str]) -> None:
        """Records versions that made results. A package of which several did has them all: `1.0 / 1.1`."""
        packages = dict(self.manifest.packages)
        for name, versions in added.items():
            both = f"{packages.get(name, versions)} / {versions}"
            packages[name] = " / ".join(dict.fromkeys(both.split(" / ")))
        if packages != self.manifest.packages:
            self.manifest.packages = packages
            self.write()

    def take_from_neighbours(self, fit: Fit) -> bool:
        """Copies a fit that a run folder beside this one has finished, so that each is whole without the other."""
        other = neighbour_with(fit, self.neighbours)
        if not other:
            return False
        try:
            self.run.fit(fit.key).copy_from(other.fit(fit.key).store)
        except FileNotFoundError:  # the neighbour is being removed
            return False
        self.add_versions(self.neighbours[other].packages)
        return True

    def update(self) -> None:
        """Writes what the scheduler's rules have changed since."""
        recorded = self.manifest
        search = self.scheduler.search
        seeds = self.scheduler.seeds
        if search and search.record() != recorded.search:
            self.write()
            self._drop_checkpoints(search)
            self._write_winner(search)
        if seeds and (seeds.count, seeds.state) != (len(recorded.evaluation.seeds), recorded.auto_seeds):
            self._write_splits()
            self.write()
        if self.scheduler.choices != self._choices:
            self.write()

    def _write_splits(self) -> None:
        splits = list(self.plan.splits)
        if self.scheduler.seeds:
            splits += [split for split in self.plan.further_splits if split.seed < self.scheduler.seeds.count]
        self.run.write_splits(splits_table(splits), subjects_table(self.plan))

    def _drop_checkpoints(self, search: SearchRule) -> None:
        for key, rung in set(search.abandoned_fits()) - self._abandoned:
            self.run.fit(key).checkpoint.remove()
            self._abandoned.add((key, rung))

    def _write_winner(self, search: SearchRule) -> None:
        file = self.run.winner
        winner = _winner_as_yaml(search)
        if file.exists() and file.read() != winner.encode():
            file.keep_outdated()
        if winner:
            file.write(winner)
        else:
            file.remove()


def _winner_as_yaml(search: SearchRule) -> str:
    """Writes a variant to paste into the sweep file. It is empty while there is no winner."""
    if not search.winner:
        return ""
    variant = search.variant
    base = search.plan.sweep.base.flat
    own = {name: value for name, value in variant.written.flat.items() if value != base[name]}
    own |= variant.searched.values | search.winner.values
    if variant.grid:
        own["tune"] = variant.grid
    own["selected"] = True
    return yaml.safe_dump({"variants": {f"{variant.name}_tuned": own}}, sort_keys=False)
