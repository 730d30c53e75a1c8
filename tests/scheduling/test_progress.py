"""The forecast and `status.json`, with a real scheduler and simulated workers on a simulated clock."""

import heapq
import re
import time
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from plans import plan_of
from sweep_fixtures import wait_for

from alzray.plan.variants import plan_variants
from alzray.runs.folder import RunFolder
from alzray.runs.records import Done, Epoch
from alzray.scheduling.events import FitFinished, FitPaused
from alzray.scheduling.forecast.wording import rough_duration
from alzray.scheduling.progress import ProgressDisplay
from alzray.scheduling.scheduler import Scheduler
from alzray.scheduling.search import SearchRule
from alzray.scheduling.status_file import StatusFile
from alzray.terminal import make_console
from alzray.training.events import FitEvent
from alzray.training.refit import refit_epochs

FLOPS = {"resnet50": 8e9, "resnet18": 3.6e9, "plain_cnn": 3e8, "none": 2e4}
SIZES = SimpleNamespace(try_out=lambda recipe: int(FLOPS[recipe.model.backbone]), epoch_samples=lambda recipe: 1000)
FIVE_FOLDS = {"folds": 5, "test": "open"}


def no_fingerprints(recipe, download):
    return {}


class Simulation:
    """A fit's best epoch is drawn from `best_between`. `cold_start` delays each worker's first."""

    def __init__(self, folder, monkeypatch, best_between=(3, 9), only=(), **sections):
        self.now = 0.0
        clock = SimpleNamespace(monotonic=lambda: self.now, time=time.time)
        monkeypatch.setattr("alzray.scheduling.progress.time", clock)
        monkeypatch.setattr("alzray.scheduling.progress.STATUS_SECONDS", 5)
        monkeypatch.setattr(ProgressDisplay, "_plot", lambda *arguments: None)
        self.random = np.random.default_rng(0)
        self.best_between = best_between
        self.best = {}
        self.epochs = {}
        plan = plan_of(**sections)
        variants, _ = plan_variants(plan, no_fingerprints, only)
        settings = plan.sweep.settings.search
        self.scheduler = Scheduler(
            variants, search=settings and SearchRule(settings, plan, variants, no_fingerprints, self)
        )
        self.scheduler.start(lambda fit: SIZES.try_out(fit.recipe))
        self.run = RunFolder.at(folder)
        self.status = StatusFile(self.run, self.scheduler)
        self.progress = ProgressDisplay(self.scheduler, self.status, make_console(), folder, SIZES)

    def has(self, fit, epochs):
        return fit.key in self.scheduler.done or self.epochs.get(fit.key, 0) >= epochs

    def score(self, fits, epochs):
        return -abs(np.log(fits[0].recipe.training.lr / 1e-3))

    def ran_past(self, fit, epochs):
        return False

    def errors(self, seconds_per_epoch, workers=2, cold_start=0):
        """Each forecast over the time that was really left, and the share of the time that had a forecast."""
        turns = count()
        waiting = [(0.0, next(turns), self._worker(seconds_per_epoch, cold_start)) for _ in range(workers)]
        said = {}
        while self.scheduler.open:
            self.now, _, worker = heapq.heappop(waiting)
            heapq.heappush(waiting, (self.now + next(worker), next(turns), worker))
            if self.progress.status_written_at == self.now and self.now:
                said[self.now] = self.run.status().seconds_left
        end = self.now
        ratios = [left / (end - at) for at, left in said.items() if left and end - at > 0.1 * end]
        spans = np.diff([*said, end])
        return np.array(ratios), spans[[left is not None for left in said.values()]].sum() / end

    def _worker(self, seconds_per_epoch, cold_start):
        while True:
            yield 1
            if job := self.scheduler.next_job():
                (fit,) = job.fits
                yield from self._train(fit, job.pause_after.get(fit.key), seconds_per_epoch(fit.recipe), cold_start)
                cold_start = 0

    def _train(self, fit, pause_after, pace, cold_start):
        training = fit.recipe.training
        if fit.after:
            best = length = refit_epochs([self.best[key] for key in fit.after])
        else:
            best = self.best.setdefault(fit.key, min(training.epochs, int(self.random.integers(*self.best_between))))
            length = min(training.epochs, best + (training.patience or training.epochs))
        self.progress.on_fit_events([FitEvent(fit.key)])
        yield cold_start + 1
        for epoch in range(self.epochs.get(fit.key, 0) + 1, min(length, pause_after or length) + 1):
            yield pace * self.random.uniform(0.9, 1.1)
            self.epochs[fit.key] = epoch
            if not fit.recipe.model.estimator:
                record = Epoch(epoch=epoch, train_loss=1, train_accuracy=0)
                self.progress.on_fit_events([FitEvent(fit.key, epoch=record)])
        event = FitPaused(fit.key)
        if self.epochs[fit.key] == length:
            event = FitFinished(fit.key)
            done = Done(split=fit.split.kind, configuration="", epochs=length, best_epoch=best)
            (self.run.fit(fit.key).store / "done.json").write(done.model_dump_json())
        self.progress.on_fit_events([FitEvent(fit.key, ended=True)])
        self.scheduler.handle([event])
        self.progress.on_scheduler_event(event)


