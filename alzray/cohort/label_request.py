"""What a task needs a cohort's reader to find."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LabelRequest:
    """By default, each scan's diagnosis."""

    column: str = ""  # this number in its place, so that a scan needs no diagnosis
    follow_up: bool = False  # each subject's first scan alone, as it was known then, and what its later visits show
    confounds: tuple[str, ...] = ()  # columns to read although they may be no features
    # With `follow_up`: columns that say what happened later, in place of those visits. The last says how it ended.
    outcome: tuple[str, ...] = ()
