import copy
from collections import Counter

import numpy as np
import pytest
import torch
from plans import fit_inputs, fits_of, loop_of, plan_of, same, trained
from sklearn.utils.class_weight import compute_class_weight
from sweep_fixtures import STILL

from alzray.config.recipe import Recipe, Training
from alzray.errors import InputError
from alzray.runs.folder import RunFolder
from alzray.tasks.classification import Classification, balanced_weights
from alzray.training.batches import network_arguments
from alzray.training.device import CPU
from alzray.training.input_builder import InputBuilder
from alzray.training.loss import TrainingLoss
from alzray.training.schedule import epoch_order, learning_rate

TASK = Classification.of_classes("abc")
TARGETS = np.array([0, 0, 0, 0, 1, 1, 2])
OUTPUTS = torch.randn(7, 3, generator=torch.Generator().manual_seed(0))
LOSSES = """
import torch

def each(outputs, targets):
    return torch.nn.functional.cross_entropy(outputs, targets, reduction="none")

def wide(outputs, targets):
    return outputs

class Mean(torch.nn.CrossEntropyLoss):
    pass
"""


@pytest.mark.parametrize(
    ("name", "theirs", "options"),
    [("adam", torch.optim.Adam, {}), ("adamw", torch.optim.AdamW, {}), ("sgd", torch.optim.SGD, {"momentum": 0.9})],
)
def test_an_optimizer_steps_as_pytorchs_own_with_a_lower_rate_for_the_backbone(tmp_path, name, theirs, options):
    training = {"optimizer": name, "lr": 0.01, "backbone_lr": 0.001, "weight_decay": 0.1, "precision": "float32"}
    loop = loop_of(fit_inputs(tmp_path, training=training, model={"dropout": 0}, augmentation=STILL))
    model = copy.deepcopy(loop.model)
    others = [weight for name, weight in model.named_parameters() if not name.startswith("backbone")]
    groups = [{"params": model.backbone.parameters(), "lr": 0.001}, {"params": others}]
    optimizer = theirs(groups, lr=0.01, weight_decay=0.1, **options)
    loop.step.optimizer.set_rate(0.01)
    for start in (0, 16):
        batch = loop.train.batch(np.arange(start, start + 16))
        loop.step(batch)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(*network_arguments(loop.fit.inputs, batch)), batch["target"]).backward()
        optimizer.step()
    torch.testing.assert_close(loop.model.state_dict(), model.state_dict(), atol=1e-4, rtol=0)


def test_a_cbam_learns_at_the_heads_rate(tmp_path):
    model = {"backbone": "test_resnet", "cbam": True}
    optimizer = loop_of(fit_inputs(tmp_path, model=model, training={"backbone_lr": 3e-4})).step.optimizer
    assert sorted(optimizer.rates) == pytest.approx([0.1, 1])
    assert [share for name, share in optimizer.shares.items() if "mlp" in name] == [1] * 8


def summed(**settings):
    return TrainingLoss(Training(**settings), TASK, TARGETS, CPU).summed(OUTPUTS, torch.from_numpy(TARGETS)).item()


def test_the_losses_match_their_definitions():
    log_p = OUTPUTS.log_softmax(1).numpy()
    right = log_p[np.arange(7), TARGETS]
    weights = compute_class_weight("balanced", classes=np.arange(3), y=TARGETS)[TARGETS]
    assert summed() == pytest.approx(-right.sum())
    assert summed(class_weights="balanced") == pytest.approx(-(weights * right).sum())
    assert summed(label_smoothing=0.2) == pytest.approx(-(0.8 * right + 0.2 * log_p.mean(1)).sum())
    assert summed(loss="focal") == pytest.approx(-((1 - np.exp(right)) ** 2 * right).sum())
    assert balanced_weights(np.array([0, 0, 0, 2]), 3).tolist() == pytest.approx([2 / 3, 0, 2])


