"""The audit's measures for a time to an event."""

from dataclasses import replace

from pandas import Series
from pandas.api.types import is_numeric_dtype

from alzray.tasks.audit.classes import ClassScores
from alzray.tasks.audit.numbers import NumberScores
from alzray.tasks.audit.scores import AuditScore


class TimeScores(ClassScores):
    """`labels` say how follow-up ended. `targets` tells each ending from the rest, and has the `time`."""

    def column(self, name: str, values: Series) -> AuditScore:
        endings = {label: target for label, target in self.targets.items() if label != "time"}
        return ClassScores.column(replace(self, targets=endings), name, values)

    def leak(self, name: str, values: Series, score: AuditScore, in_cdr: bool) -> str:
        how = self.repeats_label(values)
        if how:
            return f"{name} {how} the time"
        return super().leak(name, values, score, in_cdr)

    def repeats_label(self, values: Series) -> str:
        times = NumberScores(self.scans, self.targets["time"], {})
        how = times.repeats_label(values)
        if how or not is_numeric_dtype(values):
            return how
        # An age at diagnosis or at the last contact is the time in another form.
        how = times.repeats_label(values - self.scans["age"])
        return how and f"minus the age {how}"
