"""Run one fit, from its checkpoint to its result or its next checkpoint."""

import socket
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from alzray.models.description import network_parts
from alzray.runs.fit_folder import SavedModel
from alzray.runs.records import Done
from alzray.training.checkpoint import Checkpoints, in_writer_thread
from alzray.training.device import DeviceStream
from alzray.training.events import FitEvent, Report
from alzray.training.fit_inputs import FitInputs
from alzray.training.heartbeat import Heartbeat
from alzray.training.loop import DivergedError, TrainingLoop, as_safetensors
from alzray.training.metadata import card_json
from alzray.training.ranks import Ranks


def run_fit(fit: FitInputs, stream: DeviceStream, ranks: Ranks, report: Report) -> Iterator[None]:
    """Its first yield comes once the fit holds all its memory."""
    report(FitEvent(fit.key))
    loop = TrainingLoop(fit, stream, ranks)
    checkpoints = Checkpoints(fit.folder, fit.recipe.training.checkpoint_seconds)
    checkpoints.restore(loop.restore, fit.epochs)
    if ranks.leads:
        checkpoints.remove_unfinished_files()
    if loop.remark:
        report(FitEvent(fit.key, remark=loop.remark))
    heartbeat = Heartbeat(loop, report)
    heartbeat.exchange_now()
    yield
    try:
        for _ in _train_and_score(loop, checkpoints, heartbeat, report):
            heartbeat.beat_if_due()
            yield
    except DivergedError:
        if fit.split != "inner":
            raise
        if ranks.leads:  # it is a result like any other, by which its candidate loses
            heartbeat.stop()
            checkpoints.wait()
            _write_result(loop, np.full((len(fit.held_out), fit.task.outputs), np.nan), None)
    finally:
        heartbeat.stop()
        checkpoints.wait()


def _train_and_score(
    loop: TrainingLoop, checkpoints: Checkpoints, heartbeat: Heartbeat, report: Report
) -> Iterator[None]:
    fit = loop.fit
    ranks = loop.ranks
    while not loop.finished and len(loop.history) < (fit.pause_after or fit.epochs):
        if ranks.anyone(heartbeat.asked_to_pause, loop.stream.device):
            if ranks.leads:
                yield from checkpoints.save(loop.state())
                heartbeat.exchange_now()
            return
        if ranks.leads:
            yield from checkpoints.save_if_due(loop.state())
        yield from loop.epoch()
        report(FitEvent(fit.key, epoch=loop.history[-1]))

    if ranks.leads and not loop.finished:
        yield from checkpoints.save(loop.state())
    if fit.split == "test" and not loop.finished:  # a head start, which must not look at the test set
        heartbeat.stop()
        fit.folder.forget_attempt()
        return
    predictions = yield from loop.predictions()
    if ranks.leads:
        model = _saved_model(loop) if loop.finished else None
        heartbeat.stop()
        yield from in_writer_thread(partial(_write_result, loop, predictions, model))


def _write_result(loop: TrainingLoop, predictions: np.ndarray, model: SavedModel | None) -> None:
    fit = loop.fit
    folder = fit.folder
    table = fit.task.with_predictions(fit.held_out_rows, predictions)
    if fit.pause_after and not loop.finished:
        folder.write_interim(fit.pause_after, table)
        folder.forget_attempt()
        return
    done = Done(
        split=fit.split,
        configuration=fit.configuration,
        epochs=len(loop.history),
        best_epoch=loop.best_epoch,
        seconds=loop.seconds,
        parameters=loop.parameters,
        flops=fit.flops,
        device=loop.stream.description,
        node=socket.gethostname(),
        finished=time.time(),
        guessing_loss=loop.guessing_loss(),
        linear_loss=loop.linear_loss(),
        slope=loop.task.calibration.slope if loop.task.calibration else 1,
        parts=network_parts(loop.model, fit.recipe.model),
    )
    folder.finish(done, table, tuple(loop.history), fit.votes, model)


def _saved_model(loop: TrainingLoop) -> SavedModel | None:
    metadata = loop.fit.metadata
    if not metadata:
        return None
    weights = {f"model/{name}": values for name, values in (loop.frozen_weights | loop.model.state_dict()).items()}
    arrays = {name: torch.tensor(values) for name, values in metadata.arrays.items()}
    return SavedModel(card_json(loop.task, metadata.card), as_safetensors(weights | arrays))
