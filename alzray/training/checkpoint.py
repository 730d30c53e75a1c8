"""A fit's checkpoints. A thread writes them, so that the one which feeds the GPU never waits for a disk."""

import json
import math
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

import safetensors.torch
import torch
from torch import Tensor

from alzray.runs.fit_folder import FitFolder
from alzray.runs.records import Epoch

MOST_SHARE_OF_TIME = 0.04

_writer = ThreadPoolExecutor(1, "alzray-writer")
_host_copy_in_use: Future[None] = Future()  # there is one at a time, however many fits share the process


@dataclass(frozen=True)
class TrainingState:
    tensors: dict[str, Tensor]
    history: tuple[Epoch, ...]
    seconds: float


class Checkpoints:
    def __init__(self, folder: FitFolder, every_seconds: float) -> None:
        self.folder = folder
        self.file = folder.checkpoint
        self.every_seconds = every_seconds
        self.saved_epochs = 0
        self.due = time.monotonic() + every_seconds
        self.writing: Future[None] | None = None

    def restore(self, into: Callable[[TrainingState], None], most_epochs: float = math.inf) -> None:
        """Without a checkpoint, or with one that was cut short, the fit starts from its beginning.

        So does a refit that has gone too far, which it can if its folds were lost and trained again elsewhere.
        """
        if not self.file.exists():
            return
        with self.file.path_to_read() as path:
            try:
                with safetensors.safe_open(path, "pt") as file:
                    notes = file.metadata()
                    tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            except safetensors.SafetensorError:
                return
            history = tuple(Epoch(**epoch) for epoch in json.loads(notes["history"]))
            if len(history) > most_epochs:
                return
            into(TrainingState(tensors, history, float(notes["seconds"])))
        self.saved_epochs = len(history)

    def remove_unfinished_files(self) -> None:
        """A worker that was killed as it wrote has left gigabytes under a hidden name."""
        for name in self.folder.store.files():
            if name.startswith("."):
                (self.folder.store / name).remove()

    def save_if_due(self, state: TrainingState) -> Iterator[None]:
        if self.writing and self.writing.done():
            self.writing.result()  # a full disk, say
        if not self.every_seconds:
            yield from self.save(state)
        elif time.monotonic() >= self.due and not _host_copy_in_use.running():
            yield from self._start(state)

    def save(self, state: TrainingState) -> Iterator[None]:
        """It is on disk when this ends."""
        yield from self._start(state)
        if self.writing:
            yield from _outcome(self.writing)

    def wait(self) -> None:
        """So that nothing is written for a fit that has ended."""
        if self.writing:
            wait([self.writing])

    def _start(self, state: TrainingState) -> Iterator[None]:
        global _host_copy_in_use
        if len(state.history) == self.saved_epochs:
            return
        while _host_copy_in_use.running():
            wait([_host_copy_in_use], timeout=0.001)
            yield
        started = time.monotonic()
        in_use: Future[None] = Future()
        in_use.set_running_or_notify_cancel()
        _host_copy_in_use = in_use
        try:
            tensors = {}
            for name, values in state.tensors.items():
                tensors[name] = host_copy(values)
                yield
        except BaseException:
            in_use.set_result(None)
            raise
        self.saved_epochs = len(state.history)
        self.writing = _writer.submit(self._write, replace(state, tensors=tensors), started)
        self.writing.add_done_callback(lambda _: in_use.set_result(None))

    def _write(self, state: TrainingState, started: float) -> None:
        notes = {"history": json.dumps([epoch.model_dump() for epoch in state.history]), "seconds": str(state.seconds)}
        try:
            with self.file.path_to_write() as path:
                safetensors.torch.save_file(state.tensors, path, notes)
        except safetensors.SafetensorError as error:
            raise OSError(f"the checkpoint cannot be written: {error}") from None
        finally:
            state.tensors.clear()
        # A large model or a slow disk makes them rarer.
        now = time.monotonic()
        self.due = now + max(self.every_seconds, (now - started) / MOST_SHARE_OF_TIME)


def in_writer_thread(write: Callable[[], None]) -> Iterator[None]:
    """The other fits have their turns meanwhile."""
    yield from _outcome(_writer.submit(write))


def host_copy(values: Tensor) -> Tensor:
    """safetensors takes neither channels-last nor tied weights."""
    return values.to("cpu", memory_format=torch.contiguous_format, copy=True)


def _outcome(future: Future[None]) -> Generator[None, None, None]:
    while not wait([future], timeout=0.001).done:
        yield
    future.result()
