"""Start Ray ahead of the training, so that it and its workers get ready while the driver imports and checks."""

import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from alzray.config.recipe import Recipe
from alzray.config.sweep import Sweep
from alzray.engine import tasks
from alzray.engine.session import Session, cluster_address, output_to, private_ray, ray_session
from alzray.engine.tasks import R, T
from alzray.errors import InputError
from alzray.machine import WORKER_BYTES, nvidia_driver, usable_cpus, usable_gpus, usable_memory
from alzray.plan.code import FROM_TIMM, backbone_module

LIBRARIES = ("ray.tune", "torch", "torch._dynamo", "pydantic.main", "pandas", "pyarrow.parquet")  # every fit needs
FEW_CORES = 16  # on no more, workers that get no fit cost little


class Engine:
    """The Ray of one sweep: a private one, or the cluster at `address`. Close it when the sweep ends."""

    def __init__(self, address: str | None = None, *, dashboard: bool = False) -> None:
        self.address = cluster_address(address)
        self.dashboard = dashboard
        self._stack = ExitStack()
        self._started: tuple[Session, IO[str], int] | None = None  # with what it has printed, and its GPUs
        self._sender: object = None  # Ray ends an actor that nobody holds

    def start_early(self, sweep: Sweep, only: Sequence[str] = ()) -> None:
        """It changes no file of the run. What goes wrong here is said by `session`, should Ray be needed at all."""
        recipes = [variant.recipe for name, variant in sweep.variants.items() if not only or name in only]
        if self.address or self._started or all(recipe.is_table_estimator for recipe in recipes):
            return
        with suppress(InputError, OSError), ExitStack() as stack:
            gpus = usable_gpus() if nvidia_driver() else 0  # which spares most machines the wait for PyTorch
            chatter = stack.enter_context(tempfile.TemporaryFile("a+", buffering=1, encoding="utf-8"))
            # A process that has imported PyTorch may have settled on a GPU other than the one it will be granted.
            preload = [] if gpus else _preload(recipes, sweep.settings.evaluation.folds)
            on_main_thread = threading.current_thread() is threading.main_thread()
            if on_main_thread:
                stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            session = stack.enter_context(private_ray(chatter, dashboard=self.dashboard, gpus=gpus, preload=preload))
            if on_main_thread:  # Ray's own handler calls sys.exit, for which a model that is running would be blamed
                signal.signal(signal.SIGTERM, signal.default_int_handler)

            from alzray.engine.job_store import Sender

            self._sender = Sender()
            self._started = (session, chatter, gpus)
            self._stack = stack.pop_all()

    def parallel_map(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[tuple[int, R | Exception]]:
        """`tasks.parallel_map`, which starts a Ray of its own."""
        if items:
            self.close()
        return tasks.parallel_map(function, items)

    @contextmanager
    def session(self, log: Path) -> Iterator[Session]:
        """Ray, with all that it and its workers print sent to the log. It ends with this block."""
        gpus = 0 if self.address else usable_gpus()
        if not self._started or self._started[2] != gpus:
            self.close()
            with ray_session(log, self.address, dashboard=self.dashboard, gpus=gpus) as session:
                yield session
            return
        session, chatter, _ = self._started
        with log.open("a", encoding="utf-8") as file:
            chatter.seek(0)
            file.write(chatter.read())
            file.flush()
            os.dup2(file.fileno(), chatter.fileno(), inheritable=False)
        try:
            with output_to(chatter):
                yield session
        finally:
            self.close()

    def close(self) -> None:
        self._sender = None
        self._started = None
        self._stack.close()


def _preload(recipes: Sequence[Recipe], folds: int) -> list[str]:
    """What a worker on each core is to import at once. Nothing, where many of them would get no fit."""
    cpus = usable_cpus()
    fits = len(recipes) * folds
    if cpus > max(fits, FEW_CORES) or cpus * WORKER_BYTES > usable_memory():
        return []
    if any(recipe.training.workers > 1 for recipe in recipes):  # Ray Train starts processes of its own
        return []
    backbones = {backbone_module(recipe.model.backbone) for recipe in recipes if not recipe.model.network}
    return [*LIBRARIES, "timm"] if FROM_TIMM in backbones else list(LIBRARIES)
