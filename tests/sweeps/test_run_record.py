"""What `run.json` says of the study and of the software."""

import json
import shutil

import pandas as pd
import yaml
from plans import plan_of

from alzray.cohort.read import read_cohort
from alzray.runs.manifest import make_manifest


def test_the_flow_counts_each_scan_once_after_a_join_and_adds_up(cohort, tmp_path):
    folder = shutil.copytree(cohort, tmp_path / "joined")
    table = pd.read_csv(folder / "table.csv")
    table.drop(columns="Mood").to_csv(folder / "table.csv", index=False)
    pd.concat([table[["ID", "Mood"]][5:], pd.DataFrame({"ID": ["no one"]})]).to_csv(folder / "more.csv", index=False)
    shutil.rmtree(folder / "slices/S0010")
    settings = yaml.safe_load((folder / "cohort.yaml").read_text())
    settings |= {"table": ["table.csv", "more.csv"], "exclude": ["S0001", "S0020"]}
    (folder / "cohort.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    manifest = make_manifest(plan_of(read_cohort(folder), task="nc_vs_ad"))
    flow = [(step.count, step.left_out) for step in manifest.cohort.flow]
    scans, subjects, in_task = flow[:4], flow[4:8], flow[8:]
    assert scans == subjects == [(70, False), (2, True), (1, True), (67, False)]
    assert sum(count for count, _ in in_task) == 67


def test_the_versions_are_those_that_trained(run, sweep, command):
    manifest = json.loads((run / "run.json").read_text())
    installed = manifest["packages"]["torch"]
    manifest["packages"]["torch"] = "2.0.1"
    (run / "run.json").write_text(json.dumps(manifest))
    assert "Every fit is done already" in command("sweep", sweep, "--out", run)
    assert "torch 2.0.1," in (run / "tables/methods.md").read_text()
    command("sweep", sweep, "--out", run, "--only", "image_only", "--set", "training.epochs=1")
    assert json.loads((run / "run.json").read_text())["packages"]["torch"] == f"2.0.1 / {installed}"
