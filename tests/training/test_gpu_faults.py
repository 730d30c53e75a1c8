"""Fits that run out of memory or meet a CUDA error, on a simulated GPU."""

import weakref

import pytest
import torch
from plans import fit_inputs
from simulated_cuda import GB

from alzray.training.faults import GpuError, SpentWorkerError
from alzray.training.loop import TrainingLoop
from alzray.training.shared_device import train_fits


def fail_in_epoch(monkeypatch, error, when):
    """`when` is given the loop and all those whose memory is still held."""
    alive, epoch, build = weakref.WeakSet(), TrainingLoop.epoch, TrainingLoop.__init__

    def built(self, *arguments):
        self.cycle = self  # as hooks and compiled code make, so that only a collection frees it
        alive.add(self)
        build(self, *arguments)

    def failing(self):
        if when(self, alive):
            raise error()
        yield from epoch(self)

    monkeypatch.setattr(TrainingLoop, "__init__", built)
    monkeypatch.setattr(TrainingLoop, "epoch", failing)


def out_of_memory():
    return torch.OutOfMemoryError("CUDA out of memory.")


def test_a_fit_that_runs_out_of_memory_is_released_and_retried_with_fewer_neighbours(tmp_path, gpu, monkeypatch):
    alone = fit_inputs(tmp_path / "alone")
    train_fits([alone], lambda event: None)
    fits, events = [fit_inputs(tmp_path, fold=fold) for fold in range(2)], []
    fail_in_epoch(monkeypatch, out_of_memory, lambda fit, alive: fit.fit is fits[0] and len(alive) > 1)
    train_fits(fits, events.append)
    assert [item.key for item in events if item.ended] == [fits[0].key, fits[1].key, fits[0].key]
    assert all(fit.folder.done() for fit in fits)
    assert fits[0].run.fit(alone.key).predictions().equals(alone.folder.predictions())


def test_only_a_fit_that_had_a_whole_gpu_and_a_new_process_fails_for_memory(tmp_path, gpu, monkeypatch):
    fail_in_epoch(monkeypatch, out_of_memory, lambda fit, alive: True)
    fit = fit_inputs(tmp_path)
    folder = fit.folder
    gpu.free = 9 * GB
    with pytest.raises(GpuError, match="other programs hold about 71 of its 80 GB"):
        train_fits([fit], lambda event: None)
    gpu.free = 79 * GB
    with pytest.raises(SpentWorkerError):
        train_fits([fit], lambda event: None, fresh=False)
    assert not folder.failure()
    with pytest.raises(SpentWorkerError):
        train_fits([fit], lambda event: None)
    assert "Lower training.batch_size" in folder.failure().cause


@pytest.mark.parametrize(
    ("message", "fits", "raised", "blamed"),
    [
        ("CUDA error: uncorrectable ECC error encountered", 1, GpuError, False),
        ("CUDA error: device-side assert triggered", 1, SpentWorkerError, True),
        ("CUDA error: device-side assert triggered", 2, SpentWorkerError, False),
    ],
)
def test_a_cuda_error_keeps_its_words_and_fails_only_a_fit_that_caused_it(
    tmp_path, gpu, monkeypatch, message, fits, raised, blamed
):
    fail_in_epoch(monkeypatch, lambda: torch.AcceleratorError(f"{message}\nFor debugging…"), lambda fit, alive: True)
    fits = [fit_inputs(tmp_path, fold=fold) for fold in range(fits)]
    with pytest.raises(raised, match=message):
        train_fits(fits, lambda event: None)
    causes = [failure.cause for fit in fits if (failure := fit.folder.failure())]
    assert causes == ([f"AcceleratorError: {message}"] if blamed else [])
