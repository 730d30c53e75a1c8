"""Runs that few sweeps leave behind. A template fails only in the run that reaches its fault."""

import io
from dataclasses import replace

import pytest
from rich.console import Console
from run_fixtures import BASELINES, MODELS, Simulated, simulate_run

import alzray
from alzray.config.factorial import Factorial
from alzray.report.figures.catalogue import FIGURES, draw
from alzray.report.methods.sections import methods
from alzray.report.results import Results
from alzray.report.terminal import show_tables
from alzray.report.write import write_report

CONTROL = {"permuted": Simulated(0.1, "control", {"control": {"permute_labels": True}})}


def in_state(variants, state):
    return {name: replace(variant, state=state) for name, variant in variants.items()}


@pytest.mark.parametrize(
    "settings",
    [
        {"variants": in_state(MODELS | BASELINES | CONTROL, "not run"), "external": True},
        {"variants": in_state(MODELS, "one failed") | BASELINES | CONTROL, "external": True},
        {"variants": MODELS | CONTROL | in_state(BASELINES, "not run")},
        {"variants": in_state(MODELS, "no refit") | BASELINES},
        {"classes": {"NC": 4, "AD": 3}, "evaluation": {"folds": 1}},
    ],
)
def test_every_page_can_be_made_and_no_sentence_lacks_its_number(tmp_path, monkeypatch, settings):
    monkeypatch.setattr("alzray.report.write._draw_figures", lambda results: {})
    results = write_report(simulate_run(tmp_path, **settings))
    show_tables(results, Console(file=io.StringIO()))
    assert all(drawing.caption for name in FIGURES if (drawing := draw(results, name)))
    page = (tmp_path / "report.html").read_text()
    assert "interval –" not in page and "is – " not in page


def test_the_signs_that_divide_a_template_stay_text_in_a_label(tmp_path):
    variants = {"full": Simulated(2, label="A\n§ B"), "other": Simulated(1, label="C ¶ D")}
    sections = methods(Results(simulate_run(tmp_path, variants)))
    (item,) = sections["Variants"].items
    assert "“C ¶ D”" in item and "“A § B”" in item


def test_an_incomplete_effect_has_no_verdict_in_its_csv_file(tmp_path):
    cells = {"a": Simulated(1), "b": Simulated(1, state="not run")}
    simulate_run(tmp_path, cells, factorial=Factorial(levels={"model.one": ("a", "b")}, cells=("a", "b")))
    effects = alzray.open_run(tmp_path).table("effects")
    assert set(effects.state) == {"incomplete"} and effects.verdict.isna().all()


def test_an_external_cohort_of_two_subjects_has_no_score(tmp_path):
    simulate_run(tmp_path, external={"NC": 1, "MCI": 1, "AD": 0})
    run = alzray.open_run(tmp_path)
    for table in (run.table("external"), run.summary().query("split == 'external'")):
        assert set(table.state) == {"too few subjects"} and table.accuracy.isna().all()
    assert "external" not in set(run.table("limits").split)


@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_baselines_train_on_the_validation_set_only_where_there_is_one(tmp_path, protocol):
    training = methods(Results(simulate_run(tmp_path, protocol=protocol)))["Training"].text
    assert ("trained on the validation set" in training) == (protocol == "strict")
