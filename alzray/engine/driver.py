"""Between the scheduler and the workers: jobs get their inputs, and what comes back becomes events. It needs no Ray."""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from threadpoolctl import threadpool_limits

from alzray.cohort.names import count
from alzray.digest import digest
from alzray.engine.backlog import Backlog
from alzray.engine.pool import Pool
from alzray.plan.fits import Fit
from alzray.runs.manifest import installed_versions
from alzray.runs.records import Failure
from alzray.scheduling.interrupts import Interrupts
from alzray.scheduling.progress import ProgressDisplay
from alzray.scheduling.recorder import Recorder
from alzray.scheduling.scheduler import Crash, Ended, Ending, Job, OpenFit
from alzray.training.baselines import fit_baseline
from alzray.training.events import FitEvent
from alzray.training.failures import failure_of
from alzray.training.fit_inputs import FitInputs
from alzray.training.input_builder import InputBuilder

COMPILE_PAYS_SAMPLES = 1_000_000  # per GPU and shape: about 40 s of compiling, for a third off each step
LOCAL_SECONDS = 2  # about what starting the pool costs. What is left after that is worth spreading
NO_RESULT = Failure(cause="its worker left no result. Can the workers write to --out?")


class Driver:
    """Starts the recorder's scheduler, and fits the baselines. Ray, or this process, then asks it for jobs."""

    def __init__(self, builder: InputBuilder, recorder: Recorder, progress: ProgressDisplay) -> None:
        self.builder = builder
        self.recorder = recorder
        self.scheduler = recorder.scheduler
        self.run = builder.run
        self.progress = progress
        self.console = progress.console
        self.interrupts = Interrupts(self.run)
        self.gpus = 0  # known once Ray has started
        self.backlog = Backlog(self)
        self._seeds = 0  # whose baselines are fitted
        self._reported_failures: dict[str, Failure] = {}
        self._take_from_neighbours()
        self.scheduler.start(builder.cost)
        if self.scheduler.open or self.scheduler.fits_left(baselines=True):
            recorder.add_versions(installed_versions())
        self._fit_baselines()
        recorder.update()

    def fit_table_estimators(self, pool: Pool) -> None:
        """Fits them without Ray, while nothing else is open: in this process, or in the pool if they take long."""
        if not all(map(_needs_no_ray, self.scheduler.open.values())):
            return
        from alzray.training.estimator_model import fit_estimator

        deadline = time.monotonic() + LOCAL_SECONDS
        ready = self.scheduler.ready  # a search or a further seed may add another kind of model
        under_way: dict[Future, Job] = {}
        shown = self.progress.shown(Path(self.run.tensorboard.root))
        with shown, threadpool_limits(1), self.interrupts.caught(), closing(pool), suppress(BrokenExecutor):
            while True:
                # One more than can run is prepared, so that a worker never waits for the driver.
                while len(under_way) <= pool.size and ready and _needs_no_ray(ready[0]) and (found := self.next_job()):
                    job, inputs = found
                    under_way[pool.submit(fit_estimator, *inputs)] = job
                if not under_way:
                    break
                self.on_fit_events([FitEvent(job.fits[0].key) for job in under_way.values()])
                for ended in wait(under_way, timeout=1, return_when=FIRST_COMPLETED).done:
                    self.on_fit_events(ended.result())
                    self.on_job_end(under_way.pop(ended), None)
                if time.monotonic() > deadline:
                    pool.start()
        # After a worker's crash Ray takes over, since it finds the fit that is to blame.
        self._tell_scheduler(dict.fromkeys(self.scheduler.running, Ended.INTERRUPTED))

    def next_job(self) -> tuple[Job, list[FitInputs]] | None:
        """Builds the next job's inputs. None while nothing is ready; with no job under way, that is the end."""
        while not self.interrupts.pausing_since:
            job = self.scheduler.next_job(self.gpus)
            if not job and self.backlog.jobs:
                return self.backlog.jobs.popleft(), []
            job = job or self.scheduler.head_start()
            self._follow_scheduler()
            if job is None:
                if self.scheduler.ready and not self.backlog.pending:  # the baselines have just called for another seed
                    continue
                break
            fits = []
            inputs = []
            for fit in job.fits:
                try:
                    # A search's candidate needs its score at each rung, which a finished fit may lack.
                    if fit.key not in job.pause_after and self.recorder.take_from_neighbours(fit):
                        self._tell_scheduler({fit.key: Ended.FINISHED})
                        continue
                    self.run.fit(fit.key).forget_attempt()
                    inputs.append(self.builder.build(fit, job.pause_after.get(fit.key), self._compiles(fit)))
                    fits.append(fit)
                except Exception as error:
                    self._tell_scheduler({fit.key: failure_of(error)})
            if inputs:
                return replace(job, fits=tuple(fits)), inputs
        return None

    def on_fit_events(self, events: Sequence[FitEvent]) -> None:
        """Takes what the workers have reported. Call it about once a second, with or without any."""
        self.progress.on_fit_events(events)
        for event in events:
            if event.failure:
                self._reported_failures.setdefault(event.key, event.failure)
            # A fit that paused or failed may be queued again, and that must wait until its whole job has ended.
            if event.ended and event.key in self.scheduler.running and self.run.fit(event.key).done():
                self._tell_scheduler({event.key: Ended.FINISHED})
        self.interrupts.check()

    def on_job_end(self, job: Job, crash: Crash | None) -> None:
        """Tells the scheduler how each fit ended. The engine tries nothing again by itself."""
        if job.step:
            self.backlog.on_job_end(job, job.step, crash)
        running = [fit for fit in job.fits if fit.key in self.scheduler.running]
        self._tell_scheduler({fit.key: self._ending(fit, job, crash) for fit in running})

    def _take_from_neighbours(self) -> None:
        taken = 0
        for _ in range(2):  # the inner fits, and then the folds that those choose
            keys = [fit.key for fit in self.scheduler.fits_left() if self.recorder.take_from_neighbours(fit)]
            self.scheduler.count_as_done(keys)
            taken += len(keys)
        if taken:
            self.console.print(f"Took {count(taken, 'finished fit')} from the run folders beside this one.")

    def _fit_baselines(self) -> None:
        """Fits those that are left. Their scores may call for another seed, which needs them again."""
        while fits := self.scheduler.fits_left(baselines=True):
            with threadpool_limits(1):  # on tables this small, further threads only spin on the workers' cores
                for fit in fits:
                    fit_baseline(fit, self.builder.plan, self.run.fit(fit.key))
            self.scheduler.count_as_done(fit.key for fit in fits)

    def _follow_scheduler(self) -> None:
        """Does what its rules may have called for: the baselines of a further seed, and a new record."""
        rule = self.scheduler.seeds
        if rule and rule.count > self._seeds:
            self._seeds = rule.count
            self._fit_baselines()
        self.recorder.update()

    def _ending(self, fit: Fit, job: Job, crash: Crash | None) -> Ending:
        """Judges how a fit ended. The run folder, and not a worker's word, says whether a fit is done."""
        folder = self.run.fit(fit.key)
        failure = self._reported_failures.pop(fit.key, None)
        if folder.done():
            return Ended.FINISHED
        if failure:
            return failure
        if self.interrupts.pausing_since:
            return Ended.INTERRUPTED
        if crash:
            return crash
        if fit.key in job.pause_after:
            return Ended.PAUSED if self.scheduler.search and not fit.after else Ended.INTERRUPTED
        return folder.failure() or NO_RESULT

    def _tell_scheduler(self, endings: dict[str, Ending]) -> None:
        self.scheduler.handle(endings)
        for key, ending in endings.items():
            if key in self.scheduler.failures:
                with suppress(OSError):
                    self.run.fit(key).write_failure(self.scheduler.failures[key])
            self.progress.on_ending(key, ending)
        self._follow_scheduler()

    def _compiles(self, fit: Fit) -> bool:
        return bool(self.gpus) and self._samples_by_shape[_shape(fit)] >= COMPILE_PAYS_SAMPLES * self.gpus

    @cached_property
    def _samples_by_shape(self) -> Counter[str]:
        samples = Counter[str]()
        for fit in self.scheduler.first_fits():
            samples[_shape(fit)] += self.builder.expected_samples(fit)
        return samples


def _needs_no_ray(one: OpenFit) -> bool:
    return bool(one.fit.recipe and one.fit.recipe.is_table_estimator)


def _shape(fit: Fit) -> str:
    recipe = fit.recipe
    assert recipe, "baselines are part of no job"
    return digest(recipe.model, recipe.clinical, recipe.image, recipe.images, recipe.training.batch_size)
