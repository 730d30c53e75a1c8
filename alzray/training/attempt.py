"""One go at a fit: from its checkpoint to its result, its next checkpoint or its failure."""

import errno
import socket
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import torch

from alzray.runs.fit_folder import SavedModel
from alzray.runs.records import Done, Epoch, Failure, Progress
from alzray.training.device import Lane, describe
from alzray.training.learner import DivergedError, Learner, as_safetensors
from alzray.training.ranks import Ranks
from alzray.training.work import Work

PROGRESS_SECONDS = 2


@dataclass(frozen=True)
class News:
    """What a worker tells the sweep about a fit. With nothing but the key, that it has started."""

    key: str
    epoch: Epoch | None = None
    remark: str | None = None
    failure: Failure | None = None
    ended: bool = False


Tell = Callable[[News], None]


def attempt(work: Work, lane: Lane, ranks: Ranks, tell: Tell) -> Iterator[None]:
    """Its first yield comes once the fit holds all its memory."""
    folder, node = work.run.fit(work.key), socket.gethostname()
    tell(News(work.key))
    started = saved = time.monotonic()
    learner = Learner(work, lane, ranks)
    if state := folder.checkpoint():
        learner.restore(state)
    del state
    earlier_seconds, shown = learner.seconds, -float(PROGRESS_SECONDS)
    if learner.remark:
        tell(News(work.key, remark=learner.remark))
    yield

    while not learner.finished and len(learner.history) < (work.pause_after or work.epochs):
        asked_to_pause = False
        if ranks.leads and time.monotonic() - shown >= PROGRESS_SECONDS:
            shown, history, seconds = time.monotonic(), tuple(learner.history), learner.seconds
            with suppress(OSError):  # a hiccup of the storage is no reason to lose the training
                asked_to_pause = work.run.pause_request.exists()
                folder.write_progress(
                    Progress(history=history, most_epochs=work.epochs, seconds=seconds, updated=time.time(), node=node)
                )
        due = time.monotonic() - saved >= work.recipe.training.checkpoint_seconds
        if ranks.leads and learner.history and (due or asked_to_pause):
            folder.write_checkpoint(learner.state())
            saved = time.monotonic()
        if ranks.anyone(asked_to_pause, lane.device):
            return
        yield from learner.epoch()
        learner.seconds = earlier_seconds + time.monotonic() - started
        tell(News(work.key, epoch=learner.history[-1]))

    if ranks.leads and not learner.finished:
        folder.write_checkpoint(learner.state())
    probabilities = yield from learner.probabilities()
    if not ranks.leads:
        return
    slices = work.score.examples.with_probabilities(probabilities, work.classes)
    if work.pause_after and not learner.finished:
        folder.write_interim(work.pause_after, slices)
        folder.forget_attempt()
        return
    done = Done(
        split=work.split,
        configuration=work.configuration,
        epochs=len(learner.history),
        best_epoch=learner.best_epoch,
        seconds=learner.seconds,
        parameters=learner.parameters,
        flops=learner.flops,
        device=describe(lane.device),
        node=node,
        finished=time.time(),
    )
    folder.finish(done, slices, tuple(learner.history), work.votes, _saved_model(work, learner))


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, DivergedError):
        cause = f"it diverged: {error}"
    elif isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
        cause = "it ran out of memory. Lower training.batch_size or image.size, or raise training.workers."
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        cause = "the disk is full. Free some space and run the same command again; finished fits are safe."
    else:
        cause = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
    return Failure(cause=cause, traceback="".join(traceback.format_exception(error)))


def _saved_model(work: Work, learner: Learner) -> SavedModel | None:
    if not work.keepsake:
        return None
    weights = {f"model/{name}": values for name, values in learner.model.state_dict().items()}
    arrays = {name: torch.tensor(values) for name, values in work.keepsake.arrays.items()}
    return SavedModel(work.keepsake.description, as_safetensors(weights | arrays))
