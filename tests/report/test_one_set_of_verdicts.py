"""A verdict does not change when the rest of the sweep finishes, nor with the order of a factor's levels."""

import numpy as np
import pytest
from run_fixtures import BASELINES, Simulated, simulate_run

import alzray
from alzray.config.factorial import Factorial

SKILLS = np.linspace(0.5, 1.7, 7)


def verdicts(folder, lacking=()):
    variants = {"full": Simulated(1.8)}
    for number, skill in enumerate(SKILLS):
        variants[f"v{number}"] = Simulated(skill, state="not run" if number in lacking else "complete")
    simulate_run(folder, variants | BASELINES, evaluation={"test": "sealed"})
    return alzray.open_run(folder).table("results").query("family == 'models'").set_index("variant")


def test_an_unfinished_sweep_gives_only_verdicts_that_the_finished_one_gives(tmp_path):
    final = verdicts(tmp_path / "whole")
    given = []
    for number in range(len(SKILLS)):
        (partial,) = verdicts(tmp_path / str(number), set(range(len(SKILLS))) - {number}).itertuples()
        assert partial.p_holm == pytest.approx(min(1, len(SKILLS) * partial.p))
        assert partial.verdict == ("no verdict" if partial.withheld else final.verdict[partial.Index])
        given.append(partial.verdict)
    assert set(given) == {"worse", "no verdict", "no clear difference"}


def test_a_factorial_draws_no_conclusion_from_one_combination(tmp_path):
    cells = {"poor": Simulated(0.1), "good": Simulated(2.5, settings={"model": {"cbam": True}})}
    factorial = Factorial(levels={"model.cbam": ("false", "true")}, cells=tuple(cells))
    simulate_run(tmp_path, cells | BASELINES, factorial=factorial)
    run = alzray.open_run(tmp_path)
    text = " ".join(run.findings())
    assert "does worse than the clinical values" not in text and "no combination of the factors stands" in text
    against_baseline = run.table("mri_adds").query("split == 'cv'").set_index("variant").verdict
    assert against_baseline.to_dict() == {"poor": "worse", "good": "better"}


def test_an_incomplete_effect_has_a_state_and_no_verdict(tmp_path):
    cells = {"off": Simulated(1), "on": Simulated(2, settings={"model": {"cbam": True}}, state="no refit")}
    simulate_run(tmp_path, cells, factorial=Factorial(levels={"model.cbam": ("false", "true")}, cells=tuple(cells)))
    effects = alzray.open_run(tmp_path).table("effects")
    assert list(effects.state) == ["complete", "incomplete"]
    assert list(effects.verdict.notna()) == [True, False]
