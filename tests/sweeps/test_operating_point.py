"""The thresholds of a sweep of two classes, from its fits to its tables, `predict` and an export."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from in_process import sweep_in_process
from plans import COHORT, fit_inputs
from run_fixtures import simulate_run
from sweep_fixtures import snapshot, write_sweep

import alzray
from alzray.launch import Request
from alzray.runs.thresholds import threshold_sources

TWO_CLASSES = {"task": "nc_vs_impaired", "model": {"backbone": "none"}}
LOGISTIC = {"model.estimator": "logistic"}
VARIANTS = {"full": LOGISTIC, "network": {}, "tuned": LOGISTIC | {"tune": {"model.options.C": [0.001, 10]}}}


def swept(folder, cohort, variants=VARIANTS, **sections):
    sweep = write_sweep(folder, variants=variants, **TWO_CLASSES, **sections)
    assert not sweep_in_process(Request(sweep, cohort, str(folder / "run"))).failures
    return alzray.open_run(folder / "run")


def operating_points(run):
    return run.table("operating_point").set_index(["variant", "split"])


@pytest.fixture(scope="module")
def two_classes(tmp_path_factory, cohort):
    folder = tmp_path_factory.mktemp("two_classes")
    return folder, swept(folder, cohort)


def test_every_kind_of_model_has_an_operating_point(two_classes):
    _, run = two_classes
    table = operating_points(run)
    assert table.loc[[*VARIANTS, "majority", "clinical_only"], ["sensitivity", "specificity"]].notna().all(axis=None)
    assert table.loc["majority", ["sensitivity", "specificity"]].to_numpy().tolist() == [[0, 1], [0, 1]]
    assert table.loc["majority", ["ppv", "calibration_slope"]].isna().all(axis=None)
    for variant in (*VARIANTS, "clinical_only"):
        for fit in run.manifest.variants[variant].fits:
            scores = run.folder.fit(fit.key).done().validation_scores
            validation = run.folder.splits().query("split == @fit.split and fold == @fit.fold and role == 'stop'")
            assert sum(map(len, scores or ())) == len(validation)


def test_a_tuned_refit_takes_its_threshold_from_its_own_candidate(two_classes):
    _, run = two_classes
    assert run.manifest.variants["tuned"].fits[-1].candidate == 0
    [(negatives, _)] = threshold_sources(run.folder, run.manifest, "tuned", of_refits=True)
    assert np.ptp(negatives) < 0.1, "so strong a penalty hardly leaves the prevalence"


def test_predict_and_an_export_call_at_the_threshold_of_the_table(two_classes, cohort, command, tmp_path):
    folder, run = two_classes
    command("export", folder / "run", "--variant", "full", "--out", tmp_path / "model")
    command("predict", tmp_path / "model", "--cohort", cohort, "--out", tmp_path / "exported.csv")
    command("predict", folder / "run", "--variant", "full", "--cohort", cohort, "--out", tmp_path / "own.csv")
    rows = run.predictions().query("variant == 'full'").set_index("subject")
    threshold = np.quantile(rows.query("split == 'cv' and label == 'NC'").p_impaired, 0.9, method="weibull")
    assert f"above {threshold:g}" in (tmp_path / "model/MODEL_CARD.md").read_text()
    for name in ("exported", "own"):
        scores = pd.read_csv(tmp_path / f"{name}.csv", index_col="subject")
        called = scores.call_at_threshold == "impaired"
        assert called.equals(scores.p_impaired > threshold)
        ill = rows.query("split == 'test' and label == 'impaired'").index
        assert called[ill].mean() == pytest.approx(operating_points(run).sensitivity["full", "test"])


def test_another_specificity_trains_nothing(tmp_path, cohort):
    strict = operating_points(swept(tmp_path, cohort, {"full": LOGISTIC}))
    fits = snapshot(tmp_path / "run/fits")
    lenient = operating_points(swept(tmp_path, cohort, {"full": LOGISTIC}, evaluation={"specificity": 0.3}))
    assert snapshot(tmp_path / "run/fits") == fits
    assert (lenient.specificity["full"] < strict.specificity["full"]).all()


def test_the_second_fit_of_an_estimator_learns_nothing_from_its_validation_set(tmp_path):
    sections = {"task": "nc_vs_impaired", "model": {"backbone": "none", "estimator": "logistic"}}
    fit = fit_inputs(tmp_path, **sections)
    second = fit.threshold_fit
    assert len(fit.train) == len(second.train) + len(second.validation) > len(second.train)
    assert second.inputs[-1].table != fit.inputs[-1].table

    values = COHORT.values.copy()
    values.loc[COHORT.scans.subject.isin(fit.held_out_rows.subject), "Memory"] += 5
    other = fit_inputs(tmp_path, replace(COHORT, values=values), **sections).threshold_fit
    assert np.array_equal(other.validation.values("clinical"), second.validation.values("clinical"))


def test_the_paper_protocol_has_no_threshold(tmp_path):
    folder = simulate_run(tmp_path, classes={"NC": 60, "AD": 40}, protocol="paper")
    table = operating_points(alzray.open_run(str(folder)))
    assert table.sensitivity.isna().all()
    assert table.calibration_slope["full"].notna().all()


def test_fits_without_validation_scores_leave_only_the_folds_without_a_threshold(tmp_path):
    run = alzray.open_run(str(simulate_run(tmp_path, classes={"NC": 60, "AD": 40}, external=True)))
    table = operating_points(run).loc["full"]
    assert table.sensitivity.notna().to_dict() == {"cv": False, "test": True, "external": True}
    assert table.calibration_intercept.notna().all()

    curve = run.table("decision_curve").query("variant == 'full' and split == 'cv'")
    assert curve.treat_all.iloc[0] == pytest.approx(0.4 - 0.6 * 5 / 95)
    lines = {line.get_label(): line.get_ydata() for line in run.figure("decision_curve").axes[0].lines}
    assert list(lines) == ["Treat all", "Treat none", "Whole model", "ResNet-18", "Clinical only"]
    assert list(lines["Whole model"]) == list(curve.net_benefit)


def test_three_classes_have_none_of_this(tmp_path):
    run = alzray.open_run(str(simulate_run(tmp_path)))
    assert not {"operating_point", "decision_curve"} & set(run.table_names)
    assert not run.write_figure("decision_curve", tmp_path)
