"""What the papers' sweeps train, so that their comparisons can be answered."""

import pytest
from sweep_fixtures import ROOT

from alzray.config.sweep_file import read_sweep

SWEEPS = ROOT / "sweeps"


def seeds(path, **options):
    return read_sweep(path, cohort=SWEEPS, **options).settings.evaluation.seeds


@pytest.mark.parametrize("name", ["neuronet_ad", "ablation", "baselines", "binary", "alzfusionnet"])
def test_three_seeds_at_full_size_and_one_when_quick(name):
    path = SWEEPS / f"{name}.yaml"
    assert seeds(path) == (0, 1, 2)
    assert seeds(path, quick=True) == (0,)
    assert seeds(path, quick=True, overrides=["evaluation.seeds=[4, 5]"]) == (4, 5)


def test_the_factorial_crosses_the_papers_components_with_automatic_seeds_but_one_when_quick():
    sweep, quick = (read_sweep(SWEEPS / "factorial.yaml", cohort=SWEEPS, quick=quick) for quick in (False, True))
    assert len(sweep.factorial.cells) == 16
    assert sweep.variants[sweep.factorial.cells[-1]].recipe == sweep.variants["full"].recipe
    assert sweep.auto_seeds and sweep.settings.evaluation.seeds == (0, 1, 2)
    assert not quick.auto_seeds and quick.settings.evaluation.seeds == (0,)


def test_a_file_that_names_its_own_seeds_keeps_them_when_quick(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(f"extends: {SWEEPS / 'ablation.yaml'}\nevaluation: {{seeds: [7, 8]}}\n")
    assert seeds(path, quick=True) == (7, 8)


def test_table_8_adds_the_clinical_values_before_mgca():
    sweep = read_sweep(SWEEPS / "ablation.yaml", cohort=SWEEPS)
    row = next(row for row in sweep.settings.tables["table8_adding"].rows if row.label == "+ MGCA")
    with_mgca, without = (sweep.variants[name].recipe for name in (row.variant, row.against))
    assert without.model.fusion == "concat"
    assert without.clinical == with_mgca.clinical
    assert without.model.model_copy(update={"fusion": "mgca"}) == with_mgca.model