def test_class_weights_are_those_of_the_training_set(tmp_path):
    fit = fit_inputs(tmp_path, training={"class_weights": "balanced"})
    totals = loop_of(fit).step.loss.class_weights.numpy() * np.bincount(fit.train.values("target"))
    assert totals == pytest.approx([len(fit.train) / 3] * 3)


def test_the_rate_warms_up_and_then_follows_its_schedule():
    rates = [learning_rate(Training(lr=1, epochs=3, warmup=1, schedule="cosine"), step, 4) for step in range(12)]
    assert rates[:5] == pytest.approx([0.2, 0.4, 0.6, 0.8, 1]) and rates[8] == pytest.approx(0.5)
    assert rates[4:] == sorted(rates[4:], reverse=True) and rates[-1] > 0


def test_an_epoch_draws_so_many_slices_of_each_scan_afresh():
    scans = np.repeat([0, 1, 2], [10, 1, 5])
    orders = [epoch_order(scans, 2, seed) for seed in range(40)]
    assert all(Counter(scans[order]) == {0: 2, 1: 1, 2: 2} and len(set(order)) == 5 for order in orders)
    assert set(np.concatenate(orders)) == set(range(16))


@pytest.fixture
def own_losses(tmp_path, monkeypatch):
    (tmp_path / "losses.py").write_text(LOSSES)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "losses.py"


@pytest.mark.parametrize("name", ["each", "Mean"])
def test_a_loss_of_ones_own_trains_and_is_in_the_key(tmp_path, own_losses, name):
    sections = {"model": {"backbone": "none"}}
    expected = trained(loop_of(fit_inputs(tmp_path, **sections)))
    own = trained(loop_of(fit_inputs(tmp_path, training={"loss": f"losses:{name}"}, **sections)))
    torch.testing.assert_close(own, expected)
    assert not same(trained(loop_of(fit_inputs(tmp_path, training={"loss": "focal"}, **sections))), expected)

    def key():
        plan = plan_of(training={"loss": f"losses:{name}"}, **sections)
        return plan.first_fit(
            "model", plan.sweep.base, InputBuilder(plan, RunFolder.at(tmp_path)).fingerprints(plan.sweep.base)
        ).key

    before = key()
    own_losses.write_text('"""A docstring."""' + LOSSES)
    assert key() == before
    own_losses.write_text(LOSSES.replace('"none"', '"none", label_smoothing=0.1'))
    assert key() != before


@pytest.mark.parametrize(
    ("training", "message"),
    [
        ({"loss": "hinge"}, "unknown loss 'hinge'"),
        ({"loss": "losses:absent"}, "losses:absent does not run"),
        ({"loss": "nowhere:loss"}, "the module nowhere"),
        ({"loss": "losses:wide"}, "one loss for each sample, or their mean"),
        ({"loss": "losses:Mean", "class_weights": "balanced"}, "returns a mean"),
        ({"loss": "losses:each", "label_smoothing": 0.1}, "remove `label_smoothing`"),
        ({"warmup": 500}, "counts epochs"),
    ],
)
def test_a_bad_recipe_is_refused_before_training(tmp_path, own_losses, training, message):
    with pytest.raises(InputError, match=message):
        plan = plan_of(training=training, model={"backbone": "none"})
        InputBuilder(plan, RunFolder.at(tmp_path)).try_out(fits_of(plan)[0].recipe)


def test_the_settings_in_use_name_the_recipe():
    usual = Recipe().in_use()
    assert [usual[f"training.{name}"] for name in ("optimizer", "schedule", "lr")] == ["adam", "constant", 1e-4]
    assert usual.keys().isdisjoint({"training.momentum", "training.focal_gamma"})
    training = Training(optimizer="sgd", loss="focal", class_weights="balanced", warmup=2, backbone_lr=1e-5)
    used = Recipe(training=training).in_use()
    names = ("optimizer", "momentum", "loss", "focal_gamma", "class_weights", "warmup", "backbone_lr")
    assert [used[f"training.{name}"] for name in names] == ["sgd", 0.9, "focal", 2, "balanced", 2, 1e-5]
