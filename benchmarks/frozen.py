"""What running a frozen ResNet-18 once gains over running it at each step: python benchmarks/frozen.py COHORT

The variant `resnet18` of sweeps/frozen.yaml, five folds of twenty epochs at 224 px, is timed whole with an empty cache.
The other arm takes a few steps, and is scaled up to the same fits on all cores. Both then score the same slices.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import alzray
from alzray.config.sweep_file import read_sweep
from alzray.machine import usable_cpus
from alzray.plan.fits import Plan
from alzray.runs.folder import RunFolder
from alzray.training.batches import network_arguments
from alzray.training.device import DeviceStream, best_device, has_bfloat16
from alzray.training.input_builder import InputBuilder
from alzray.training.loop import TrainingLoop
from alzray.training.ranks import Ranks

SWEEP = Path(__file__).parents[1] / "sweeps/frozen.yaml"
VARIANT = "resnet18"
STEPS = 3
BATCH = 16  # on a CPU the fastest for the frozen part, so that the slow arm is not charged for a large one


def timed_sweep(cohort: Path, out: Path, settings: list[str]) -> float:
    command = [sys.executable, "-m", "alzray.sweep", SWEEP, "--cohort", cohort, "--out", out, "--only", VARIANT]
    began = time.perf_counter()
    command.append("--set=tune=null")
    subprocess.run([*command, *(f"--set={one}" for one in settings)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def some_steps(cohort: Path, out: Path, precision: str, *, cached: bool) -> tuple[float, float, np.ndarray]:
    """Seconds per slice on one worker, the slices that pass through the network in the sweep, and some predictions."""
    plan = Plan(read_sweep(SWEEP, cohort=cohort, overrides=["evaluation.seeds=[0]"]), alzray.read_cohort(cohort))
    recipe = plan.sweep.variants[VARIANT].recipe
    with patch("alzray.training.try_out.FROZEN_SHARE", float(cached)):
        builder = InputBuilder(plan, RunFolder.at(out))
        fits = [builder.build(fit) for fit in plan.fits_like([plan.first_fit(VARIANT, recipe, {})], plan.splits)]
    epochs = recipe.training.epochs
    whole_batches = [len(fit.train) - len(fit.train) % recipe.training.batch_size for fit in fits]
    slices = epochs * sum(whole_batches) + sum(epochs * len(fit.validation) + len(fit.held_out) for fit in fits)

    stream = DeviceStream(best_device(), precision == "auto")
    with stream.entered(), patch("alzray.training.loop.speed_up"):
        loop = TrainingLoop(fits[0], stream, Ranks())
        loop.step.optimizer.set_rate(recipe.training.lr)
        batches = [loop.train.batch(rows) for rows in np.random.default_rng(0).choice(len(loop.train), (STEPS, BATCH))]
        for batch in batches:
            loop.step(batch)
        with torch.no_grad():
            outputs = loop.model.eval()(*network_arguments(loop.fit.inputs, loop.held_out.batch(np.arange(BATCH))))
        loop.model.train().backbone.in_float32 = False  # as a loop without a cache would run it
        loop.step(batches[0])
        began = time.perf_counter()
        for batch in batches:
            loop.step(batch)
        loop.step.totals.cpu()
        seconds = (time.perf_counter() - began) / (STEPS * BATCH)
    return seconds, slices, outputs.softmax(1).cpu().numpy()


def main(cohort: Path) -> None:
    torch.set_num_threads(1)
    device = best_device()
    workers = torch.cuda.device_count() if device.type == "cuda" else usable_cpus()
    for precision in ("float32", "auto") if has_bfloat16(device) else ("float32",):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ |= {"ALZRAY_CACHE": f"{scratch}/cache", "ALZRAY_DATA": f"{scratch}/data"}
            out = Path(scratch, "runs/frozen")
            once = timed_sweep(cohort, out, [f"training.precision={precision}", "evaluation.seeds=[0]"])
            more_seeds = timed_sweep(cohort, out, [f"training.precision={precision}"])
            auc = alzray.open_run(out).summary().set_index("variant").auc[VARIANT]
            print(f"{precision}: one seed in {once:.0f} s, two more in {more_seeds:.0f} s; AUC {auc:.3f}", flush=True)
            *_, cached = some_steps(cohort, out, precision, cached=True)
            per_slice, slices, uncached = some_steps(cohort, out, precision, cached=False)
        each_step = per_slice * slices / workers
        print(
            f"  With the frozen part at each step, one seed takes {each_step:,.0f} s, or {each_step / once:.1f}×.\n"
            f"  The two arms' probabilities differ by {abs(cached - uncached).max():.0e} at most, "
            f"and those of different slices by {np.ptp(cached[:, 0]):.0e}."
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
