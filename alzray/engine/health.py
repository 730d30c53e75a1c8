"""What workers report of themselves, and from that, who is to blame when a job crashes. It does not import Ray."""

from collections import Counter
from dataclasses import dataclass

from alzray.errors import InputError
from alzray.scheduling.events import RETRIES, Crash, Job

SET_ASIDE_SECONDS = 300  # then the GPU is tried again, since another user's program may have ended
MOST_BLAMELESS = 20  # GPU faults that cost one fit nothing, so that no fit goes round for ever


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


class Health:
    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.memory: dict[int, MemoryUse] = {}  # by job, like the next two
        self.exits: dict[int, WorkerExit] = {}
        self.set_aside: dict[int, GpuFault] = {}
        self.first_struck_on: dict[str, str] = {}  # the GPU, by fit
        self.gpu_faults = Counter[str]()  # by fit

    @property
    def usable_slots(self) -> int:
        return self.slots - len(self.set_aside)

    def judge_gpu_fault(self, fault: GpuFault, job: Job) -> Crash:
        """Blames the fits or the GPU. Where the crash does not count against the fits, the GPU is to be set aside."""
        if self.usable_slots <= 1 and fault.key is None:
            raise InputError(f"{self._faults(fault)}. No other GPU is left. Free one, and run the same command again.")
        self.gpu_faults.update(fit.key for fit in job.fits)
        follows_the_fit = False
        if fault.key and not fault.certain:
            follows_the_fit = self.first_struck_on.setdefault(fault.key, fault.gpu) != fault.gpu
        too_often = any(self.gpu_faults[fit.key] > MOST_BLAMELESS for fit in job.fits)
        counts = self.usable_slots <= 1 or follows_the_fit or too_often
        return Crash(f"on {fault.gpu}: {fault.cause}", fault.details, counts=counts)

    def judge_death(self, number: int, error: str | None) -> Crash | None:
        """Says why a trial ended, if it crashed. `error` is Tune's, and None where the trial returned."""
        own_memory = self.memory.pop(number, None)
        ending = self.exits.pop(number, None)
        if ending and ending.cause:
            return Crash(ending.cause, ending.details, counts=False, isolate=True)
        if ending or error is None:
            return None
        died = f"its worker died {RETRIES + 1} times."
        if "OutOfMemory" in error or "low on memory" in error:
            # Ray kills the newest worker of a node that is short of memory, and not the one that took it.
            innocent = any(_takes_more(other, own_memory) for other in self.memory.values())
            advice = "The node ran out of memory: lower training.batch_size, use smaller images, or look for a leak."
            return Crash(f"{died} {advice}", error, counts=not innocent, isolate=not innocent)
        cuda_errors = (line.strip() for line in error.splitlines() if "CUDA error" in line)
        return Crash(f"{died} {next(cuda_errors, 'See ray.log in the run folder.')}", error)

    def judge_width(self, job: Job) -> Crash | None:
        if not self.set_aside or job.workers <= self.usable_slots:
            return None
        return Crash(f"it needs {job.workers} GPUs, and only {self.usable_slots} can be used. {self._faults()}")

    def _faults(self, *more: GpuFault) -> str:
        return ". ".join(map(str, [*self.set_aside.values(), *more]))


def _takes_more(other: MemoryUse, own: MemoryUse | None) -> bool:
    return own is None or (other.node == own.node and other.bytes > own.bytes)
