"""One result of the audit, which never sees the test subjects."""

from typing import Literal

from pydantic import BaseModel


class Finding(BaseModel, frozen=True):
    kind: Literal["determines_label", "cognitive", "age", "sex", "site", "missing", "images"]
    column: str
    size: float
    notable: bool
    text: str

    @classmethod
    def of(cls, kind: str, column: str, size: float, notable: bool, text: str) -> "Finding":
        return cls.model_validate(
            {"kind": kind, "column": column, "size": size, "notable": bool(notable), "text": text}
        )
