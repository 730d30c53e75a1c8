"""Words how long a sweep will still train, no finer than that is known."""

from datetime import datetime

MINUTE = 60
HOUR = 3600
DAY = 86400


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
