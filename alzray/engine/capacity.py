"""What the cluster can supply, and what one worker of a fit takes from it."""

import math
from dataclasses import dataclass, replace

from alzray.engine.nodes import Nodes, size
from alzray.errors import InputError
from alzray.machine import WORKER_BYTES


@dataclass(frozen=True)
class Capacity:
    slots: int  # workers that can run at once: one for each GPU, or each few CPUs where there is no GPU
    cpus: int  # per worker
    gpus: int  # per worker

    def __str__(self) -> str:
        count = self.slots * self.cpus  # a worker with a GPU has one CPU
        unit = "GPU" if self.gpus else "CPU core"
        if count == 1:
            return f"1 {unit}"
        return f"{count} {unit}s"


def share_out(cluster: Nodes, planned_workers: int, widest: int, step_bytes: float = 0) -> Capacity:
    """Divides a cluster among workers.

    Args:
        cluster: Its nodes.
        planned_workers: Those of all fits, done or not: threads change sums, and a resumed run must not differ.
        widest: The most that one fit needs.
        step_bytes: What a worker needs for volumes or bags, beyond the usual.
    """
    certain = [node for node in cluster.certain if node.get("CPU", 0) >= 1]
    if not certain:
        raise InputError("No node of the cluster offers a CPU, and it can launch none that does. Start a worker node.")
    # Machines that are still to join are taken to be like the best so far, so that there is work for them.
    nodes = certain + [max(certain, key=size)] * cluster.awaited
    slots = [int(min(node.get("GPU", 0), node["CPU"])) for node in nodes]
    cpus = 1
    gpus = int(any(slots))
    if not gpus:
        # Processes beat threads on networks this small, so a fit gets several only where fits or memory run short.
        cores = [node["CPU"] for node in nodes]
        spare = int(sum(cores)) // planned_workers
        by_memory = max(node["CPU"] * (WORKER_BYTES + step_bytes) / node.get("memory", math.inf) for node in nodes)
        cpus = min(max(1, spare, math.ceil(by_memory)), int(min(cores)))
        slots = [int(count) // cpus for count in cores]
    capacity = Capacity(sum(slots[: len(certain)]), cpus, gpus)
    if widest > capacity.slots:
        raise InputError(
            f"training.workers is {widest}, but the {capacity} here can never run more than {capacity.slots} workers. "
            "Lower it, or add nodes."
        )
    return replace(capacity, slots=sum(slots))
