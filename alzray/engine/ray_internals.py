"""Every reach into Ray's private names, where Ray has no option, hook or variable that would do.

A function that takes a stack changes Ray until that closes.
`tests/test_ray_internals.py` fails when Ray moves one of them, or stops using it.
"""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import Any

import ray
from ray._private import ray_constants, services, utils, worker
from ray._private.node import Node
from ray._raylet import GcsClient  # type: ignore[attr-defined]

NODE_SECONDS = 10  # after which Ray's own wait takes over


def is_confined() -> bool:
    """Tells whether Ray was imported with the setting that keeps it on loopback.

    Asking Ray for its address instead would aim a socket at a public DNS server.
    """
    return not ray_constants.ENABLE_RAY_CLUSTER


def is_on_a_node() -> bool:
    """Tells whether a node of some cluster runs on this machine."""
    return bool(services.find_node_ids())


def start_quickly(stack: ExitStack, dashboard: bool, meanwhile: Sequence[str]) -> None:
    """Spares `ray.init` a second of waiting, and without a dashboard, the processes that a sweep has no use for.

    While the node starts, this process imports the libraries of `meanwhile`.
    """
    get_node = services.get_node

    # Ray looks for its new node once a second. RAY_raylet_start_wait_time_s=0 would end that, but the workers
    # inherit it, and then about one in a hundred of their own look-ups times out.
    def get_node_once_it_is_up(gcs_address: str, node_id: str) -> Any:
        gcs = GcsClient(address=gcs_address)
        libraries = list(meanwhile)
        deadline = time.monotonic() + NODE_SECONDS
        while not gcs.get_all_node_info() and time.monotonic() < deadline:
            if libraries:
                import_module(libraries.pop(0))
            time.sleep(0.02)
        return get_node(gcs_address, node_id)

    _replace(stack, services, get_node=get_node_once_it_is_up)
    if not dashboard:
        # Ray would still start its server, for the usage statistics that probe the cloud, and an autoscaler.
        _replace(stack, Node, start_api_server=lambda node, **_: setattr(node, "_webui_url", ""))
        _replace(stack, Node, start_monitor=lambda node: None)
        # The node's agent then loads no dashboard modules, as in Ray's minimal installation.
        _replace(stack, utils, get_dashboard_dependency_error=ImportError)


def shut_down() -> None:
    """Ends a private Ray at once. `ray.shutdown` would send each process a SIGTERM that it ignores, and wait."""
    node = worker._global_node
    worker._global_node = None
    ray.shutdown()
    if node:
        node.kill_all_processes(check_alive=False, allow_graceful=False)


def drop_runtime_environment_of_trials(stack: ExitStack) -> None:
    """Lets trials use a private Ray's waiting workers, which inherit the variables anyway."""
    from ray.tune.execution import class_cache

    _replace(stack, class_cache, DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=())


def join_process_group(config: Any, url: str) -> None:
    """Does on a worker of Ray Train what Ray's own backend does: sets RANK and its like, and joins the others."""
    from ray.train.torch.config import _set_torch_distributed_env_vars, _setup_torch_process_group

    context = ray.train.get_context()
    _set_torch_distributed_env_vars()
    _setup_torch_process_group(
        config.backend, context.get_world_rank(), context.get_world_size(), url, config.timeout_s
    )


def _replace(stack: ExitStack, owner: object, **values: object) -> None:
    for name, value in values.items():
        stack.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)
