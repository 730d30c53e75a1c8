"""A subject never changes sides: whatever happens to the cohort, its file or its run folders."""

import shutil
import stat
from unittest.mock import patch

import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from study_fixtures import CLASSES, head, save_slices, write_rows
from sweep_fixtures import snapshot, write_sweep

from alzray.errors import InputError
from alzray.launch import Request, run_sweep
from alzray.runs.folder import RunFolder
from alzray.terminal import make_console

DRAWN_BY_0_1_0 = {0, 2, 17, 25, 27, 28}


class Study:
    """An invented study on disk. Its subjects are numbers, whatever they are called."""

    def __init__(self, root, subjects=30):
        self.root = root
        self.file = root / "study/cohort.yaml"
        self.rows = []
        self.excluded = set()
        self.runs = 0
        self.sweep_file = write_sweep(root, model={"backbone": "none"}, evaluation={"test": "sealed"})
        for number in range(subjects):
            self.add(number, f"P{number}")

    def add(self, number, name, visit=0):
        save_slices(self.root / "scans" / name, head(number, visit=visit))
        self.rows.append({"ID": name, "Number": number, "Age": 60 + number * 7 % 29, "Group": CLASSES[number % 3]})

    def rename(self, number, name, visit=0):
        row = next(row for row in self.rows if row["Number"] == number)
        save_slices(self.root / "scans" / name, head(number, visit=visit))
        row["ID"] = name

    def write(self, **more):
        write_rows(self.root / "table.csv", self.rows)
        content = {"table": str(self.root / "table.csv"), "images": str(self.root / "scans"), "subject": "ID"}
        content |= {"label": "Group", "exclude": [row["ID"] for row in self.rows if row["Number"] in self.excluded]}
        self.file.parent.mkdir(exist_ok=True)
        self.file.write_text(yaml.safe_dump(content | more))

    def sweep(self, *overrides, out=None, dry_run=False, **more):
        """Plan a sweep and write its run folder, with no training. Each new folder is far from the others."""
        self.write(**more)
        self.runs += 1
        out = out or self.root / f"place{self.runs}/run"
        request = Request(self.sweep_file, self.file, str(out), ("majority",), overrides, dry_run=dry_run)
        with (
            patch("alzray.engine.driver.fit_baseline"),
            patch("alzray.pipeline.write_report"),
            patch("alzray.pipeline.show_tables"),
        ):
            return run_sweep(request, make_console()).run

    def sides(self, run):
        numbers = {row["ID"]: row["Number"] for row in self.rows}
        return {numbers[row.subject]: row.test for row in run.subjects().itertuples()}

    def test_set(self, *overrides, **options):
        return {number for number, is_test in self.sides(self.sweep(*overrides, **options)).items() if is_test}

    def forget(self, data_folder):
        """Leave things as 0.1.0 did."""
        shutil.rmtree(data_folder / "sides", ignore_errors=True)
        for file in self.root.rglob("*sides.json"):
            file.unlink()


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Study(tmp_path)


def change(study, kind, pick, step):
    number = study.rows[pick % len(study.rows)]["Number"]
    if kind == "exclude":
        study.excluded.add(number)
    elif kind == "bring back":
        study.excluded.clear()
    elif kind == "relabel":
        study.rows[pick % len(study.rows)]["Group"] = CLASSES[step % 3]
    elif kind == "add":
        for newcomer in range(100 + 10 * step, 101 + 10 * step + pick % 5):
            study.add(newcomer, f"P{newcomer}")
    elif kind == "rename":
        study.rename(number, f"renamed{step}")
    elif kind == "rescan under a new name":
        study.rename(number, f"rescanned{step}", visit=step + 1)
    elif kind == "second name":
        study.add(number, f"A{step}", visit=step + 1)
    elif kind == "copy the file":
        study.file = study.file.with_name(f"copy{step}.yaml")
    elif kind == "move the file":
        study.file = study.root / f"elsewhere{step}/cohort.yaml"


KINDS = ["exclude", "bring back", "relabel", "add", "rename", "rescan under a new name", "second name"]
KINDS += ["copy the file", "move the file"]


