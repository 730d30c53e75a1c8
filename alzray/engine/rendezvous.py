"""How the workers of one fit find each other. On one machine they use a file, and open no port to the network."""

import os
import sys
import tempfile
from typing import Any

import ray
from ray.train.torch import TorchConfig

from alzray.engine.ray_internals import join_process_group

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
TorchBackend: Any = TorchConfig().backend_cls


class PrivateTorchBackend(TorchBackend):
    """Ray's own starts PyTorch's TCP store, which listens on all interfaces whatever address it is given."""

    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        if len(set(worker_group.execute(lambda: ray.get_runtime_context().get_node_id()))) > 1:
            super().on_start(worker_group, backend_config)
        else:
            worker_group.execute(_join, backend_config, worker_group.execute_single(0, _new_file))


class PrivateTorchConfig(TorchConfig):
    backend_cls = PrivateTorchBackend


def _new_file() -> str:
    """Makes the file, which PyTorch removes when the last worker leaves."""
    with tempfile.NamedTemporaryFile(prefix="alzray-rendezvous-", delete=False) as file:
        return file.name


def _join(config: TorchConfig, file: str) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME=LOOPBACK, NCCL_SOCKET_IFNAME=LOOPBACK)
    join_process_group(config, f"file://{file}")
