"""A whole sweep with its jobs run in this process, for tests that are not about Ray and need not wait for it."""

from pathlib import Path
from unittest.mock import patch

from alzray.pipeline import run_sweep
from alzray.steps.feed import Feeder
from alzray.steps.interrupts import Interrupts
from alzray.steps.watch import Watch
from alzray.terminal import make_console
from alzray.training.together import train_together


def _train_here(queue, supplies, recorder, console, address, ray_dashboard):
    with Watch(queue, console, Path(queue.run.tensorboard.root), supplies.try_out) as watch:
        feeder = Feeder(queue, supplies, 0, watch, Interrupts(), recorder.advance_search)
        while job := feeder.next_job():
            train_together(job.works, lambda news: feeder.hear([news]))
            feeder.ended(job, None)


def without_ray():
    return patch("alzray.steps.on_ray.train_on_ray", _train_here)


def sweep_in_process(request):
    with without_ray():
        return run_sweep(request, make_console())
