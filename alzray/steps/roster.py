"""Every variant of a sweep with its fits, and which of them this command is to train."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from alzray.errors import InputError, suggest
from alzray.plan.fits import BASELINE_LABELS, Fit, Plan
from alzray.plan.recipe import Recipe
from alzray.plan.sweep import BASELINES, Variant
from alzray.runs.records import UNTRAINABLE
from alzray.training.supplies import Supplies


@dataclass
class Entry:
    label: str
    kind: Literal["model", "baseline", "control", "candidate"]
    recipe: Recipe | None
    fits: list[Fit]
    wanted: bool = True
    note: str = ""
    selected: bool = False


@dataclass
class Roster:
    entries: dict[str, Entry] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def fits(self, *, baselines: bool) -> list[Fit]:
        """The wanted ones. A model that several variants name is there once."""
        entries = (e for e in self.entries.values() if e.wanted and (e.kind == "baseline") == baselines)
        unique: dict[str, Fit] = {}
        for entry in entries:
            for fit in entry.fits:
                unique.setdefault(fit.key, fit)
        return list(unique.values())


def make_roster(plan: Plan, supplies: Supplies, only: Sequence[str] = ()) -> Roster:
    sweep, roster = plan.sweep, Roster()
    for name in only:
        if name not in (known := [*sweep.variants, *BASELINES]):
            raise InputError(f"--only: {sweep.path} has no variant {name!r}. {suggest(name, known)}")
    skipped = []
    for name, variant in sweep.variants.items():
        kind: Literal["model", "control"] = "control" if variant.recipe.is_control else "model"
        entry = Entry(variant.label, kind, variant.recipe, [], not only or name in only, variant.note)
        roster.entries[name] = entry
        if not plan.can_train(variant.recipe):
            skipped += [name] * entry.wanted
            entry.wanted, entry.note = False, UNTRAINABLE
        elif not (sweep.study.search and sweep.study.search.variant == name):
            entry.fits = _fits(plan, supplies, variant, entry.wanted)
    if skipped:
        roster.notes.append(f"Skipped, since the cohort lacks the clinical features they need: {', '.join(skipped)}.")
        if only or not any(entry.wanted for entry in roster.entries.values()):
            raise InputError(
                f"{sweep.path}: {roster.notes[-1]} Train a variant with `model.fusion: none`, or add a table."
            )
    for name, fits in plan.baselines().items():
        roster.entries[name] = Entry(BASELINE_LABELS[name], "baseline", None, fits)
    return roster


@contextmanager
def blaming(plan: Plan, variant: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(plan.sweep.path)):
            raise
        raise InputError(f"{plan.sweep.path}, variant {variant!r}: {error}") from None


def _fits(plan: Plan, supplies: Supplies, variant: Variant, wanted: bool) -> list[Fit]:
    try:
        with blaming(plan, variant.name):
            borrowed = supplies.borrowed(variant.recipe, download=wanted)
    except InputError:
        if wanted:
            raise
        return []  # left out by --only, so weights that it lacks must not stop the others
    return plan.fits(variant.name, variant.recipe, dict(borrowed.fingerprints))
