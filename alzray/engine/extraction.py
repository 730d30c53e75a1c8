"""Runs the frozen layers over a cohort's slices, on every CPU or GPU, for the scans that the cache lacks."""

import math
import time
from collections import deque
from typing import TYPE_CHECKING, Any

import ray
import torch
from ray.exceptions import RayError

from alzray.engine.capacity import Capacity
from alzray.inputs.frozen import FrozenInput, Scans
from alzray.scheduling.progress import LINE_SECONDS
from alzray.training import faults

if TYPE_CHECKING:  # the workers import this file
    from alzray.engine.driver import Driver

# In one call. A CPU's are few, so that the last call leaves the other cores idle for seconds only.
CPU_SLICES = 40
GPU_SLICES = 1000

Chunk = tuple[FrozenInput, ray.ObjectRef, Scans]  # with the input as Ray stores it too


class ExtractionWorker:
    """An actor, so that its process, and with it its hold on a GPU, has ended before the fits start."""

    def start(self, capacity: Capacity) -> None:
        torch.set_num_threads(capacity.cpus)
        self.device = faults.claim_gpu() if capacity.gpus else torch.device("cpu")

    def extract(self, frozen: FrozenInput, scans: Scans) -> Scans:
        return frozen.run(scans, self.device)


def fill_caches(driver: "Driver", capacity: Capacity) -> None:
    """Fills the caches that the open fits will read. The driver writes them, so workers need not see them.

    What a bad GPU or a lost node leaves undone, the driver computes itself when a fit needs it.
    """
    chunks: deque[Chunk] = deque()
    recipes = (one.fit.recipe for one in driver.scheduler.open.values())
    for frozen, missing in driver.builder.uncached(filter(None, recipes)):
        if missing:
            driver.console.print(f"Running the frozen layers once, on {len(missing):,} scans: {frozen.description}.")
            stored = ray.put(frozen)
            chunks.extend((frozen, stored, scans) for scans in _split(missing, capacity))
    actor: Any = ray.remote(num_cpus=capacity.cpus, num_gpus=capacity.gpus)(ExtractionWorker)
    workers = [actor.remote() for _ in range(min(capacity.slots, len(chunks)))]
    # A worker gets its first chunk once it has started, since its node may still have to be launched.
    calls = {worker.start.remote(capacity): (worker, None) for worker in workers}
    try:
        _hand_out(chunks, calls, driver)
    finally:
        for worker in workers:
            ray.kill(worker)


def _hand_out(chunks: deque[Chunk], calls: dict[ray.ObjectRef, Any], driver: "Driver") -> None:
    """Gives each worker the next chunk as its call ends. `calls` has the worker and the chunk of each."""
    total = left = len(chunks)
    printed_at = time.monotonic()
    while calls and left:
        ready, _ = ray.wait(list(calls), timeout=1)
        driver.interrupts.end_if_asked()
        for call in ready:
            worker, chunk = calls.pop(call)
            try:
                outputs = ray.get(call)
            except RayError:
                if chunk:
                    chunks.append(chunk)
                continue
            if chunks:
                _, frozen, scans = chunks[0]
                calls[worker.extract.remote(frozen, scans)] = (worker, chunks.popleft())
            if chunk:
                chunk[0].save(outputs)
                left -= 1
        if time.monotonic() - printed_at >= LINE_SECONDS:
            printed_at = time.monotonic()
            driver.console.print(f"{1 - left / total:.0%} of the scans are done.")


def _split(scans: Scans, capacity: Capacity) -> list[Scans]:
    most_slices = GPU_SLICES if capacity.gpus else CPU_SLICES
    calls = max(capacity.slots, sum(map(len, scans.values())) / most_slices)
    size = math.ceil(len(scans) / calls)
    items = list(scans.items())
    return [dict(items[start : start + size]) for start in range(0, len(items), size)]
