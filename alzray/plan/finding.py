"""One result of the audit, which never sees the test subjects."""

from pydantic.dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    kind: str  # determines_label, cognitive, age, sex, site, missing or images
    column: str
    size: float
    notable: bool
    text: str
