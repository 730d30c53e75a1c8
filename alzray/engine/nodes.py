"""The nodes that a cluster has, and those that its autoscaler will bring."""

import math
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml

from alzray.errors import InputError
from alzray.machine import usable_memory

Resources = dict[str, float]
HEAD = "node:__internal_head__"
JOIN_SECONDS = 120


@dataclass(frozen=True)
class Nodes:
    certain: list[Resources]  # up now, or launched on demand
    awaited: int = 0  # a lab's machines that have not joined, of which nothing is known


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
