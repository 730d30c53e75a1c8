"""External validation: the refitted models on a second cohort, with the first one's preprocessing."""

from dataclasses import dataclass

import pandas as pd

from alzray.clinical.table import TableTransform
from alzray.cohort.cohort import Cohort, Feature
from alzray.cohort.duplicates import shared_people
from alzray.errors import InputError
from alzray.plan.digest import digest
from alzray.plan.fits import AGE, Fit, Plan
from alzray.plan.task import Task
from alzray.runs.folder import RunFolder
from alzray.runs.records import CohortRecord
from alzray.steps.manifest import cohort_record
from alzray.steps.matching import matched_values, refuse_other_scales
from alzray.training.saved import Predictor, values_for

HOW_TO_IMPUTE = "--set external.impute=[{}]"


@dataclass(frozen=True, eq=False)
class ExternalCohort:
    cohort: Cohort
    people: pd.DataFrame  # each one's first usable scan
    values: pd.DataFrame  # under the training cohort's names
    record: CohortRecord

    def score(self, fits: list[Fit], run: RunFolder) -> None:
        for fit in (fit for fit in fits if fit.split.kind == "test"):
            folder = run.fit(fit.key)
            if folder.done() and folder.external_slice_predictions(self.record.fingerprint) is None:
                slices = Predictor.load(folder.model()).score(self.cohort.pixels, self.people, self.values)
                folder.write_external(self.record.fingerprint, slices)


def match_external(cohort: Cohort, plan: Plan, features: list[Feature], *, write_cache: bool = True) -> ExternalCohort:
    """Everything that could make its figures untrue is refused here, before any training."""
    settings, notes = plan.sweep.study.external, []
    if plan.sweep.study.evaluation.test == "sealed":
        raise InputError("--external scores the refitted models, and a sealed test has none. Set evaluation.test=open.")
    people = Task.of(plan.task.name, plan.task.groups, cohort).people
    shared = _shared(cohort, plan, settings.shared != "same_id_is_chance", write_cache) & set(people["subject"])
    if shared and settings.shared != "leave_out":
        names = ", ".join(sorted(shared)[:10]) + ", …" * (len(shared) > 10)
        raise InputError(
            f"{len(shared)} people of {cohort.name} are also in {plan.cohort.name}, by their ID or their brain: "
            f"{names}. Score the others with --set external.shared=leave_out. If the two studies only number "
            "their people alike, use --set external.shared=same_id_is_chance."
        )
    if shared:
        people = people[~people["subject"].isin(shared)]
        notes.append(f"{len(shared)} people who are also in {plan.cohort.name} are left out.")
    notes.append("People in both cohorts are looked for by ID and by image. Slices at other depths cannot show them.")
    if people["label"].nunique() < 2:
        raise InputError(f"{cohort.name} has fewer than two of the classes {', '.join(plan.task.classes)} to score.")

    values = matched_values(features, cohort, settings.impute, HOW_TO_IMPUTE)
    pool = plan.task.scans.index[~plan.task.scans["subject"].isin(plan.test_people)]
    for feature in features:
        trained = TableTransform.learn([feature], values_for((feature,), plan.cohort).loc[pool])
        refuse_other_scales(trained.columns, values.loc[people.index], cohort.name, HOW_TO_IMPUTE)
    if imputed := [feature.name for feature in features if feature.name in settings.impute and feature != AGE]:
        notes.append(f"{', '.join(imputed)}: treated as missing here, and imputed from the training people.")

    changes = {
        "fingerprint": digest(cohort.fingerprint, sorted(settings.impute), list(people["scan"])),
        "people": len(people),
        "notes": (*cohort.notes, *notes),
    }
    return ExternalCohort(cohort, people, values, cohort_record(cohort).model_copy(update=changes))


def _shared(cohort: Cohort, plan: Plan, by_id: bool, write_cache: bool) -> set[str]:
    same_id = set(cohort.scans["subject"]) & set(plan.cohort.scans["subject"]) if by_id else set()
    return same_id | {theirs for _, theirs in shared_people(plan.cohort, cohort, write_cache=write_cache)}
