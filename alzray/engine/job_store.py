"""How jobs reach workers and messages come back, without any patient data in a trial's config."""

import io
import pickle
import time
import weakref
from typing import Any

import numpy as np
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from alzray.engine.worker_start import PRELOAD

NAME = "alzray-store"
SHARED_BYTES = 100_000  # an array this large is stored once, and each node fetches it once


class JobStore:
    """An actor beside the driver. It holds only bytes and references, so it imports nothing heavy."""

    def __init__(self) -> None:
        self.jobs: dict[int, list[ray.ObjectRef]] = {}
        self.messages: list[bytes] = []

    def keep(self, job: int, references: list[ray.ObjectRef]) -> None:
        self.jobs[job] = references

    def fetch(self, job: int) -> list[ray.ObjectRef]:
        return self.jobs[job]

    def has(self, job: int) -> bool:
        return job in self.jobs

    def drop(self, job: int) -> None:
        self.jobs.pop(job, None)

    def post(self, message: bytes) -> None:
        self.messages.append(message)

    def collect(self) -> list[bytes]:
        messages = self.messages
        self.messages = []
        return messages


class Sender:
    """The driver's end."""

    def __init__(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor: Any = ray.remote(runtime_env={"env_vars": {PRELOAD: ""}})(JobStore)  # so it takes no prepared worker
        self.store = actor.options(name=NAME, get_if_exists=True, num_cpus=0, scheduling_strategy=here).remote()
        self.stored: dict[int, ray.ObjectRef] = {}

    def send(self, job: int, content: object) -> None:
        references: list[ray.ObjectRef] = []

        def set_aside(value: object) -> int | None:
            if not isinstance(value, np.ndarray) or value.nbytes < SHARED_BYTES or value.dtype.hasobject:
                return None
            if id(value) not in self.stored:
                self.stored[id(value)] = ray.put(value)
                weakref.finalize(value, self.stored.pop, id(value), None)
            references.append(self.stored[id(value)])
            return len(references) - 1

        class Pickler(pickle.Pickler):
            persistent_id = staticmethod(set_aside)

        rest = io.BytesIO()
        Pickler(rest, pickle.HIGHEST_PROTOCOL).dump(content)
        ray.get(self.store.keep.remote(job, [*references, ray.put(rest.getvalue())]))

    def drop(self, job: int) -> None:
        self.store.drop.remote(job)

    def collect(self) -> list[Any]:
        return [pickle.loads(message) for message in ray.get(self.store.collect.remote())]


class Receiver:
    """A worker's end."""

    def __init__(self) -> None:
        self.store: Any = ray.get_actor(NAME)
        self.last_post: ray.ObjectRef | None = None

    def fetch(self, job: int) -> Any:
        *arrays, rest = ray.get(ray.get(self.store.fetch.remote(job)))

        class Unpickler(pickle.Unpickler):
            persistent_load = staticmethod(arrays.__getitem__)

        return Unpickler(io.BytesIO(rest)).load()

    def wait_until_dropped(self, job: int) -> None:
        while ray.get(self.store.has.remote(job)):
            time.sleep(0.5)

    def post(self, message: object) -> None:
        self.last_post = self.store.post.remote(pickle.dumps(message))

    def flush(self) -> None:
        if self.last_post:
            ray.get(self.last_post)
