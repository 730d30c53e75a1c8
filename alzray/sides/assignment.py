"""Each subject's side for one sweep: the recorded one, or for a newcomer a drawn one, which is then recorded."""

from collections.abc import Iterator
from pathlib import Path

from alzray.cohort.cohort import Cohort
from alzray.cohort.identity.recognition import identities
from alzray.cohort.read import cohort_file_at
from alzray.config.sweep import Sweep
from alzray.errors import InputError
from alzray.plan.fits import Plan
from alzray.plan.splits import EarlierSplits, draw_test_set, splits_table
from alzray.runs.folder import RunFolder
from alzray.sides.files import SidesFiles
from alzray.sides.places import earlier_places, own_sides, sides_nearby, write_places
from alzray.sides.record import Sides, combined


class SideAssignment:
    """Gives each subject of a sweep a side.

    The run of `evaluation.splits` counts first, then the run folder, the cohort's record, and the runs nearby.
    Nothing is written before `save`. The synthetic cohort cannot change, and has no record.
    """

    def __init__(self, sweep: Sweep, cohort: Cohort, run: RunFolder, *, write_cache: bool) -> None:
        self.run = run
        self.evaluation = evaluation = sweep.settings.evaluation
        source = sweep.settings.cohort
        self.present = identities(cohort, write_cache=write_cache and bool(source))
        self.files = None
        self.nearby = []
        if source:
            self.files = SidesFiles(cohort_file_at(Path(source)), evaluation.test_draw)
            self.nearby = sides_nearby(run, cohort, self.present, evaluation)
        self.of_runs = own_sides(run, cohort, evaluation)
        splits = splits_table([])
        if evaluation.splits:
            sides, splits = earlier_places(evaluation.splits, self.present)
            self.of_runs.insert(0, sides)

        records = self._read_records()
        self.known = self._combined(*self.of_runs, *records)
        test = self._draw(cohort)
        self.in_test = {subject: subject in test for subject in self.present}
        self.places = EarlierSplits(str(evaluation.splits), self.in_test, splits)
        self.notes = tuple(self._notes(records))

    @property
    def record_path(self) -> str | None:
        return str(self.files.writable()[0]) if self.files else None

    def save(self, plan: Plan) -> None:
        """Add the newcomers to the cohort's record, and give the run folder its copy."""
        if self.files:
            with self.files.locked():
                self.files.write(self._record_now())
        sides = self.known.updated(self.present, self.in_test)
        write_places(self.run, sides, splits_table(plan.splits), self.places.splits)

    def _record_now(self) -> Sides:
        """The record with this sweep's subjects. It is read again, since another sweep may have written it since."""
        records = self._read_records()
        known = self._combined(*self.of_runs, *records)
        if self._moved_from(known):
            raise InputError(
                f"Another sweep has just recorded other sides for new subjects, in {self.record_path}. "
                "Give the same command again, which follows them."
            )
        # A run folder with sides of its own adds its newcomers to the record, and changes no one's side there.
        record = self._combined(*records, known.updated(self.present, self.in_test))
        return record.updated(self.present, record.in_test(self.present))

    def _read_records(self) -> list[Sides]:
        return self.files.read(self.present) + self.nearby if self.files else []

    def _combined(self, *records: Sides) -> Sides:
        return combined(records, self.evaluation.test_fraction)

    def _moved_from(self, record: Sides) -> int:
        """How many subjects are on another side in this sweep than in a record."""
        return len(record.in_test(self.present).items() - self.in_test.items())

    def _draw(self, cohort: Cohort) -> frozenset[str]:
        evaluation = self.evaluation
        in_test = self.known.in_test(self.present)
        fraction = evaluation.test_fraction
        if in_test and not evaluation.splits:
            fraction = self.known.test_fraction
        if fraction != evaluation.test_fraction and "test_fraction" in evaluation.model_fields_set:
            raise InputError(
                f"evaluation.test_fraction: {evaluation.test_fraction:g} would need another test set than the "
                f"{fraction:.0%} of {cohort.name} who were drawn before, and subjects would change sides. Set it to "
                f"{fraction:g}; or draw afresh into a new folder, with --set "
                f"evaluation.test_draw={evaluation.test_draw + 1}, which the report will mention."
            )
        return draw_test_set(cohort, fraction, in_test, evaluation.test_draw)

    def _notes(self, records: list[Sides]) -> Iterator[str]:
        if self.evaluation.test_draw:
            yield (
                f"The test set was drawn afresh (evaluation.test_draw: {self.evaluation.test_draw}), so other sweeps "
                "of this cohort may have trained and tuned on its subjects."
            )
        merged = sum(len(sides) > 1 for sides in self.known.of(self.present).values())
        if merged:
            yield (
                f"The test set lost {merged} of its subjects, whose brain is in the development set under another "
                "name. Earlier test scores included them."
            )
        moved = self._moved_from(self._combined(*records))
        if moved:
            yield (
                f"This run keeps an earlier run's test set, which puts {moved} of the subjects on another side than "
                "the cohort's other sweeps do."
            )
