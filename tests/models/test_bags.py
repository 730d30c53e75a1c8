"""A scan's slices as one sample. Padding changes nothing, and frozen layers run once for each slice."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from plans import fit_inputs, plan_of
from sweep_fixtures import STILL

from alzray.cohort.synthetic import synthetic_cohort
from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.inference.loading import load_model
from alzray.inputs.frozen import FrozenInput
from alzray.inputs.samples import ScanData
from alzray.models.factory import build_model
from alzray.models.padding import IgnoringPadding
from alzray.models.pooling import AttentionPooling
from alzray.models.shape import Shape
from alzray.runs.folder import RunFolder
from alzray.training import volume_memory
from alzray.training.input_builder import InputBuilder
from alzray.training.shared_device import train_fits

BAG = {"input": "bag"}
GUIDED = {"backbone": "test_resnet", "cbam": True, "fusion": "mgca", "embedding": 16, "pooling": "attention"}
MODELS = {
    "guided": GUIDED,
    "timm's own batch norm": {"backbone": "test_efficientnet"},
    "batch norm after the map": {"backbone": "grey_matter"},
    "all frozen": {"backbone": "plain_cnn", "freeze": "all", "pooling": "attention", "hidden": [8]},
}


@pytest.fixture(scope="module")
def uneven():
    """Its scans have one to three slices, and one slice is black."""
    cohort = synthetic_cohort(70, slices=3, side=32)
    cohort.pixels[6] = 0
    return replace(cohort, scans=cohort.scans.assign(slices=np.arange(70) % 3 + 1), fingerprint="uneven")


def test_batch_norm_without_its_padding_is_pytorchs_on_the_real_rows():
    torch.manual_seed(0)
    rows, real = torch.randn(6, 4, 3, 2) + 2, torch.tensor([True, False, True, True, False, True])
    ours, theirs = torch.nn.BatchNorm2d(4), torch.nn.BatchNorm2d(4)
    with IgnoringPadding(real):
        found = ours(rows.requires_grad_())[real]
    expected = theirs(rows[real])
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.testing.assert_close(*(torch.autograd.grad(one.pow(3).sum(), rows) for one in (found, expected)))


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_more_padding_changes_no_answer_gradient_or_statistic(model):
    recipe = Recipe(image=BAG, model=model | {"dropout": 0}, clinical={"encoder": "tokens"})
    torch.manual_seed(0)
    bags, clinical = torch.rand(3, 3, 1, 32, 32), torch.randn(3, 2)
    bags[0, 1:] = 0

    def results(images):
        network = build_model(recipe, Shape(2, 32, 2, images.shape[1:], padded=True))
        logits = network(images, clinical)
        logits.square().sum().backward()
        gradients = [weight.grad for weight in network.parameters() if weight.requires_grad]
        return logits, gradients, network.state_dict(), network.eval()(images, clinical), network

    *tight, network = results(bags)
    *loose, _ = results(torch.cat([bags, torch.zeros_like(bags)], dim=1))
    torch.testing.assert_close(loose, tight, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(network(bags[:1, :1], clinical[:1]), tight[-1][:1])


def test_attention_is_equation_9_of_ilse_and_others():
    torch.manual_seed(0)
    pooling, slices = AttentionPooling(5), torch.randn(4, 5)
    scores = (torch.tanh(pooling.content(slices)) * torch.sigmoid(pooling.gate(slices))) @ pooling.score.weight[0]
    found = pooling(slices[None], torch.tensor([[True, True, True, False]]))
    torch.testing.assert_close(found[0], scores[:3].softmax(0) @ slices[:3])


@pytest.mark.parametrize(
    "model",
    [GUIDED, pytest.param(GUIDED | {"freeze": "layer3"}, marks=pytest.mark.slow), MODELS["all frozen"]],
    ids=["trained", "partly frozen", "all frozen"],
)
def test_a_saved_model_scores_scans_of_any_length_as_its_fit_did(tmp_path, uneven, model):
    sections = {"evaluation": {"folds": 1}, "clinical": {"encoder": "tokens"}, "augmentation": {"views": 1}}
    fit = fit_inputs(tmp_path, uneven, image=BAG, model=model, training={"epochs": 1}, **sections)
    assert (fit.shape.image, fit.shape.padded) == ((3, 1, 32, 32), True)
    train_fits([fit], lambda event: None)
    stored = fit.folder.slice_predictions().set_index("scan")
    plan = plan_of(uneven)
    scans = plan.scans[plan.scans.subject.isin(plan.test_subjects)]
    assert len(stored) == len(scans) and stored.p_NC.std() > 1e-4
    for some in (scans, scans[scans.slices == 1]):
        again = load_model(fit.folder.model()).predict(ScanData.of(uneven, some)).set_index("scan")
        pd.testing.assert_frame_equal(again, stored.loc[some.scan], atol=1e-4)


def test_a_bag_reads_the_frozen_outputs_that_single_slices_left(tmp_path, uneven, monkeypatch):
    sections = {"model": {"backbone": "test_resnet", "freeze": "all"}, "augmentation": STILL}
    by_slice = fit_inputs(tmp_path, uneven, **sections).train.arrays["images"].values
    monkeypatch.setattr(FrozenInput, "run", None)
    bags = fit_inputs(tmp_path, uneven, image=BAG, **sections).train.arrays["images"].values
    assert np.array_equal(bags[1, :2], by_slice[1:3]) and not bags[1, 2].any()
    assert not bags[2, 0].any() and by_slice[3].any(), "a black slice is padding, as it is for the saved model"


def test_a_step_that_memory_cannot_hold_is_refused_with_the_batch_that_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(volume_memory, "usable_memory", lambda: 20 * 2**20)

    def check(batch_size):
        plan = plan_of(image=BAG, training={"batch_size": batch_size})
        builder = InputBuilder(plan, RunFolder.at(tmp_path))
        volume_memory.refuse_too_large(builder.trial(plan.sweep.base), trains_here=True)
        return volume_memory.step_bytes(builder.trial(plan.sweep.base))

    with pytest.raises(InputError, match=r"64 bags of slices .* `training.batch_size: \d+`") as refusal:
        check(64)
    assert 10 * 2**20 < check(int(re.search(r"size: (\d+)", str(refusal.value))[1])) <= 12 * 2**20
