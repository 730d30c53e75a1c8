"""`tune`, from a sweep file to its tables."""

import pandas as pd
import pytest
from in_process import interrupted_after
from run_audit import audited_summary
from sweep_fixtures import alzray as on_ray
from sweep_fixtures import snapshot, write_cohort, write_sweep

import alzray
from alzray.runs.folder import RunFolder
from alzray.training.loop import DivergedError, TrainingLoop

RATES = [1e-7, 1e-2, 1e30]  # too low, right, and one that diverges
NETWORK = {
    "task": "nc_vs_impaired",
    "model": {"backbone": "none"},
    "training": {"epochs": 4},
    "evaluation": {"folds": 4},
    "tune": {"training.lr": RATES},
}
ESTIMATOR = {"task": "nc_vs_impaired", "model": {"backbone": "none", "estimator": "logistic"}}


def table(run, name):
    return pd.read_csv(run / f"tables/{name}.csv")


def choices(run, variant="model", split="cv"):
    return [fit.candidate for fit in RunFolder.at(run).manifest().variants[variant].fits if fit.split == split]


def test_each_fold_takes_the_rate_that_learns_and_a_diverging_one_fails_nothing(tmp_path, cohort, command):
    path = write_sweep(tmp_path, **NETWORK)
    run = tmp_path / "runs/tuned"
    output = command("sweep", path, "--cohort", cohort, "--out", run)
    assert "Failed" not in output and "optimistic" not in output
    rows = table(run, "tuning")
    assert rows["training.lr"].tolist() == RATES
    assert rows.chosen.tolist() == [0, 4, 0] and rows.refits.tolist() == [0, 1, 0]
    assert rows.diverged.tolist() == [False, False, True] and rows.score[1] > 0.8
    assert audited_summary(run).auc["model", "cv"] > 0.8
    assert "nested cross-validation" in alzray.open_run(run).methods()
    assert "1e-07" in [text.get_text() for text in alzray.open_run(run).figure("tuning").axes[0].get_xticklabels()]

    before = snapshot(run / "fits")
    assert "Every fit is done already" in command("sweep", path, "--cohort", cohort, "--out", run)
    assert snapshot(run / "fits") == before

    # A further candidate that no fold takes costs its inner fits alone.
    command("sweep", path, "--cohort", cohort, "--out", run, "--set", f"tune.training.lr={[*RATES, 1e-8]}")
    assert len({file.parent for file in snapshot(run / "fits").keys() - before.keys()}) == 4

    # A fold's own fit is the one that an untuned sweep has at that rate.
    fixed = ["--set", "training.lr=1e-2", "--set", "evaluation.test=sealed"]
    assert "Took 4 finished fits" in command("sweep", path, "--cohort", cohort, "--out", tmp_path / "runs/b", *fixed)


def test_a_chosen_candidate_that_diverges_gives_way_to_the_next(tmp_path, cohort, command, monkeypatch):
    epoch = TrainingLoop.epoch

    def diverging(loop):
        if (loop.fit.entropy, loop.fit.recipe.training.lr) == ((0, 0, 2), 1e-2):
            raise DivergedError("as this test wants")
        return epoch(loop)

    monkeypatch.setattr(TrainingLoop, "epoch", diverging)
    arguments = ("sweep", write_sweep(tmp_path, **NETWORK), "--cohort", cohort, "--out", tmp_path / "run")
    command(*arguments)
    assert choices(tmp_path / "run") == [1, 1, 0, 1]
    assert "Every fit is done already" in command(*arguments)


def test_a_fold_in_which_each_candidate_diverges_in_turn_fails(tmp_path, cohort, command, monkeypatch):
    epoch = TrainingLoop.epoch

    def diverging(loop):
        if loop.fit.entropy == (0, 0, 2):
            raise DivergedError("as this test wants")
        return epoch(loop)

    monkeypatch.setattr(TrainingLoop, "epoch", diverging)
    path = write_sweep(tmp_path, **NETWORK | {"tune": {"training.lr": [1e-2, 1e-7]}})
    assert "as this test wants" in command("sweep", path, "--cohort", cohort, "--out", tmp_path / "run", status=1)


def test_folds_between_sites_of_one_class_still_take_the_rate_that_learns(tmp_path, command):
    def with_sites(rows):
        sites = [f"{rating == 0}{row % 3}" for row, rating in enumerate(rows.CDR)]
        return rows.assign(Site=["mixed"] * 24 + sites[24:])

    cohort = write_cohort(tmp_path, subjects=140, edit=with_sites)
    file = cohort / "cohort.yaml"
    file.write_text(file.read_text().replace("- Site\n", "") + "site: Site\n")
    evaluation = {"folds": 7, "by_site": True, "test": "sealed"}
    path = write_sweep(tmp_path, **NETWORK | {"evaluation": evaluation, "tune": {"training.lr": RATES[:2]}})
    command("sweep", path, "--cohort", cohort, "--out", tmp_path / "run")
    assert choices(tmp_path / "run") == [1] * 7


