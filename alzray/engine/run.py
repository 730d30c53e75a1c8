"""Train a scheduler's fits, on a private Ray or on a cluster."""

import platform
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from rich.console import Console

from alzray.engine.driver import Driver
from alzray.engine.session import Session
from alzray.engine.start import Engine
from alzray.machine import usable_cpus
from alzray.privacy import is_open_to_all
from alzray.runs.folder import RunFolder
from alzray.scheduling.interrupts import Interrupts
from alzray.scheduling.progress import ProgressDisplay
from alzray.scheduling.recorder import Recorder
from alzray.scheduling.scheduler import Scheduler
from alzray.training.input_builder import InputBuilder
from alzray.training.volume_memory import step_bytes


def train_on_ray(
    scheduler: Scheduler,
    builder: InputBuilder,
    recorder: Recorder,
    console: Console,
    engine: Engine,
) -> None:
    run = builder.run
    search = scheduler.search
    interrupts = Interrupts()
    widest = max(one.fit.workers for one in scheduler.open.values())
    planned = sum(fit.workers for fit in scheduler.first_fits)
    if scheduler.seeds:  # a variant that is done may get another seed
        widest = max(fit.workers for fit in scheduler.fits.values())
    if search:
        widest = max(widest, *(recipe.training.workers for recipe in search.space.extremes()))
        planned = search.size * len(search.plan.splits)

    if run.store.is_local and is_open_to_all(Path(run.store.root)):
        console.print(f"{run} is open to all users, and its mode cannot be changed from here.", style="yellow")
    # The driver encodes the text, and PyTorch's own count ignores a container's limit.
    torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))
    with (
        _local_outputs(run) as (log, tensorboard),
        engine.session(log) as session,
        interrupts.caught(run),
    ):
        from alzray.engine.capacity import measure
        from alzray.engine.extraction import fill_caches
        from alzray.engine.node_check import NodeCheck
        from alzray.engine.tuning import run_jobs

        capacity = measure(planned, widest, _largest_step(scheduler, builder))
        node_check = None if session.embedded else NodeCheck(run.store)
        if node_check:
            node_check.check_present_nodes()
        recorder.write(hardware=f"{capacity}, {platform.system()} {platform.machine()}")
        console.print(f"Training on {capacity}.")
        console.print(_ways_to_watch(run, session, tensorboard), soft_wrap=True)

        session.wait_for_workers()
        recipes = [one.fit.recipe for one in scheduler.open.values() if one.fit.recipe]
        fill_caches(builder.frozen_caches(recipes), capacity, console, interrupts.end_if_asked)
        with ProgressDisplay(scheduler, recorder.status, console, tensorboard, builder) as progress:
            driver = Driver(scheduler, builder, recorder, progress, interrupts, gpus=capacity.slots * capacity.gpus)
            run_jobs(driver, capacity, run.tune_storage, with_trainers=widest > 1, node_check=node_check)


def _largest_step(scheduler: Scheduler, builder: InputBuilder) -> float:
    """Of all the plan's variants, done or not, so that a resumed run shares out the cores as the first did."""
    recipes = list({fit.configuration: fit.recipe for fit in scheduler.first_fits}.values())
    if scheduler.search:
        recipes += scheduler.search.space.extremes()
    return max((step_bytes(recipe, builder) for recipe in recipes if recipe), default=0)


def _ways_to_watch(run: RunFolder, session: Session, tensorboard: Path) -> str:
    if not session.dashboard:
        ray = "off (add --ray-dashboard)" if session.embedded else "off"
    elif session.token:
        ray = f"{session.dashboard} (token: {session.token})"
    else:
        ray = session.dashboard
    return (
        f"  Watch it:         alzray dashboard {shlex.quote(str(run))}\n"
        f"  Learning curves:  tensorboard --logdir {shlex.quote(str(tensorboard))}\n"
        f"  Ray's dashboard:  {ray}"
    )


@contextmanager
def _local_outputs(run: RunFolder) -> Iterator[tuple[Path, Path]]:
    """Ray's log and TensorBoard's files grow by appending, which a bucket cannot do: it gets them at the end."""
    if run.store.is_local:
        yield Path(run.ray_log.root), Path(run.tensorboard.root)
        return
    with tempfile.TemporaryDirectory(prefix="alzray-") as scratch:
        log = Path(scratch) / "log"
        tensorboard = Path(scratch) / "tensorboard"
        try:
            yield log, tensorboard
        finally:
            with suppress(OSError):
                run.ray_log.write((run.ray_log.read() if run.ray_log.exists() else b"") + log.read_bytes())
                for file in tensorboard.glob("*/*"):
                    (run.tensorboard / str(file.relative_to(tensorboard))).write(file.read_bytes())
