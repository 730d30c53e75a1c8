"""Starts Ray ahead of the training, so that it and its workers get ready while the driver imports and checks."""

import os
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from alzray.cache import cache_folder
from alzray.config.recipe import Recipe
from alzray.config.sweep import Sweep
from alzray.engine.pool import Pool
from alzray.engine.session import Session, join_cluster, start_private_ray
from alzray.errors import InputError
from alzray.machine import WORKER_BYTES, nvidia_driver, usable_cpus, usable_gpus, usable_memory
from alzray.plan.code import FROM_TIMM, backbone_modules

T = TypeVar("T")
R = TypeVar("R")
TASK_BYTES = 3 * 2**30
LIBRARIES = ["ray.tune", "torch", "pydantic.main", "pandas", "pyarrow.parquet", "scipy.special"]  # every fit needs
FEW_ESTIMATORS = 2  # their pool starts only once they prove slow
FEW_CORES = 16  # on no more, workers that get no fit cost little


class Engine:
    """The Ray of one sweep: a private one, or the cluster at `address`. Close it when the sweep ends."""

    def __init__(self, address: str | None = None, *, dashboard: bool = False) -> None:
        self.address = address
        self.dashboard = dashboard
        self.pool = Pool()
        self._stack = ExitStack()
        self._gpus: int | None = None  # of the Ray that is running
        self._sender: object = None  # Ray ends an actor that nobody holds

    def start_early(self, sweep: Sweep, only: Sequence[str]) -> None:
        """Starts a private Ray, and changes no file of the run. `session` says what went wrong, if Ray is needed."""
        recipes = [variant.recipe for name, variant in sweep.variants.items() if not only or name in only]
        if self.address or self._gpus is not None:
            return
        if all(recipe.is_table_estimator for recipe in recipes):
            if len(recipes) > FEW_ESTIMATORS:
                self.pool.start()
            return
        try:
            gpus = usable_gpus() if nvidia_driver() else 0  # which spares most machines the wait for PyTorch
            chatter = self._stack.enter_context(tempfile.TemporaryFile("a+", buffering=1, encoding="utf-8"))  # noqa: SIM115
            on_sigterm = signal.getsignal(signal.SIGTERM)
            # A process that has imported PyTorch may have settled on a GPU other than the one it will be granted.
            self._start(chatter, gpus, [] if gpus else _preload(recipes, sweep.settings.evaluation.folds))
            with suppress(ValueError):  # only the main thread may set a handler
                # Ray's own calls sys.exit, for which a model that is running would be blamed.
                signal.signal(signal.SIGTERM, signal.default_int_handler)
                self._stack.callback(signal.signal, signal.SIGTERM, on_sigterm)

            from alzray.engine.job_store import Sender

            self._sender = Sender()
        except (InputError, OSError):
            self.close()

    def parallel_map(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[tuple[int, R | Exception]]:
        """Runs a function on each item, one CPU each, on a private Ray that is started only for them.

        Yields each item's index and result as it finishes, or the exception that ended it.
        """
        self.close()
        with Engine().session(cache_folder("logs") / "ray.log"):
            import ray

            memory = int(min(TASK_BYTES, ray.cluster_resources()["memory"]))
            task: Any = ray.remote(num_cpus=1, memory=memory, max_retries=1)(lambda item: function(item))
            index_of = {task.remote(item): index for index, item in enumerate(items)}
            while index_of:
                (ready,), _ = ray.wait(list(index_of))
                try:
                    result = ray.get(ready)
                except Exception as error:
                    result = error
                yield index_of.pop(ready), result

    @contextmanager
    def session(self, log: Path, gpus: int = 0) -> Iterator[Session]:
        """Runs Ray, with all that it and its workers print sent to the log. It ends with this block."""
        with (
            log.open("a", buffering=1, encoding="utf-8") as file,
            redirect_stdout(file),
            redirect_stderr(file),
            closing(self),
        ):
            if gpus == self._gpus:  # it was started early, and from now on its file is the log
                self._chatter.seek(0)
                file.write(self._chatter.read())
                os.dup2(file.fileno(), self._chatter.fileno(), inheritable=False)
            else:
                self.close()
                self._start(file, gpus)
            yield self._session

    def close(self) -> None:
        self._sender = None
        self._gpus = None
        self.pool.close()
        self._stack.close()

    def _start(self, chatter: IO[str], gpus: int, preload: Sequence[str] = ()) -> None:
        with redirect_stdout(chatter), redirect_stderr(chatter):
            if self.address:
                self._session = join_cluster(self._stack, self.address)
            else:
                self._session = start_private_ray(self._stack, self.dashboard, gpus, preload)
        self._chatter = chatter
        self._gpus = gpus


def _preload(recipes: Sequence[Recipe], folds: int) -> list[str]:
    """Lists what a worker on each core is to import at once: nothing, where many of them would get no fit."""
    cpus = usable_cpus()
    if cpus > max(len(recipes) * folds, FEW_CORES) or cpus * WORKER_BYTES > usable_memory():
        return []
    if any(recipe.training.workers > 1 for recipe in recipes):  # Ray Train starts processes of its own
        return []
    backbones = {module for recipe in recipes for module in backbone_modules(recipe)}
    libraries = [*LIBRARIES, "timm"] if FROM_TIMM in backbones else LIBRARIES
    if any(recipe.clinical.select for recipe in recipes):  # the first fits wait for the feature vote
        return [*libraries, "sklearn.ensemble"]
    return libraries
