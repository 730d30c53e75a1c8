"""Starts a private Ray, or joins a cluster. Ray reads its settings on import, so this module imports it late."""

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
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from alzray.cache import cache_folder
from alzray.engine import cleanup, worker_start
from alzray.errors import InputError, first_line
from alzray.machine import usable_cpus

ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_GRAFANA_HOST": "DISABLED",
    "TUNE_DISABLE_AUTO_INIT": "1",  # Tune would start a Ray with the defaults
}
# Ray keeps the first token that a process shows it, so a second session must use the same one.
TOKEN = secrets.token_hex(32)
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback alone, on Linux too
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": TOKEN,
}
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
MEANWHILE = ("pandas", "scipy.stats", "torch")  # none may read HOME or HF_HUB_OFFLINE as it is imported
START_TRIES = 3
PRELOAD_SECONDS = 40


@dataclass(frozen=True)
class Session:
    dashboard: str  # for the user: its address, or that it is off
    preloading: Path | None = None  # where the workers that were started ahead say that they are ready

    def wait_for_workers(self) -> None:
        """Waits for those that are still importing. Ray does not count them, and would start others."""
        deadline = time.monotonic() + PRELOAD_SECONDS
        cpus = usable_cpus()
        while self.preloading and time.monotonic() < deadline:
            if len(list(self.preloading.glob(f"*{worker_start.READY}"))) >= cpus:
                return
            time.sleep(0.05)


def start_private_ray(stack: ExitStack, dashboard: bool, gpus: int, preload: Sequence[str]) -> Session:
    """Starts a Ray that listens on loopback alone, asks for a token, and contacts nothing.

    It gets `gpus`, and counts none itself. With libraries to `preload`, it starts a worker per core at once, and
    each imports them. It ends when the stack closes.
    """
    ray = _import_ray(stack, PRIVATE)
    from alzray.engine import ray_internals

    if not ray_internals.is_confined():
        raise InputError(
            "Ray was imported before alzray could confine it to this machine. "
            "Run the sweep in a new process, or give the address of a cluster."
        )
    with ExitStack() as starting:
        # Slurm and systemd send SIGTERM to every process, but Ray has to stay up while the fits save themselves.
        # A blocked signal stays blocked in all descendants, whatever handlers they install.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        starting.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        scratch = _scratch_folder(stack)
        # Without this file in HOME, a head node asks the cloud metadata addresses where it is.
        Path(scratch, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        # Ray opens its temporary folder to all users, so that lies in a private one.
        variables = {"HOME": scratch, "RAY_TMPDIR": scratch, cleanup.MARK: scratch, "SPT_NOENV": "1"}
        worker_folder = Path(scratch, "python")
        variables |= WORKER_ENVIRONMENT | _worker_start(worker_folder, gpus, preload)
        if not dashboard:
            variables |= UNWATCHED
        _set_variables(starting, variables)
        ray_internals.start_quickly(starting, dashboard, MEANWHILE if preload else ())
        stack.callback(ray_internals.shut_down)
        context = _started(ray, num_cpus=usable_cpus(), num_gpus=gpus, include_dashboard=dashboard)
    url = f"http://{context.dashboard_url} (token: {TOKEN})" if dashboard else "off (add --ray-dashboard)"
    return Session(url, worker_folder if preload else None)


def _worker_start(folder: Path, gpus: int, preload: Sequence[str]) -> dict[str, str]:
    """Copies `worker_start.py` into a new folder, and gives the variables by which each worker runs it."""
    variables = {"HOME": str(Path.home()), "TMPDIR": str(folder.parent)}
    if gpus:  # compiled kernels would otherwise go into TMPDIR, and be lost to the next sweep
        variables["TORCHINDUCTOR_CACHE_DIR"] = os.getenv("TORCHINDUCTOR_CACHE_DIR") or str(cache_folder("compiled"))
    folder.mkdir()
    shutil.copy(worker_start.__file__, folder / f"{worker_start.COPY}.py")
    idle_workers = NO_IDLE_WORKERS
    if preload:
        idle_workers = {
            "RAY_worker_register_timeout_seconds": "600",  # importing from a network drive can outlast Ray's minute
            "RAY_num_workers_soft_limit": str(usable_cpus()),  # or Ray ends them as Tune reserves their cores
        }
    return idle_workers | {
        "RAY_preload_python_modules": worker_start.COPY,
        "PYTHONPATH": os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(folder)])),
        "PYTHONUSERBASE": site.getuserbase(),  # which Python would look for in HOME
        worker_start.VARIABLES: json.dumps(variables),
        worker_start.PRELOAD: " ".join(preload),
    }


