"""A fit's checkpoints. A thread writes them, so that the one which feeds the GPU never waits for a disk."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Lock

import safetensors.torch
import torch
from torch import Tensor

from alzray.runs.records import Epoch
from alzray.training.loop import TrainingLoop

MOST_SHARE_OF_TIME = 0.04

WRITER = ThreadPoolExecutor(1, "alzray-writer")
_host_copy_in_use = Lock()  # there is one at a time, however many fits share the process


class Checkpoints:
    """Saves a loop's state, and restores it. Of the workers that share a fit, only the first writes."""

    def __init__(self, loop: TrainingLoop) -> None:
        self.loop = loop
        self.folder = loop.fit.folder
        self.every_seconds = loop.fit.recipe.training.checkpoint_seconds
        self.saved_epochs = 0
        self.due = time.monotonic() + self.every_seconds
        self.writing: Future[None] = Future()  # the last checkpoint's
        self.writing.set_result(None)

    def restore(self) -> None:
        """Without a checkpoint, or with one that was cut short, the fit starts from its beginning.

        So does a refit that has gone too far, which it can if its folds were lost and trained again elsewhere.
        """
        loop = self.loop
        for name in self.folder.store.files():
            if name.startswith(".") and loop.ranks.leads:  # the gigabytes of a worker that was killed as it wrote
                (self.folder.store / name).remove()
        if not self.folder.checkpoint.exists():
            return
        with self.folder.checkpoint.path_to_read() as path:
            try:
                tensors = safetensors.torch.load_file(path)
                notes = safetensors.safe_open(path, "pt").metadata()
            except safetensors.SafetensorError:
                return
            history = [Epoch(**epoch) for epoch in json.loads(notes["history"])]
            if len(history) <= loop.fit.epochs:
                loop.restore(tensors, history, float(notes["seconds"]))
                self.saved_epochs = len(history)

    def save_if_due(self) -> Iterator[None]:
        if self.writing.done():
            self.writing.result()  # a full disk, say
        if not self.every_seconds:
            yield from self.save()
        elif time.monotonic() >= self.due and not _host_copy_in_use.locked():
            yield from self._start()

    def save(self) -> Iterator[None]:
        """It is on disk when this ends."""
        yield from self._start()
        yield from until_done(self.writing)

    def _start(self) -> Iterator[None]:
        loop = self.loop
        if len(loop.history) == self.saved_epochs or not loop.ranks.leads:
            return
        while not _host_copy_in_use.acquire(timeout=0.001):
            yield
        started = time.monotonic()
        tensors = {}
        try:
            for name, values in loop.tensors().items():
                tensors[name] = host_copy(values)
                yield
        except BaseException:
            _host_copy_in_use.release()
            raise
        self.saved_epochs = len(loop.history)
        notes = {"history": json.dumps([epoch.model_dump() for epoch in loop.history]), "seconds": str(loop.seconds)}
        self.writing = WRITER.submit(self._write, tensors, notes, started)

    def _write(self, tensors: dict[str, Tensor], notes: dict[str, str], started: float) -> None:
        try:
            with self.folder.checkpoint.path_to_write() as path:
                safetensors.torch.save_file(tensors, path, notes)
        except safetensors.SafetensorError as error:
            raise OSError(f"the checkpoint cannot be written: {error}") from None
        finally:
            # A large model or a slow disk makes them rarer.
            now = time.monotonic()
            self.due = now + max(self.every_seconds, (now - started) / MOST_SHARE_OF_TIME)
            tensors.clear()
            _host_copy_in_use.release()


def host_copy(values: Tensor) -> Tensor:
    """A copy for safetensors, which takes neither channels-last nor tied weights."""
    return values.to("cpu", memory_format=torch.contiguous_format, copy=True)


def until_done(future: Future[None]) -> Iterator[None]:
    """Gives the other fits their turns while it waits."""
    while not wait([future], timeout=0.001).done:
        yield
    future.result()
