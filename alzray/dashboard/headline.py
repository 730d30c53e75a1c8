"""How the sweep stands, in a word and a sentence."""

from dataclasses import dataclass
from typing import Literal

from alzray.dashboard.states import Snapshot
from alzray.report.prose import count
from alzray.runs.records import Status
from alzray.scheduling.forecast.wording import clock_time, rough_duration

MOST_NAMES = 3


@dataclass(frozen=True)
class Headline:
    tone: Literal["live", "finished", "trouble", "idle"]
    title: str
    detail: str = ""
    ends_at: float | None = None  # Unix time, which the browser shows in its own time zone
    is_whole: bool = False  # the command went to its end, so a report in the folder is its own

    @property
    def clock(self) -> str:
        return clock_time(self.ends_at) if self.ends_at else ""


INTERRUPTED = Headline("idle", "Interrupted", "The same command resumes it.")


def headline(snapshot: Snapshot) -> Headline:
    if live := snapshot.live_status:
        return _while_live(snapshot, live)
    status = snapshot.status
    counts = snapshot.counts
    if status and status.outcome == "error":
        return Headline("trouble", "Ended with an error", "The terminal has its message.")
    if status and status.outcome == "interrupted":
        return INTERRUPTED
    # Under --only, the seeds are not decided for the variants that were left out.
    may_add_seeds = snapshot.manifest.auto_seeds == "undecided" and not snapshot.left_out
    if counts["done"] + counts["stopped"] == counts.total() and not snapshot.is_searching and not may_add_seeds:
        return Headline("finished", "Finished", is_whole=not status or status.ended)
    if not status:
        return Headline("idle", "Not training", "Run the sweep to train the fits that are left.")
    if not status.ended:
        silence = rough_duration(snapshot.silence)
        return Headline("trouble", f"Silent for {silence}", "It was probably killed. The same command resumes it.")
    if counts["failed"] and (status.outcome or not counts["waiting"]):
        title = f"Ended with {count(counts['failed'], 'failed fit')}"
        return Headline("trouble", title, "The same command tries again.", is_whole=True)
    if status.outcome:
        return Headline("finished", "Finished", is_whole=True)
    return INTERRUPTED


def _while_live(snapshot: Snapshot, status: Status) -> Headline:
    if status.stage == "starting":
        return Headline("live", "Starting", "The workers and the inputs are being made ready.")
    if status.stage == "reporting":
        return Headline("live", "Writing the report", "Training has ended.")
    if status.stalled:
        names = snapshot.fit_names(status.stalled)
        more = f"; and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
        return Headline("trouble", "Stalled", f"No step for ten minutes: {'; '.join(names[:MOST_NAMES])}{more}.")
    if not status.seconds_left:
        return Headline("live", "Running", "The fits so far do not tell when it will end.")
    title = "Running, ends about"
    detail = f"That is in {rough_duration(status.seconds_left)}."
    if snapshot.manifest.auto_seeds == "undecided":
        title = f"Running, these {len(snapshot.manifest.evaluation.seeds)} seeds end about"
        detail += " More seeds may follow."
    return Headline("live", title, detail, ends_at=status.updated + status.seconds_left)
