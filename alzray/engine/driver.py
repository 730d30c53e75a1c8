"""Between the scheduler and the workers: jobs get their inputs, and what comes back becomes events. It needs no Ray."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from alzray.digest import digest
from alzray.engine.baselines import fit_baselines
from alzray.plan.fits import Fit
from alzray.runs.records import Failure
from alzray.scheduling.events import (
    Crash,
    FitCrashed,
    FitFailed,
    FitFinished,
    FitInterrupted,
    FitPaused,
    Job,
    SchedulerEvent,
)
from alzray.scheduling.interrupts import Interrupts
from alzray.scheduling.progress import ProgressDisplay
from alzray.scheduling.recorder import Recorder
from alzray.scheduling.scheduler import Scheduler
from alzray.training.events import FitEvent
from alzray.training.faults import failure_of
from alzray.training.fit_inputs import FitInputs
from alzray.training.input_builder import InputBuilder

COMPILE_PAYS_SAMPLES = 1_000_000  # per GPU and shape: about 40 s of compiling, for a third off each step
NO_RESULT = Failure(cause="its worker left no result. Can the workers write to --out?")


class Driver:
    def __init__(
        self,
        scheduler: Scheduler,
        builder: InputBuilder,
        recorder: Recorder,
        progress: ProgressDisplay,
        interrupts: Interrupts,
        gpus: int,
    ) -> None:
        self.scheduler = scheduler
        self.builder = builder
        self.recorder = recorder
        self.progress = progress
        self.interrupts = interrupts
        self.gpus = gpus
        self.run = builder.run
        self._reported_failures: dict[str, Failure] = {}
        self._best_epochs: dict[str, int] = {}
        self._samples_by_shape = Counter[str]()
        for fit in scheduler.first_fits:
            self._samples_by_shape[_shape(fit)] += builder.expected_samples(fit)

    def next_job(self) -> tuple[Job, list[FitInputs]] | None:
        """None while nothing is ready. Once no job is under way either, the sweep is over."""
        while not self.interrupts.pausing_since:
            job = self._ask_scheduler() or self.scheduler.head_start(self._best_epoch)
            self.recorder.update()
            if job is None:
                break
            fits = []
            inputs = []
            for fit in job.fits:
                try:
                    # A search's candidate needs its score at each rung, which a finished fit may lack.
                    if fit.key not in job.pause_after and self.recorder.take_from_neighbours(fit):
                        self._tell_scheduler([FitFinished(fit.key)])
                        continue
                    self.run.fit(fit.key).forget_attempt()
                    inputs.append(self.builder.build(fit, job.pause_after.get(fit.key), self._compiles(fit)))
                    fits.append(fit)
                except Exception as error:
                    self._tell_scheduler([FitFailed(fit.key, failure_of(error))])
            if inputs:
                return replace(job, fits=tuple(fits)), inputs
        return None

    def on_fit_events(self, events: Sequence[FitEvent]) -> None:
        """Called about once a second, with or without any."""
        self.progress.on_fit_events(events)
        for event in events:
            if event.failure:
                self._reported_failures.setdefault(event.key, event.failure)
            # A fit that paused or failed may be queued again, and that must wait until its whole job has ended.
            if event.ended and event.key in self.scheduler.running and self.run.fit(event.key).done():
                self._tell_scheduler([FitFinished(event.key)])
        self.interrupts.check(self.run)

    def on_job_end(self, job: Job, crash: Crash | None) -> None:
        """The engine tries nothing again by itself."""
        keys = [fit.key for fit in job.fits if fit.key in self.scheduler.running]
        self._tell_scheduler([self._outcome(key, job, crash) for key in keys])

    def warn(self, text: str) -> None:
        """Tell the user of trouble that the sweep goes on in spite of."""
        self.progress.console.print(text, style="yellow")

    def _ask_scheduler(self) -> Job | None:
        job = self.scheduler.next_job(self.gpus)
        if self.scheduler.seeds and self.scheduler.fits_left(baselines=True):  # a search has ended, and added a seed
            fit_baselines(self.scheduler, self.builder.plan, self.run)
            return job or self._ask_scheduler()
        return job

    def _outcome(self, key: str, job: Job, crash: Crash | None) -> SchedulerEvent:
        """The run folder, and not a worker's word, says whether a fit is done."""
        folder = self.run.fit(key)
        failure = self._reported_failures.pop(key, None)
        if folder.done():
            return FitFinished(key)
        if failure:
            return FitFailed(key, failure)
        if self.interrupts.pausing_since:
            return FitInterrupted(key)
        if crash:
            return FitCrashed(key, crash, shared=len(job.fits) > 1)
        if key in job.pause_after:
            return FitInterrupted(key) if self.scheduler.fits[key].after else FitPaused(key)
        return FitFailed(key, folder.failure() or NO_RESULT)

    def _tell_scheduler(self, events: Sequence[SchedulerEvent]) -> None:
        self.scheduler.handle(events)
        if self.scheduler.seeds:
            fit_baselines(self.scheduler, self.builder.plan, self.run)
        for event in events:
            if failure := self.scheduler.failures.get(event.key):
                with suppress(OSError):
                    self.run.fit(event.key).write_failure(failure)
            self.progress.on_scheduler_event(event)
        self.recorder.update()

    def _best_epoch(self, key: str) -> int:
        if key not in self._best_epochs:
            done = self.run.fit(key).done()
            self._best_epochs[key] = done.best_epoch if done else 1
        return self._best_epochs[key]

    def _compiles(self, fit: Fit) -> bool:
        return bool(self.gpus) and self._samples_by_shape[_shape(fit)] >= COMPILE_PAYS_SAMPLES * self.gpus


def _shape(fit: Fit) -> str:
    recipe = fit.recipe
    return digest(recipe.model, recipe.clinical, recipe.image, recipe.training.batch_size) if recipe else ""
