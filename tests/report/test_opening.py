"""What the report opens with: a verdict for each question, what limits it, and why a fit failed."""

import math
import shutil

import pandas as pd
import pytest
from run_fixtures import BASELINES, IMAGE_ONLY, Simulated, simulate_run

import alzray
from alzray.config.factorial import Factorial
from alzray.evaluation.comparisons import Limit
from alzray.report.answers.failures import without_data
from alzray.report.answers.findings import findings
from alzray.report.answers.questions import questions
from alzray.report.results import Results
from alzray.report.write import write_report
from alzray.runs.records import Failure, Status

SEALED = {"test": "sealed"}
ADVICE = " The learning rate may have decided a verdict; list some rates under `tune`."
UNTUNED = " The networks are compared untuned." + ADVICE


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("alzray.report.write._draw_figures", lambda results: {})


def headline(results):
    return " ".join(findings(results)["headline"])


def asked(run):
    results = Results(run)
    return [question for question in questions(results, {}) if question.lines or question.note]


def test_each_question_has_the_verdict_of_its_table_and_what_limits_it(tmp_path, monkeypatch):
    variants = {"full": Simulated(2.3), "twin": Simulated(2.3), "images": Simulated(0.3, settings=IMAGE_ONLY)}
    run = simulate_run(tmp_path, variants | BASELINES, evaluation=SEALED | {"seeds": [0, 1]})
    table, mri = asked(run)
    limits = alzray.open_run(tmp_path).table("limits").set_index("variant")
    assert (table.against, [one["name"] for one in table.lines]) == ("full", ["twin", "images"])
    for one in table.lines:
        row = limits.loc[one["name"]]
        assert (one["verdict"], one["difference_text"]) == (row.verdict, f"{row.difference:+.3f}".replace("-", "−"))
    twin, images = table.lines
    assert limits.luck["twin"] < 0.5 and twin["limit"] == Limit.SUBJECTS
    assert f"by subjects: this gap needs about {limits.subjects_needed['twin']:,.0f} subjects" in twin["limit_text"]
    monkeypatch.setattr("alzray.evaluation.comparisons.MOSTLY_LUCK", limits.luck["twin"] - 0.01)
    assert f"10 seeds would give ±{limits.margin_more_seeds['twin']:.3f}" in asked(run)[0].lines[0]["limit_text"]
    assert (images["verdict"], images["limit_text"]) == ("worse", "Other inputs: it lacks the clinical values.")
    assert [(one["against_label"], one["verdict"]) for one in mri.lines] == [("Clinical only", "better")]
    assert headline(Results(run)) == (
        "1 of 2 comparisons between models shows a clear difference. "
        "The fused model beats the clinical values, but only its image controls can show that the MRI is why."
        f"{UNTUNED} “images” is not clearly better than chance within sites."
    )


def test_a_long_table_is_cut_short_but_loses_no_clear_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr("alzray.report.answers.questions.MOST_LINES", 2)
    variants = {f"v{number}": Simulated(2) for number in range(5)} | {"bad": Simulated(0.01)}
    run = simulate_run(tmp_path, variants, evaluation=SEALED | {"folds": 2})
    (table,) = asked(run)
    assert (table.lines[-1]["name"], table.lines[-1]["verdict"], table.note[:20]) == (
        "bad",
        "worse",
        "The table has 2 more",
    )
    needed = alzray.open_run(tmp_path).table("limits").subjects_needed
    row = next(index for index, value in enumerate(needed) if math.isfinite(value))
    assert f"by subjects or luck: this gap needs about {needed[row]:,.0f} subjects" in table.lines[row]["limit_text"]


def test_a_table_that_adds_one_part_at_a_time_names_its_reference_once(tmp_path):
    variants = {name: Simulated(1) for name in "abc"}
    steps = [{"variant": "b", "against": "a"}, {"variant": "c", "against": "b"}]
    tables = {"chain": {"rows": ["a", *steps]}, "mixed": {"rows": steps[::-1]}}
    chain, mixed = asked(simulate_run(tmp_path, variants, tables=tables, evaluation=SEALED | {"folds": 2}))
    assert chain.against == "a, and then the row above"
    assert (mixed.against, [one["against_label"] for one in mixed.lines]) == ("", ["b", "a"])


def test_a_factorial_is_answered_by_its_effects_and_not_by_its_cells(tmp_path):
    cells = {name: Simulated(2.5 if name[0] == "b" else 0.5) for name in ("ax", "ay", "bx", "by")}
    factorial = Factorial(levels={"model.one": ("a", "b"), "model.two": ("x", "y")}, cells=tuple(cells))
    run = simulate_run(tmp_path, cells, evaluation=SEALED, factorial=factorial)
    main, interactions = asked(run)
    verdicts = [(one["name"], one["verdict"]) for one in main.lines]
    assert verdicts == [("one: b vs a", "better"), ("two: y vs x", "no clear difference")]
    assert not interactions.lines and interactions.note.startswith("Not clear: 1 interaction")
    assert headline(Results(run)) == "1 of 2 main effects shows a clear difference." + UNTUNED


