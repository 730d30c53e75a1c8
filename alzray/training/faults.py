"""Whose fault an error is: the fit's, the GPU's or the worker's. Only the first kind may fail a fit."""

import errno
import time
import traceback

import torch

from alzray.errors import first_line
from alzray.machine import gpu_problem
from alzray.runs.records import Failure
from alzray.training.device import gpu
from alzray.training.loop import DivergedError

# CUDA errors that a model's own code causes, on any GPU. The others say that the GPU is in trouble.
MODEL_ERRORS = ("assert", "illegal", "misaligned", "invalid", "captur", "not permitted")
OWN_OVERHEAD_BYTES = 2 * 2**30  # the CUDA context and the libraries' kernels, which PyTorch does not count
# In exclusive mode a GPU stays busy for a moment after the worker before has ended.
CLAIM_TRIES = 3
CLAIM_PAUSE_SECONDS = 2


class GpuError(Exception):
    """The GPU is busy, full or broken. `key` is the fit that it struck, if that fit could have a share in it."""

    def __init__(self, cause: str, key: str | None = None, *, certain: bool = True) -> None:
        super().__init__(cause)
        self.key = key
        self.certain = certain


class SpentWorkerError(Exception):
    """This process can train no more. Its unfinished fits are to go on in another, each alone, at no cost to them."""


def claim_gpu(index: int | None = None) -> torch.device:
    """A GPU, by default the one that this worker was granted, once it has run a kernel."""
    problem = gpu_problem()
    if problem:
        raise GpuError(problem)
    if not torch.cuda.is_available():
        raise GpuError("Ray counts it, but PyTorch finds no GPU there")
    for tries_left in reversed(range(CLAIM_TRIES)):
        try:
            device = gpu(index)
            torch.ones(1, device=device).sum().item()
        except RuntimeError as error:
            if not tries_left:
                raise GpuError(first_line(error)) from error
            time.sleep(CLAIM_PAUSE_SECONDS)
        else:
            break
    return device


def memory_of_others(device: torch.device) -> str | None:
    """A sentence, if other programs hold enough of the GPU's memory to explain running out of it."""
    free, total = torch.cuda.mem_get_info(device)
    held = total - free - torch.cuda.memory_reserved(device)
    if held < OWN_OVERHEAD_BYTES + total / 20:
        return None
    return f"it is full: other programs hold about {held / 2**30:.0f} of its {total / 2**30:.0f} GB"


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("can't allocate memory", "CUDA error: out of memory", "_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(sign in str(error) for sign in signs)


def is_cuda_error(error: BaseException) -> bool:
    """It spoils the CUDA context for the rest of the process. cuBLAS and cuDNN raise plain RuntimeErrors."""
    signs = ("CUDA error", "CUBLAS_STATUS_", "CUDNN_STATUS_")
    return isinstance(error, torch.AcceleratorError) or any(sign in str(error) for sign in signs)


def is_model_error(error: BaseException) -> bool:
    return any(sign in first_line(error).lower() for sign in MODEL_ERRORS)


def is_lost_peer(error: BaseException) -> bool:
    """Another worker of the same fit died."""
    return isinstance(error, torch.distributed.DistError) or "gloo" in str(error).lower() or "by peer" in str(error)


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, DivergedError):
        cause = f"it diverged: {error}"
    elif is_out_of_memory(error):
        cause = "it ran out of memory. Lower training.batch_size, use smaller images, or raise training.workers."
    elif getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error):
        cause = "the disk is full. Free some space and run the same command again; finished fits are safe."
    elif isinstance(error, SystemExit):
        cause = f"its model called sys.exit({error.code!r})"
    else:
        cause = f"{type(error).__name__}: {first_line(error)}"
    details = "".join(traceback.format_exception(error))
    return Failure(cause=cause, traceback=details, diverged=isinstance(error, DivergedError))
