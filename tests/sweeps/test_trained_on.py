"""`predict` marks the subjects whom a run's model was trained on."""

import shutil

import pandas as pd
from in_process import sweep_in_process
from study_fixtures import head, save_slices, write_cohort_file, write_rows
from sweep_fixtures import write_sweep

from alzray.launch import Request


def write_study(folder, scans):
    """`scans` has, for each ID, the number of a head and of its visit."""
    rows = []
    for name, (number, visit) in scans.items():
        save_slices(folder / "scans" / name, head(number, visit=visit))
        rows.append({"ID": name, "Age": 60 + number * 7 % 29, "Group": ("NC", "AD")[number % 2]})
    write_rows(folder / "table.csv", rows)
    return write_cohort_file(folder, table="table.csv", images="scans", subject="ID", label="Group")


def test_training_subjects_are_marked_under_any_name(tmp_path, command):
    study = write_study(tmp_path / "study", {f"P{number}": (number, 0) for number in range(30)})
    sweep = write_sweep(tmp_path, task="nc_vs_ad", model={"backbone": "none", "estimator": "logistic"})
    run = sweep_in_process(Request(sweep, study, str(tmp_path / "run"))).run
    in_test = run.subjects().set_index("subject")["test"]
    trained = [int(name[1:]) for name in in_test.index[~in_test]]
    tested = [int(name[1:]) for name in in_test.index[in_test]]
    expected = {
        f"P{trained[0]}": ((trained[0], 0), True),
        "renamed": ((trained[1], 0), True),
        "rescanned": ((trained[2], 1), True),
        f"P{trained[3]}": ((200, 0), True),  # by the ID alone
        f"P{trained[4]}": ((tested[0], 0), False),  # a test subject, numbered anew
        f"P{tested[1]}": ((tested[1], 0), False),
        "new": ((100, 0), False),
    }
    new = write_study(tmp_path / "new", {name: scan for name, (scan, _) in expected.items()})

    def predict():
        output = command("predict", run, "--variant", "model", "--cohort", new, "--out", tmp_path / "scores.csv")
        return output, pd.read_csv(tmp_path / "scores.csv").set_index("subject")["trained_on"].to_dict()

    output, marked = predict()
    assert marked == {name: mark for name, (_, mark) in expected.items()}
    assert "4 of them are of subjects whom the model was trained on" in output
    shutil.rmtree(tmp_path / "run/people")
    assert predict()[1][f"P{trained[0]}"]
