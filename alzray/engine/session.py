"""Start a private Ray, or join a cluster. Ray reads its settings on import, so this module imports it late."""

import json
import logging
import os
import secrets
import shutil
import signal
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from unittest.mock import patch

from alzray.cache import cache_folder
from alzray.engine import cleanup, worker_start
from alzray.errors import InputError
from alzray.machine import usable_cpus

ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_GRAFANA_HOST": "DISABLED",
    "TUNE_DISABLE_AUTO_INIT": "1",  # Tune would start a Ray with the defaults
}
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
WORKER_ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "PL_DISABLE_FORK": "1",  # as Tune sets it
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # or a worker that was granted no GPU would see them all
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    # glibc would hand each step's large tensors back to the kernel, and fault them in again at the next.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "MALLOC_ARENA_MAX": "1",  # each trial runs in a new thread, whose own heap would keep as much again
}
# What only Ray's dashboard shows, and takes a few per cent of two cores to gather.
UNWATCHED = {
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "60000",
}
NO_IDLE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
NODE_SECONDS = 10  # after which Ray's own wait takes over
START_TRIES = 3
PRELOAD_SECONDS = 40
WORKER_START_FOLDER = "python"
# Ray keeps the first token that a process shows it, so a second session must use the same one.
TOKEN = secrets.token_hex(32)


@dataclass(frozen=True)
class Session:
    embedded: bool
    dashboard: str | None  # its URL
    token: str | None  # where it is this process's own, and so unknown to the user
    preloading: Path | None = None  # where the workers that were started ahead say that they are ready

    def wait_for_workers(self) -> None:
        """Ray does not count a worker that is still importing, and would start another."""
        import ray

        deadline = time.monotonic() + PRELOAD_SECONDS
        while self.preloading and time.monotonic() < deadline:
            if len(list(self.preloading.glob(f"*{worker_start.READY}"))) >= int(ray.cluster_resources()["CPU"]):
                return
            time.sleep(0.05)


def cluster_address(address: str | None) -> str | None:
    """Under `ray job submit` the job's cluster is meant. Otherwise only an explicit address joins one."""
    if address is None and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:
        return os.environ.get("RAY_ADDRESS", "auto")
    return address


@contextmanager
def ray_session(log: Path, address: str | None = None, *, dashboard: bool = False, gpus: int = 0) -> Iterator[Session]:
    """Ray, with all that it and its workers print sent to the log. A private one gets `gpus`, and counts none."""
    with (
        log.open("a", buffering=1, encoding="utf-8") as chatter,
        output_to(chatter),
        _joined(address, chatter) if address else private_ray(chatter, dashboard=dashboard, gpus=gpus) as session,
    ):
        yield session


@contextmanager
def output_to(chatter: IO[str]) -> Iterator[None]:
    with redirect_stdout(chatter), redirect_stderr(chatter):
        yield


@contextmanager
def private_ray(chatter: IO[str], *, dashboard: bool, gpus: int, preload: Sequence[str] = ()) -> Iterator[Session]:
    """It listens on loopback alone, asks for a token, and contacts nothing.

    With libraries to `preload`, it starts a worker per core at once, and each imports them.
    """
    private = ALWAYS | LOOPBACK_ONLY | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": TOKEN}
    with _environment(private), _ray(chatter) as ray, _scratch_folder() as scratch:
        if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
            raise InputError(
                "Ray was imported before alzray could confine it to this machine. "
                "Run the sweep in a new process, or give the address of a cluster."
            )
        # Without this file in HOME, a head node asks the cloud metadata addresses where it is.
        (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        start_environment = WORKER_ENVIRONMENT | {"HOME": str(scratch), cleanup.MARK: str(scratch), "SPT_NOENV": "1"}
        start_environment |= _worker_start(scratch, gpus, preload)
        if not dashboard:
            start_environment |= UNWATCHED
        try:
            with (
                _environment(start_environment),
                _children_ignoring_sigterm(),
                output_to(chatter),
                _noticing_the_node_at_once(ray),
                nullcontext() if dashboard else _without_dashboard_processes(),
            ):
                context = _started(
                    ray,
                    address="local",
                    num_cpus=usable_cpus(),
                    num_gpus=gpus,
                    include_dashboard=dashboard,
                    configure_logging=False,
                    _temp_dir=str(scratch / "ray"),  # Ray opens this one to all users, so it lies in a private one
                )
            url = f"http://{context.dashboard_url}" if dashboard else None
            yield Session(True, url, TOKEN, scratch / WORKER_START_FOLDER if preload else None)
        finally:
            _shut_down(ray)


def _worker_start(scratch: Path, gpus: int, preload: Sequence[str]) -> dict[str, str]:
    """The variables by which each worker runs `worker_start.py`."""
    variables = {"HOME": str(Path.home()), "TMPDIR": str(scratch)}
    if gpus:  # compiled kernels would otherwise go into TMPDIR, and be lost to the next sweep
        compiled = os.environ.get("TORCHINDUCTOR_CACHE_DIR") or str(cache_folder("compiled"))
        variables["TORCHINDUCTOR_CACHE_DIR"] = compiled
    folder = scratch / WORKER_START_FOLDER
    folder.mkdir()
    shutil.copy(worker_start.__file__, folder / f"{worker_start.COPY}.py")
    preloading = {
        "RAY_worker_register_timeout_seconds": "600",  # importing from a network drive can outlast Ray's minute
        "RAY_num_workers_soft_limit": str(usable_cpus()),  # or Ray ends them as Tune reserves their cores
    }
    return (preloading if preload else NO_IDLE_WORKERS) | {
        "RAY_preload_python_modules": worker_start.COPY,
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)])),
        "PYTHONUSERBASE": site.getuserbase(),  # which Python would look for in HOME
        worker_start.VARIABLES: json.dumps(variables),
        worker_start.PRELOAD: " ".join(preload),
    }


