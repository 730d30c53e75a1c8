"""What a cluster can supply, with the nodes that its autoscaler will bring, and what one worker takes from it."""

import math
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml

from alzray.cohort.names import count
from alzray.errors import InputError
from alzray.machine import WORKER_BYTES, usable_memory

Resources = dict[str, float]
HEAD = "node:__internal_head__"
JOIN_SECONDS = 120


@dataclass(frozen=True)
class Nodes:
    certain: list[Resources]  # up now, or launched on demand
    awaited: int = 0  # a lab's machines that have not joined, of which nothing is known


@dataclass(frozen=True)
class Capacity:
    slots: int  # workers that can run at once: one for each GPU, or each few CPUs where there is no GPU
    cpus: int  # per worker
    gpus: int  # per worker

    def __str__(self) -> str:
        return count(self.slots * self.cpus, "GPU" if self.gpus else "CPU core")  # a worker with a GPU has one CPU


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
        slots = [int(own) // cpus for own in cores]
    capacity = Capacity(sum(slots[: len(certain)]), cpus, gpus)
    if widest > capacity.slots:
        raise InputError(
            f"training.workers is {widest}, but the {capacity} here can never run more than {capacity.slots} workers. "
            "Lower it, or add nodes."
        )
    return replace(capacity, slots=sum(slots))


def find_nodes() -> Nodes:
    """Looks at the cluster that this process is in."""
    cluster_file = _cluster_file()
    for _ in range(JOIN_SECONDS):
        nodes = foresee([usable(node["Resources"]) for node in ray.nodes() if node["Alive"]], cluster_file)
        if len(nodes.certain) == 1:  # this machine, of which Ray would count more than a Slurm job may use
            (node,) = nodes.certain
            node["memory"] = min(node.get("memory", math.inf), usable_memory())
        # Until a GPU is seen, any machine that is still to join may bring the first.
        if not nodes.awaited or any(node.get("GPU") for node in nodes.certain):
            return nodes
        time.sleep(1)
    if len(nodes.certain) > 1:
        return nodes
    raise InputError("No worker has joined the cluster. Run the sweep again once `ray status` lists one.")


def usable(resources: Resources) -> Resources:
    """Leaves out Apple Silicon's GPU, which Ray counts and alzray does not train on."""
    if any(re.fullmatch(r"accelerator_type:M\d(-Pro|-Max|-Ultra)?", name) for name in resources):
        return {name: amount for name, amount in resources.items() if name != "GPU"}
    return resources


def foresee(live: list[Resources], cluster_file: dict[str, Any] | None) -> Nodes:
    """Adds the nodes that the autoscaler can launch. `cluster_file` is as `ray up` filled it in."""
    if cluster_file is None:
        return Nodes(live)
    kinds = cluster_file["available_node_types"].values()
    most = cluster_file["max_workers"]
    heads = [node for node in live if HEAD in node]
    workers = [node for node in live if HEAD not in node]
    launchable = [kind["resources"] for kind in kinds if kind.get("resources") for _ in range(kind["max_workers"])]
    if not launchable:
        return Nodes(live, awaited=max(0, sum(kind.get("min_workers", 0) for kind in kinds) - len(workers)))
    largest = sorted(launchable, key=size, reverse=True)[:most]
    # The live workers are among the launchable ones, unless someone added nodes by hand.
    return Nodes(heads + max(largest, workers, key=lambda nodes: size(*nodes)))


def size(*nodes: Resources) -> tuple[float, float]:
    return sum(node.get("GPU", 0) for node in nodes), sum(node.get("CPU", 0) for node in nodes)


def _cluster_file() -> dict[str, Any] | None:
    here = ray.get_runtime_context().get_node_id()
    if any(node["NodeID"] == here and HEAD in node["Resources"] for node in ray.nodes()):
        return _read_on_head()
    return ray.get(ray.remote(_read_on_head).options(num_cpus=0, resources={HEAD: 0.001}).remote())


def _read_on_head() -> dict[str, Any] | None:
    """Reads the cluster file that the autoscaler's arguments name, not one left in HOME. Ray has no call for this."""
    port = ray.get_runtime_context().gcs_address.rpartition(":")[2]
    for process in psutil.process_iter(["cmdline"]):
        options = dict(argument.split("=", 1) for argument in process.info["cmdline"] or () if "=" in argument)
        if "--autoscaling-config" in options and options.get("--gcs-address", "").endswith(f":{port}"):
            return yaml.safe_load(Path(options["--autoscaling-config"]).expanduser().read_bytes())
    return None