def test_a_factorial_that_lacks_a_combination_shows_the_comparisons_that_its_headline_counts(tmp_path):
    cells = {"ax": Simulated(0.5), "bx": Simulated(2.5)} | dict.fromkeys(("ay", "by"), Simulated(1, state="not run"))
    factorial = Factorial(levels={"model.one": ("a", "b"), "model.two": ("x", "y")}, cells=("ax", "ay", "bx", "by"))
    run = simulate_run(tmp_path, cells, evaluation=SEALED, factorial=factorial)
    assert headline(Results(run)) == "The one comparison between models shows a clear difference." + UNTUNED
    assert [(one["name"], one["verdict"]) for one in asked(run)[-1].lines] == [("bx", "better")]

    run.status_file.write(Status(left_out=("ay", "by"), updated=0, ended=True).model_dump_json())
    opened = alzray.open_run(tmp_path)
    assert "Not run: “ay” and “by”. Run the sweep again without --only" in " ".join(opened.findings())
    assert opened.methods().startswith("Before you use this. The run lacks fits of “ay” and “by”")


def test_the_headline_does_not_count_a_searchs_winner_as_tested(tmp_path):
    variants = {"plain": Simulated(1), "twin": Simulated(1), "tuned": Simulated(3, settings=IMAGE_ONLY, selected=True)}
    run = simulate_run(tmp_path, variants, evaluation=SEALED | {"folds": 2})
    assert headline(Results(run)) == (
        "The one comparison between models that can be tested shows no clear difference. "
        "Compared untuned: “plain” and “twin”." + ADVICE
    )


def test_a_line_says_when_the_external_cohort_contradicts_it(tmp_path):
    run = simulate_run(tmp_path, {"weak": Simulated(0.3), "strong": Simulated(3)}, external=True)
    weak, strong = (run.fit(variant.fits[-1].key) for variant in run.manifest().variants.values())
    swapped = [fit.external_slice_predictions("Study B") for fit in (strong, weak)]
    for fit, predictions in zip((weak, strong), swapped, strict=True):
        fit.external("Study B").write_table(predictions)
    (line,) = asked(run)[0].lines
    assert line["verdict"] == "better" and line["limit_text"].startswith("On the external cohort: worse (−")


def test_a_failure_in_an_added_seed_is_given_although_that_seed_is_not_scored(tmp_path):
    evaluation = SEALED | {"folds": 2, "seeds": [0, 1, 2, 3]}
    run = simulate_run(tmp_path, {"full": Simulated(1)}, evaluation=evaluation, auto_seeds="undecided")
    key = run.manifest().variants["full"].fits[-1].key
    shutil.rmtree(tmp_path / "fits" / key)
    run.fit(key).write_failure(Failure(cause="the disk is full"))
    assert Results(run).manifest.evaluation.seeds == (0, 1, 2)
    assert "1 fit of “full” failed: the disk is full." in findings(Results(run))["problems"][0]


def test_one_split_gives_no_verdict_and_says_why(tmp_path):
    run = simulate_run(tmp_path, evaluation={"folds": 1})
    verdicts = [one for question in asked(run) for one in question.lines]
    assert verdicts and all(one["verdict"] == "no verdict" and one["limit"] == Limit.ONE_FIT for one in verdicts)
    assert headline(Results(run)).startswith("No comparison between models has a verdict.")


def test_a_failed_run_gives_each_cause_and_no_patient_data(tmp_path):
    variants = {"full": Simulated(1), **{name: Simulated(1, state="one failed") for name in ("wild", "buggy")}}
    run = simulate_run(tmp_path, variants, evaluation=SEALED | {"folds": 2})
    key = run.manifest().variants["buggy"].fits[1].key
    cause = "ValueError: cannot read /data/OAS_0007/t1.nii of OAS_0007, whose MMSE is 23.5"
    run.fit(key).write_failure(Failure(cause=cause, traceback="OAS_0007"))
    write_report(run)
    page = (tmp_path / "report.html").read_text()
    opening = page.partition("<details")[0]
    assert "1 fit of “wild” failed: the loss diverged." in opening
    assert "1 fit of “buggy” failed: ValueError: cannot read … of … whose MMSE is …" in opening
    assert f"fits/{key}/failed.json" in opening and "Mend the cause" in opening
    assert "OAS_" not in page and "/data" not in page
    assert [one["verdict"] for one in asked(run)[0].lines] == ["incomplete"] * 2


@pytest.mark.parametrize(
    ("cause", "shown"),
    [
        ("it diverged: no number in epoch 3. Lower training.lr.",) * 2,
        ("KeyError: 'Anna Major'", "KeyError: …"),
        ("ValueError: Major has no value", "ValueError: … has no value"),
        ("ValueError: can't use tensor([nan, inf]) or {'Sex': F} here", "ValueError: can't use tensor … here"),
        ("its model called sys.exit('Anna')", "its model called sys.exit …"),
    ],
)
def test_a_foreign_message_keeps_only_its_plain_words(cause, shown):
    assert without_data(cause, {"major"}) == shown


@pytest.mark.parametrize(
    ("title", "caption"),
    [
        ("Table 9: removing one part", "Removing one part"),
        ("Table S2. Heads", "Heads"),
        ("Table 3: nWBV alone", "nWBV alone"),
        ("Table 3: p-tau", "p-tau"),
        ("Table 3: β amyloid", r"$\beta$ amyloid"),
        ("Table 9", "Table 9"),
        ("Table of 9: scores", "Table of 9: scores"),
    ],
)
def test_a_latex_table_has_a_label_and_one_number(tmp_path, title, caption):
    alzray.write_table(pd.DataFrame({"a": [1]}), tmp_path, "my_table #1", title)
    assert rf"\caption{{{caption}}}\label{{tab:my_table+20+231}}" in (tmp_path / "my_table #1.tex").read_text()
