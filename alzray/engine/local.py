"""Estimators are fitted in this process at first: most take less time than Ray needs to start."""

import time
from pathlib import Path

from rich.console import Console
from threadpoolctl import threadpool_limits

from alzray.engine.driver import Driver
from alzray.scheduling.interrupts import Interrupts
from alzray.scheduling.progress import ProgressDisplay
from alzray.scheduling.recorder import Recorder
from alzray.scheduling.scheduler import Scheduler
from alzray.training.input_builder import InputBuilder
from alzray.training.shared_device import train_fits

SECONDS = 20  # about what starting Ray and its workers costs. What is left after that is worth spreading over them


def fit_estimators_here(scheduler: Scheduler, builder: InputBuilder, recorder: Recorder, console: Console) -> None:
    """Until the time is up, or the scheduler holds something else than estimators on the table."""
    if not _holds_only_table_estimators(scheduler):
        return
    deadline = time.monotonic() + SECONDS
    run = builder.run
    display = ProgressDisplay(scheduler, recorder.status, console, Path(run.tensorboard.root), builder)
    with display as progress, threadpool_limits(1):  # as on a worker
        driver = Driver(scheduler, builder, recorder, progress, Interrupts(), gpus=0)
        while time.monotonic() < deadline and _holds_only_table_estimators(scheduler):
            if not (prepared := driver.next_job()):
                break
            job, inputs = prepared
            train_fits(inputs, lambda event: driver.on_fit_events([event]))
            driver.on_job_end(job, None)


def _holds_only_table_estimators(scheduler: Scheduler) -> bool:
    recipes = (one.fit.recipe for one in scheduler.open.values())
    return bool(scheduler.open) and all(recipe and recipe.is_table_estimator for recipe in recipes)