@pytest.mark.parametrize("how", ["tune", "search"])
def test_the_leading_models_fusion_may_be_chosen(tmp_path, cohort, command, how):
    sections = {
        "tune": {"model.fusion": ["none", "concat"]},
        "search": {"variant": "model", "method": "grid", "space": {"model.fusion": ["none"]}},
    }
    path = write_sweep(tmp_path, evaluation={"image_controls": True, "test": "sealed"}, **{how: sections[how]})
    command("sweep", path, "--cohort", cohort, "--out", tmp_path / "run")
    assert ("without_images" in set(alzray.open_run(tmp_path / "run").predictions().variant)) == (how == "tune")


def test_where_every_candidate_diverges_the_variant_fails(tmp_path, cohort, command):
    path = write_sweep(tmp_path, **NETWORK | {"tune": {"training.lr": [1e30, 1e31]}})
    assert "it diverged" in command("sweep", path, "--cohort", cohort, "--out", tmp_path / "run", status=1)


def test_an_interrupted_or_damaged_sweep_resumes_to_the_same_choices(tmp_path, cohort, command):
    path = write_sweep(tmp_path, **ESTIMATOR, evaluation={"folds": 4}, tune={"clinical.use": ["Mood", "Age", "Sex"]})
    command("sweep", path, "--cohort", cohort, "--out", tmp_path / "apart/whole")
    arguments = ("sweep", path, "--cohort", cohort, "--out", tmp_path / "run")
    with interrupted_after(jobs=10):
        command(*arguments, status=130)
    assert alzray.open_run(tmp_path / "run").summary().query("variant == 'model'").state.eq("incomplete").all()
    inner = RunFolder.at(tmp_path / "run").manifest().variants["model"].fits[0]
    (tmp_path / "run/fits" / inner.key / "predictions.parquet").write_bytes(b"")
    command(*arguments)
    whole, resumed = (pd.read_parquet(tmp_path / name / "predictions.parquet") for name in ("apart/whole", "run"))
    assert resumed.equals(whole)


@pytest.mark.parametrize("folds", [1, 2, 5])
def test_a_regression_chooses_the_lowest_error_with_any_number_of_folds(tmp_path, cohort, command, folds):
    settings = ESTIMATOR | {"task": {"predict": "Memory"}, "evaluation": {"folds": folds}}
    settings["model"] = {"backbone": "voxels", "estimator": "ridge", "fusion": "none"}
    path = write_sweep(tmp_path, **settings, tune={"model.options.alpha": [1e-9, 1e9], "image.size": [32]})
    command("sweep", path, "--cohort", cohort, "--out", tmp_path / "run")
    rows = table(tmp_path / "run", "tuning")
    assert choices(tmp_path / "run", split="test") == [rows.score.idxmin()]
    assert rows.chosen.sum() == folds and "image.size" not in rows


def test_added_seeds_and_a_factorial_with_sites_as_folds_are_tuned(tmp_path, command):
    cohort = write_cohort(tmp_path, edit=lambda rows: rows.assign(Site=[f"s{row % 4}" for row in range(len(rows))]))
    file = cohort / "cohort.yaml"
    file.write_text(file.read_text().replace("- Site\n", "") + "site: Site\n")
    model = {"backbone": "none", "estimator": "random_forest", "options": {"n_estimators": 1}}
    path = write_sweep(
        tmp_path,
        task="nc_vs_impaired",
        model=model,
        evaluation={"folds": 4, "by_site": True, "seeds": "auto", "test": "sealed"},
        factors={"clinical.drop": [[], ["Mood"]]},
        tune={"model.options.max_depth": [1, 3]},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("alzray.scheduling.seeds.needs_more_seeds", lambda difference: difference.seeds < 4)
        command("sweep", path, "--cohort", cohort, "--out", tmp_path / "run")
    assert table(tmp_path / "run", "tuning").groupby("variant").chosen.sum().tolist() == [16, 16]
    assert table(tmp_path / "run", "effects").state.eq("complete").all()


def test_the_report_says_where_arms_change_places_and_where_the_grid_ends(tmp_path, cohort, command):
    # Each arm has Memory, the one column with a signal, under another candidate.
    variants = {"a": {"clinical.drop": ["Mood"]}, "b": {"clinical.drop": ["Memory"]}}
    grid = {"clinical.use": [["Memory", "Age"], ["Mood", "Age"]]}
    inverted = write_cohort(
        tmp_path, edit=lambda rows: rows.assign(Mood=rows.Memory[::-1].to_numpy() / 9 + rows.Memory)
    )
    path = write_sweep(tmp_path, **ESTIMATOR, variants=variants, tune=grid, allow=["Memory", "Mood"])
    assert "change places" in command("sweep", path, "--cohort", inverted, "--out", tmp_path / "crossed")
    assert "change places" in (tmp_path / "crossed/report.html").read_text()

    path = write_sweep(tmp_path, **NETWORK | {"tune": {"training.lr": [1e-7, 1e-2]}})
    assert "chose the highest training.lr" in command("sweep", path, "--cohort", cohort, "--out", tmp_path / "end")


@pytest.mark.slow
def test_ray_train_tunes_and_survives_a_diverging_candidate(tmp_path, cohort):
    settings = NETWORK | {"evaluation": {"folds": 1}, "training": {"epochs": 4, "workers": 2}}
    path = write_sweep(tmp_path, **settings | {"tune": {"training.lr": [1e30, 1e-2]}})
    on_ray("sweep", path, "--cohort", cohort, "--out", tmp_path / "run")
    assert choices(tmp_path / "run", split="test") == [1]
