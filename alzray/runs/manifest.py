"""A plan → what its run folder is told about it."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata

import pandas as pd

from alzray.cohort.cohort import Cohort
from alzray.digest import digest
from alzray.plan.finding import Finding
from alzray.plan.fits import Fit, Plan, one_of_each_model
from alzray.plan.variants import PlannedVariant, Variants
from alzray.runs.records import CohortRecord, FitRecord, FlowStep, Manifest, TaskRecord, VariantRecord
from alzray.tasks.metrics import small_classes
from alzray.tasks.task import Task

FEWEST_SHARING = 3  # subjects, of a value that an export may hold
PACKAGES = (
    "alzray",
    "torch",
    "timm",
    "transformers",
    "ray",
    "scikit-learn",
    "skops",
    "lightgbm",
    "xgboost",
    "xgboost-cpu",
    "numpy",
)


def make_manifest(
    plan: Plan,
    findings: Sequence[Finding],
    external: CohortRecord | None,
    sides_record: str | None,
    notes: Sequence[str],
) -> Manifest:
    sweep = plan.sweep
    classes = plan.task.class_sizes(plan.first_scans)
    sizes = {"classes": classes, "small": small_classes(classes), "subjects": len(plan.first_scans)}
    cohort = cohort_record(plan.cohort, tuple(_flow(plan)), sweep.settings.cohort)
    return Manifest(
        sweep=sweep.name,
        quick=sweep.quick,
        protocol=sweep.settings.protocol,
        evaluation=sweep.settings.evaluation,
        task=TaskRecord.model_validate(plan.task.record() | sizes),
        cohort=cohort.model_copy(update={"synthetic": sweep.settings.synthetic}),
        test_fingerprint=digest(sorted(plan.test_subjects)),
        sides_record=sides_record,
        variants={},
        tables=sweep.settings.tables,
        factorial=sweep.factorial,
        external=external,
        audit=tuple(findings),
        notes=(*notes, *plan.task.notes),
        packages=_installed_versions(),
    )


def with_earlier_versions(manifest: Manifest, earlier: Manifest | None, variants: Variants, done: set[str]) -> Manifest:
    """Where finished fits are used again, the package versions remain those that made them."""
    if earlier and any(fit.key in done for variant in variants.values() for fit in variant.fits):
        return manifest.model_copy(update={"packages": earlier.packages})
    return manifest


def with_installed_versions(manifest: Manifest) -> Manifest:
    """For a command that trains."""
    return with_versions(manifest, _installed_versions())


def with_versions(manifest: Manifest, added: Mapping[str, str]) -> Manifest:
    """A package of which several versions made the results has them all: `1.0 / 1.1`."""
    packages = dict(manifest.packages)
    for name, versions in added.items():
        both = f"{packages.get(name, versions)} / {versions}"
        packages[name] = " / ".join(dict.fromkeys(both.split(" / ")))
    return manifest.model_copy(update={"packages": packages})


def with_variants(manifest: Manifest, variants: Variants) -> Manifest:
    """They are apart from the rest, because a search adds to them as it goes."""
    records = {name: _variant_record(variant) for name, variant in variants.items()}
    return manifest.model_copy(update={"variants": records, "weights": dict(_weights(variants))})


def cohort_record(cohort: Cohort, flow: tuple[FlowStep, ...] = (), source: str | None = None) -> CohortRecord:
    return CohortRecord(
        name=cohort.name,
        dataset=cohort.dataset,
        fingerprint=cohort.fingerprint,
        scans_fingerprint=cohort.scans_fingerprint,
        people=len(cohort.first_scans),
        scans=len(cohort.scans),
        slices=int(cohort.scans["slices"].sum()),
        features=cohort.features,
        categories=cohort.categories,
        common_values=dict(_common_values(cohort)),
        flow=flow,
        notes=cohort.notes,
        credit=cohort.credit,
        source=source,
        provenance=cohort.provenance,
        slices_per_scan=(int(cohort.scans["slices"].min()), int(cohort.scans["slices"].max())),
    )


def _common_values(cohort: Cohort) -> Iterator[tuple[str, tuple[str, ...]]]:
    subjects = cohort.scans["subject"]
    for feature in cohort.features:
        values = cohort.values[feature.name]
        if feature.kind == "category":
            sizes = subjects.groupby(values).nunique()
            yield feature.name, tuple(sizes.index[sizes >= FEWEST_SHARING])
        elif subjects[values.notna()].nunique() >= FEWEST_SHARING:
            yield feature.name, ()


def subjects_table(plan: Plan) -> pd.DataFrame:
    in_task = plan.first_scans
    others = plan.cohort.first_scans[~plan.cohort.first_scans["subject"].isin(in_task["subject"])]
    subjects = pd.concat([in_task, others]).sort_values("subject")
    return subjects.assign(test=subjects["subject"].isin(plan.test_subjects))[
        ["subject", *plan.task.label_columns, "test", "age", "sex", "site"]
    ]


def _installed_versions() -> dict[str, str]:
    return {found.name: found.version for name in PACKAGES for found in metadata.distributions(name=name)}


def _variant_record(variant: PlannedVariant) -> VariantRecord:
    first = variant.fits[0] if variant.fits else None
    models = one_of_each_model(variant.fits)
    return VariantRecord(
        label=variant.label,
        kind=variant.kind,
        recipe=variant.recipe,
        note=variant.note,
        features=tuple(dict.fromkeys(feature.name for fit in models for feature in fit.features)),
        fits=tuple(map(_fit_record, variant.fits)),
        key_parts=dict(first.key_parts) if first else {},
        selected=variant.selected,
        searched=variant.searched,
        candidates=tuple(variant.candidates),
    )


def _fit_record(fit: Fit) -> FitRecord:
    split = fit.split
    subjects = len(split.train) + len(split.validation)
    return FitRecord(
        key=fit.key, seed=split.seed, split=split.kind, fold=split.fold, subjects=subjects, candidate=fit.candidate
    )


def _weights(variants: Variants) -> Iterator[tuple[str, str]]:
    for variant in variants.values():
        for fit in one_of_each_model(variant.fits):
            recipe = fit.recipe
            if recipe and recipe.uses_images and "weights" in fit.key_parts:
                yield f"{recipe.model.backbone} ({recipe.model.weights})", fit.key_parts["weights"]
            if recipe and recipe.uses_text:
                yield recipe.clinical.text_model, fit.key_parts["text encoder"]


def flow_to_task(cohort: Cohort, task: Task) -> Iterator[FlowStep]:
    """The study's scans, and then its subjects. Rows would not add up: a scan has one in each joined table."""
    listed = len(cohort.scans) + sum(cohort.scans_left_out.values())
    yield FlowStep(text="in the study", count=listed, unit="scans")
    for reason, count in cohort.scans_left_out.items():
        yield FlowStep(text=reason, count=count, unit="scans", left_out=True)
    yield FlowStep(text="usable", count=len(cohort.scans), unit="scans")
    left_out = cohort.provenance.subjects_left_out if cohort.provenance else {}
    yield FlowStep(text="in the study", count=len(cohort.first_scans) + sum(left_out.values()), unit="people")
    for reason, count in left_out.items():
        yield FlowStep(text=reason, count=count, unit="people", left_out=True)
    yield FlowStep(text="with a usable scan", count=len(cohort.first_scans), unit="people")
    for reason, count in task.left_out(cohort).items():
        yield FlowStep(text=reason, count=count, unit="people", left_out=True)


def _flow(plan: Plan) -> Iterator[FlowStep]:
    subjects = plan.first_scans
    yield from flow_to_task(plan.cohort, plan.task)
    held_out = int(subjects["subject"].isin(plan.test_subjects).sum())
    yield FlowStep(text="for training and validation", count=len(subjects) - held_out, unit="people")
    yield FlowStep(text="held out for the test", count=held_out, unit="people")
