"""How jobs reach workers and messages come back, without any patient data in a trial's config."""

import io
import pickle
import weakref
from typing import Any

import numpy as np
import ray

from alzray.engine.worker_start import PRELOAD

NAME = "alzray-store"
SHARED_BYTES = 100_000  # an array this large is stored once, and each node fetches it once


class JobStore:
    """An actor beside the driver. It holds only bytes and references, so it imports nothing heavy."""

    def __init__(self) -> None:
        self.jobs: dict[int, list[ray.ObjectRef]] = {}
        self.messages: list[bytes] = []

    def put(self, job: int, references: list[ray.ObjectRef]) -> None:
        self.jobs[job] = references

    def get(self, job: int) -> list[ray.ObjectRef]:
        return self.jobs[job]

    def post(self, message: bytes) -> None:
        self.messages.append(message)

    def collect(self) -> list[bytes]:
        messages = self.messages
        self.messages = []
        return messages


class Sender:
    """The driver's end."""

    def __init__(self) -> None:
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        actor: Any = ray.remote(runtime_env={"env_vars": {PRELOAD: ""}})(JobStore)  # so it takes no prepared worker
        self.store = actor.options(name=NAME, get_if_exists=True, num_cpus=0, label_selector=here).remote()
        self.stored: dict[int, ray.ObjectRef] = {}  # by the array's id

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
        ray.get(self.store.put.remote(job, [*references, ray.put(rest.getvalue())]))

    def drop(self, job: int) -> None:
        self.store.put.remote(job, [])

    def collect(self) -> list[Any]:
        return list(map(pickle.loads, ray.get(self.store.collect.remote())))


class Receiver:
    """A worker's end, for one job."""

    def __init__(self, job: int) -> None:
        self.job = job
        self.store: Any = ray.get_actor(NAME)

    def references(self) -> list[ray.ObjectRef]:
        """Asks for the job's, of which a dropped job has none. All that was posted has arrived when it returns."""
        return ray.get(self.store.get.remote(self.job))

    def fetch(self) -> Any:
        *arrays, rest = ray.get(self.references())

        class Unpickler(pickle.Unpickler):
            persistent_load = staticmethod(arrays.__getitem__)

        return Unpickler(io.BytesIO(rest)).load()

    def post(self, message: object) -> None:
        self.store.post.remote(pickle.dumps(message))
