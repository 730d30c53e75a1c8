"""A sweep's progress, for the terminal, the dashboard and TensorBoard. It only observes the scheduler."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from alzray.plan.fits import Fit
from alzray.runs.records import Epoch
from alzray.scheduling.events import FitFinished, FitPaused, SchedulerEvent
from alzray.scheduling.forecast.time_left import FitSizes, Forecast
from alzray.scheduling.forecast.wording import clock_time, rough_duration
from alzray.scheduling.scheduler import Scheduler
from alzray.scheduling.status_file import StatusFile
from alzray.training.events import FitEvent

STATUS_SECONDS = 2
STALLED_SECONDS = 600
LINE_SECONDS = 30  # between lines, where the output is a file and not a terminal


class ProgressDisplay:
    def __init__(
        self, scheduler: Scheduler, status: StatusFile, console: Console, tensorboard: Path, sizes: FitSizes
    ) -> None:
        self.scheduler = scheduler
        self.status = status
        self.console = console
        self.tensorboard = tensorboard
        self.forecast = Forecast(sizes, status.run)
        self.done = len(scheduler.done & scheduler.fits.keys())  # each rung that a fit reaches counts too
        self.last_seen: dict[str, float] = {}  # of each running fit
        self.stalled: list[str] = []
        self.seeds = scheduler.seeds.count if scheduler.seeds else 0
        self.remarked: set[str] = set()
        self.writers: dict[str, Any] = {}
        self.line_printed_at = 0.0
        self.status_written_at = 0.0
        columns = (BarColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
        self.bar = Progress(
            *columns, console=console, disable=not console.is_terminal, redirect_stdout=False, redirect_stderr=False
        )
        self.task = self.bar.add_task("starting", total=None)

    def __enter__(self) -> Self:
        if self.console.is_terminal:
            self.bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.last_seen.clear()
        self.show(ended=True)
        if self.console.is_terminal:
            self.bar.stop()
        for writer in self.writers.values():
            writer.close()

    def on_fit_events(self, events: Sequence[FitEvent]) -> None:
        for event in events:
            if event.key in self.scheduler.running:
                self._on_fit_event(event)
        self.show()

    def on_scheduler_event(self, event: SchedulerEvent) -> None:
        """After the scheduler has handled it."""
        key = event.key
        self.last_seen.pop(key, None)
        self.forecast.stopped(self.scheduler.fits[key], time.monotonic(), as_planned=False)
        if isinstance(event, FitFinished):
            self.forecast.finished(self.scheduler.fits[key])
        if failure := self.scheduler.failures.get(key):
            self.console.print(f"Failed: {self.scheduler.fits[key].name}: {failure.cause}", style="red")
        elif isinstance(event, FitFinished | FitPaused):
            self.done += 1
        else:
            return  # it will start again
        if writer := self.writers.pop(key, None):
            writer.close()

    def show(self, ended: bool = False) -> None:
        if (rule := self.scheduler.seeds) and rule.count > self.seeds:
            self.seeds = rule.count
            self.console.print(f"Going on to {rule.count} seeds, since the luck of training still widens an interval.")
        now = time.monotonic()
        if now - self.status_written_at < STATUS_SECONDS and not ended:
            return
        self.status_written_at = now
        failed = len(self.scheduler.failures)
        to_come = self.scheduler.fits_to_come()
        total = self.done + failed + len(self.scheduler.open) + round(sum(group.count for group in to_come))
        self._find_stalled(now)
        left = None
        if not ended and not self.stalled:
            left = self.forecast.seconds_left(now, self.scheduler.open.values(), self.scheduler.done, to_come)
        text = f"{self.done}/{total} fits done, {len(self.last_seen)} running, {failed} failed"
        if self.stalled:
            text += f", {len(self.stalled)} stalled"
        if left:
            may_go_on = rule and rule.state == "undecided"
            text += f"; {f'these {self.seeds} seeds end' if may_go_on else 'ends'} "
            text += f"about {clock_time(time.time() + left)}, in {rough_duration(left)}"
        self.bar.update(self.task, description=text, completed=self.done + failed, total=total)
        if not self.console.is_terminal and (now - self.line_printed_at >= LINE_SECONDS or ended):
            self.line_printed_at = now
            self.console.print(text)
        stage = "training"
        if ended:  # the estimators in this process may have left fits for Ray
            stage = "starting" if self.scheduler.open else "reporting"
        self.status.update(
            stage=stage,
            done=self.done,
            running=tuple(self.last_seen),
            stalled=tuple(self.stalled),
            failed=failed,
            failed_keys=tuple(self.scheduler.failures),
            total=total,
            seconds_left=left,
        )

    def _on_fit_event(self, event: FitEvent) -> None:
        key = event.key
        fit = self.scheduler.fits[key]
        now = time.monotonic()
        if event.postponed or event.ended:
            self.last_seen.pop(key, None)
            self.forecast.stopped(fit, now, as_planned=event.ended and not event.failure)
        else:
            self.last_seen[key] = now
            self.forecast.started(fit, now)
        if event.epoch:
            self.forecast.had_epoch(fit, event.epoch.epoch, now)
            with suppress(OSError):
                self._plot(fit, event.epoch)
        if event.remark and fit.variant not in self.remarked:
            self.remarked.add(fit.variant)
            self.console.print(f"{fit.variant} {event.remark}")

    def _find_stalled(self, now: float) -> None:
        stalled = [key for key, seen in self.last_seen.items() if now - seen >= STALLED_SECONDS]
        for key in stalled:
            if key not in self.stalled:
                self.console.print(
                    f"Stalled: {self.scheduler.fits[key].name} has made no step for {STALLED_SECONDS // 60} minutes. "
                    "If it hangs, press Ctrl-C; the same command resumes.",
                    style="red",
                )
        self.stalled = stalled

    def _plot(self, fit: Fit, epoch: Epoch) -> None:
        from tensorboardX import SummaryWriter

        if fit.key not in self.writers:
            name = re.sub(r"[^\w#-]+", "_", fit.name.replace(", ", "-").replace(" ", ""))[:100]
            self.writers[fit.key] = SummaryWriter(str(self.tensorboard / f"{name}-{fit.key[:6]}"), flush_secs=10)
        for name, value in epoch.model_dump(exclude={"epoch"}, exclude_none=True).items():
            self.writers[fit.key].add_scalar(name.replace("_", "/"), value, epoch.epoch)
