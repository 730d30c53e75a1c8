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
        self._decisions: object = None
        self._write_splits()
        self.update()

    def update(self) -> None:
        """Writes the record if the scheduler's rules have decided something since."""
        search = self.scheduler.search
        seeds = self.scheduler.seeds
        decisions = (search and search.record(), seeds and (seeds.count, seeds.state), dict(self.scheduler.choices))
        if decisions != self._decisions:
            self._decisions = decisions
            self.write()

    def write(self) -> None:
        """Writes the manifest, and the files that follow from what has changed in it."""
        before = self.manifest
        self.manifest = with_winners(self.scheduler.recorded_in(before), self.winners)
        if self.manifest.evaluation != before.evaluation:  # a seed was added
            self._write_splits()
        self.run.write_manifest(self.manifest)
        search = self.scheduler.search
        if search and self.manifest.search != before.search:
            for key, rung in set(search.abandoned_fits()) - self._abandoned:
                self.run.fit(key).checkpoint.remove()
                self._abandoned.add((key, rung))
            self._write_winner(_winner_as_yaml(search))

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

    def _write_splits(self) -> None:
        splits = self.plan.splits + self.plan.further_splits
        so_far = [split for split in splits if split.seed in self.manifest.evaluation.seeds]
        self.run.write_splits(splits_table(so_far), subjects_table(self.plan))

    def _write_winner(self, winner: str) -> None:
        file = self.run.winner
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
