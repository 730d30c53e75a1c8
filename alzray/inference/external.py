"""External validation: the refitted models on a second cohort, with the first one's preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from alzray.clinical.table import TableTransform
from alzray.cohort.cohort import Cohort, Feature
from alzray.cohort.identity.duplicates import shared_by_images
from alzray.cohort.identity.shared_rows import shared_by_table
from alzray.cohort.names import value_key
from alzray.config.recipe import Recipe
from alzray.digest import digest
from alzray.errors import InputError
from alzray.inference.matching import as_trained, matched_values
from alzray.inference.predictor import Predictor
from alzray.inputs.input import input_kinds
from alzray.inputs.samples import ScanData
from alzray.plan.fits import AGE, Fit, Plan, values_for
from alzray.runs.demographics import demographics
from alzray.runs.folder import RunFolder
from alzray.runs.manifest import cohort_record, flow_to_task
from alzray.runs.records import CohortRecord, FlowStep
from alzray.training.roles import shuffled_within_sites

HOW_TO_IMPUTE = "--set external.impute=[{}]"


@dataclass(frozen=True, eq=False)
class ExternalCohort:
    cohort: Cohort
    scans: pd.DataFrame  # each subject's first in the task
    values: pd.DataFrame  # theirs, under the training cohort's names
    record: CohortRecord

    def score(self, fits: list[Fit], run: RunFolder) -> None:
        for fit in (fit for fit in fits if fit.split.kind == "test"):
            folder = run.fit(fit.key)
            if folder.done() and folder.external_slice_predictions(self.record.fingerprint) is None:
                model = Predictor.load(folder.model())
                slices = pd.concat(
                    model.predict(self.cohort.pixels, scans, values.set_axis(scans.index), self.cohort.volumes)
                    for scans, values in self._with_given_images(fit)
                )
                folder.write_external(self.record.fingerprint, slices)

    def _with_given_images(self, fit: Fit) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
        """Scans with their values. A model that was trained without the subjects' own images is scored without them."""
        if not fit.recipe or fit.recipe.image.given == "own":
            return [(self.scans, self.values)]
        names = {column: self.scans[column].to_numpy() for column in ("subject", "scan", "label")}
        if fit.recipe.image.given == "shuffled":
            donors = shuffled_within_sites(self.scans, np.random.default_rng(fit.split.seed))
            return [(donors.assign(**names), self.values)]
        same = self.scans.iloc[np.zeros(len(self.scans), int)].assign(**names)
        return [(same.iloc[[row]], self.values.iloc[[row]]) for row in range(len(same))]  # a scan may be listed once


def match_external(
    cohort: Cohort,
    plan: Plan,
    features: list[Feature],
    recipes: Sequence[Recipe] = (),
    every_visit: tuple[Cohort, Cohort] | None = None,
    *,
    write_cache: bool = True,
) -> ExternalCohort:
    """Everything that could make its scores untrue is refused here, before any training.

    Progression reads first scans alone. `every_visit` is then the training cohort and this one with their later
    scans, any of which may show that a subject is in both.
    """
    settings = plan.sweep.settings.external
    if plan.sweep.settings.evaluation.test == "sealed":
        raise InputError("--external scores the refitted models, and a sealed test has none. Set evaluation.test=open.")
    _refuse_other_images(cohort, plan, recipes)
    volumes = cohort.volumes if any(recipe.uses_volumes for recipe in recipes) else None
    respelt = _with_classes_of(plan.cohort, cohort)
    in_task = plan.task.labelled(respelt).drop_duplicates("subject")
    own, other = every_visit or (plan.cohort, cohort)
    by_volumes = bool(volumes and own.volumes and other.volumes)
    shared = _shared_subjects(own, other, set(in_task["subject"]), settings.shared, write_cache, by_volumes=by_volumes)
    scans = in_task[~in_task["subject"].isin(shared)]
    problem = plan.task.external_problem(scans, plan.development_scans)
    if problem:
        without = f", without the {len(shared)} subjects who are also in {plan.cohort.name}," if shared else ""
        raise InputError(f"{cohort.name}{without} has {problem}.")

    values = matched_values(features, cohort, settings.impute, HOW_TO_IMPUTE).loc[scans.index]
    development = plan.scans.index[~plan.scans["subject"].isin(plan.test_subjects)]
    for feature in features:
        trained = TableTransform.fit([feature], values_for((feature,), plan.cohort).loc[development])
        values = as_trained(trained.columns, values, plan.cohort.categories, cohort.name, HOW_TO_IMPUTE)

    notes = list(cohort.notes)
    flow = list(flow_to_task(respelt, plan.task))
    if shared:
        notes.append(f"{len(shared)} subjects who are also in {plan.cohort.name} are left out.")
        flow.append(FlowStep(text=f"also in {plan.cohort.name}", count=len(shared), unit="people", left_out=True))
    flow.append(FlowStep(text="scored", count=len(scans), unit="people"))
    notes.append("Subjects in both cohorts were looked for by ID, by image and by their values in the tables.")
    if imputed := [feature.name for feature in features if feature.name in settings.impute and feature != AGE]:
        notes.append(f"{', '.join(imputed)}: treated as missing here, and imputed from the training subjects.")
    scored = [cohort.fingerprint, sorted(settings.impute), list(scans["scan"]), values.to_csv()]
    if cohort.follow_up is not None:  # the cohort's fingerprint holds nothing of later visits
        scored.append(list(scans["label"]))
    if volumes:  # nor more of a volume than its slices
        scored.append(volumes.fingerprint)
    changes = {
        "fingerprint": digest(*scored),
        "people": len(scans),
        "notes": tuple(notes),
        "demographics": demographics(scans, plan.task.classes),
    }
    return ExternalCohort(cohort, scans, values, cohort_record(cohort, tuple(flow)).model_copy(update=changes))


