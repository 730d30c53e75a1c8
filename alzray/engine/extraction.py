"""Run the frozen layers over a cohort's slices, on every CPU or GPU, for the scans that the cache lacks."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import ray
import torch
from ray.exceptions import RayError
from rich.console import Console

from alzray.engine.capacity import Capacity
from alzray.inputs.frozen import Extractor, FrozenCache, Scans
from alzray.scheduling.progress import LINE_SECONDS
from alzray.training import faults

# Of one task. A GPU's pays for a new process, and a CPU's is short so that the last leaves few cores idle.
CPU_SLICES = 40
GPU_SLICES = 4000


def fill_caches(caches: Sequence[FrozenCache], capacity: Capacity, console: Console, check: Callable[[], None]) -> None:
    """The driver writes the cache, which workers need not see. `check` raises if the sweep is to end."""
    if capacity.gpus:
        task: Any = ray.remote(num_cpus=1, num_gpus=1, max_calls=1)(_extract)
    else:
        task = ray.remote(num_cpus=capacity.cpus)(_extract)
    for cache in caches:
        missing = cache.missing()
        if not missing:
            continue
        console.print(f"Running the frozen layers once, on {len(missing):,} scans: {cache.description}.")
        extractor = ray.put(cache.extractor)
        chunks = _chunks(missing, capacity)
        running: list[ray.ObjectRef] = []
        done = 0
        printed_at = time.monotonic()
        while True:
            # Few at a time, so that outputs do not pile up in Ray's memory.
            for chunk in islice(chunks, 2 * capacity.slots - len(running)):
                running.append(task.remote(extractor, chunk, capacity))
            if not running:
                break
            ready, running = ray.wait(running, timeout=1)
            check()
            # What a bad GPU or a lost node leaves undone, the driver computes when a fit needs it.
            with suppress(RayError):
                for outputs in ray.get(ready):
                    cache.save(outputs)
                    done += len(outputs)
            if time.monotonic() - printed_at >= LINE_SECONDS:
                printed_at = time.monotonic()
                console.print(f"{done:,}/{len(missing):,} scans")


def _chunks(scans: Scans, capacity: Capacity) -> Iterator[Scans]:
    slices = sum(map(len, scans.values()))
    tasks = max(capacity.slots, slices / (GPU_SLICES if capacity.gpus else CPU_SLICES))
    size = math.ceil(len(scans) / tasks)
    names = list(scans)
    for start in range(0, len(names), size):
        yield {name: scans[name] for name in names[start : start + size]}


def _extract(extractor: Extractor, scans: Scans, capacity: Capacity) -> Scans:
    torch.set_num_threads(capacity.cpus)
    return extractor.run(scans, faults.claim_gpu()) if capacity.gpus else extractor.run(scans)