def rates(*values):
    return {f"lr{index}": {"training.lr": value} for index, value in enumerate(values)}


CASES = {
    "a slow start": (
        {"variants": rates(0.1, 0.2, 0.3), "training": {"epochs": 3}},
        {"seconds_per_epoch": lambda recipe: 5, "cold_start": 90},
    ),
    "cheap and dear fits": (
        {"variants": {name: {"model.backbone": name} for name in FLOPS}, "training": {"epochs": 6}},
        {"seconds_per_epoch": lambda recipe: 0.5 + FLOPS[recipe.model.backbone] / 4e8},
    ),
    "slow estimators": (
        {
            "model": {"backbone": "none", "estimator": "svm"},
            "variants": {f"c{c}": {"model.options": {"C": c}} for c in (1, 2, 3)},
        },
        {"seconds_per_epoch": lambda recipe: 100},
    ),
    "early stopping and refits": (
        {"variants": rates(0.1, 0.2, 0.3), "training": {"epochs": 200, "patience": 10}},
        {"seconds_per_epoch": lambda recipe: 3},
    ),
    "a search's rungs": (
        {
            "training": {"epochs": 27, "patience": None},
            "search": {
                "variant": "model",
                "method": "grid",
                "asha": {"grace": 1, "reduction": 3},
                "space": {"training.lr": [1e-3, *np.geomspace(1e-5, 1e-4, 8).tolist()]},
            },
        },
        {"seconds_per_epoch": lambda recipe: 6},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_forecast_is_near_the_truth_for_most_of_a_sweep_and_never_wild(tmp_path, monkeypatch, case):
    sections, machine = CASES[case]
    ratios, share = Simulation(tmp_path, monkeypatch, evaluation=FIVE_FOLDS, **sections).errors(**machine)
    assert share > 0.5
    assert np.median(abs(ratios - 1)) < 0.2
    assert ratios.min() > 0.5 and ratios.max() < 2


def test_there_is_no_forecast_until_some_fits_have_shown_when_they_stop(tmp_path, monkeypatch, capsys):
    sweep = Simulation(tmp_path, monkeypatch, training={"epochs": 200, "patience": 5}, evaluation=FIVE_FOLDS)
    sweep.errors(lambda recipe: 10, workers=1)
    lines = capsys.readouterr().out.splitlines()
    early = [line for line in lines if re.match("[012]/6", line)]
    assert len(early) > 3 and not any("ends" in line for line in early)
    assert re.fullmatch(r"3/6 fits done, 1 running, 0 failed; ends about .*\d\d:\d\d, in \d min", lines[len(early) + 1])


def test_a_fit_without_a_step_for_ten_minutes_is_shown_as_stalled_and_ends_the_forecast(tmp_path, monkeypatch, capsys):
    sweep = Simulation(tmp_path, monkeypatch, training={"epochs": 9, "patience": None}, evaluation={"test": "sealed"})
    hanging, slow = (sweep.scheduler.next_job().fits[0].key for _ in range(2))

    def status_after(seconds, *events):
        sweep.now += seconds
        sweep.progress.on_fit_events(events)
        return sweep.run.status()

    status_after(5, FitEvent(hanging), FitEvent(slow))
    for epoch in (1, 2):
        status = status_after(5, FitEvent(hanging, epoch=Epoch(epoch=epoch, train_loss=1, train_accuracy=0)))
    assert status.seconds_left
    assert not status_after(590, FitEvent(slow, stepped=True)).stalled
    status = status_after(20)
    assert status.stalled == (hanging,) and status.seconds_left is None
    assert f"Stalled: {sweep.scheduler.fits[hanging].name} has made no step" in capsys.readouterr().out
    assert not status_after(5, FitEvent(hanging, stepped=True)).stalled


def test_the_status_stays_fresh_before_training_and_ends_with_the_command(tmp_path, monkeypatch):
    monkeypatch.setattr("alzray.scheduling.status_file.BEAT_SECONDS", 0.01)
    sweep = Simulation(tmp_path, monkeypatch, variants=rates(0.1, 0.2), only=["lr1"])
    with pytest.raises(KeyboardInterrupt), sweep.status:
        first = sweep.run.status()
        assert (first.stage, first.left_out) == ("starting", ("lr0",))
        wait_for(lambda: sweep.run.status().updated > first.updated)
        with sweep.progress:  # as the estimators in the driver, before Ray starts
            pass
        assert (sweep.run.status().stage, sweep.run.status().ended) == ("starting", False)
        raise KeyboardInterrupt
    assert (sweep.run.status().ended, sweep.run.status().outcome) == (True, "interrupted")


def test_a_duration_is_no_finer_than_the_forecast():
    words = ["under a minute", "1 min", "21 min", "2.5 hours", "20 hours", "3.0 days"]
    assert [rough_duration(seconds) for seconds in (20, 50, 1271, 9000, 72_300, 260_000)] == words
