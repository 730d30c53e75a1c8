"""Says how the sweep stands, as a code. `templates/headlines.html` has the words for each."""

from alzray.dashboard.states import Snapshot


def headline(snapshot: Snapshot) -> str:
    status = snapshot.status
    counts = snapshot.counts
    if snapshot.live:
        if snapshot.live.stage != "training":
            return snapshot.live.stage
        return "stalled" if snapshot.live.stalled else "running"
    if status and status.outcome in ("error", "interrupted"):
        return status.outcome
    # Under --only, the seeds are not decided for the variants that were left out.
    may_add_seeds = snapshot.manifest.auto_seeds == "undecided" and not snapshot.left_out
    if counts["done"] + counts["stopped"] == counts.total() and not snapshot.is_searching and not may_add_seeds:
        return "finished"
    if not status:
        return "not_training"
    if not status.ended:
        return "silent"
    if counts["failed"] and (status.outcome or not counts["waiting"]):
        return "failed"
    return "finished" if status.outcome else "interrupted"


def wrote_its_report(snapshot: Snapshot) -> bool:
    """Whether the last command went to its end, so that a report in the folder is its own."""
    return headline(snapshot) in ("finished", "failed") and (not snapshot.status or snapshot.status.ended)
