"""methods.md and the tables of the cohorts: all that the run knows, and nothing else."""

import shutil

import pandas as pd
import pytest
import yaml
from in_process import without_ray
from run_fixtures import IMAGE_ONLY, Simulated, simulate_run
from sweep_fixtures import ROOT, write_cohort

import alzray
from alzray.cohort.read import read_cohort
from alzray.runs.records import CandidateRecord, SearchRecord

ON_THE_TABLE = {"model": {"backbone": "none", "estimator": "logistic"}, "evaluation": {"folds": 2, "test": "open"}}
FOREST = {"model": {"backbone": "none", "estimator": "random_forest"}, "clinical": {"select": None}}


def with_settings(folder, **settings):
    file = folder / "cohort.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | settings))
    return folder


@pytest.fixture(scope="module")
def cohorts(tmp_path_factory):
    ours = write_cohort(tmp_path_factory.mktemp("ours"), subjects=56)
    for name in ("S0000", "S0001"):
        shutil.rmtree(ours / "slices" / name)
    theirs = write_cohort(tmp_path_factory.mktemp("theirs"), subjects=24, seed=1, prefix="E")
    return with_settings(ours, min_age=65, slices={"plane": "axial"}), theirs


@pytest.fixture(scope="module")
def run(cohorts, tmp_path_factory):
    variants = {"pictures": {"model": {"backbone": "voxels", "fusion": "none", "options": {"C": 1}}, "image.size": 32}}
    with without_ray():
        sweep = ON_THE_TABLE | {"task": "nc_vs_impaired", "variants": variants}
        out = tmp_path_factory.mktemp("methods") / "run"
        return alzray.run_sweep(sweep, cohorts[0], out=out, external=cohorts[1], quiet=True)


def test_the_methods_say_who_was_included_and_how_classes_and_slices_are_defined(run, cohorts):
    table = pd.read_csv(cohorts[0] / "table.csv")[2:]
    young = (table.Age < 65).sum()
    text = (run.folder.tables / "methods.md").read().decode()
    for words in (
        "## Participants",
        "an age of 65 or over",
        f"Of the 56 subjects in the study's files, we left out {young} (younger than 65) and 2 (no image).",
        f"mean age was {table.Age[table.Age >= 65].mean():.1f} years",
        "CDR, reading 0 as NC, 0.5 as MCI and 1 or 2 as AD",
        "NC and impaired (MCI or AD)",
        "Each scan gave 2 axial slices.",
        "“pictures” was a logistic regression (C = 1)",
        "on the pixels of the mean of each scan's slices resized to 32 px.",
    ):
        assert words in text
    assert "S00" not in text


def test_the_flow_counts_subjects_and_adds_up(run):
    flow = run.table("flow").query("unit == 'people' and cohort == @run.manifest.cohort.name")
    assert flow["count"].iloc[0] == 56 == flow["count"][flow.left_out].sum() + run.manifest.task.size
    assert flow["count"].iloc[-2:].sum() == run.manifest.task.size


def test_the_external_cohort_has_its_own_demographics(run, cohorts):
    table = pd.read_csv(cohorts[1] / "table.csv")
    shown = run.table("external_cohort").set_index("class")
    for name, own in {"NC": table[table.CDR == 0], "impaired": table[table.CDR > 0], "All": table}.items():
        expected = [len(own), own.Age.mean(), own.Age.std(), (own.Sex == "F").mean()]
        assert list(shown.loc[name]) == pytest.approx(expected)
    external = run.methods().partition("External validation. ")[2]
    assert f"We scored 24 subjects ({(table.CDR == 0).sum()} NC" in external
    assert "Each scan gave 2 slices. [State the slices' plane" in external


def test_a_subject_with_one_usable_scan_is_not_left_out_and_kept_ids_are_not_recorded(tmp_path):
    def in_pairs(table):
        return table.assign(
            Patient=[f"P{number // 2}" for number in range(len(table))], Visit=table.index % 2, Phase="A"
        )

    folder = write_cohort(tmp_path, subjects=16, edit=in_pairs)
    for name in ("S0000", "S0001", "S0002"):
        shutil.rmtree(folder / "slices" / name)
    keep = {"Patient": [f"P{number}" for number in range(7)], "Phase": ["A"]}
    cohort = read_cohort(
        with_settings(folder, subject="Patient", scan="ID", visit="Visit", features=["HeadVolume"], keep=keep)
    )
    assert cohort.provenance.subjects_left_out == {"no image": 1, "Patient is not among the values under `keep`": 1}
    assert cohort.provenance.keep == {"Patient": (), "Phase": ("A",)}


