"""How the workers of one fit find each other. On one machine they use a file, and open no port to the network."""

import os
import sys
import tempfile
from datetime import timedelta
from typing import Any

import ray
from ray.train.torch import TorchConfig
from torch import distributed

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
    context = ray.train.get_context()
    os.environ.update(GLOO_SOCKET_IFNAME=LOOPBACK, NCCL_SOCKET_IFNAME=LOOPBACK)
    os.environ.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")  # as Ray sets it: a timeout ends the worker
    distributed.init_process_group(
        config.backend,
        f"file://{file}",
        timedelta(seconds=config.timeout_s),
        world_size=context.get_world_size(),
        rank=context.get_world_rank(),
    )
