"""A cohort file → a Cohort, top to bottom."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from itertools import pairwise
from pathlib import Path

import pandas as pd

from alzray.cohort.cohort import Cohort, Feature
from alzray.cohort.cohort_file import CohortFile
from alzray.cohort.features import Clinical
from alzray.cohort.labels import STAGES, in_order
from alzray.cohort.names import column_key
from alzray.cohort.pixels import Cache, load_pixels
from alzray.cohort.selection import account, nothing_usable, select, usable
from alzray.cohort.sources import NOT_PREPARED, slice_sources
from alzray.cohort.studies import READERS, own_study
from alzray.cohort.studies.study import Download, Scan, Study
from alzray.cohort.volumes import Slicer
from alzray.errors import InputError, suggest
from alzray.yamlfile import read_yaml, validate


def read_cohort(path: Path, *, labelled: bool = True, slicer: Slicer | None = None, write_cache: bool = True) -> Cohort:
    """Read a cohort file, or a folder that holds cohort.yaml.

    With `labelled=False`, scans without a diagnosis are kept. `slicer` is needed for 3-D scans.
    """
    path = Path(path)
    if path.is_dir():
        path /= "cohort.yaml"
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a cohort file, or a folder that holds cohort.yaml.")
    source = read_yaml(path)
    download = Download(source, validate(CohortFile, source.content, source.where), labelled, Cache(write_cache))
    dataset = _dataset(download)
    study = READERS[dataset](download) if dataset else own_study.read(download)

    select(download, study)
    clinical = Clinical(download, study)
    clinical.features(usable(study))  # a fault in the table should not wait for hours of registration
    sources = slice_sources(download, study, usable(study), slicer)
    if not (scans := usable(study)):
        raise nothing_usable(download, study)
    pixels = load_pixels([sources[scan] for scan in scans], download.cache)

    features, values = clinical.features(scans)
    table = _scan_table(scans, clinical, pixels.starts)
    declared = download.grouping.classes if download.grouping else study.classes
    classes = in_order(table["diagnosis"].dropna(), declared)
    return Cohort(
        name=path.resolve().parent.name if path.name == "cohort.yaml" else path.stem,
        dataset=dataset,
        scans=table,
        values=values,
        features=features,
        pixels=pixels.array,
        classes=classes,
        stages=STAGES if table["stage"].notna().any() else (),
        fingerprint=_fingerprint(table, values, features, classes, pixels.digests),
        rows_read=sum(len(table.rows) for table in download.tables),
        images_read=len(download.all_images),
        left_out=account(download, study),
        notes=(*study.notes, *_notes(download, study, features)),
        credit=study.credit,
    )


def _dataset(download: Download) -> str | None:
    written = download.settings.dataset
    if written and column_key(written) not in READERS:
        raise download.error("dataset", f"unknown dataset {written!r}. {suggest(written, READERS)}")
    return column_key(written) if written else None


def _scan_table(scans: Sequence[Scan], clinical: Clinical, starts: Sequence[int]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "subject": pd.Series([scan.subject for scan in scans], dtype="str"),
            "scan": pd.Series([scan.name for scan in scans], dtype="str"),
            "diagnosis": pd.Series([scan.diagnosis for scan in scans], dtype="str"),
            "stage": pd.Series([scan.stage for scan in scans], dtype="str"),
            "age": pd.Series(clinical.ages(scans), dtype=float),
            "sex": pd.Series(clinical.sexes(scans), dtype="str"),
            "site": pd.Series(clinical.sites(scans), dtype="str"),
            "first_slice": starts[:-1],
            "slices": [end - start for start, end in pairwise(starts)],
        }
    )


def _fingerprint(
    scans: pd.DataFrame,
    values: pd.DataFrame,
    features: Sequence[Feature],
    classes: Sequence[str],
    pixels: Sequence[str],
) -> str:
    def plain(value: object) -> str | None:
        # Twelve digits, because spreadsheets disturb the last ones.
        return None if pd.isna(value) else f"{value:.12g}" if isinstance(value, float) else str(value).casefold()

    rows = pd.concat([scans.drop(columns="first_slice"), values], axis=1).itertuples(index=False, name=None)
    content = [
        [[column_key(feature.name), *map(plain, astuple(feature)[1:])] for feature in features],
        list(classes),
        list(scans["subject"]),
        [[*map(plain, row), digest] for row, digest in zip(rows, pixels, strict=True)],
    ]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _notes(download: Download, study: Study, features: Sequence[Feature]) -> Iterator[str]:
    defining = [feature for feature in features if feature.defines_label]
    names = " and ".join(feature.name for feature in defining)
    if any(feature.meaning == "CDR" for feature in defining):
        yield f"CDR defines the label, or nearly so. {names} and its relatives are left out of the inputs."
    elif defining:
        yield f"{names} defines the label, so it is left out of the inputs."
    listed = set(map(column_key, download.settings.features or ()))
    for feature in defining:
        if column_key(feature.name) in listed:
            yield f"{feature.name} is listed under `features`, but is an input only under `protocol: paper`."
    if failed := sum(scan.left_out == NOT_PREPARED for scan in study.scans):
        yield f"{failed} of the 3-D scans could not be prepared and were left out. `alzray cohort` lists them and why."
    if any(image.path.suffix == ".hdr" for scan in usable(study) for image in scan.images):
        yield "An Analyze header does not settle left and right, so these scans may be mirrored."
