"""Run the frozen layers over a cohort's slices, on every CPU or GPU, for the scans that the cache lacks."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ray
import torch
from ray.exceptions import RayError
from rich.console import Console

from alzray.engine.capacity import Capacity
from alzray.inputs.frozen import Extractor, FrozenCache, Scans
from alzray.scheduling.progress import LINE_SECONDS
from alzray.training import faults

# In one call. A CPU's are few, so that the last call leaves the other cores idle for seconds only.
CPU_SLICES = 40
GPU_SLICES = 1000


class Chunk(NamedTuple):
    cache: FrozenCache
    extractor: ray.ObjectRef
    scans: Scans


class ExtractionWorker:
    """An actor, so that its process, and with it its hold on a GPU, has ended before the fits start."""

    def start(self, capacity: Capacity) -> Scans:
        torch.set_num_threads(capacity.cpus)
        self.device = faults.claim_gpu() if capacity.gpus else torch.device("cpu")
        return {}

    def extract(self, extractor: Extractor, scans: Scans) -> Scans:
        return extractor.run(scans, self.device)


def fill_caches(caches: Sequence[FrozenCache], capacity: Capacity, console: Console, check: Callable[[], None]) -> None:
    """The driver writes the cache, which workers need not see. `check` raises if the sweep is to end.

    What a bad GPU or a lost node leaves undone, the driver computes itself when a fit needs it.
    """
    chunks: deque[Chunk] = deque()
    for cache in caches:
        if missing := cache.missing():
            console.print(f"Running the frozen layers once, on {len(missing):,} scans: {cache.description}.")
            extractor = ray.put(cache.extractor)
            chunks.extend(Chunk(cache, extractor, scans) for scans in _split(missing, capacity))
    if not chunks:
        return
    actor: Any = ray.remote(num_cpus=capacity.cpus, num_gpus=capacity.gpus)(ExtractionWorker)
    workers = [actor.remote() for _ in range(min(capacity.slots, len(chunks)))]
    try:
        _hand_out(chunks, {worker.start.remote(capacity): worker for worker in workers}, console, check)
    finally:
        for worker in workers:
            ray.kill(worker)


def _hand_out(
    chunks: deque[Chunk],
    busy: dict[ray.ObjectRef, Any],
    console: Console,
    check: Callable[[], None],
) -> None:
    """A worker gets its first chunk once it has started, since its node may still have to be launched."""
    under_way: dict[ray.ObjectRef, Chunk] = {}
    total = len(chunks)
    printed_at = time.monotonic()
    while busy and (chunks or under_way):
        ready, _ = ray.wait(list(busy), timeout=1)
        check()
        for call in ready:
            worker = busy.pop(call)
            chunk = under_way.pop(call, None)
            try:
                outputs = ray.get(call)
            except RayError:
                if chunk:
                    chunks.append(chunk)
                continue
            if chunks:
                next_call = worker.extract.remote(chunks[0].extractor, chunks[0].scans)
                busy[next_call] = worker
                under_way[next_call] = chunks.popleft()
            if chunk:
                chunk.cache.save(outputs)
        if time.monotonic() - printed_at >= LINE_SECONDS:
            printed_at = time.monotonic()
            console.print(f"{1 - (len(chunks) + len(under_way)) / total:.0%} of the scans are done.")


def _split(scans: Scans, capacity: Capacity) -> list[Scans]:
    slices = sum(map(len, scans.values()))
    calls = max(capacity.slots, slices / (GPU_SLICES if capacity.gpus else CPU_SLICES))
    size = math.ceil(len(scans) / calls)
    names = list(scans)
    return [{name: scans[name] for name in names[start : start + size]} for start in range(0, len(names), size)]
