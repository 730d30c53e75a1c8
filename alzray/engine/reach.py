"""Whether the workers of a cluster, and those that join later, share the driver's run folder."""

import time
import uuid
from contextlib import suppress
from dataclasses import dataclass

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from alzray.errors import InputError
from alzray.runs.store import Store

PATIENCE_SECONDS = 300
LOOK_SECONDS = 0.5
ADVICE = "Give --out a path that every node mounts, or an s3:// URI that every node has credentials for."


@dataclass(frozen=True)
class Probe:
    address: str
    file: Store
    answer: ray.ObjectRef
    deadline: float


class Reach:
    def __init__(self, folder: Store) -> None:
        self.folder = folder
        self.asked: set[str] = set()
        self.waiting: list[Probe] = []
        self.looked = 0.0

    def check_present_nodes(self) -> None:
        if "/runtime_resources/working_dir_files/" in self.folder.root:
            raise InputError(f"{self.folder} is in the job's working directory, which Ray deletes. {ADVICE}")
        self.check_newcomers()
        while self.waiting:
            time.sleep(LOOK_SECONDS)
            self.check_newcomers()

    def check_newcomers(self) -> None:
        """It does not wait: a later call gets the answers."""
        if time.monotonic() - self.looked < LOOK_SECONDS:
            return
        self.looked = time.monotonic()
        for node in ray.nodes():
            if node["Alive"] and node["Resources"].get("CPU") and node["NodeID"] not in self.asked:
                self._ask(node["NodeID"], node["NodeManagerAddress"])
        for probe in list(self.waiting):
            answered = ray.wait([probe.answer], timeout=0)[0]
            if not answered and time.monotonic() < probe.deadline:
                continue
            fault = _fault(probe.answer) if answered else f"no answer in {PATIENCE_SECONDS} s"
            for ended in list(self.waiting) if fault else [probe]:
                self.waiting.remove(ended)
                with suppress(OSError):
                    ended.file.remove()
            if fault:
                raise InputError(
                    f"The node {probe.address} cannot reach the run folder {self.folder} ({fault}). {ADVICE}"
                )

    def _ask(self, node: str, address: str) -> None:
        file = self.folder / f".probe-{uuid.uuid4().hex}"
        file.write(node)
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        answer = ray.remote(_rewrite).options(num_cpus=0, scheduling_strategy=there).remote(file)
        self.asked.add(node)
        self.waiting.append(Probe(address, file, answer, time.monotonic() + PATIENCE_SECONDS))


def _rewrite(file: Store) -> str | None:
    """What went wrong, if anything."""
    try:
        file.write(file.read())
    except FileNotFoundError:
        return "it does not see the driver's files"
    except OSError as error:
        return str(error).splitlines()[0]
    return None


def _fault(answer: ray.ObjectRef) -> str | None:
    try:
        return ray.get(answer)
    except RayTaskError as error:
        return str(error.cause).strip().splitlines()[-1]
    except RayError:
        return None  # the node has gone again, as spot machines do
