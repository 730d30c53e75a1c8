"""The places that subjects had in an earlier run: their side, and for `evaluation.splits` their folds too."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter

import pandas as pd
from pydantic import ValidationError

from alzray.cohort.cohort import Cohort
from alzray.cohort.identity.recognition import Identity, identities, of_one_study, recognise, traits_of
from alzray.config.sweep import Evaluation
from alzray.errors import InputError
from alzray.runs.damage import read_parquet
from alzray.runs.folder import RunFolder
from alzray.runs.manifest import cohort_record
from alzray.runs.neighbours import run_folders_in
from alzray.runs.store import Store
from alzray.sides.record import RecordedSubject, Sides

SIDES = "sides.json"
ABSENT = "absent_places.parquet"  # laid out as splits.parquet
UNREADABLE = (InputError, OSError, ValueError)


def sides_in(run: RunFolder) -> Sides:
    """A run folder's copy of the record. One without a copy knows only its own subjects, and only by name."""
    fraction = run.manifest().evaluation.test_fraction
    file = run.subject_files / SIDES
    if file.exists():
        try:
            return Sides.model_validate_json(file.read())
        except ValidationError:
            raise InputError(f"{file} is damaged. Run that folder's sweep again, which writes it anew.") from None
    rows = run.subjects()[["subject", "test", "age", "sex", "label"]].to_numpy()
    subjects = [RecordedSubject(names=[name], test=test, traits=traits_of(*traits)) for name, test, *traits in rows]
    return Sides(test_fraction=fraction, subjects=subjects)


def earlier_places(location: str, present: Mapping[str, Identity]) -> tuple[Sides, pd.DataFrame]:
    """The sides and the splits of the run that `evaluation.splits` names, under the subjects' present names."""
    run = RunFolder.at(location)
    try:
        sides = sides_in(run)
        splits = run.splits()
        absent = run.subject_files / ABSENT
        if absent.exists():
            splits = pd.concat([splits, read_parquet(absent)])
    except UNREADABLE as error:
        raise InputError(f"evaluation.splits: {error}") from None
    found = recognise(present, sides.subjects)
    if not found:
        raise InputError(
            f"evaluation.splits: {run} has none of this cohort's subjects, by name or by scan. Its subjects have "
            f"names such as {sides.subjects[0].names[0]}, and these such as {next(iter(present))}. Name a run of "
            "this cohort, or remove the setting."
        )
    renamed = {name: subject for subject in found for at in found[subject] for name in sides.subjects[at].names}
    # An absent subject's name may have passed to another, who does not take their folds with it.
    splits = splits[~splits["subject"].isin(present.keys() - renamed)]
    splits = splits.assign(subject=[renamed.get(name, name) for name in splits["subject"]])
    return sides, splits.drop_duplicates(["seed", "split", "fold", "subject"])


def trained_on(run: RunFolder, cohort: Cohort) -> set[str]:
    """The subjects of a cohort whom the run's refits were trained on, under whatever name."""
    trained = set(run.splits().query("split == 'test' and role != 'score'")["subject"])
    recorded: Sequence[Identity] = [Identity(names=(name,)) for name in trained]
    with suppress(*UNREADABLE):  # without people/, names are all that is left
        recorded = sides_in(run).subjects
    found = recognise(identities(cohort, write_cache=False), recorded)
    return {subject for subject in found if any(trained & set(recorded[at].names) for at in found[subject])}


def own_sides(run: RunFolder, cohort: Cohort, evaluation: Evaluation) -> list[Sides]:
    """The sides of the run folder itself, if it exists. One that holds something else is refused later."""
    with suppress(*UNREADABLE):
        manifest = run.manifest()
        if (
            manifest.cohort.has_scans_of(cohort_record(cohort))
            and manifest.evaluation.test_draw == evaluation.test_draw
        ):
            return [sides_in(run)]
    return []


def sides_nearby(
    run: RunFolder, cohort: Cohort, present: Mapping[str, Identity], evaluation: Evaluation
) -> list[Sides]:
    """The sides of the same study's run folders beside this one and in ./runs, which may outlive its record.

    Runs with this test fraction come first, then those of the cohort as it is now, and then the oldest.
    """
    found = []
    parents = {parent.root: parent for parent in (Store.at("runs"), run.store.parent)}
    for other in chain(*map(run_folders_in, parents.values())):
        with suppress(*UNREADABLE):
            manifest = other.manifest()
            if not manifest.cohort.source or manifest.evaluation.test_draw != evaluation.test_draw:
                continue
            sides = sides_in(other)
            if of_one_study(present, sides.subjects):
                other_fraction = sides.test_fraction != evaluation.test_fraction
                other_cohort = manifest.cohort.fingerprint != cohort.fingerprint
                written = other.store.filesystem.get_file_info((other.store / "run.json").root).mtime_ns
                found.append(((other_fraction, other_cohort, written), sides))
    return [sides for _, sides in sorted(found, key=itemgetter(0))]


def write_places(run: RunFolder, sides: Sides, splits: pd.DataFrame, earlier: pd.DataFrame) -> None:
    """Write the run's copy of the record, and the places of the absent, so that a chain of runs forgets no one."""
    (run.subject_files / SIDES).write(sides.model_dump_json(indent=1))
    key = ["seed", "split", "subject"]
    absent = earlier[~earlier.set_index(key).index.isin(splits.set_index(key).index)]
    file = run.subject_files / ABSENT
    if len(absent):
        file.write_table(absent)
    else:
        file.remove()