@contextmanager
def _without_dashboard_processes() -> Iterator[None]:
    """Even with its dashboard off, Ray starts it for the usage statistics, and an autoscaler for the one node.

    `ray.init` has no option for either. They take seconds, and the first is the one that probes the cloud.
    """
    with (
        patch("ray._private.node.Node.start_api_server", lambda node, **_: setattr(node, "_webui_url", "")),
        patch("ray._private.node.Node.start_monitor"),
        # The node's agent then loads no dashboard modules, as in Ray's minimal installation.
        patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
    ):
        yield


@contextmanager
def _noticing_the_node_at_once(ray: Any) -> Iterator[None]:
    """`ray.init` looks for its new node once a second, and the workers start only after that."""
    get_node = ray._private.services.get_node

    def get_node_once_it_is_up(gcs_address: str, node_id: str) -> Any:
        gcs = ray._raylet.GcsClient(address=gcs_address)
        deadline = time.monotonic() + NODE_SECONDS
        while not gcs.get_all_node_info() and time.monotonic() < deadline:
            time.sleep(0.02)
        return get_node(gcs_address, node_id)

    with patch("ray._private.services.get_node", get_node_once_it_is_up):
        yield


def _shut_down(ray: Any) -> None:
    """`ray.shutdown` would send each process a SIGTERM that it ignores, and wait a second for it."""
    node = ray._private.worker._global_node
    ray._private.worker._global_node = None
    ray.shutdown()
    if node:
        node.kill_all_processes(check_alive=False, allow_graceful=False)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A private folder that goes, with the Ray that runs in it, however this process ends."""
    # Ray's sockets go here too, and their paths may not be long, as a user's TMPDIR often is.
    folder = tempfile.mkdtemp(prefix="alzray-", dir=os.environ.get("RAY_TMPDIR", "/tmp"))
    command = [sys.executable, "-P", cleanup.__file__, folder]
    with _children_ignoring_sigterm():
        cleaner = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    with cleaner:
        yield Path(folder)


@contextmanager
def _children_ignoring_sigterm() -> Iterator[None]:
    """Slurm and systemd send it to every process, but Ray has to stay up while the fits save themselves.

    A blocked signal stays blocked in all descendants, whatever handlers they install.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _started(ray: Any, **options: Any) -> Any:
    """Ray gives its own processes a fixed, short time to start, which a busy machine or a cold disk can miss."""
    for _ in range(START_TRIES):
        try:
            return ray.init(**options)
        except Exception as error:
            cause = str(error)
            ray.shutdown()
    raise OSError(f"Ray did not start in {START_TRIES} tries: {cause}")


@contextmanager
def _joined(address: str, chatter: IO[str]) -> Iterator[Session]:
    if address != "auto":
        _knock(address)
    # Without the override, Ray refuses a job that sets one of the workers' variables too.
    settings = {"RAY_AUTH_MODE": os.environ.get("RAY_AUTH_MODE", "token"), "RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}
    with _environment(ALWAYS | settings), _ray(chatter) as ray:
        if not ray._private.services.find_node_ids():
            raise InputError(
                f"--address {address}: this machine is not a node of a Ray cluster. "
                "Run the sweep on the head, or send it there with `ray job submit`."
            )
        # The workers run this very source, since that is what the fit keys stand for.
        runtime = {"env_vars": WORKER_ENVIRONMENT, "py_modules": [str(Path(__file__).parents[1])]}
        try:
            context = ray.init(address=address, runtime_env=runtime, configure_logging=False)
        except Exception as error:
            cause = next(iter(str(error).splitlines()), type(error).__name__)
            raise InputError(f"--address {address}: {cause} Check the address, and RAY_AUTH_TOKEN.") from None
        try:
            yield Session(False, f"http://{context.dashboard_url}" if context.dashboard_url else None, None)
        finally:
            ray.shutdown()


def _knock(address: str) -> None:
    """Ray would try a dead address for minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--address {address}: give HOST:PORT or auto, on one of the cluster's nodes.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"--address {address}: nothing answers ({error}). Check it, and that Ray is up.") from None


@contextmanager
def _ray(chatter: IO[str]) -> Iterator[Any]:
    import ray

    if ray.is_initialized():
        raise InputError("Ray is already running in this process. Call ray.shutdown() first.")
    logger = logging.getLogger("ray")
    excepthook = sys.excepthook
    logger.handlers = [logging.StreamHandler(chatter)]
    logger.propagate = False
    try:
        yield ray
    finally:
        logger.handlers = [logging.NullHandler()]
        sys.excepthook = excepthook


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
