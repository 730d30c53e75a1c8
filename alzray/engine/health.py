"""What workers report of themselves and their GPUs. `dispatch.py` judges from it who is to blame for a crash."""

from dataclasses import dataclass

SET_ASIDE_SECONDS = 300  # then the GPU is tried again, since another user's program may have ended


@dataclass(frozen=True)
class MemoryUse:
    job: int
    node: str
    bytes: int


@dataclass(frozen=True)
class GpuFault:
    """A job's one worker then keeps the GPU for a while, so that Ray grants it to no other."""

    job: int
    gpu: str  # such as "GPU 1 of node7"
    cause: str
    details: str = ""
    key: str | None = None  # the fit that it struck, if one was running
    certain: bool = True  # else that fit might do the same to any GPU

    def __str__(self) -> str:
        return f"{self.gpu} cannot be used: {self.cause.rstrip('.')}"


@dataclass(frozen=True)
class WorkerExit:
    """The worker ends its own process, so that Tune does not reuse it."""

    job: int
    cause: str | None = None  # none if it has finished its job
    details: str = ""
