"""Each check prints a line as it ends, so that the output of one that crashes is still a useful bug report."""

import gc
import platform
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from rich.console import Console

from alzray.check.invented import BATCH, invented_fit
from alzray.check.usual_loop import Slices, time_usual_loop
from alzray.errors import InputError
from alzray.inputs.input import CLINICAL, IMAGES
from alzray.machine import nvidia_driver, usable_cpus, usable_gpus
from alzray.models.factory import build_model
from alzray.training import faults
from alzray.training.device import CPU, DeviceStream
from alzray.training.events import FitEvent
from alzray.training.fit_inputs import TARGET, FitInputs
from alzray.training.shared_device import train_fits

GPU_SIZE = 224  # pixels
GPU_STEPS = 24  # per epoch
CPU_SIZE = 64
CPU_STEPS = 4
STREAMS = 4
USUAL_SECONDS = 4
LOSS_TOLERANCE = 0.02

Losses = Sequence[float]  # by epoch


def check_machine(console: Console) -> bool:
    """Returns whether all is well. Nothing that it prints names the user or the machine."""

    def show(name: str, text: str) -> None:
        console.print(f"{name:<12}{text}", soft_wrap=True)

    packages = ", ".join(f"{name} {metadata.version(name)}" for name in ("alzray", "torch", "timm", "ray"))
    driver = nvidia_driver()
    show("Software", f"{packages}, Python {platform.python_version()}")
    show("System", f"{platform.system()} {platform.release()} {platform.machine()}, {usable_cpus()} usable CPU cores")
    show("CUDA", f"{torch.version.cuda or 'none'} in PyTorch, NVIDIA driver {driver.version if driver else 'none'}")

    gpus = usable_gpus()
    working = []
    for index in range(gpus):
        try:
            device = faults.claim_gpu(index)
            free, total = torch.cuda.mem_get_info(device)
            state = f"{free / 2**30:.0f} of {total / 2**30:.0f} GB free"
            working.append(device)
        except faults.GpuError as error:
            state = f"PROBLEM: {error}"
        show(f"GPU {index}", f"{torch.cuda.get_device_name(index)}, {state}")
    if gpus and not working:
        raise InputError("No GPU can be used now.")
    device, size, steps = CPU, CPU_SIZE, CPU_STEPS
    if working:
        device, size, steps = working[0], GPU_SIZE, GPU_STEPS
        torch.cuda.set_device(device)
    stream = DeviceStream(device, mixed_precision=True)
    show("Device", stream.description)

    show("Model", f"NeuroNet-AD, {size} px, batch {BATCH}, on invented data")
    torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))
    with tempfile.TemporaryDirectory(prefix="alzray-check-") as scratch:
        fit = invented_fit(Path(scratch), size, steps)
        usual = _usual_rate(fit, Path(scratch), device)
        show("Usual loop", f"{usual:,.0f} slices/s")
        problems = []

        def check(name: str, count: int, verdict: str, *, compile: bool = False, alone: Losses = ()) -> Losses:
            """Trains so many copies of the fit, and shows their line. The first has the same seed each time."""
            fits = [replace(fit, key=f"{name}-{seed}", entropy=(seed,), compile=compile) for seed in range(count)]
            problem, losses, rate = _train(fits, device)
            if not problem and len(losses) == len(alone) and not np.allclose(losses, alone, rtol=LOSS_TOLERANCE):
                problem = f"gives the losses {np.round(losses, 4)} among other fits, and {np.round(alone, 4)} alone"
            if problem:
                problems.append(name)
                verdict = f"PROBLEM: it {problem}"
            if rate:
                verdict += f"; {rate:,.0f} slices/s, {rate / usual:.1f}× the usual loop"
            show(name, verdict)
            return losses

        if stream.cuda:
            alone = check("Graph", 1, "a replayed step agrees with an eager one")
            check("Streams", STREAMS, f"a fit among {STREAMS} gives the losses that it gives alone", alone=alone)
            check("Compile", STREAMS, "a compiled step agrees with an uncompiled one", compile=True)
        else:
            check("alzray", 1, "one fit trains")
            for name in ("Graph", "Streams", "Compile"):
                show(name, "used only on a GPU")
    return not problems and len(working) == gpus


def _usual_rate(fit: FitInputs, folder: Path, device: torch.device) -> float:
    """The slices a second of the usual loop, on the same slices as files."""
    files = [folder / f"{number}.png" for number in range(len(fit.train))]
    for file, pixels in zip(files, fit.train.values(IMAGES), strict=True):
        Image.fromarray(pixels).save(file, compress_level=1)
    samples = zip(files, fit.train.values(CLINICAL).astype(np.float32), fit.train.values(TARGET), strict=True)
    model = build_model(fit.recipe, fit.shape)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):  # alzray's settings are not the usual ones
        return time_usual_loop(model, Slices(samples, fit.shape.size), fit.recipe.training, USUAL_SECONDS, device)[1]


def _train(fits: list[FitInputs], device: torch.device) -> tuple[str | None, Losses, float]:
    """Trains with the sweep's own code. Returns a problem, the first fit's losses, and the slices a second.

    The rate counts from the moment that every fit has had an epoch.
    """
    problem = None
    losses = []
    epoch_ends = []

    def on_event(event: FitEvent) -> None:
        nonlocal problem
        problem = event.remark or problem
        if event.failure:
            problem = f"failed: {event.failure.cause}"
        if event.epoch:
            epoch_ends.append(time.perf_counter())
            if event.key == fits[0].key:
                losses.append(event.epoch.train_loss)

    try:
        train_fits(fits, on_event, device)
    except (faults.GpuError, faults.SpentWorkerError) as error:
        problem = f"failed: {error}"
    gc.collect()
    seconds = np.diff(epoch_ends[len(fits) - 1 :])
    return problem, losses, len(fits[0].train) / seconds.mean() if len(seconds) else 0
