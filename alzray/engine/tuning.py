"""Ray Tune, fed one job at a time, so that refits and a search's promotions start as soon as they can."""

import os
import re
import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.logger import JsonLoggerCallback
from ray.tune.search import Searcher

from alzray.engine.capacity import Capacity
from alzray.engine.dispatch import Dispatch
from alzray.engine.driver import Driver
from alzray.engine.job_store import Sender
from alzray.engine.node_check import NodeCheck
from alzray.engine.trial import trial
from alzray.runs.store import Store

TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with it, an interrupted run looks like a finished one
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # a sweep resumes from its fits, never from Tune's snapshots
    "RAY_AIR_NEW_OUTPUT": "0",
}


def run_jobs(
    driver: Driver, capacity: Capacity, storage: Store, *, with_trainers: bool, node_check: NodeCheck | None = None
) -> None:
    os.environ.update(TUNE_ENVIRONMENT | {"TUNE_MAX_PENDING_TRIALS_PG": str(capacity.slots + 1)})
    dispatch = Dispatch(driver, capacity, Sender())
    try:
        with _without_runtime_environment() if node_check is None else nullcontext():
            _run_tune(dispatch, storage, with_trainers, node_check)
    finally:
        dispatch.sender.close()


def _without_runtime_environment() -> AbstractContextManager[object]:
    """Tune gives each trial one, which keeps it from a private Ray's waiting workers. They inherit its variables."""
    return patch.multiple("ray.tune.execution.class_cache", DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=())


def _run_tune(dispatch: Dispatch, storage: Store, with_trainers: bool, node_check: NodeCheck | None) -> None:
    tune.run(
        tune.with_resources(trial, _resources),
        name=time.strftime("%Y-%m-%d_%H-%M-%S"),
        search_alg=JobSearcher(dispatch),
        callbacks=[DispatchCallback(dispatch, node_check), JsonLoggerCallback()],
        num_samples=-1,
        # An idle actor that is kept for reuse would keep its CPU from a trainer.
        reuse_actors=not with_trainers,
        max_failures=0,  # the scheduler decides what is tried again, since not every crash is a fit's fault
        raise_on_failed_trial=False,
        trial_name_creator=lambda started: started.config["name"],
        trial_dirname_creator=lambda started: f"{re.sub(r'[^A-Za-z0-9]+', '_', str(started))[:60]}_{started.trial_id}",
        storage_path=storage.root,
        storage_filesystem=storage.filesystem,
        verbose=0,
    )


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    if config["workers"] > 1:
        # A trial that drives a trainer holds no CPU, or trials and their workers would wait for each other.
        return tune.PlacementGroupFactory([{f"node:{ray.util.get_node_ip_address()}": 0.001}])
    resources = {"CPU": config["cpus"], "GPU": config["gpus"]}
    if config["new_process"]:
        # Tune reuses a process only for an equal request, and these few bytes make it unlike any other.
        resources["memory"] = config["job"]
    return tune.PlacementGroupFactory([resources])


class JobSearcher(Searcher):
    def __init__(self, dispatch: Dispatch) -> None:
        super().__init__()
        self.dispatch = dispatch

    def suggest(self, trial_id: str) -> Any:
        config = self.dispatch.next_config()
        return Searcher.FINISHED if self.dispatch.finished else config

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`DispatchCallback` is told, with the cause."""

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """The run folder is the state."""


class DispatchCallback(tune.Callback):
    def __init__(self, dispatch: Dispatch, node_check: NodeCheck | None) -> None:
        self.dispatch = dispatch
        self.node_check = node_check

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self.node_check:
            self.node_check.check_newcomers()
        self.dispatch.poll()

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.dispatch.end(trial.config["job"], None)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.dispatch.end(trial.config["job"], str(trial.get_error() or "unknown"))
