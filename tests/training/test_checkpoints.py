import threading
import time
from concurrent.futures import wait
from dataclasses import replace

import pytest
import safetensors.torch
from plans import fit_inputs, loop_of, same, trained
from simulated_cuda import simulate_cuda

from alzray.training import checkpoint, heartbeat
from alzray.training.checkpoint import Checkpoints
from alzray.training.shared_device import train_fits


def file_of(fit):
    return fit.folder.checkpoint


def predictions(fit):
    return fit.folder.slice_predictions()


def test_a_fit_that_is_saved_and_loaded_after_any_epoch_goes_on_as_if_unbroken(tmp_path):
    fit = fit_inputs(tmp_path, training={"epochs": 4, "schedule": "cosine", "lr": 0.03})
    fit = replace(fit, monitor="accuracy")  # which ties, so that the best epoch is not always the last
    unbroken, broken, had_older_best = loop_of(fit), loop_of(fit), set()
    expected = trained(unbroken)
    for _ in range(3):
        trained(broken, 1)
        had_older_best.add(broken.best_epoch < len(broken.history))
        list(Checkpoints(broken).save())
        resumed = loop_of(fit)
        Checkpoints(resumed).restore()
        assert same(resumed.best, broken.best) and resumed.seconds == broken.seconds
        assert same(trained(resumed), expected) and resumed.history == unbroken.history
    assert had_older_best == {False, True}


@pytest.mark.parametrize(("seconds", "expected"), [(0, [False, True, True]), (120, [False] * 3)])
def test_a_fit_checkpoints_by_the_clock(tmp_path, seconds, expected):
    fit, had_checkpoint = fit_inputs(tmp_path, training={"epochs": 3, "checkpoint_seconds": seconds}), []
    train_fits([fit], lambda event: event.epoch and had_checkpoint.append(file_of(fit).exists()))
    assert had_checkpoint == expected
    assert fit.folder.done() and not file_of(fit).exists()


@pytest.mark.parametrize("damaged", [False, True])
def test_a_fit_that_is_asked_to_pause_saves_itself_and_resumes(tmp_path, monkeypatch, damaged):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0)
    unbroken, fit = (fit_inputs(tmp_path / name, training={"epochs": 6, "patience": None}) for name in "ab")
    train_fits([unbroken], lambda event: None)
    train_fits([fit], lambda event: event.epoch and fit.run.pause_request.write(""))
    saved = len(fit.folder.progress().history)
    assert 0 < saved < 6 and file_of(fit).exists() and not fit.folder.done()

    fit.run.pause_request.remove()
    (left_by_a_kill := fit.folder.store / ".half.partial").write("")
    if damaged:
        file_of(fit).write(file_of(fit).read()[:-1000])
    events = []
    train_fits([fit], events.append)
    assert [item.epoch.epoch for item in events if item.epoch] == list(range(1 if damaged else saved + 1, 7))
    assert predictions(fit).equals(predictions(unbroken)) and not left_by_a_kill.exists()


def test_fits_train_on_while_a_checkpoint_is_written_and_one_copy_is_held_at_a_time(tmp_path, monkeypatch):
    simulate_cuda(monkeypatch)
    training = {"epochs": 4, "patience": None, "checkpoint_seconds": 1e-9}
    fits = [fit_inputs(tmp_path, fold=fold, training=training) for fold in range(2)]
    disk, save_file, copied, last_epochs = threading.Event(), safetensors.torch.save_file, [], []
    host_copy = checkpoint.host_copy

    def slow_disk(*arguments):
        assert disk.wait(60), "the fits waited for the disk"
        save_file(*arguments)

    def on_event(event):
        last_epochs.append(bool(event.epoch) and event.epoch.epoch == 4)
        if sum(last_epochs) == 2:
            disk.set()

    monkeypatch.setattr(safetensors.torch, "save_file", slow_disk)
    monkeypatch.setattr(checkpoint, "host_copy", lambda values: copied.append(id(values)) or host_copy(values))
    train_fits(fits, on_event)
    loop = loop_of(fits[0])
    assert len(copied) == len(loop.step.tensors())
    assert all(fit.folder.done() and not file_of(fit).exists() for fit in fits)


def test_a_checkpoint_that_takes_long_makes_the_next_one_wait(tmp_path, monkeypatch):
    fit, clock, save_file = fit_inputs(tmp_path), [0.0], safetensors.torch.save_file

    def half_a_minute(*arguments):
        clock[0] += 30
        save_file(*arguments)

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(safetensors.torch, "save_file", half_a_minute)
    loop = loop_of(fit)
    checkpoints = Checkpoints(loop)
    trained(loop, 1)
    clock[0] = 120
    list(checkpoints.save_if_due())
    wait([checkpoints.writing])
    assert 30 / (checkpoints.due - 120) < 0.05


@pytest.mark.parametrize("head_start", [1, 2, 3], ids=["too short", "exact", "too long"])
def test_a_head_start_changes_nothing_about_a_refit_and_scores_nobody(tmp_path, head_start):
    def refit(folder):
        return fit_inputs(tmp_path / folder, evaluation={"folds": 1}, training={"epochs": 9, "patience": None})

    unbroken, started = (replace(refit(folder), epochs=2) for folder in "ab")
    train_fits([unbroken], lambda event: None)
    train_fits([replace(started, epochs=9, pause_after=head_start)], lambda event: None)
    assert started.folder.store.files() == ["checkpoint.safetensors"]
    train_fits([started], lambda event: None)
    assert started.folder.model().weights == unbroken.folder.model().weights