def _refuse_other_images(cohort: Cohort, plan: Plan, recipes: Sequence[Recipe]) -> None:
    for recipe in recipes:
        inputs = [kind(recipe).for_cohort(ScanData.of(plan.cohort)) for kind in input_kinds(recipe)]
        try:
            for one in inputs:
                one.check_cohort(ScanData.of(cohort))
        except InputError as error:
            raise InputError(f"--external {cohort.name}: {error}") from None


def _with_classes_of(training: Cohort, cohort: Cohort) -> Cohort:
    """A class that is spelt `Stable` here and `stable` there is one class."""
    spellings = {value_key(name): name for name in training.classes}
    renamed = {name: spellings.get(value_key(name), name) for name in cohort.classes}
    scans = cohort.scans.assign(diagnosis=cohort.scans["diagnosis"].map(renamed))
    return replace(cohort, scans=scans, classes=tuple(renamed.values()))


def _shared_subjects(
    training: Cohort, cohort: Cohort, scored: set[str], setting: str, write_cache: bool, *, by_volumes: bool
) -> set[str]:
    """Those of the external cohort who are in the training cohort too. Unless they are to be left out, it raises."""
    same_brains = shared_by_images(training, cohort, write_cache=write_cache)
    if by_volumes:
        same_brains += shared_by_images(training, cohort, write_cache=write_cache, in_volumes=True)
    by_evidence = {
        "their brain": {theirs for _, theirs in same_brains},
        "their values in the tables": {theirs for _, theirs in shared_by_table(training, cohort)},
    }
    if setting != "same_id_is_chance":
        ours = {value_key(name) for names in _names(training).values() for name in names}
        by_evidence["their ID"] = {
            subject for subject, names in _names(cohort).items() if not ours.isdisjoint(map(value_key, names))
        }
    names_of = _names(cohort)  # later scans may join two names that the scored first scans keep apart
    by_evidence = {what: {name for one in found for name in names_of[one]} for what, found in by_evidence.items()}
    shared = scored & set().union(*by_evidence.values())
    if not shared or setting == "leave_out":
        return shared
    how = ", ".join(f"{len(found & scored)} by {what}" for what, found in by_evidence.items() if found & scored)
    examples = ", ".join(sorted(shared)[:10])
    message = (
        f"{len(shared)} subjects of {cohort.name} are also in {training.name} ({how}), such as {examples}. "
        "Score the others with --set external.shared=leave_out."
    )
    if by_evidence.get("their ID"):
        message += " If the two studies only number their subjects alike, use --set external.shared=same_id_is_chance."
    raise InputError(message)


def _names(cohort: Cohort) -> dict[str, tuple[str, ...]]:
    merged = {names[0]: names for names in cohort.same_brain}
    return {subject: merged.get(subject, (subject,)) for subject in cohort.first_scans["subject"]}
