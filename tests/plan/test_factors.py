"""What `factors`, `training.fraction` and a sweep as a dict make of the plan."""

from collections import Counter
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
from plans import fits_of, plan_of
from sweep_fixtures import SWEEPS

from alzray.config.sweep_file import read_sweep
from alzray.errors import InputError

FACTORS = {"model.cbam": [False, True], "model.heads": [2, 4, 8]}


def test_every_combination_is_a_variant_beside_the_files_own():
    variants = {"mine": {"training.lr": 0.1}, "cbam_true-heads_8": {"label": "All of it"}}
    sweep = read_sweep({"factors": FACTORS, "model": {"dropout": 0.2}, "variants": variants})
    cells = [sweep.variants[name] for name in sweep.factorial.cells]
    assert [(cell.recipe.model.cbam, cell.recipe.model.heads) for cell in cells] == list(product(*FACTORS.values()))
    assert {cell.recipe.model.dropout for cell in cells} == {0.2}
    assert (cells[0].name, cells[0].label, cells[-1].label) == (
        "cbam_false-heads_2",
        "cbam: false, heads: 2",
        "All of it",
    )
    assert len(sweep.variants) == 7
    assert read_sweep({"factors": {"model": {"cbam": [False, True], "heads": [2, 4, 8]}}}).factorial == sweep.factorial


def test_the_effects_give_back_the_terms_of_a_known_formula():
    sweep = read_sweep({"factors": FACTORS})
    models = {name: variant.recipe.model for name, variant in sweep.variants.items()}
    score = {name: 3 * m.cbam + m.heads + 6 * (m.cbam and m.heads == 8) for name, m in models.items()}
    sizes = {
        e.label: sum(weight * score[cell] for cell, weight in e.weights.items()) for e in sweep.factorial.effects()
    }
    assert sizes == pytest.approx(
        {
            "cbam: true vs false": 3 + 6 / 3,
            "heads: 4 vs 2": 2,
            "heads: 8 vs 2": 6 + 6 / 2,
            "cbam × heads: 4 vs 2": 0,
            "cbam × heads: 8 vs 2": 6,
        }
    )


def test_an_inherited_factor_can_be_removed():
    sweep = read_sweep({"extends": SWEEPS / "factorial.yaml", "factors": {"clinical.select": None}})
    assert len(sweep.factorial.cells) == 8


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"factors": ["model.cbam"]}, "give each setting of `factors` its values"),
        ({"factors": {"model.cbam": True}}, "a list of 2 or more"),
        ({"factors": {"model.heads": [2, 2]}}, "are the same"),
        ({"factors": {"model.cbm": [False, True]}}, "Did you mean 'cbam'"),
        ({"factors": {"evaluation.folds": [2, 3]}}, "holds for the whole sweep"),
        ({"factors": {"control.split_slices": [False, True]}}, "cannot stand in `factors`"),
        ({"factors": {"model.heads": range(1, 100), "training.epochs": range(1, 100)}}, "9,801 combinations"),
        ({"factors": FACTORS, "variants": {"cbam_true-heads_2": {"training.lr": 1}}}, "only a `label`"),
        ({"factors": FACTORS, "search": {"variant": "cbam_true-heads_2", "space": {"training.lr": [1]}}}, "its own"),
        ({"factors": FACTORS, "variants": {"cbam_yes-heads_2": {"label": "With CBAM"}}}, "no combination"),
        ({"extends": SWEEPS / "volumes.yaml", "variants": {"mine": {"model.network": "a:B"}}}, "estimator: null"),
        ({"evaluation": {"seeds": "automatic"}}, "or `auto`"),
        ({"evaluation": {"seeds": "auto"}, "protocol": "paper"}, "List the seeds"),
        ({("model", "cbam"): True}, "not laid out like a sweep file"),
    ],
)
def test_a_bad_design_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        read_sweep(content)


def test_quick_leaves_the_factors_alone_and_a_level_is_a_path_from_its_file(tmp_path):
    (tmp_path / "mine").mkdir()
    factors = "{training.class_weights: [none, balanced], model.weights: [imagenet, mine]}"
    (tmp_path / "sweep.yaml").write_text(f"extends: {SWEEPS / 'alzfusionnet.yaml'}\nfactors: {factors}")
    recipe = read_sweep(tmp_path / "sweep.yaml", quick=True).variants["class_weights_none-weights_mine"].recipe
    assert (recipe.training.class_weights, recipe.model.weights) == ("none", str(tmp_path / "mine"))
    assert recipe.image.size == 64


def test_a_bad_level_is_named_with_its_line(tmp_path):
    path = tmp_path / "sweep.yaml"
    path.write_text("factors:\n  model.heads: [0, 2]\n  model.cbam: [false, true]\n")
    with pytest.raises(InputError, match=r"line 2: model\.heads is 0"):
        read_sweep(path)


def test_a_dict_takes_pythons_values_and_paths_from_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep = read_sweep({"cohort": Path("study"), "training.lr": 1e-5, "evaluation": {"seeds": np.arange(2)}})
    assert sweep.settings.cohort == str(tmp_path.resolve() / "study")
    assert (sweep.name, sweep.base.training.lr, sweep.settings.evaluation.seeds) == ("sweep", 1e-5, (0, 1))


def test_fractions_are_nested_and_stratified_and_score_the_same_subjects():
    fractions = [0.01, 0.3, 0.6, 1]
    plan = plan_of(factors={"training.fraction": fractions}, evaluation={"seeds": [0, 1]})
    label = plan.first_scans.set_index("subject")["label"]
    by_fraction = [[fit.split for fit in fits_of(plan, name)] for name in plan.sweep.variants]
    assert set(by_fraction[-1]) == set(plan.splits)
    for splits in zip(*by_fraction, strict=True):
        for smaller, larger in pairwise(splits):
            assert set(smaller.train) < set(larger.train) and set(smaller.validation) <= set(larger.validation)
            assert smaller.held_out == larger.held_out
        for fraction, split in zip(fractions, splits, strict=True):
            for role, least in (("train", 2), ("validation", 1)):
                whole, part = (Counter(label[list(getattr(one, role))]) for one in (splits[-1], split))
                assert all(abs(part[name] - max(least, fraction * size)) <= 0.5 for name, size in whole.items())