@settings(
    derandomize=True,
    max_examples=5,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(kinds=st.permutations(KINDS), picks=st.lists(st.integers(0, 99), min_size=len(KINDS), max_size=len(KINDS)))
def test_no_sequence_of_changes_moves_a_subject(tmp_path_factory, monkeypatch, kinds, picks):
    root = tmp_path_factory.mktemp("study")
    monkeypatch.setenv("ALZRAY_DATA", str(root / "data"))
    study = Study(root)
    first_sides = study.sides(study.sweep())
    for step, (kind, pick) in enumerate(zip(kinds, picks, strict=True)):
        change(study, kind, pick, step)
        for number, is_test in study.sides(study.sweep()).items():
            assert first_sides.setdefault(number, is_test) == is_test, (kind, number)
    assert 0.15 < np.mean(list(first_sides.values())) < 0.25


def test_an_unchanged_cohort_has_the_test_set_of_the_first_release_and_a_private_record(study, data_folder, capsys):
    run = study.sweep()
    assert {number for number, is_test in study.sides(run).items() if is_test} == DRAWN_BY_0_1_0
    record = study.file.with_name("cohort.sides.json")
    assert run.manifest().sides_record == str(record) and str(record) in capsys.readouterr().out
    assert (run.subject_files / "sides.json").read() == record.read_bytes()
    assert {stat.S_IMODE(file.stat().st_mode) for file in (record, *data_folder.rglob("*.json"))} == {0o600}


def test_a_folder_that_is_set_up_for_a_group_shares_its_record(study, tmp_path, monkeypatch):
    study.write()
    study.file.parent.chmod(0o2770)
    test = study.test_set()
    assert stat.S_IMODE(study.file.with_name("cohort.sides.json").stat().st_mode) == 0o660
    monkeypatch.setenv("ALZRAY_DATA", str(tmp_path / "a colleague's"))
    study.file = study.file.with_name("theirs.yaml")
    study.excluded = {0}
    assert study.test_set() == test - {0}


def test_nothing_is_written_in_a_read_only_folder_or_by_a_dry_run(study, data_folder):
    study.sweep(dry_run=True)
    assert not snapshot(data_folder) and list(study.file.parent.iterdir()) == [study.file]
    study.file.parent.chmod(0o555)
    run = study.sweep()
    test = {number for number, is_test in study.sides(run).items() if is_test}
    assert list(study.file.parent.iterdir()) == [study.file]
    assert run.manifest().sides_record.startswith(str(data_folder))
    study.excluded = {0}
    assert study.test_set() == test - {0}


def test_another_study_with_the_same_ids_is_drawn_for_itself(study, tmp_path):
    study.excluded = {0, 1}
    study.sweep()
    (tmp_path / "other").mkdir()
    other = Study(tmp_path / "other", subjects=0)
    for number in range(30):
        other.add(number + 300, f"P{number}")
    assert {number - 300 for number in other.test_set()} == DRAWN_BY_0_1_0


def test_subjects_who_are_numbered_anew_are_known_by_their_scans(study):
    test = study.test_set()
    for number in range(30):
        study.rename(number, f"P{(number + 1) % 30}")
    assert study.test_set() == test


def test_newcomers_who_arrive_one_by_one_reach_the_test_set_too(study):
    test = study.test_set()
    for number in (30, 33, 36):
        study.add(number, f"P{number}")
        grown = study.test_set()
    assert grown == test | {36}


def test_a_test_subject_who_turns_out_to_be_a_training_subject_tests_nothing_again(study):
    test = study.test_set()
    tested, trained = min(test), min(set(range(30)) - test)
    save_slices(study.root / f"scans/P{trained}", head(tested, visit=1))
    run = study.sweep()
    assert "test set lost 1 of its subjects" in " ".join(run.manifest().notes)
    study.excluded = {trained}
    assert study.test_set() == test - {tested}


def test_drawing_afresh_is_deliberate_and_reported(study):
    test = study.test_set()
    with pytest.raises(InputError, match=r"test_fraction: 0\.4 .* evaluation\.test_draw=1"):
        study.sweep("evaluation.test_fraction=0.4")
    afresh = ("evaluation.test_fraction=0.4", "evaluation.test_draw=1")
    assert "drawn afresh" in " ".join(study.sweep(*afresh).manifest().notes)
    second = study.test_set(*afresh)
    assert len(second) == 12 and not test <= second
    study.excluded = {0}
    assert (study.test_set(), study.test_set(*afresh)) == (test - {0}, second - {0})


def test_a_lost_record_comes_back_and_a_damaged_one_is_named(study):
    run = study.sweep()
    record = study.file.with_name("cohort.sides.json")
    record.write_bytes(record.read_bytes()[:200])
    study.excluded = {0}
    with pytest.raises(InputError, match=r"cohort\.sides\.json, .* is damaged"):
        study.sweep()
    record.write_bytes((run.subject_files / "sides.json").read())
    assert study.test_set() == DRAWN_BY_0_1_0 - {0}
    shutil.rmtree(study.file.parent)
    assert study.test_set() == DRAWN_BY_0_1_0 - {0}


def test_a_sweep_that_was_overtaken_by_another_does_not_record_other_sides(study):
    def another_sweep(*_):
        audit.side_effect = None
        study.excluded = {0, 1}
        study.sweep()
        return []

    with (
        patch("alzray.pipeline.audit", side_effect=another_sweep, return_value=[]) as audit,
        pytest.raises(InputError, match="Another sweep has just recorded"),
    ):
        study.sweep()
    test = study.test_set()
    study.excluded = set()
    assert study.test_set() - {0, 1} == test


def test_run_folders_without_a_record_keep_their_test_set_and_hand_it_on(study, data_folder):
    study.excluded = {0, 1}
    other = study.test_set(out=study.root / "far/other")
    study.forget(data_folder)
    study.excluded = set()
    test = study.test_set(out=study.root / "old/first")
    study.forget(data_folder)
    assert other != test - {0, 1}

    study.excluded = {0, 1}
    assert study.test_set(out=study.root / "old/second") == test - {0, 1}
    assert study.test_set(out=study.root / "far/other") == other
    assert "on another side" in " ".join(RunFolder.at(study.root / "far/other").manifest().notes)
    assert study.test_set() == test - {0, 1}


def test_a_record_that_is_behind_learns_from_the_run_folders_beside_the_new_one(study, data_folder):
    study.sweep(out=study.root / "kept/first")
    record = study.file.with_name("cohort.sides.json")
    as_uploaded = record.read_bytes()
    for number in range(30, 45):
        study.add(number, f"P{number}")
    test = study.test_set(out=study.root / "kept/second")
    shutil.rmtree(data_folder / "sides")
    record.write_bytes(as_uploaded)
    study.excluded = {max(test)}
    assert study.test_set(out=study.root / "kept/third") == test - study.excluded


def places(study, run):
    numbers = {row["ID"]: row["Number"] for row in study.rows}
    splits = run.splits()
    return set(splits.assign(subject=splits["subject"].map(numbers)).itertuples(index=False))


def test_a_chain_of_runs_keeps_every_place_without_the_record(study, data_folder):
    def sweep_after(run, **more):
        shutil.rmtree(data_folder / "sides", ignore_errors=True)
        shutil.rmtree(study.file.parent)
        return study.sweep(f"evaluation.splits={run}", **more)

    first = study.sweep(min_age=60)
    expected = places(study, first)
    second = sweep_after(first, min_age=68)
    assert places(study, second) < expected
    study.rename(min(DRAWN_BY_0_1_0), "new name")
    study.rename(max(set(range(30)) - DRAWN_BY_0_1_0), "another", visit=1)
    study.add(max(DRAWN_BY_0_1_0), "A second name", visit=1)
    assert places(study, sweep_after(second, min_age=60)) == expected


def test_the_splits_of_a_run_with_none_of_the_subjects_are_refused(study):
    first = study.sweep()
    study.rows = []
    for number in range(300, 330):
        study.add(number, f"Q{number}")
    with pytest.raises(InputError, match=r"evaluation\.splits: .* has none of this cohort's subjects"):
        study.sweep(f"evaluation.splits={first}")


def test_a_test_subject_whose_row_turns_out_to_be_a_training_subjects_tests_nothing_again(study):
    for row, values in zip(study.rows, np.random.default_rng(3).normal(size=(30, 8)).round(4), strict=True):
        row.update({f"marker{column}": value for column, value in enumerate(values)})
    test = study.test_set(features=["marker*"])
    tested, trained = min(test), min(set(range(30)) - test)
    study.rows[trained] = study.rows[tested] | {"ID": f"P{trained}", "Number": trained}
    run = study.sweep(features=["marker*"])
    assert len(run.subjects()) == 29 and "test set lost 1 of its subjects" in " ".join(run.manifest().notes)
    study.excluded = {trained}
    assert study.test_set() == test - {tested}
