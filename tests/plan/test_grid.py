"""Which grid a variant gets, and the inner fits that follow from it."""

import pytest
from plans import plan_of
from sweep_fixtures import SWEEPS, write_sweep

from alzray.config.sweep_file import read_sweep
from alzray.errors import InputError
from alzray.plan.variants import plan_variants, wanted_fits

RATES = {"training.lr": [1e-4, 1e-3]}
DROPOUT = {"model.dropout": [0, 0.5]}


def grids(path, *overrides, quick=False):
    sweep = read_sweep(path, overrides=overrides, quick=quick, cohort=path.parent)
    return {name: variant.grid for name, variant in sweep.variants.items()}


def planned(**sections):
    return plan_variants(plan_of(**sections), lambda recipe, download: {})[0]


def test_a_value_that_the_user_sets_takes_its_setting_out_of_an_inherited_grid(tmp_path):
    variants = {"plain": {}, "fixed": {"training.lr": 0.1}, "own": {"tune": DROPOUT}, "none": {"tune": None}}
    variants["when_quick"] = {"quick": {"training.lr": 0.1}}
    path = write_sweep(tmp_path, tune=RATES | DROPOUT, variants=variants)
    assert grids(path) == {
        "plain": RATES | DROPOUT,
        "fixed": DROPOUT,
        "own": DROPOUT,
        "none": {},
        "when_quick": RATES | DROPOUT,
    }
    assert grids(path, quick=True)["when_quick"] == DROPOUT
    assert grids(path, "training.lr=0.5")["plain"] == DROPOUT
    assert grids(path, "tune=null")["plain"] == {}
    assert grids(path, "tune.training.lr=[1, 2]")["plain"] == {"training.lr": [1, 2]}
    assert grids(path, "variants.own.model.dropout=0.1")["own"] == RATES
    assert grids(path, "factors.training.lr=[1, 2]")["lr_1"] == DROPOUT
    assert grids(path, "search={variant: plain, space: {training.lr: [1, 2]}}")["plain"] == DROPOUT

    child = tmp_path / "child.yaml"
    child.write_text("extends: tiny.yaml\ntraining: {lr: 0.5}")
    assert grids(child)["plain"] == DROPOUT
    child.write_text("extends: tiny.yaml\ntune: {training: {lr: [1, 2]}}")
    assert grids(child)["plain"] == {"training.lr": [1, 2]}


@pytest.mark.parametrize(
    ("tune", "message"),
    [
        ({"training.lr": 0.1}, "needs a list"),
        ({"training.lr": []}, "needs a list"),
        ([0.1, 0.2], "tune"),
        ({"training.rate": [1, 2]}, "rate"),
        ({"lr": [1, 2]}, "cannot stand in `tune`"),
        ({"evaluation.folds": [2, 3]}, "whole sweep"),
        ({"control.permute_labels": [True, False]}, "cannot stand in `tune`"),
        ({"training.lr": [0.1, -1]}, "training.lr"),
        ({"training.lr": list(range(1, 12)), "training.epochs": list(range(1, 12))}, "over 100"),
    ],
)
def test_a_bad_grid_is_refused_with_its_place(tmp_path, tune, message):
    with pytest.raises(InputError, match=rf"tiny\.yaml.*{message}"):
        grids(write_sweep(tmp_path, tune=tune))


def test_a_setting_without_effect_costs_no_fits():
    variants = {
        "network": {},
        "estimator": {"model": {"estimator": "logistic", "backbone": "none"}},
        "attention": {"model.fusion": "mgca", "clinical.encoder": "tokens"},
    }
    tune = {"training.lr": [1e-3, 1e-2, 0.001], "model.heads": [2, 4], "model.options.C": [1, 2, 3]}
    rows = planned(variants=variants, tune=tune)
    assert list(rows["network"].candidates) == [{"training.lr": 1e-3}, {"training.lr": 1e-2}]
    assert list(rows["estimator"].candidates) == [{"model.options.C": value} for value in (1, 2, 3)]
    assert len(rows["attention"].candidates) == 4
    assert len(planned(tune={"model.heads": [2, 4]})["model"].fits) == len(planned()["model"].fits)


@pytest.mark.parametrize("folds", [1, 2, 3, 4, 5, 8])
def test_no_held_out_subject_affects_the_choice_for_their_own_fold(folds):
    plan = plan_of(tune=RATES, evaluation={"folds": folds, "seeds": [0, 1]})
    fits = plan_variants(plan, lambda recipe, download: {})[0]["model"].fits
    inner = [fit.split for fit in fits if fit.split.kind == "inner"]
    assert len(inner) == 2 * 2 * folds
    assert not any(plan.test_subjects & {*one.train, *one.validation, *one.held_out} for one in inner)
    for option in (option for fit in fits for option in fit.options):
        expected = folds if option.split.kind == "test" else 1 + (folds > 3)
        assert len(option.judged_by) == expected
        for judge in option.judged_by:
            assert judge.recipe == option.recipe and judge.split.seed == option.split.seed
            assert not {*judge.split.train, *judge.split.validation} & set(option.split.held_out)
            assert set(judge.split.held_out) - set(option.split.held_out)


def test_the_image_controls_are_the_leading_fused_model_each_tuned_for_itself():
    variants = {"images": {"model.fusion": "none"}, "other": {"model.hidden": [4]}, "full": {"model.fusion": "late"}}
    variants["full"] |= {"clinical.encoder": "logistic"}
    rows = planned(variants=variants, tune=RATES | {"image.size": [32, 48]}, evaluation={"image_controls": True})
    shuffled, without = rows["shuffled_images"], rows["without_images"]
    assert shuffled.recipe.model == rows["full"].recipe.model and shuffled.recipe.image.given == "shuffled"
    assert not without.recipe.uses_images and without.recipe.clinical == rows["full"].recipe.clinical
    assert (len(shuffled.candidates), len(without.candidates)) == (4, 2)
    assert len(wanted_fits(rows)) == sum(len(row.fits) for row in rows.values())


@pytest.mark.parametrize("name", ["ablation", "factorial", "baselines", "binary", "alzfusionnet", "demo", "frozen"])
@pytest.mark.parametrize("quick", [False, True])
def test_shipped_sweeps_tune_the_rate_with_their_own_among_the_candidates(name, quick):
    for variant in read_sweep(SWEEPS / f"{name}.yaml", quick=quick, cohort=SWEEPS).variants.values():
        assert variant.recipe.model.estimator or variant.recipe.training.lr in variant.grid["training.lr"]
