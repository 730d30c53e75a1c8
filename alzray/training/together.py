"""Step a list of fits on one device: in turn on a CPU, and interleaved on a GPU's streams while memory lasts."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch

from alzray.training.attempt import News, Tell, attempt, failure_of
from alzray.training.device import Lane, best_device
from alzray.training.ranks import Ranks
from alzray.training.work import Work

HEADROOM = 1.5  # a fit joins only while this many times the largest one's memory is free


@dataclass(eq=False)
class Running:
    work: Work
    lane: Lane
    turns: Iterator[None]


def train_together(works: Sequence[Work], tell: Tell, ranks: Ranks = Ranks()) -> None:  # noqa: B008
    device = best_device()
    waiting = deque(work for work in works if not (work.run.fit(work.key).done() or work.run.fit(work.key).failure()))
    running: list[Running] = []
    most, largest = len(waiting) if device.type == "cuda" else 1, 0

    def turn(fit: Running) -> None:
        nonlocal most
        try:
            with fit.lane.entered():
                next(fit.turns)
            return
        except StopIteration:
            tell(News(fit.work.key, ended=True))
        except Exception as error:
            spoilt = isinstance(error, torch.AcceleratorError)  # the CUDA context, for the rest of this process
            if isinstance(error, torch.OutOfMemoryError) and len(running) > 1:
                waiting.append(fit.work)  # it may well fit with fewer neighbours
                most = len(running) - 1
            elif (ranks.size > 1 and _lost_peer(error)) or (spoilt and len(running) > 1):
                raise  # not this fit's fault, or not known to be
            else:
                failure = failure_of(error)
                tell(News(fit.work.key, failure=failure, ended=True))
                with suppress(OSError):
                    fit.work.run.fit(fit.work.key).write_failure(failure)
                if spoilt or ranks.size > 1:  # the other ranks would wait for this one
                    raise
        running.remove(fit)

    while waiting or running:
        while waiting and len(running) < most:
            free = _free_memory(device)
            if running and free < HEADROOM * largest:
                most = len(running)
                break
            work = waiting.popleft()
            lane = Lane(device, work.recipe.training.precision == "auto")
            running.append(Running(work, lane, attempt(work, lane, ranks, tell)))
            turn(running[-1])
            largest = max(largest, free - _free_memory(device))
        for fit in list(running):
            turn(fit)


def _free_memory(device: torch.device) -> int:
    if device.type != "cuda":
        return 0
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def _lost_peer(error: Exception) -> bool:
    """Another worker died. That is no fault of the fit, which is to be tried again."""
    return isinstance(error, torch.distributed.DistError) or "gloo" in str(error).lower() or "by peer" in str(error)
