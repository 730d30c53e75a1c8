import io

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from run_fixtures import BASELINES, IMAGE_ONLY, MODELS, Simulated, simulate_run
from scipy.stats import ttest_rel
from sklearn.metrics import recall_score, roc_auc_score

import alzray
from alzray.report.figures.catalogue import FIGURES, draw
from alzray.report.results import Results
from alzray.report.terminal import show_tables
from alzray.runs.records import CandidateRecord, SearchRecord

pytestmark = pytest.mark.filterwarnings("error")


def opened(path, *args, **kwargs):
    return alzray.open_run(str(simulate_run(path, *args, **kwargs)))


def printed(run):
    console = Console(file=io.StringIO(), markup=False, width=80)
    show_tables(Results(run.folder), console)
    return console.file.getvalue()


def macro_auc(rows, classes=("NC", "MCI", "AD")):
    return np.mean([roc_auc_score(rows.label == name, rows[f"p_{name}"]) for name in classes])


def fold_aucs(rows, variant):
    return np.array([macro_auc(fold) for _, fold in rows[rows.variant == variant].groupby(["seed", "fold"])])


def drawn(run):
    results = Results(run.folder)
    return {name for name in FIGURES if draw(results, name)}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    unfinished = {state: Simulated(1, state=state) for state in ("one failed", "not run", "no refit")}
    rows = ["full", {"variant": "image_only", "against": "majority", "label": "Images"}, *unfinished]
    return opened(
        tmp_path_factory.mktemp("run"),
        {"lucky": Simulated(5)} | MODELS | unfinished | BASELINES,
        classes={"NC": 60, "MCI": 40, "AD": 25, "severe": 2},
        evaluation={"seeds": [0, 7]},
        tables={"main": {"rows": rows, "against": "full", "extras": ["flops", "training_accuracy"]}},
        external=True,
    )


@pytest.mark.parametrize("split", ["cv", "test", "external"])
def test_the_summary_has_means_over_folds_beside_pooled_scores_and_leaves_out_a_small_class(run, split):
    rows = run.predictions().query("variant == 'image_only' and split == @split")
    classes = ["NC", "MCI", "AD", "severe"] if split == "external" else ["NC", "MCI", "AD"]
    stated = run.summary().set_index(["variant", "split"]).loc["image_only", split]
    assert stated.subjects == rows.subject.nunique()
    rows = rows.assign(guess=rows.filter(regex="^p_").idxmax(axis=1).str.removeprefix("p_"))
    for prefix, keys in (("", ["seed", "fold"]), ("pooled_", ["seed"])):
        parts = [own for _, own in rows.groupby(keys)]
        assert stated[f"{prefix}auc"] == pytest.approx(np.mean([macro_auc(own, classes) for own in parts]))
        assert stated[f"{prefix}accuracy"] == pytest.approx(np.mean([(own.guess == own.label).mean() for own in parts]))
        recalls = [recall_score(own.label, own.guess, labels=classes, average="macro") for own in parts]
        assert stated[f"{prefix}balanced_accuracy"] == pytest.approx(np.mean(recalls))


def test_a_table_has_fold_means_and_paired_differences(run):
    table = run.table("main").query("split == 'cv'").set_index("variant")
    rows = run.predictions().query("split == 'cv'")
    own, full = fold_aucs(rows, "clinical_only"), fold_aucs(rows, "full")
    row = table.loc["clinical_only"]
    assert (row.auc, row.auc_sd, row.difference) == pytest.approx((own.mean(), own.std(ddof=1), (own - full).mean()))
    assert row.difference_low < row.difference < row.difference_high < 0
    assert list(table.index[-2:]) == ["majority", "clinical_only"]
    assert (table.against["image_only"], table.label["image_only"]) == ("majority", "Images")
    assert (table.flops["full"], table.training_accuracy["full"]) == pytest.approx((3.57e9, 0.9))


