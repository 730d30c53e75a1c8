"""Trains a driver's jobs, on a private Ray or on a cluster."""

import platform
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from alzray.engine.driver import Driver
from alzray.engine.start import Engine
from alzray.machine import usable_cpus, usable_gpus
from alzray.plan.fits import one_of_each_model
from alzray.privacy import is_open_to_all
from alzray.runs.folder import RunFolder
from alzray.training.volume_memory import step_bytes

RAY_LOG = "ray.log"


def train_on_ray(driver: Driver, engine: Engine) -> None:
    run = driver.run
    console = driver.console
    if run.store.is_local and is_open_to_all(Path(run.store.root)):
        console.print(f"{run} is open to all users, and its mode cannot be changed from here.", style="yellow")
    # The driver runs a small text encoder itself, and PyTorch's own count ignores a container's limit.
    torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))
    gpus = 0 if engine.address else usable_gpus()
    with _folder_for_logs(run) as logs, engine.session(logs / RAY_LOG, gpus) as session, driver.interrupts.caught():
        from alzray.engine.capacity import find_nodes, share_out
        from alzray.engine.node_check import NodeCheck
        from alzray.engine.ray_tune import run_jobs

        planned, widest, largest_step = _demand(driver)
        capacity = share_out(find_nodes(), planned, widest, largest_step)
        driver.gpus = capacity.slots * capacity.gpus
        driver.scheduler.cpu_workers = 0 if capacity.gpus else capacity.slots
        node_check = NodeCheck(run) if engine.address else None
        driver.recorder.manifest.hardware = f"{capacity}, {platform.system()} {platform.machine()}"
        driver.recorder.write()
        tensorboard = logs / "tensorboard"
        console.print(
            f"Training on {capacity}.\n"
            f"  Watch it:         alzray dashboard {shlex.quote(str(run))}\n"
            f"  Learning curves:  tensorboard --logdir {shlex.quote(str(tensorboard))}\n"
            f"  Ray's dashboard:  {session.dashboard}",
            soft_wrap=True,
        )

        session.wait_for_workers()
        driver.scheduler.has_inputs = driver.backlog.can_start
        with driver.progress.shown(tensorboard), threadpool_limits(1, "blas"):  # the cores are the workers'
            run_jobs(driver, capacity, node_check, with_trainers=widest > 1)


def _demand(driver: Driver) -> tuple[int, int, float]:
    """Gives the workers of all fits, those of the widest that may still train, and the bytes of the largest step.

    The first and the last count the fits that are done too, so that a resumed run shares out the cores as before.
    """
    scheduler = driver.scheduler
    search = scheduler.search
    first_fits = scheduler.first_fits()
    planned = search.planned_fits if search else sum(fit.workers for fit in first_fits)
    searched = search.extreme_fits() if search else []
    # With automatic seeds, a variant that is done may get another.
    to_train = [fit for fit in scheduler.fits.values() if scheduler.seeds or fit.key in scheduler.open]
    trials = [driver.builder.trial(fit.recipe) for fit in one_of_each_model(first_fits + searched) if fit.recipe]
    return planned, max(fit.workers for fit in to_train + searched), max(map(step_bytes, trials))


@contextmanager
def _folder_for_logs(run: RunFolder) -> Iterator[Path]:
    """Gives one for Ray's log and TensorBoard's files. They grow by appending, so a bucket gets them at the end."""
    if run.store.is_local:
        yield Path(run.store.root)
        return
    with tempfile.TemporaryDirectory(prefix="alzray-") as scratch:
        logs = Path(scratch)
        with suppress(FileNotFoundError):
            (logs / RAY_LOG).write_bytes((run.store / RAY_LOG).read())
        try:
            yield logs
        finally:
            with suppress(OSError):
                for file in filter(Path.is_file, logs.rglob("*")):
                    (run.store / str(file.relative_to(logs))).write(file.read_bytes())
