"""Ray still has the private names that alzray reaches for, and still uses them. No Ray is started."""

import re
import subprocess
import sys
from pathlib import Path

import alzray

# It runs in a process of its own, since a Ray that this one had imported could no longer be confined.
CHECK = """
import os
from contextlib import ExitStack
from inspect import getsource, signature

from alzray.engine import session

os.environ |= session.ALWAYS | session.PRIVATE
import ray
from ray._common.constants import HEAD_NODE_RESOURCE_NAME
from ray.dashboard.modules.usage_stats.usage_stats_head import UsageStatsHead
from ray.train.torch import config
from ray.tune.execution.class_cache import _ActorClassCache

from alzray.engine import capacity, ray_internals
from alzray.engine.ray_internals import Node, services, worker

USES = [
    (services.get_node_ip_address, "if not ray_constants.ENABLE_RAY_CLUSTER"),
    (UsageStatsHead.run, "~/ray_bootstrap_config.yaml"),
    (Node.__init__, "ray._private.services.get_node("),
    (Node.start_head_processes, "self.start_api_server("),
    (Node.start_head_processes, "self.start_monitor()"),
    (Node.webui_url.fget, "self._webui_url"),
    (services.start_raylet, "ray._private.utils.get_dashboard_dependency_error() is not None"),
    (worker.shutdown, "if _global_node is not None"),
    (_ActorClassCache.get, "DEFAULT_ENV_VARS"),
    (_ActorClassCache.get, "ENV_VARS_TO_PROPAGATE"),
    (config._TorchBackend.on_start, "_set_torch_distributed_env_vars"),
    (config._TorchBackend.on_start, "_setup_torch_process_group"),
]
for function, use in USES:
    assert use in getsource(function), f"{function.__qualname__} no longer has {use}"
assert list(signature(services.get_node).parameters) == ["gcs_address", "node_id"]
joins_by = ["backend", "world_rank", "world_size", "init_method", "timeout_s"]
assert list(signature(config._setup_torch_process_group).parameters) == joins_by
assert {"check_alive", "allow_graceful"} <= set(signature(Node.kill_all_processes).parameters)
assert ray._raylet.InnerGcsClient.get_all_node_info and worker._global_node is None
assert capacity.HEAD == HEAD_NODE_RESOURCE_NAME
assert ray_internals.is_confined() and ray_internals.is_on_a_node() in (True, False)

before = services.get_node, Node.start_monitor
with ExitStack() as stack:
    ray_internals.start_quickly(stack, dashboard=False, meanwhile=())
    ray_internals.drop_runtime_environment_of_trials(stack)
    assert services.get_node is not before[0] and Node.start_monitor is not before[1]
assert (services.get_node, Node.start_monitor) == before
assert not ray.is_initialized()
"""


def test_ray_still_has_and_uses_each_private_name():
    result = subprocess.run([sys.executable, "-c", CHECK], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_no_other_file_reaches_into_ray_or_mocks_anything():
    reach = re.compile(r"\bray(\.\w+)*\._\w|from ray\S* import .*\b_\w|tune\.execution|unittest")
    files = Path(alzray.__file__).parent.rglob("*.py")
    assert [file.name for file in files if reach.search(file.read_text(encoding="utf-8"))] == ["ray_internals.py"]
