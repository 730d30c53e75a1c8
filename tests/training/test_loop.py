from dataclasses import replace

import numpy as np
import pytest
import torch
from plans import RECIPES, fit_inputs, fits_of, loop_of, plan_of, same, trained

from alzray.config.recipe import Augmentation
from alzray.inputs.augmentation import augment
from alzray.inputs.samples import ScanData
from alzray.models.factory import build_model
from alzray.runs.folder import RunFolder
from alzray.training import winograd
from alzray.training.input_builder import InputBuilder
from alzray.training.shared_device import train_fits
from alzray.training.small_maps import SmallMapConv, speed_up_small_maps

WHOLE = {
    "model": {"backbone": "resnet10t", "cbam": True, "fusion": "mgca"},
    "clinical": {"encoder": "text", "select": 3},
}
STILL = {"horizontal_flip": False, "rotation": 0, "intensity": 0}


def tampered(cohort, subjects):
    """Other labels, clinical values and images for some subjects."""
    theirs = cohort.scans.subject.isin(subjects)
    values = cohort.values.copy()
    values.loc[theirs, values.columns.drop("Sex")] = 123456.789
    values.loc[theirs, "Sex"] = "a word never seen"

    def pixels_of(one):
        pixels = one.pixels.copy()
        pixels[ScanData(one.scans[theirs]).slice_rows] = 77
        return pixels

    images = {name: {**fields, "pixels": pixels_of(cohort.image(name))} for name, fields in cohort.images.items()}
    scans = cohort.scans.assign(diagnosis=cohort.scans.diagnosis.mask(theirs, "AD"))
    changed = {"scans": scans, "values": values, "pixels": pixels_of(cohort), "images": images}
    return replace(cohort, **changed, fingerprint=str(subjects))


@pytest.mark.parametrize(
    "sections",
    [
        WHOLE,
        {"clinical": {"pca": 0.95}},
        {"model": {"fusion": "late"}, "clinical": {"encoder": "logistic"}},
        *RECIPES.values(),
    ],
    ids=["NeuroNet-AD", "AlzFusionNet", "late fusion", *RECIPES],
)
def test_nothing_about_scored_or_test_subjects_reaches_the_weights(tmp_path, sections):
    plan = plan_of(**sections)
    fit = fits_of(plan)[0]

    def learnt(subjects, epochs=None):
        changed = plan_of(**sections | {"cohort": tampered(plan.cohort, subjects)})
        inputs = InputBuilder(changed, RunFolder.at(tmp_path)).build(fit)
        loop = loop_of(inputs)
        return trained(loop, epochs), loop.best

    (last, best), (other_last, other_best) = learnt(()), learnt((*fit.split.held_out, *sorted(plan.test_subjects)))
    assert same(last, other_last) and same(best, other_best)
    assert same(last, learnt(fit.split.validation)[0]), "the validation set chooses an epoch, and teaches nothing"
    assert not same(last, learnt(fit.split.train[:1])[0])


def test_a_fit_owns_its_random_state(tmp_path):
    fit = fit_inputs(tmp_path)
    expected = trained(loop_of(fit), 1)
    pair = [loop_of(replace(fit, key="renamed")), loop_of(fit_inputs(tmp_path, fold=1))]
    epochs, outside = [loop.epoch() for loop in pair], torch.get_rng_state()
    while not all(loop.history for loop in pair):
        for loop, epoch in zip(pair, epochs, strict=True):
            with loop.stream.entered():
                next(epoch, None)
    assert same(trained(pair[0], 0), expected)
    assert torch.equal(torch.get_rng_state(), outside)


def test_early_stopping_scores_with_the_best_epochs_weights(tmp_path):
    fit = fit_inputs(tmp_path, training={"epochs": 60, "patience": 2, "lr": 0.03})
    train_fits([fit], lambda event: None)
    folder = fit.folder
    done, history = folder.done(), folder.history()
    assert done.best_epoch == history.stop_loss.idxmin() + 1 == done.epochs - 2

    shorter = replace(fit, key="shorter", epochs=done.best_epoch)
    train_fits([shorter], lambda event: None)
    assert fit.run.fit("shorter").slice_predictions().equals(folder.slice_predictions())
    means = folder.slice_predictions().groupby("subject").p_AD.mean()
    assert np.allclose(folder.predictions().set_index("subject").p_AD, means)