def test_no_unfinished_variant_has_a_figure(run):
    table = run.table("main").set_index(["variant", "split"])
    unfinished = table[table.state != "complete"]
    assert unfinished.state.to_dict() == {
        **{("one failed", split): "incomplete" for split in ("cv", "test")},
        **{("not run", split): "not run" for split in ("cv", "test")},
        ("no refit", "test"): "incomplete",
    }
    assert unfinished[["auc", "accuracy", "difference", "flops"]].isna().all(axis=None)
    assert "Incomplete: “one failed” and “no refit”" in " ".join(run.findings())


def test_the_findings_lead_with_the_named_model_and_not_the_best(run):
    pair = run.table("mri_adds").iloc[0]
    assert (pair.variant, pair.against, pair.split) == ("full", "clinical_only", "cv")
    first, *others = run.findings()
    assert f"“Whole model” minus “Clinical only” is {pair.difference:+.3f}" in first
    assert f"95% interval {pair.difference_low:+.3f} to {pair.difference_high:+.3f}" in first
    assert any(text.startswith("Check this") and "“lucky”" in text for text in others)


def test_one_or_two_subjects_have_a_count_and_no_figure(run):
    classes = run.per_class().query("variant == 'full' and split == 'cv'").set_index("class")
    assert classes.subjects["severe"] == 1
    assert classes.loc["severe", ["sensitivity", "auc", "precision"]].isna().all()
    rows = run.predictions().query("variant == 'full' and split == 'cv'")
    called = rows.filter(regex="^p_").idxmax(axis=1) == "p_AD"
    shares = called.groupby([rows.label == "AD", rows.seed, rows.fold]).mean().groupby(level=0).mean()
    assert (classes.sensitivity["AD"], classes.specificity["AD"]) == pytest.approx((shares[True], 1 - shares[False]))
    groups = run.table("subgroups").query("variant == 'full' and split == 'cv'")
    assert set(groups.groupby("by").subjects.sum()) == {rows.subject.nunique()}
    assert "Tiny" not in set(groups.group)
    assert groups.query("subjects < 5").accuracy.isna().tolist() in ([True], [True, True])
    subjects = run.table("cohort").set_index("class")
    assert np.isnan(subjects.age["severe"])
    assert subjects.age["All"] == pytest.approx(run.folder.subjects().query("label != 'severe'").age.mean())


def test_the_terminal_fits_and_cuts_no_figure(run):
    text = printed(run)
    assert max(map(len, text.splitlines())) <= 80
    full = run.table("main").iloc[0]
    assert f"{full.auc:.3f} ± {full.auc_sd:.3f}" in text
    assert all(words in text for words in ("incomplete", "not run", "External validation", "GFLOPs"))


def test_unknown_names_are_refused_with_the_nearest(run, tmp_path):
    with pytest.raises(alzray.InputError, match="Did you mean 'summary'"):
        run.table("sumary")
    with pytest.raises(alzray.InputError, match="Did you mean 'full'"):
        run.compare(against="ful")
    with pytest.raises(alzray.InputError, match="not a run folder"):
        alzray.open_run(tmp_path)


def test_a_sealed_test_changes_no_table(tmp_path):
    run = opened(tmp_path, evaluation={"test": "sealed"})
    before = {name: run.table(name) for name in run.table_names}
    subjects = run.folder.subjects()
    subjects.loc[subjects.test, ["age", "sex", "site", "label"]] = [20.0, "F", "Elsewhere", "AD"]
    run.folder.subject_table.write_table(subjects)
    after = alzray.open_run(tmp_path)
    for name, table in before.items():
        pd.testing.assert_frame_equal(after.table(name), table)
    assert set(run.summary().split) == {"cv"}
    assert "has scored 0 configurations" in " ".join(run.table("checklist").text)


def test_the_paper_protocol_scores_slices_with_the_plain_t_test(tmp_path):
    run = opened(tmp_path, protocol="paper")
    rows = run.folder.collect(run.manifest, MODELS, "slice").query("split == 'cv'")
    row = run.table("results").set_index("variant").query("split == 'cv'").loc["image_only"]
    assert row.p == pytest.approx(ttest_rel(fold_aucs(rows, "image_only"), fold_aucs(rows, "full")).pvalue)
    assert set(run.summary().unit) == {"slice"}
    assert "[paper protocol]" in printed(run)
    assert "accuracy on the held-out fold" in run.methods()


