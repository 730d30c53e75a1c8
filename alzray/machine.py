"""The CPUs and GPUs that training can use on this machine. Nothing here creates a CUDA context, so no GPU is held."""

import os
import re
import subprocess
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from alzray.errors import InputError, first_line

WORKER_BYTES = 1.5 * 2**30  # PyTorch, a ResNet-sized model and its optimizer
OWN_GROUPS = Path("/proc/self/cgroup")
LIMIT_FILES = ("/sys/fs/cgroup/{}/memory.max", "/sys/fs/cgroup/memory/{}/memory.limit_in_bytes")  # versions 2 and 1
# The oldest NVIDIA driver for each major version of CUDA.
OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
# PyTorch's builds, newest first, with the compute capabilities that each has kernels for.
BUILDS = (("13.0", range(75, 130)), ("12.6", range(50, 100)))
USE_THE_CPU = "To train on the CPU on purpose, put CUDA_VISIBLE_DEVICES= before the command."


class NvidiaDriver(NamedTuple):
    version: str
    gpu: str  # the name of its first GPU

    def runs(self, cuda: str) -> bool:
        """Tells whether it is new enough for a version of CUDA."""
        return int(self.version.partition(".")[0]) >= _oldest_driver(cuda)


def usable_cpus() -> int:
    """Counts the cores within `taskset` and a container's limit. Ray's own number ignores the first."""
    from joblib import cpu_count

    return cpu_count()


def usable_memory() -> int:
    """Gives the bytes within the limit of a container, a Slurm job or any other control group around this process."""
    import psutil

    groups = [Path()]
    with suppress(OSError):  # only Linux has them
        groups += map(Path, re.findall(r"^\d+:(?:memory)?:/(.*)", OWN_GROUPS.read_text(), re.MULTILINE))
    limits = [psutil.virtual_memory().total]
    for group in groups:
        for folder, file in product([group, *group.parents], LIMIT_FILES):
            with suppress(OSError, ValueError):  # it is absent, or says "max"
                limits.append(int(Path(file.format(folder)).read_text()))
    return min(limits)


def gpu_properties() -> list[Any]:
    """Lists the properties of each usable GPU."""
    import torch

    return [torch.cuda.get_device_properties(index) for index in range(usable_gpus())]


def usable_gpus() -> int:
    """Counts the GPUs that PyTorch can train on, which is the one decision about the device.

    Ray's own number includes GPUs that PyTorch cannot use, and Apple Silicon's. A machine whose NVIDIA GPUs would
    stay idle or fail is refused, with the fix.
    """
    import torch

    problem = gpu_problem()
    if problem:
        raise InputError(f"{problem} {USE_THE_CPU}")
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def gpu_problem() -> str | None:
    """Says why the installed PyTorch cannot use this machine's NVIDIA GPUs, and what to install."""
    import torch

    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles") or torch.version.hip:
        return None
    if torch.cuda.is_available():
        return _missing_kernels()
    driver = nvidia_driver()
    if driver is None:
        return None
    if torch.version.cuda is None:
        cause = f"PyTorch {torch.__version__} is a build without CUDA"
    elif not driver.runs(torch.version.cuda):
        needed = _oldest_driver(torch.version.cuda)
        cause = f"PyTorch {torch.__version__} needs the NVIDIA driver {needed} or later, and it has {driver.version}"
    else:
        return f"This machine has a GPU ({driver.gpu}), but CUDA does not start: {_why_cuda_does_not_start()}"
    digits = _nvidia_smi("compute_cap").replace(".", "")  # drivers before 510 cannot say
    advice = _what_to_install(driver, int(digits) if digits.isdecimal() else None)
    return f"This machine has a GPU ({driver.gpu}), but {cause}. {advice}"


def nvidia_driver() -> NvidiaDriver | None:
    version, _, gpu = _nvidia_smi("driver_version,name").partition(", ")
    return NvidiaDriver(version, gpu) if version else None


def _missing_kernels() -> str | None:
    import torch

    count = torch.cuda.device_count()
    for index in range(count):
        major, minor = torch.cuda.get_device_capability(index)
        capability = 10 * major + minor
        if not any(_runs_on(architecture, capability) for architecture in torch.cuda.get_arch_list()):
            name = torch.cuda.get_device_name(index)
            problem = (
                f"PyTorch {torch.__version__} has no kernels for GPU {index} ({name}, compute capability "
                f"{major}.{minor}). {_what_to_install(nvidia_driver(), capability)}"
            )
            if count > 1:
                problem += " To use only the other GPUs, list them in CUDA_VISIBLE_DEVICES."
            return problem
    return None


def _runs_on(architecture: str, capability: int) -> bool:
    """Tells whether kernels run: `sm_86` on later GPUs of the same generation, `compute_86` on all later ones."""
    kind, _, number = architecture.partition("_")
    built_for = int(number.rstrip("af"))
    return built_for <= capability and (kind == "compute" or built_for // 10 == capability // 10)


def _what_to_install(driver: NvidiaDriver | None, capability: int | None) -> str:
    with_kernels = [cuda for cuda, capabilities in BUILDS if capability is None or capability in capabilities]
    if not with_kernels:
        return "None of the PyTorch builds that alzray knows supports this GPU."
    with_driver = [cuda for cuda in with_kernels if driver is None or driver.runs(cuda)]
    cuda = (with_driver or with_kernels)[0]
    build = f"the CUDA {cuda} builds (cu{cuda.replace('.', '')}) of torch and torchvision"
    where = "PyTorch's installation page gives the command."
    if with_driver:
        return f"Install {build}; {where}"
    return f"Update the driver to {_oldest_driver(cuda)} or later, and use {build}; {where}"


def _oldest_driver(cuda: str) -> int:
    return OLDEST_DRIVER.get(int(cuda.partition(".")[0]), max(OLDEST_DRIVER.values()))


def _why_cuda_does_not_start() -> str:
    import torch

    try:
        torch.cuda.init()
    except RuntimeError as error:
        return first_line(error).rstrip(".") + "."
    return "PyTorch finds no GPU."


def _nvidia_smi(fields: str) -> str:
    """Asks for the first GPU's values. The answer is empty on a machine that has no NVIDIA GPU or no driver."""
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=60).partition("\n")[0]
    except (OSError, subprocess.SubprocessError):
        return ""
