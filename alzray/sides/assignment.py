"""Each subject's side for one sweep: the recorded one, or for a newcomer a drawn one, which is then recorded."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from pathlib import Path

import pandas as pd

from alzray.cohort.cohort import Cohort
from alzray.cohort.identity.recognition import Identity, identities, of_one_study, recognise
from alzray.cohort.read import cohort_file_at
from alzray.config.sweep import Sweep
from alzray.errors import InputError
from alzray.plan.fits import Plan
from alzray.plan.splits import EarlierSplits, draw_test_set, splits_table
from alzray.runs.damage import read_parquet
from alzray.runs.folder import RunFolder
from alzray.runs.manifest import cohort_record
from alzray.runs.store import Store
from alzray.sides.files import SIDES, SidesFiles, sides_in
from alzray.sides.record import Sides, combined

ABSENT = "absent_places.parquet"  # laid out as splits.parquet
UNREADABLE = (InputError, OSError, ValueError)


class SideAssignment:
    """Gives each subject of a sweep a side.

    The run of `evaluation.splits` counts first, then the run folder, the cohort's record, and the runs nearby.
    Nothing is written before `save`. The synthetic cohort cannot change, and has no record.
    """

    def __init__(self, sweep: Sweep, cohort: Cohort, run: RunFolder) -> None:
        self.run = run
        self.evaluation = evaluation = sweep.settings.evaluation
        source = sweep.settings.cohort
        self.present = identities(cohort)
        self.files = SidesFiles(cohort_file_at(Path(source)), evaluation.test_draw) if source else None
        self.nearby = self._sides_nearby(cohort) if source else []
        self.of_runs = []
        with suppress(*UNREADABLE):  # it is new, or holds something else and is refused later
            manifest = run.manifest()
            same_draw = manifest.evaluation.test_draw == evaluation.test_draw
            if same_draw and manifest.cohort.has_scans_of(cohort_record(cohort)):
                self.of_runs.append(sides_in(run))
        splits = self._follow(RunFolder.at(evaluation.splits)) if evaluation.splits else splits_table([])

        records = self._read_records()
        self.known = self._combined(*self.of_runs, *records)
        test = self._draw(cohort)
        self.in_test = {subject: subject in test for subject in self.present}
        self.places = EarlierSplits(str(evaluation.splits), self.in_test, splits)
        self.notes = tuple(self._notes(records, cohort))

    @property
    def record_path(self) -> str | None:
        return str(self.files.writable()[0]) if self.files else None

    def save(self, plan: Plan) -> None:
        """Add the newcomers to the cohort's record, and give the run folder its copy."""
        if self.files:
            with self.files.locked():
                self.files.write(self._record_now())
        folder = self.run.subject_files
        (folder / SIDES).write(self.known.updated(self.present, self.in_test).model_dump_json(indent=1))

        # The absent keep their places, so that a chain of runs forgets no one.
        key = ["seed", "split", "subject"]
        earlier = self.places.splits
        absent = earlier[~earlier.set_index(key).index.isin(splits_table(plan.splits).set_index(key).index)]
        if len(absent):
            (folder / ABSENT).write_table(absent)
        else:
            (folder / ABSENT).remove()

    def _sides_nearby(self, cohort: Cohort) -> list[Sides]:
        """The sides of the same study's run folders beside this one and in ./runs, which may outlive its record.

        Runs with this test fraction come first, then those of the cohort as it is now, and then the oldest.
        """
        found = []
        folders = [*Store.at("runs").folders(), *self.run.store.parent.folders()]
        others = {folder.root: RunFolder(folder) for folder in folders}
        for other in others.values():
            with suppress(*UNREADABLE):
                manifest = other.manifest()
                if not manifest.cohort.source or manifest.evaluation.test_draw != self.evaluation.test_draw:
                    continue
                sides = sides_in(other)
                if of_one_study(self.present, sides.subjects):
                    other_fraction = sides.test_fraction != self.evaluation.test_fraction
                    other_cohort = manifest.cohort.fingerprint != cohort.fingerprint
                    written = other.store.filesystem.get_file_info((other.store / "run.json").root).mtime_ns
                    found.append(((other_fraction, other_cohort, written), sides))
        return [sides for _, sides in sorted(found, key=itemgetter(0))]

    def _follow(self, run: RunFolder) -> pd.DataFrame:
        """Put the sides of the run of `evaluation.splits` first. Returns its splits, under the present names."""
        try:
            sides = sides_in(run)
            splits = run.splits()
            absent = run.subject_files / ABSENT
            if absent.exists():
                splits = pd.concat([splits, read_parquet(absent)])
        except UNREADABLE as error:
            raise InputError(f"evaluation.splits: {error}") from None
        found = recognise(self.present, sides.subjects)
        if not found:
            raise InputError(
                f"evaluation.splits: {run} has none of this cohort's subjects, by name or by scan. Its subjects have "
                f"names such as {sides.subjects[0].names[0]}, and these such as {next(iter(self.present))}. Name a run "
                "of this cohort, or remove the setting."
            )
        self.of_runs.insert(0, sides)
        renamed = {name: subject for subject in found for at in found[subject] for name in sides.subjects[at].names}
        # An absent subject's name may have passed to another, who does not take their folds with it.
        splits = splits[~splits["subject"].isin(self.present.keys() - renamed)]
        splits = splits.assign(subject=[renamed.get(name, name) for name in splits["subject"]])
        return splits.drop_duplicates(["seed", "split", "fold", "subject"])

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
        return draw_test_set(cohort, evaluation.model_copy(update={"test_fraction": fraction}), in_test)

    def _notes(self, records: list[Sides], cohort: Cohort) -> Iterator[str]:
        sides_by_site = cohort.first_scans["subject"].map(self.in_test).groupby(cohort.first_scans["site"])
        if self.evaluation.by_site and any(sides_by_site.nunique() > 1):
            yield (
                "The test set is not whole sites: it was drawn without evaluation.by_site, or the folds need every "
                "site. Another evaluation.test_draw draws it afresh."
            )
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


def trained_on(run: RunFolder, cohort: Cohort) -> set[str]:
    """The subjects of a cohort who were on the training side of a run's refits, under whatever name."""
    trained = set(run.splits().query("split == 'test' and role != 'score'")["subject"])
    recorded: Sequence[Identity] = [Identity(names=(name,)) for name in trained]
    with suppress(*UNREADABLE):  # without people/, names are all that is left
        recorded = sides_in(run).subjects
    found = recognise(identities(cohort), recorded)
    return {subject for subject in found if any(trained & set(recorded[at].names) for at in found[subject])}
