"""Whether the workers of a cluster see the same run folder as the driver."""

import uuid

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from alzray.errors import InputError
from alzray.runs.store import Store

PATIENCE_SECONDS = 120


def check_reach(folder: Store) -> None:
    probe, secret = folder / f".probe-{uuid.uuid4().hex}", uuid.uuid4().bytes
    probe.write(secret)
    try:
        asked = {
            node["NodeManagerAddress"]: ray.remote(_reads)
            .options(num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True))
            .remote(probe, secret)
            for node in ray.nodes()
            if node["Alive"] and node["Resources"].get("CPU")
        }
        answered, _ = (
            ray.wait(list(asked.values()), num_returns=len(asked), timeout=PATIENCE_SECONDS) if asked else ([], [])
        )
        blind = [address for address, answer in asked.items() if answer not in answered or not ray.get(answer)]
    finally:
        probe.remove()
    if blind:
        raise InputError(
            f"The nodes {', '.join(blind)} cannot reach the run folder {folder}. "
            "Give --out a path that every node mounts, or an s3:// URI."
        )


def _reads(probe: Store, secret: bytes) -> bool:
    try:
        return probe.read() == secret
    except OSError:
        return False
