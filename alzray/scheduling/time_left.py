"""Estimates how long a sweep will still train, and words that no finer than it is known."""

from datetime import datetime

MINUTE = 60
HOUR = 3600
DAY = 86400


def seconds_left(seconds_so_far: float, ended: int, running: int, waiting: int) -> float | None:
    """Scales the time so far by the fits left over the fits done. A running fit counts as half done.

    Returns None until as many fits have ended as are running, since the first to end are the shortest.
    """
    if not ended or ended < running:
        return None
    return seconds_so_far * (waiting + running / 2) / (ended + running / 2)


def rough_duration(seconds: float) -> str:
    if seconds < 0.75 * MINUTE:
        return "under a minute"
    if seconds < 1.5 * HOUR:
        return f"{seconds / MINUTE:.0f} min"
    if seconds < 10 * HOUR:
        return f"{seconds / HOUR:.1f} hours"
    if seconds < 2 * DAY:
        return f"{seconds / HOUR:.0f} hours"
    return f"{seconds / DAY:.1f} days"


def clock_time(unix_time: float) -> str:
    """Words a time in this machine's time zone, with the day unless it is today."""
    moment = datetime.fromtimestamp(unix_time + MINUTE / 2)
    if moment.date() == datetime.now().date():
        return f"{moment:%H:%M}"
    return f"{moment:%a %d %b %H:%M}"