def test_each_variant_is_described_by_what_sets_it_apart(tmp_path):
    base = {"model": {"cbam": True, "fusion": "mgca"}, "clinical": {"encoder": "text", "select": 3}}
    changes = {
        "had no CBAM.": {"model": {"cbam": False}},
        "had 8 attention heads; no feature selection.": {"model": {"heads": 8}, "clinical": {"select": None}},
        "had no clinical values.": IMAGE_ONLY,
        "had clinical values encoded by one learnt token each.": {"clinical": {"encoder": "tokens"}},
        "had each scan's bag of slices resized to 224 px, pooled by gated attention.": {
            "image": {"input": "bag"},
            "model": {"pooling": "attention"},
        },
        "had the weights mine.": {"model": {"weights": "/home/anna/mine"}},
        "had training.warmup = 2.": {"training": {"warmup": 2}},
        "was the same model as “full”.": {"training": {"momentum": 0.5}},
        "was a random forest on values from the table. Its clinical inputs were Age, M/F, MMSE and nWBV.": FOREST,
        "was as “v8”, but had 50% of the training subjects.": FOREST | {"training": {"fraction": 0.5}},
        "was a calibrated ridge classifier (its penalty chosen by inner folds of the training subjects) on the voxels "
        "of volumes cropped to the hippocampi at 3 mm.": {
            "model": {"backbone": "voxels", "estimator": "ridge", "fusion": "none"},
            "image": {"input": "volume", "resolution": 3, "crop": "hippocampi"},
        },
    }
    variants = {"full": Simulated(1, settings=base, state="not run")}
    for number, change in enumerate(changes.values()):
        settings = base | {section: base.get(section, {}) | own for section, own in change.items()}
        variants[f"v{number}"] = Simulated(1, settings=settings, state="not run")
    text = alzray.open_run(str(simulate_run(tmp_path, variants))).methods()
    assert [line[2:] for line in text.splitlines() if line.startswith("- ")] == [
        f"“v{number}” {words}" for number, words in enumerate(changes)
    ]
    assert "OASIS-1" in text


def test_a_vote_that_drops_nothing_is_no_selection(tmp_path):
    variants = {"full": Simulated(1, settings={"clinical": {"select": 5}}, state="not run")}
    assert "Age, M/F, MMSE and nWBV. " in alzray.open_run(str(simulate_run(tmp_path, variants))).methods()


def test_a_variant_that_was_not_run_is_not_described(tmp_path):
    variants = {"full": Simulated(1), "spared": Simulated(1, settings=IMAGE_ONLY, state="not run")}
    warning, _, text = alzray.open_run(str(simulate_run(tmp_path, variants))).methods().partition("Participants. ")
    assert "lacks fits of “spared”" in warning and "spared" not in text


@pytest.mark.parametrize(
    ("candidates", "winner", "ending"),
    [(0, None, None), (2, None, "no winner yet."), (2, "tuned#0", "which is therefore optimistic.")],
)
def test_a_search_names_its_variant_and_its_space_and_claims_only_what_it_did(tmp_path, candidates, winner, ending):
    space = {"training.lr": {"low": 1e-4, "high": 0.1, "log": True}, "model.weights": ["imagenet", "/home/anna/mine"]}
    tried = [CandidateRecord(name=f"tuned#{n}", settings={}, scores={}, state="waiting") for n in range(candidates)]
    search = SearchRecord(settings={"variant": "tuned", "space": space}, candidates=tried, winner=winner)
    variants = dict.fromkeys(("full", "tuned"), Simulated(1, state="not run"))
    text = alzray.open_run(str(simulate_run(tmp_path, variants, search=search))).methods()
    if not candidates:
        assert "search" not in text.lower()
        return
    paragraph = next(part for part in text.split("\n\n") if part.startswith("Search. The settings of “tuned”"))
    assert "training.lr (0.0001 to 0.1, on a logarithmic scale) and model.weights (imagenet, mine)" in paragraph
    assert paragraph.endswith(ending)


def test_a_regression_is_described_without_classes(cohorts, tmp_path):
    with without_ray():
        run = alzray.run_sweep(ON_THE_TABLE | {"task": {"predict": "Weight"}}, cohorts[0], out=tmp_path, quiet=True)
    weights = pd.read_csv(cohorts[0] / "table.csv")[2:].query("Age >= 65").Weight
    assert run.table("cohort").target.item() == pytest.approx(weights.mean())
    text = " ".join([run.methods(), *run.findings(), *run.table("checklist").text])
    assert "The target was Weight" in text and "mean absolute error" in text and "linear regression" in text
    assert not any(word in text for word in ("class", "AUC", "logistic", "probabilit"))


def test_a_run_of_release_0_1_0_claims_nothing_that_it_did_not_record(tmp_path):
    old = shutil.copytree(ROOT / "tests/fixtures/run-format-1", tmp_path / "old")
    file = old / "run.json"
    file.write_text(file.read_text().replace('"dataset": "synthetic"', '"dataset": "oasis2"'))
    text = alzray.open_run(old).methods()
    assert "OASIS-2" in text and "200 subjects (86 NC, 57 MCI, 57 AD)" in text and "2 slices on average" in text
    for topic in ("the criteria for inclusion", "how the diagnoses were defined", "the slices' plane"):
        assert f"[State {topic}" in text
    assert "coronal" not in text and "hippocamp" not in text
