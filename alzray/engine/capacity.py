"""What the cluster can supply, and what one worker of a fit takes from it."""

import math
from dataclasses import dataclass, replace

from alzray.engine.nodes import Nodes, find_nodes, size
from alzray.errors import InputError
from alzray.machine import WORKER_BYTES, usable_memory


@dataclass(frozen=True)
class Capacity:
    slots: int  # workers that can run at once: one for each GPU, or each few CPUs where there is no GPU
    cpus: int  # per worker
    gpus: int  # per worker

    def __str__(self) -> str:
        if self.gpus:
            return "1 GPU" if self.slots == 1 else f"{self.slots} GPUs"
        cores = self.slots * self.cpus
        return "1 CPU core" if cores == 1 else f"{cores} CPU cores"


def measure(planned_workers: int, widest: int, step_bytes: float = 0) -> Capacity:
    """`step_bytes` is what a worker needs for volumes or bags, beyond the usual."""
    cluster = find_nodes()
    if len(cluster.certain) == 1:  # this machine, of which Ray would count more than a Slurm job may use
        (node,) = cluster.certain
        node["memory"] = min(node.get("memory", math.inf), usable_memory())
    return share_out(cluster, planned_workers, widest, step_bytes)


def share_out(cluster: Nodes, planned_workers: int, widest: int, step_bytes: float = 0) -> Capacity:
    """`planned_workers` counts all the plan's, done or not: threads change sums, and a resumed run must not differ."""
    certain = [node for node in cluster.certain if node.get("CPU", 0) >= 1]
    if not certain:
        raise InputError("No node of the cluster offers a CPU, and it can launch none that does. Start a worker node.")
    # Machines that are still to join are taken to be like the best so far, so that there is work for them.
    nodes = certain + [max(certain, key=size)] * cluster.awaited
    if any(node.get("GPU", 0) >= 1 for node in nodes):
        cpus = 1
        gpus = 1
        slots = [int(min(node.get("GPU", 0), node["CPU"])) for node in nodes]
    else:
        # Processes beat threads on networks this small, so a fit gets several only where fits or memory run short.
        spare = int(sum(node["CPU"] for node in nodes)) // planned_workers
        worker_bytes = WORKER_BYTES + step_bytes
        by_memory = max(math.ceil(node["CPU"] * worker_bytes / node.get("memory", math.inf)) for node in nodes)
        cpus = max(1, min(max(spare, by_memory), int(min(node["CPU"] for node in nodes))))
        gpus = 0
        slots = [int(node["CPU"]) // cpus for node in nodes]
    capacity = Capacity(sum(slots[: len(certain)]), cpus, gpus)
    if widest > capacity.slots:
        raise InputError(
            f"training.workers is {widest}, but the {capacity} here can never run more than {capacity.slots} workers. "
            "Lower it, or add nodes."
        )
    return replace(capacity, slots=sum(slots))