def _scratch_folder(stack: ExitStack) -> str:
    """Makes a private folder that goes, with the Ray that runs in it, however this process ends."""
    # Ray's sockets go here too, and their paths may not be long, as a user's TMPDIR often is.
    folder = tempfile.mkdtemp(prefix="alzray-", dir=os.getenv("RAY_TMPDIR", "/tmp"))
    command = [sys.executable, "-P", cleanup.__file__, folder]
    cleaner = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    stack.enter_context(cleaner)
    return folder


def _started(ray: Any, **options: Any) -> Any:
    """Starts Ray. It gives its processes a fixed, short time, which a busy machine or a cold disk can miss."""
    for _ in range(START_TRIES):
        try:
            return ray.init("local", configure_logging=False, **options)
        except Exception as error:
            cause = error
            ray.shutdown()
    raise OSError(f"Ray did not start in {START_TRIES} tries: {cause}")


def join_cluster(stack: ExitStack, address: str) -> Session:
    """Connects to a cluster of which this machine is a node, until the stack closes."""
    if address != "auto":
        _knock(address)
    # Without the override, Ray refuses a job that sets one of the workers' variables too.
    settings = {"RAY_AUTH_MODE": os.getenv("RAY_AUTH_MODE", "token"), "RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}
    ray = _import_ray(stack, settings)
    from alzray.engine.ray_internals import is_on_a_node

    if not is_on_a_node():
        raise InputError(
            f"--address {address}: this machine is not a node of a Ray cluster. "
            "Run the sweep on the head, or send it there with `ray job submit`."
        )
    # The workers run this very source, since that is what the fit keys stand for.
    runtime = {"env_vars": WORKER_ENVIRONMENT, "py_modules": [str(Path(__file__).parents[1])]}
    try:
        context = ray.init(address, runtime_env=runtime, configure_logging=False)
    except Exception as error:
        cause = first_line(error) or type(error).__name__
        raise InputError(f"--address {address}: {cause} Check the address, and RAY_AUTH_TOKEN.") from None
    stack.callback(ray.shutdown)
    return Session(f"http://{context.dashboard_url}" if context.dashboard_url else "off")


def _knock(address: str) -> None:
    """Refuses a dead address, which Ray would try for minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--address {address}: give HOST:PORT or auto, on one of the cluster's nodes.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"--address {address}: nothing answers ({error}). Check it, and that Ray is up.") from None


def _import_ray(stack: ExitStack, settings: dict[str, str]) -> Any:
    """Imports Ray under these settings, and sends its log to the present `sys.stderr` until the stack closes."""
    _set_variables(stack, ALWAYS | settings)
    import ray

    if ray.is_initialized():
        raise InputError("Ray is already running in this process. Call ray.shutdown() first.")
    logger = logging.getLogger("ray")
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    stack.callback(setattr, logger, "handlers", [logging.NullHandler()])
    stack.callback(setattr, sys, "excepthook", sys.excepthook)
    return ray


def _set_variables(stack: ExitStack, values: dict[str, str]) -> None:
    """Sets environment variables until the stack closes."""
    for name, value in values.items():
        if name in os.environ:
            stack.callback(os.environ.update, {name: os.environ[name]})
        else:
            stack.callback(os.environ.pop, name, None)
        os.environ[name] = value
