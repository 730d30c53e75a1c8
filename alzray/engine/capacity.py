"""What the cluster can supply, and what one worker of a fit takes from it."""

import math
from dataclasses import dataclass

import ray

from alzray.errors import InputError

WORKER_BYTES = 1.5 * 2**30  # PyTorch, a ResNet-sized model and its optimizer


@dataclass(frozen=True)
class Capacity:
    slots: int  # workers that can run at once: one for each GPU, or each few CPUs where there is no GPU
    cpus: int  # per worker
    gpus: int  # per worker

    def __str__(self) -> str:
        if self.gpus:
            return f"{self.slots} GPU{'s' * (self.slots > 1)}"
        return f"{self.slots * self.cpus} CPU core{'s' * (self.slots * self.cpus > 1)}"


def measure(planned_workers: int, widest: int) -> Capacity:
    """`planned_workers` counts the whole plan's, done or not: threads change sums, and a resumed run must not differ."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if gpus := int(sum(min(node.get("GPU", 0), node.get("CPU", 0)) for node in nodes)):
        capacity = Capacity(gpus, cpus=1, gpus=1)
    else:
        nodes = [node for node in nodes if node.get("CPU", 0) >= 1]
        if not nodes:
            raise InputError("No node of the cluster offers a CPU. Start a worker node.")
        # Processes beat threads on networks this small, so a fit gets several only where fits or memory run short.
        spare = int(sum(node["CPU"] for node in nodes)) // planned_workers
        by_memory = max(math.ceil(node["CPU"] * WORKER_BYTES / node.get("memory", math.inf)) for node in nodes)
        cpus = max(1, min(max(spare, by_memory), int(min(node["CPU"] for node in nodes))))
        capacity = Capacity(sum(int(node["CPU"]) // cpus for node in nodes), cpus, gpus=0)
    if widest > capacity.slots:
        raise InputError(
            f"training.workers is {widest}, but the {capacity} here can never run more than {capacity.slots} workers. "
            "Lower it, or add nodes."
        )
    return capacity
