"""Between the driver and Tune: sends each job, passes its events on, and keeps bad GPUs out of use."""

from typing import Any

from alzray.engine.capacity import Capacity
from alzray.engine.driver import Driver
from alzray.engine.health import SET_ASIDE_SECONDS, GpuFault, Health, MemoryUse, WorkerExit
from alzray.engine.job_store import Sender
from alzray.scheduling.events import Crash, Job


class Dispatch:
    def __init__(self, driver: Driver, capacity: Capacity, sender: Sender) -> None:
        self.driver = driver
        self.capacity = capacity
        self.sender = sender
        self.health = Health(capacity.slots)
        self.under_way: dict[int, Job] = {}
        self.trainer_crashes: dict[int, Crash] = {}  # known before the trainer has ended
        self.gpus_to_find: list[GpuFault] = []
        self.warned_of: set[str] = set()
        self.finished = False
        self.sent = 0

    def next_config(self) -> dict[str, Any] | None:
        """Gives a trial's config, which holds no patient data. None while there is nothing to start."""
        # One more than can run is prepared, so that a worker never waits for the driver.
        if sum(job.workers for job in self.under_way.values()) > self.health.usable_slots:
            return None
        if self.gpus_to_find:
            fault = self.gpus_to_find.pop(0)
            return self._send(Job(f"Look for {fault.gpu}", ()), []) | {"bad_gpu": fault.gpu, "bad_because": fault.cause}
        for job, inputs in iter(self.driver.next_job, None):
            crash = self.health.judge_width(job)
            if not crash:
                return self._send(job, inputs)
            self.driver.on_job_end(job, crash)
        if not self.under_way:
            self.finished = True
            for number in self.health.set_aside:
                self.sender.drop(number)
        return None

    def poll(self) -> None:
        """Takes the workers' messages."""
        events = []
        faults = []
        for message in self.sender.collect():
            match message:
                case MemoryUse():
                    if message.job in self.under_way:
                        self.health.memory[message.job] = message
                case WorkerExit():
                    self.health.exits[message.job] = message
                case GpuFault():
                    faults.append(message)
                case _:
                    events.append(message)
        self.driver.on_fit_events(events)
        for fault in faults:
            self._on_gpu_fault(fault)

    def end(self, number: int, error: str | None) -> None:
        """Takes note that a trial has ended, with Tune's `error` or without one."""
        self.poll()
        self.sender.drop(number)
        self.health.set_aside.pop(number, None)
        crash = self.health.judge_death(number, error)
        if number in self.under_way:
            self.driver.on_job_end(self.under_way.pop(number), self.trainer_crashes.pop(number, crash))

    def _send(self, job: Job, inputs: object) -> dict[str, Any]:
        self.sent += 1
        self.under_way[self.sent] = job
        self.sender.send(self.sent, inputs)
        return {
            "job": self.sent,
            "name": job.name,
            "workers": job.workers,
            "cpus": self.capacity.cpus,
            "gpus": self.capacity.gpus,
            "new_process": job.new_process,
        }

    def _on_gpu_fault(self, fault: GpuFault) -> None:
        job = self.under_way.get(fault.job)
        if job is None or fault.job in self.trainer_crashes:
            return
        crash = self.health.judge_gpu_fault(fault, job)
        if not crash.counts and fault.gpu not in self.warned_of:
            self.warned_of.add(fault.gpu)
            self.driver.console.print(
                f"{fault}. Its fits go to other GPUs, and it is tried again every {SET_ASIDE_SECONDS // 60} minutes.",
                style="yellow",
            )
        if job.workers > 1:
            # A trainer lets all its GPUs go. Empty jobs take them, and the one that gets the bad GPU keeps it.
            self.trainer_crashes[fault.job] = crash
            if not crash.counts:
                self.gpus_to_find += [fault] * job.workers
            return
        if crash.counts:
            self.sender.drop(fault.job)
        else:
            self.health.memory.pop(fault.job, None)
            self.health.set_aside[fault.job] = fault
        self.driver.on_job_end(self.under_way.pop(fault.job), crash)