def test_a_full_disk_fails_the_fit_with_advice_and_leaves_no_half_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    first, second, events = fit_inputs(tmp_path), fit_inputs(tmp_path, fold=1), []
    train_fits([first], events.append)
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    monkeypatch.setattr("os.fsync", full)
    train_fits([first, second], events.append)
    assert "disk is full" in events[-1].failure.cause
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == files


def test_the_step_updates_channels_last_weights_as_plain_adam_does(tmp_path):
    fit = fit_inputs(tmp_path, training={"weight_decay": 0.1})
    loop = loop_of(fit)
    plain = dict(build_model(fit.recipe, fit.shape, seed=fit.seed(0)).named_parameters())
    optimizer = torch.optim.Adam(plain.values(), weight_decay=0.1)
    for index, rate in enumerate((1e-3, 3e-3, 2e-4)):
        loop.step.optimizer.set_rate(rate)
        loop.step(loop.train.batch(np.arange(index, index + loop.batch_size)))
        for name, weight in loop.step.optimizer.weights.items():
            plain[name].grad = weight.grad.contiguous()
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
    assert not all(weight.is_contiguous() for weight in loop.step.optimizer.weights.values())
    torch.testing.assert_close(loop.step.optimizer.weights, plain)


def test_the_optimizer_has_all_its_state_before_the_first_step_and_changes_it_in_place(tmp_path):
    loop = loop_of(fit_inputs(tmp_path))
    addresses = {name: values.data_ptr() for name, values in loop.step.tensors().items()}
    trained(loop, 1)
    assert {name: values.data_ptr() for name, values in loop.step.tensors().items()} == addresses
    assert loop.step.tensors()["exp_avg/head.1.weight"].any()


def test_the_small_map_product_matches_the_convolution():
    def network():
        torch.manual_seed(0)
        layers = [torch.nn.Conv2d(3, 8, 3, stride=2, padding=1), torch.nn.Conv2d(8, 4, 3, padding=1)]
        return torch.nn.Sequential(*layers).double()

    theirs, ours = network(), network().to(memory_format=torch.channels_last)
    speed_up_small_maps(ours)
    assert all(isinstance(layer, SmallMapConv) for layer in ours)
    for side in (4, 3, 8, 2):
        images = torch.randn(5, 3, side, side).double()
        for model in (theirs, ours):
            model(images).square().sum().backward()
        torch.testing.assert_close(ours(images), theirs(images))
    torch.testing.assert_close(*([weight.grad for weight in model.parameters()] for model in (theirs, ours)))


@pytest.mark.parametrize("sides", [(4, 4), (8, 16), (7, 7), (14, 5)])
def test_winograd_s_method_trains_like_the_convolution(sides):
    def network():
        torch.manual_seed(0)
        first = torch.nn.Conv2d(64, 72, 3, padding=1, bias=False)
        return torch.nn.Sequential(first, torch.nn.ELU(inplace=True), torch.nn.Conv2d(72, 64, 3, padding=1))

    theirs, ours = network(), network().to(memory_format=torch.channels_last)
    speed_up_small_maps(ours)
    images = torch.randn(32, 64, *sides, requires_grad=True)
    assert winograd.pays(ours[0], images)
    results = []
    for model in (theirs, ours):
        outputs = model(images)
        results.append([outputs, *torch.autograd.grad(outputs.square().sum(), [images, *model.parameters()])])
    for expected, found in zip(*results, strict=True):
        assert (found - expected).abs().max() < 2e-5 * expected.abs().max()
    assert not torch.equal(ours(images), theirs(images))


def test_augmentation_stays_within_its_settings_and_differs_by_slice():
    torch.manual_seed(0)
    images = torch.zeros(200, 1, 65, 65)
    images[:, :, 31:34, 51:54] = 1  # a dot 20 px right of the centre

    def dots(**settings):
        moved = augment(images, Augmentation(**STILL | settings))[:, 0]
        offsets, mass = torch.arange(65.0) - 32, moved.sum((1, 2))
        return moved.sum(1) @ offsets / mass, moved.sum(2) @ offsets / mass, mass / 9

    assert torch.equal(augment(images, Augmentation(**STILL)), images)
    assert set(dots(horizontal_flip=True)[0].round().tolist()) == {-20, 20}
    x, y, _ = dots(rotation=10)
    assert 9 < torch.atan2(y, x).rad2deg().abs().max() < 10.2
    assert 1.8 < (dots(zoom=0.1)[0] - 20).abs().max() < 2.2
    assert 6 < dots(shift=0.1)[1].abs().max() < 6.6
    assert 0.09 < (dots(intensity=0.1)[2] - 1).abs().max() <= 0.1
