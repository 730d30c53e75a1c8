"""Each check prints a line as it ends, so that the output of one that crashes is still a useful bug report."""

import gc
import platform
import tempfile
import time
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

import numpy as np
import torch
from rich.console import Console

from alzray.check.invented import BATCH, as_files, copies, invented_fit
from alzray.check.usual_loop import time_usual_loop
from alzray.errors import InputError
from alzray.machine import nvidia_driver, usable_cpus, usable_gpus
from alzray.training import faults
from alzray.training.device import CPU, DeviceStream
from alzray.training.events import FitEvent
from alzray.training.fit_inputs import FitInputs
from alzray.training.shared_device import train_fits

GPU_SIZE = 224  # pixels
GPU_STEPS = 24  # per epoch
CPU_SIZE = 64
CPU_STEPS = 4
STREAMS = 4
USUAL_SECONDS = 4
LOSS_TOLERANCE = 0.02


@dataclass
class Measurement:
    slices_per_second: float = 0
    losses: list[float] = field(default_factory=list)  # the first fit's, by epoch
    problem: str | None = None


def check_machine(console: Console) -> bool:
    """Returns whether all is well. Nothing that it prints names the user or the machine."""

    def show(name: str, text: str) -> None:
        console.print(f"{name:<12}{text}", soft_wrap=True)

    packages = ", ".join(f"{name} {metadata.version(name)}" for name in ("alzray", "torch", "timm", "ray"))
    driver = nvidia_driver()
    show("Software", f"{packages}, Python {platform.python_version()}")
    show("System", f"{platform.system()} {platform.release()} {platform.machine()}, {usable_cpus()} usable CPU cores")
    show("CUDA", f"{torch.version.cuda or 'none'} in PyTorch, NVIDIA driver {driver.version if driver else 'none'}")

    gpus = _try_each_gpu(console)
    working = [gpu for gpu in gpus if gpu is not None]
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
        # First, since alzray's settings for cuDNN are not the usual ones.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
            usual = 1 / time_usual_loop(as_files(fit, Path(scratch)), USUAL_SECONDS, device).train
        show("Usual loop", f"{usual:,.0f} slices/s")
        problems = []

        def report(name: str, measured: Measurement, verdict: str) -> None:
            if measured.problem:
                problems.append(name)
                verdict = f"PROBLEM: it {measured.problem}"
            rate = measured.slices_per_second
            if rate:
                verdict += f"; {rate:,.0f} slices/s, {rate / usual:.1f}× the usual loop"
            show(name, verdict)

        alone = _train(copies(fit, "alone", 1), device)
        if stream.cuda:
            report("Graph", alone, "a replayed step agrees with an eager one")
            shared = _train(copies(fit, "shared", STREAMS), device)
            report("Streams", _compared(shared, alone), f"a fit among {STREAMS} gives the losses that it gives alone")
            compiled = _train(copies(replace(fit, compile=True), "compiled", STREAMS), device)
            report("Compile", compiled, "a compiled step agrees with an uncompiled one")
        else:
            report("alzray", alone, "one fit trains")
            for name in ("Graph", "Streams", "Compile"):
                show(name, "used only on a GPU")
    return not problems and len(working) == len(gpus)


def _try_each_gpu(console: Console) -> list[torch.device | None]:
    """None for one that cannot be used."""
    gpus: list[torch.device | None] = []
    for index in range(usable_gpus()):
        try:
            device = faults.claim_gpu(index)
            free, total = torch.cuda.mem_get_info(device)
            state = f"{free / 2**30:.0f} of {total / 2**30:.0f} GB free"
            gpus.append(device)
        except faults.GpuError as error:
            state = f"PROBLEM: {error}"
            gpus.append(None)
        console.print(f"{f'GPU {index}':<12}{torch.cuda.get_device_name(index)}, {state}", soft_wrap=True)
    return gpus


def _train(fits: list[FitInputs], device: torch.device) -> Measurement:
    """Through the sweep's own code. The rate counts from the moment that every fit has had an epoch."""
    measured = Measurement()
    epoch_ends: list[float] = []

    def on_event(event: FitEvent) -> None:
        if event.remark:
            measured.problem = event.remark
        if event.failure:
            measured.problem = f"failed: {event.failure.cause}"
        if event.epoch:
            epoch_ends.append(time.perf_counter())
            if event.key == fits[0].key:
                measured.losses.append(event.epoch.train_loss)

    try:
        train_fits(fits, on_event, device)
    except (faults.GpuError, faults.SpentWorkerError) as error:
        measured.problem = f"failed: {error}"
    gc.collect()
    timed = epoch_ends[len(fits) - 1 :]
    if len(timed) > 1:
        measured.slices_per_second = (len(timed) - 1) * len(fits[0].train) / (timed[-1] - timed[0])
    return measured


def _compared(shared: Measurement, alone: Measurement) -> Measurement:
    if shared.problem or len(shared.losses) != len(alone.losses):
        return shared
    if np.allclose(shared.losses, alone.losses, rtol=LOSS_TOLERANCE):
        return shared
    among, by_itself = (np.round(measured.losses, 4).tolist() for measured in (shared, alone))
    return replace(shared, problem=f"gives the losses {among} among other fits, and {by_itself} alone")
