"""A time to an event: its settings, its audit, and a sweep from its file to an exported model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from in_process import without_ray
from plans import COHORT, plan_of
from study_fixtures import edit_settings
from sweep_fixtures import write_cohort, write_sweep

import alzray
from alzray.cohort.cohort import Feature
from alzray.cohort.read import read_cohort
from alzray.inference.export import export
from alzray.inference.predict import SeedModels
from alzray.plan.audit import audit
from alzray.runs.folder import RunFolder
from alzray.tasks.progression import HAS_DEMENTIA, NOT_FOLLOWED
from alzray.tasks.task import label_request
from alzray.training.input_builder import InputBuilder

TASK = {
    "time": "Years",
    "event": "Status",
    "of": "dementia",
    "censored": "well",
    "competing": "died",
    "horizons": [1, 2],
}
COLUMNS = ["risk", "risk_by_1", "risk_by_2"]
COX = {"estimator": "cox", "backbone": "none"}
OWN = """
from sklearn.base import BaseEstimator

class Rate(BaseEstimator):
    def fit(self, values, targets):
        times, events = targets.T
        self.weights_ = (events - times * events.sum() / times.sum()) @ values / events.sum()
        return self

    def predict_log_hazard(self, values):
        return values @ self.weights_
"""


def with_outcomes(table):
    """A low Memory brings dementia sooner."""
    rng = np.random.default_rng(0)
    size = len(table)
    ends = np.array(
        [rng.uniform(1, 5, size), rng.exponential(np.exp(table["Memory"] / 2 - 1)), rng.exponential(6, size)]
    )
    return table.assign(
        Years=ends.min(axis=0).round(3), Status=np.take(["well", "Dementia", "died"], ends.argmin(axis=0))
    )


def cohort_with(edit=lambda table: table):
    values = edit(with_outcomes(COHORT.values))
    further = [
        Feature(name, name, "category" if name == "Status" else "number")
        for name in values
        if name not in COHORT.values
    ]
    return replace(COHORT, values=values, features=(*COHORT.features, *further), follow_up=None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survival")
    write_cohort(folder / "own", edit=with_outcomes)
    write_cohort(folder / "other", subjects=30, seed=1, prefix="T", edit=with_outcomes)
    for name in ("own", "other"):
        edit_settings(folder / name / "cohort.yaml", label=None, features=["Age", "Memory", "CDR"], volumes=None)
    (folder / "own_rate.py").write_text(OWN)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    variants = {
        "full": {"model.fusion": "late", "clinical.encoder": "logistic", "training.lr": 1e-4},
        "cox": {"model": COX},
        "own": {"model": COX | {"estimator": "own_rate:Rate"}},
        "tuned": {"model": COX, "tune": {"model.options.alpha": [0.1, 10]}},
        "leak": {"model": COX, "control.label_as_input": True},
    }
    tables = {"main": {"rows": ["full", "cox", "own", "tuned"], "against": "training_incidence"}}
    sweep = write_sweep(folder, task=TASK, variants=variants, tables=tables)
    with without_ray():
        return alzray.run_sweep(sweep, folder / "own", out=folder / "run", external=folder / "other", quiet=True)


def test_every_model_gives_rising_risks_that_rank_the_subjects(folder, run):
    predictions = run.predictions()
    assert list(predictions.columns[-5:]) == ["time", "event", *COLUMNS]
    assert predictions.eval("0 < risk_by_1 < risk_by_2 <= 1").all()
    table = pd.read_csv(folder / "own/table.csv").set_index("ID")
    cox, baseline = (predictions.query(f"variant == '{name}' and split == 'cv'") for name in ("cox", "clinical_only"))
    assert cox.time.tolist() == table.Years[cox.subject].tolist()
    assert cox.event.tolist() == table.Status[cox.subject].map({"well": 0, "Dementia": 1, "died": 2}).tolist()
    assert cox[COLUMNS].to_numpy() == pytest.approx(baseline[COLUMNS].to_numpy(), abs=1e-3)
    assert set(run.manifest.variants["cox"].features) == {"Age", "Memory", "CDR"}

    summary = run.table("summary").query("split != 'test'").set_index("variant")
    assert summary.c_index["training_incidence"].tolist() == [0.5, 0.5]
    assert summary.loc[["full", "cox", "own", "tuned"], ["c_index", "auc_by_2"]].min(axis=None) > 0.65
    assert summary.auc_by_2["training_incidence"].tolist() == pytest.approx([0.5, 0.5])
    assert summary.brier_by_2["cox"].mean() < summary.brier_by_2["training_incidence"].mean()


def test_the_verdicts_controls_and_methods(run):
    row = run.table("main").query("variant == 'cox' and split == 'cv'").iloc[0]
    assert row.verdict == "better"
    assert row.p == pytest.approx(alzray.compare(run.predictions(), "cox", "training_incidence").p)
    assert run.compare_with(run, "cox", "training_incidence").p == pytest.approx(row.p)
    assert run.table("controls").c_index.iloc[-1] > 0.9
    assert "Kaplan–Meier weights" in run.methods()
    assert "tuning" in run.table_names and not {"per_class", "operating_point"} & set(run.table_names)
    assert "A competing event (died)" in run.methods() and "“Clinical only” was a Cox model" in run.methods()


def test_compare_refuses_events_that_are_coded_otherwise(run):
    predictions = run.predictions()
    with pytest.raises(alzray.InputError, match="`event` is 0, 1 or 2"):
        alzray.compare(predictions.assign(event=predictions.event + 1), "cox", "own")


def test_the_figures_count_those_at_risk_and_show_no_small_group(run):
    numbers = [text.get_text() for text in run.figure("incidence").axes[0].texts]
    assert sum(map(int, numbers[:: len(numbers) // 3])) == 56
    assert all(number == "<5" or int(number) >= 5 for number in numbers)
    assert [len(line.get_xdata()) for line in run.figure("risk_calibration").axes[0].lines[1:]] == [2, 2]


@pytest.mark.parametrize("variant", ["full", "cox", "clinical_only"])
def test_an_export_predicts_for_scans_without_an_outcome(folder, run, tmp_path, variant):
    export(run.folder, variant, tmp_path / "model")
    models = SeedModels.at(str(tmp_path / "model"), None)
    cohort = read_cohort(folder / "own", labelled=False, request=models.task.request)
    assert "Years" not in cohort.values
    tested = run.predictions().query("variant == @variant and split == 'test'")
    scores = models.predict(cohort).set_index("scan").loc[tested.scan]
    assert scores[COLUMNS].to_numpy() == pytest.approx(tested[COLUMNS].to_numpy(), abs=1e-5)


def test_a_table_alone_offers_its_other_columns_and_a_misspelt_one_is_named(tmp_path):
    with_outcomes(COHORT.values)[["Memory", "Years", "Status"]].to_csv(tmp_path / "table.csv", index_label="ID")
    (tmp_path / "cohort.yaml").write_text("{table: table.csv, images: null, subject: ID}")
    plan = plan_of(read_cohort(tmp_path, request=label_request(TASK)), task=TASK)
    assert len(plan.scans) == 70 and [feature.name for feature in plan.features(plan.sweep.base)] == ["Memory"]
    with pytest.raises(alzray.InputError, match="Did you mean 'Years'"):
        read_cohort(tmp_path, request=label_request(TASK | {"time": "Yeers"}))


def test_a_time_that_is_missing_or_not_positive_is_left_out_and_counted():
    def edit(table):
        table.loc[:3, "Years"] = [np.nan, -1, -2, 0]
        table.loc[4, "Status"] = None
        return table

    plan = plan_of(cohort_with(edit), task=TASK)
    reasons = {"Years is missing": 1, "Years is negative": 2, "Years is 0": 1, "Status is missing": 1}
    assert plan.task.left_out(plan.cohort) == reasons and len(plan.scans) == 65


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"competing": None}, r"Status has an unknown code for \d+ subjects: died"),
        ({"horizons": [2, 50]}, "horizon 50 is beyond follow-up: 0 of the 70 subjects"),
        ({"horizons": [0]}, "Give times above 0"),
        ({"horizon": 2}, "no 'horizon'.*horizons"),
        ({"competing": "Well"}, "two meanings"),
        ({"event": None}, "needs two columns"),
        ({"time": "Months"}, "no column 'Months'"),
        ({"time": "Sex"}, "Sex is no number"),
        ({"of": "ill", "censored": ["well", "dementia"]}, "0 of the 70 subjects"),
    ],
)
def test_a_task_that_the_cohort_cannot_serve_is_refused(changes, message):
    with pytest.raises(alzray.InputError, match=message):
        plan_of(cohort_with(), task=TASK | changes)


@pytest.mark.parametrize("words", [["False", "True"], ["no", "Yes"]])
@pytest.mark.parametrize("codes", [{}, {"of": True, "censored": False}])
def test_an_event_may_be_true_or_yes(words, codes):
    has_event = with_outcomes(COHORT.values).Status == "Dementia"
    cohort = cohort_with(lambda table: table.assign(Status=np.take(words, has_event)))
    plan = plan_of(cohort, task={"time": "Years", "event": "Status"} | codes)
    assert plan.scans.event.tolist() == has_event.tolist()


def test_the_refusal_of_too_few_events_says_who_was_left_out():
    with pytest.raises(alzray.InputError, match=r"0 of the 0 subjects.*Left out: 70 \(Years is 0\)"):
        plan_of(cohort_with(lambda table: table.assign(Years=0.0)), task=TASK)


def test_more_folds_than_events_and_an_external_time_in_days_are_refused():
    with pytest.raises(alzray.InputError, match=r"has \d+ events for 40 folds"):
        plan_of(cohort_with(), task=TASK, evaluation={"folds": 40})
    plan = plan_of(cohort_with(), task=TASK)
    assert "around 730, where" in plan.task.external_problem(plan.scans.assign(time=730.0), plan.scans)
    assert "other units" in plan.task.external_problem(plan.scans.eval("time = 365 * time"), plan.scans)


@pytest.mark.parametrize(
    ("task", "model"),
    [
        (TASK, {"estimator": "logistic"}),
        (TASK, {"estimator": "ridge", "backbone": "voxels"}),
        (TASK, {"estimator": "sklearn.linear_model:Ridge"}),
        ("nc_vs_ad", {}),
        ({"predict": "Age"}, {}),
    ],
)
def test_an_estimator_of_another_kind_is_refused(tmp_path, task, model):
    plan = plan_of(cohort_with(), task=task, model=COX | model)
    with pytest.raises(alzray.InputError, match=r"cannot predict|is no survival model"):
        InputBuilder(plan, RunFolder.at(tmp_path)).try_out(plan.sweep.base)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"x": lambda table: table.Age + table.Years}, "x minus the age correlates"),
        ({"x": lambda table: table.Years.round(1) * 12}, "x correlates at .* with the time"),
        ({"x": lambda table: table.Age.where(table.Status == "Dementia")}, "x alone tells event"),
        ({"agedem": lambda table: table.Weight}, "by its name from later visits"),
    ],
)
def test_the_audit_stops_a_column_from_the_future(column, message):
    plan = plan_of(cohort_with(lambda table: table.assign(**column)), task=TASK)
    with pytest.raises(alzray.InputError, match=message):
        audit(plan, plan.features(plan.sweep.base))


def test_a_regression_on_a_time_and_a_time_that_is_an_age_get_a_note():
    cohort = cohort_with(lambda table: table.assign(time=table.Years, end=table.Age + table.Years))
    assert "{time: time, event: COLUMN}" in plan_of(cohort, task={"predict": "time"}).task.notes[0]
    assert not plan_of(cohort, task={"predict": "Weight"}).task.notes
    assert "looks like an age" in plan_of(cohort, task=TASK | {"time": "end", "horizons": None}).task.notes[0]


def test_worsening_is_dated_at_the_visit_that_shows_it_and_others_are_censored_at_their_last():
    later = COHORT.follow_up.copy()
    later.loc[:4, "has_dementia"] = [False, False, True, False, False]
    later.loc[:4, "worse_from"] = [500, np.nan, 90, np.nan, np.inf]
    later.loc[:4, "stable_until"] = [200, 90, np.nan, np.nan, np.nan]
    plan = plan_of(replace(COHORT, follow_up=later), task={"time_to_worsening": [365, 730]})
    assert plan.scans.loc[:4, ["time", "event"]].to_numpy().tolist() == [[500, 1], [90, 0]]
    left_out = plan.task.left_out(plan.cohort)
    assert left_out == {HAS_DEMENTIA: later.has_dementia.sum(), NOT_FOLLOWED: 1, "worse at a visit without a date": 1}
    assert plan.task.columns == ["risk", "risk_by_365", "risk_by_730"]


def test_the_feature_vote_finds_the_column_that_predicts_the_event():
    plan = plan_of(cohort_with(), task=TASK)
    task = plan.task.for_training(plan.scans)
    values = plan.cohort.values[["Weight", "Memory", "Mood"]]
    importances, ties = task.vote_scores(
        (values - values.mean()).to_numpy() / values.std().to_numpy(), task.targets(plan.scans), 0
    )
    assert ties.argmax() == 1 and importances.shape == (5, 3)


def test_a_table_with_a_row_for_each_interval_is_refused(tmp_path):
    rows = [(f"S{number}", visit, 1.5, int(visit == 3)) for number in range(12) for visit in (1, 2, 3)]
    table = pd.DataFrame(rows, columns=["ID", "Visit", "Years", "Status"])
    (tmp_path / "cohort.yaml").write_text("{table: table.csv, images: null, subject: ID, visit: Visit}")
    request = label_request({"time": "Years", "event": "Status"})

    table.to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(alzray.InputError, match=r"line 4.*whole follow-up"):
        read_cohort(tmp_path, request=request)
    table.assign(Status=1, Years=6 - 1.5 * table.Visit).to_csv(tmp_path / "table.csv", index=False)
    assert read_cohort(tmp_path, request=request).values.Years.tolist() == [4.5] * 12
