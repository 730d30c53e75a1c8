"""Checks that a cluster's nodes, and those that join later, share the driver's run folder and can use their GPUs."""

import time
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from alzray.engine.capacity import usable
from alzray.errors import InputError
from alzray.machine import gpu_problem
from alzray.runs.folder import RunFolder
from alzray.runs.store import Store

PATIENCE_SECONDS = 300
LOOK_SECONDS = 0.5
ADVICE = "Give --out a path that every node mounts, or an s3:// URI that every node has credentials for."


class NodeCheck:
    """Writes a file for each node among Tune's logs, which a task on that node must read, write and remove.

    Making it waits for the answers of the present nodes.
    """

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.asked: set[str] = set()
        self.waiting: dict[str, tuple[str, ray.ObjectRef, float]] = {}  # by node: its address, answer and deadline
        if "/runtime_resources/working_dir_files/" in run.store.root:
            raise InputError(f"{self.run} is in the job's working directory, which Ray deletes. {ADVICE}")
        self.look()
        while self.waiting:
            time.sleep(LOOK_SECONDS)
            self.look()

    def look(self) -> None:
        """Asks the new nodes, and takes the answers that have come. It does not wait."""
        for node in ray.nodes():
            if node["Alive"] and node["Resources"].get("CPU") and node["NodeID"] not in self.asked:
                self._ask(node["NodeID"], node["NodeManagerAddress"], "GPU" in usable(node["Resources"]))
        for node, (address, answer, deadline) in list(self.waiting.items()):
            try:
                fault = ray.get(answer, timeout=0)
            except GetTimeoutError:
                if time.monotonic() < deadline:
                    continue
                fault = self._unreachable(f"no answer in {PATIENCE_SECONDS} s")
            except RayTaskError as error:
                fault = self._unreachable(str(error.cause).strip().splitlines()[-1])
            except RayError:
                fault = None  # the node has gone again, as spot machines do
            if fault:
                raise InputError(f"The node {address} {fault}")
            del self.waiting[node]

    def _ask(self, node: str, address: str, has_gpus: bool) -> None:
        file = self.run.tune_storage / f".probe-{node}"
        file.write(node)
        there: Any = NodeAffinitySchedulingStrategy(node, soft=False)
        # It takes no GPU from a fit, but is to see them all. Its process ends with it, so that no fit inherits that.
        sees_gpus = {"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}} if has_gpus else {}
        task: Any = ray.remote(num_cpus=0, max_calls=1, runtime_env=sees_gpus, scheduling_strategy=there)(_examine)
        self.asked.add(node)
        self.waiting[node] = (address, task.remote(file, has_gpus), time.monotonic() + PATIENCE_SECONDS)

    def _unreachable(self, cause: str) -> str:
        return f"cannot reach the run folder {self.run} ({cause}). {ADVICE}"


def _examine(file: Store, has_gpus: bool) -> str | None:
    """Says what is wrong with this node's GPUs, as the rest of a sentence. It raises if it cannot use the file."""
    if not file.exists():
        raise OSError("it does not see the driver's files")
    file.write(file.read())
    file.remove()
    if not has_gpus:
        return None
    import torch

    problem = gpu_problem()
    if not problem and not torch.cuda.is_available():
        problem = "Ray counts some, but PyTorch finds none."
    return problem and f"cannot use its GPUs. {problem} To train on CPUs on purpose, start Ray with --num-gpus=0."
