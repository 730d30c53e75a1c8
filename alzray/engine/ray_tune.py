"""Ray Tune, fed one job at a time, so that refits and a search's promotions start as soon as they can."""

import os
import re
import time
from contextlib import ExitStack
from typing import Any

import ray
from ray import tune
from ray.tune.logger import JsonLoggerCallback

from alzray.engine.capacity import Capacity
from alzray.engine.dispatch import Dispatch
from alzray.engine.driver import Driver
from alzray.engine.job_store import Sender
from alzray.engine.node_check import NodeCheck
from alzray.engine.ray_internals import drop_runtime_environment_of_trials
from alzray.engine.trial import trial

POLL_SECONDS = 1
TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with it, an interrupted run looks like a finished one
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # a sweep resumes from its fits, never from Tune's snapshots
    "RAY_AIR_NEW_OUTPUT": "0",
}


def run_jobs(driver: Driver, capacity: Capacity, node_check: NodeCheck | None, *, with_trainers: bool) -> None:
    """Runs each of the driver's jobs as a trial. A private Ray has no `node_check`."""
    os.environ.update(TUNE_ENVIRONMENT, TUNE_MAX_PENDING_TRIALS_PG=str(capacity.slots + 1))
    dispatch = Dispatch(driver, capacity, Sender())
    storage = driver.run.tune_storage
    with ExitStack() as stack:
        stack.callback(dispatch.sender.stored.clear)
        if not node_check:
            drop_runtime_environment_of_trials(stack)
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
            trial_name_creator=lambda one: one.config["name"],
            trial_dirname_creator=lambda one: f"{re.sub(r'[^A-Za-z0-9]+', '_', str(one))[:60]}_{one.trial_id}",
            storage_path=storage.root,
            storage_filesystem=storage.filesystem,
            verbose=0,
        )


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    resources = {"CPU": config["cpus"], "GPU": config["gpus"]}
    if config["workers"] > 1:
        # A trial that drives a trainer holds no CPU, or trials and their workers would wait for each other.
        resources = {f"node:{ray.util.get_node_ip_address()}": 0.001}
    elif config["new_process"]:
        # Tune reuses a process only for an equal request, and these few bytes make it unlike any other.
        resources["memory"] = config["job"]
    return tune.PlacementGroupFactory([resources])


class JobSearcher(tune.search.Searcher):
    def __init__(self, dispatch: Dispatch) -> None:
        super().__init__()
        self.dispatch = dispatch

    def suggest(self, trial_id: str) -> Any:
        config = self.dispatch.next_config()
        return config if self.dispatch.under_way else self.FINISHED

    def on_trial_complete(self, *_: Any, **info: Any) -> None:
        """Does nothing: `DispatchCallback` is told, with the cause."""

    def save_to_dir(self, *_: Any, **info: Any) -> None:
        """Does nothing: the run folder is the state."""


class DispatchCallback(tune.Callback):
    """Tune passes each argument by name."""

    def __init__(self, dispatch: Dispatch, node_check: NodeCheck | None) -> None:
        self.dispatch = dispatch
        self.node_check = node_check
        self.polled_at = 0.0

    def on_step_end(self, *_: Any, **info: Any) -> None:
        if time.monotonic() - self.polled_at >= POLL_SECONDS:
            self.polled_at = time.monotonic()
            if self.node_check:
                self.node_check.look()
            self.dispatch.poll()

    def on_trial_complete(self, *_: Any, **info: Any) -> None:
        self.dispatch.end(info["trial"].config["job"], None)

    def on_trial_error(self, *_: Any, **info: Any) -> None:
        failed = info["trial"]
        self.dispatch.end(failed.config["job"], str(failed.get_error() or "unknown"))