def test_a_single_split_without_a_table(tmp_path):
    variants = {"image_only": MODELS["image_only"], "majority": BASELINES["majority"]}
    run = opened(tmp_path, variants, evaluation={"folds": 1}, classes={"well": 6, "ill": 5})
    assert set(run.table("results").split) == {"test"}
    assert "cannot say what the MRI adds" in run.findings()[0]
    assert "Cross-validation" not in printed(run) + run.methods()
    assert {"metrics", "roc", "loss"} <= drawn(run)


def test_a_run_in_which_nothing_finished(tmp_path):
    run = opened(
        tmp_path, {"full": Simulated(1, state="not run"), "majority": Simulated(0, "baseline", state="not run")}
    )
    run.write_tables(tmp_path / "out")
    assert set(run.summary().state) == {"not run"}
    assert "not run" in printed(run)
    assert not drawn(run)


def test_controls_stand_beside_their_honest_model_and_nowhere_else(tmp_path):
    controls = {
        "permuted": Simulated(0.01, "control", IMAGE_ONLY | {"control": {"permute_labels": True}}),
        "sliced": Simulated(1, "control", IMAGE_ONLY | {"control": {"split_slices": True}}),
    }
    tables = {"controls": {"rows": ["full", "sliced"]}}
    run = opened(tmp_path, MODELS | controls | BASELINES, evaluation={"test": "sealed"}, tables=tables)
    table = run.table("controls").set_index("variant")
    assert table.unit.to_dict() == {"image_only": "person", "permuted": "person", "sliced": "slice"}
    slices = run.folder.collect(run.manifest, ["sliced"], "slice")
    assert table.auc["sliced"] == pytest.approx(fold_aucs(slices, "sliced").mean())
    assert list(run.table("controls_table").variant) == ["full", *BASELINES]
    assert not any("sliced" in run.table(name).to_csv() for name in run.table_names if name != "controls")
    assert "Control: sliced" in printed(run)
    assert "controls" in drawn(run)


def test_a_search_winner_is_marked_and_never_called_better(tmp_path):
    candidates = [
        CandidateRecord(name=name, settings={"training.lr": lr, "model.hidden": [8]}, scores=scores, state=state)
        for name, lr, scores, state in [
            ("broken", 1e-1, {}, "failed"),
            ("early", 1e-2, {1: 0.99}, "stopped"),
            ("second", 1e-3, {1: 0.5, 3: 0.7}, "complete"),
            ("first", 1e-4, {1: 0.6, 3: 0.8}, "complete"),
        ]
    ]
    space = {"training.lr": {"low": 1e-4, "high": 1e-1, "log": True}, "model.hidden": [[], [8]]}
    search = SearchRecord(settings={"variant": "full", "space": space}, candidates=candidates, winner="first")
    variants = {"full": Simulated(3, selected=True), "first": Simulated(3, "candidate")} | BASELINES
    run = opened(tmp_path, variants, search=search)
    assert list(run.table("leaderboard").candidate) == ["first", "second", "early", "broken"]
    assert run.summary().query("variant == 'full'").note.tolist() == ["selected, optimistic", ""]
    assert run.table("results").query("variant == 'majority'").verdict.tolist() == ["selected, optimistic", "worse"]
    assert "first" not in set(run.summary().variant)
    assert "Search leaderboard" in printed(run)
    assert len(run.figure("search").axes) == 2


def test_the_methods_follow_the_settings(tmp_path):
    settings = {"model": {"fusion": "mgca", "heads": 8, "weights": "random"}, "training": {"lr": 0.003, "epochs": 7}}
    settings["clinical"] = {"encoder": "tokens"}
    run = opened(tmp_path, {"full": Simulated(1, settings=settings)} | BASELINES, evaluation={"by_site": True})
    for words in ("125 subjects", "heads = 8", "weights = random", "0.003", "epochs = 7", "3 folds", "whole sites"):
        assert words in run.methods()
    assert "has scored 1 configuration " in " ".join(run.table("checklist").text)
