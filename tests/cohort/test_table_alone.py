"""A cohort that has no images: from a file, from a known study's tables, and from a DataFrame."""

import shutil

import numpy as np
import pandas as pd
import pytest
import study_fixtures as studies
import yaml
from study_fixtures import by_scan, edit_settings, write_cohort_file

import alzray
from alzray.cohort.describe import describe
from alzray.cohort.identity.recognition import identities, of_one_study
from alzray.cohort.label_request import LabelRequest
from alzray.cohort.read import read_cohort
from alzray.errors import InputError


def invented(seed=0, subjects=40):
    rng = np.random.default_rng(seed)
    measures = {name: rng.normal(size=subjects).round(3) for name in ("roi_1", "roi_2", "score")}
    return pd.DataFrame(
        {"ID": range(subjects), "group": np.repeat(["ill", "well"], subjects // 2), "Clinic": "A", **measures}
    )


def saved(folder, frame, **settings):
    frame.to_csv(folder / "table.csv", index=False)
    return write_cohort_file(folder, table="table.csv", **{"subject": "ID", "label": "group"} | settings)


def without_images(cohort_file, **changes):
    settings = yaml.safe_load(cohort_file.read_text()) | {"images": None} | changes
    return read_cohort(write_cohort_file(cohort_file.parent, **settings))


def test_every_row_is_a_subject_and_every_other_column_a_feature(tmp_path):
    cohort = read_cohort(saved(tmp_path, invented(), site="Clinic", volumes="roi_*", not_volumes="roi_2"))
    assert len(cohort.first_scans) == 40 and not cohort.has_images and cohort.volumes is None
    inputs = {feature.name: feature.volume for feature in cohort.features if not feature.defines_label}
    assert inputs == {"roi_1": True, "roi_2": False, "score": False}
    text = describe(cohort)
    assert "40 subjects, 40 visits, no images" in text and "scans" not in text and "slice" not in text


@pytest.mark.parametrize("settings", [{"images": "scans"}, {"images": "."}, {"files": "*.nii"}, {"space": "mni"}])
def test_images_that_are_named_must_be_there(tmp_path, settings):
    with pytest.raises(InputError, match="Check `images:`"):
        read_cohort(saved(tmp_path, invented(), **settings))


def test_images_beside_the_file_are_used_unless_it_says_null(tmp_path):
    cohort_file = edit_settings(studies.write_own_study(tmp_path, 6), images=None)
    shutil.rmtree(tmp_path / "scans/scan0")
    assert len(read_cohort(cohort_file).scans) == 5
    assert len(without_images(cohort_file).scans) == 6


def test_a_subjects_rows_are_visits_once_something_orders_them(tmp_path):
    frame = pd.concat([invented(1).assign(wave_days=400, group="ill"), invented().assign(wave_days=0)])
    with pytest.raises(InputError, match=r"line 42: '0' is on line 2 too.*`visit:`"):
        read_cohort(saved(tmp_path, frame))
    classes = {"column": "group", "classes": {"NC": ["well"], "AD": ["ill"]}}
    cohort_file = saved(tmp_path, frame, visit="wave_days", label=classes)
    cohort = read_cohort(cohort_file)
    assert cohort.scans.query("subject == '39'")[["scan", "diagnosis"]].values.tolist() == [
        ["39_0", "NC"],
        ["39_400", "AD"],
    ]
    followed = read_cohort(cohort_file, request=LabelRequest(follow_up=True))
    assert followed.follow_up.worse_from.value_counts().to_dict() == {400: 20}
    assert sorted(followed.values.score) == sorted(invented().score)


def test_a_table_needs_a_subject_column(tmp_path):
    with pytest.raises(InputError, match="'subject' is missing"):
        read_cohort(saved(tmp_path, invented(), subject=None))


@pytest.mark.parametrize("name", ["oasis1", "oasis2", "adni", "bids", "caps", "neuronet"])
def test_a_known_study_has_the_same_subjects_and_values_without_its_images(tmp_path, name):
    cohort_file = getattr(studies, f"write_{name}")(tmp_path, 6)
    whole = studies.read_with(cohort_file)
    alone = without_images(cohort_file)
    columns = ["subject", "diagnosis", "stage", "age", "sex", "site"]
    assert alone.scans[columns].equals(whole.scans[columns]) and alone.values.equals(whole.values)


@pytest.mark.parametrize("tables", [["ADNIMERGE"], ["collection"]])
def test_one_table_of_adni_is_enough(tmp_path, tables):
    cohort = without_images(studies.write_adni(tmp_path, 6, tables=tables))
    assert cohort.first_scans[["diagnosis", "age"]].values.tolist()[:3] == [["NC", 62], ["MCI", 69], ["AD", 76]]


def test_oasis3_has_its_rated_visits_or_else_the_sessions_that_were_measured(tmp_path):
    cohort_file = studies.write_oasis3(tmp_path, 6, volumes=False)
    assert by_scan(without_images(cohort_file)).MMSE[:2].to_dict() == {"OAS30000_d0000": 30, "OAS30000_d0400": 29}
    rows = [{"MR_session": f"OAS3{n:04}_MR_d0390", "Left-Hippocampus": 3000 + n} for n in range(6)]
    studies.write_rows(tmp_path / "OASIS3_fs.csv", rows)
    first = by_scan(without_images(cohort_file, table="OASIS3_*.csv")).iloc[0]
    assert (first.name, first.MMSE, first["Left-Hippocampus"]) == ("OAS30000_MR_d0390", 29, 3000)


def test_a_frame_is_read_as_its_csv_file_and_is_not_changed(tmp_path):
    frame = invented().assign(
        group=lambda table: table.group.astype("category"),
        Age=pd.array([None, *range(50, 89)], "Int64"),
        smokes=pd.array([True, False, None, True] * 10, "boolean"),
        Date=pd.date_range("2020-01-01 08:30", periods=40),
        ID=[f"P{n}" for n in range(40)],
    )
    from_file = read_cohort(saved(tmp_path, frame))
    assert from_file.values.Age.isna().sum() == 1 and from_file.categories["smokes"] == ("False", "True")
    for given, keys in [
        (frame, {"subject": "ID"}),
        (frame.set_index("ID"), {}),
        (frame.set_index("ID", drop=False), {}),
        (frame.set_index("ID").rename_axis(None), {}),
    ]:
        before = given.copy()
        assert alzray.read_cohort(given, label="group", **keys).fingerprint == from_file.fingerprint
        pd.testing.assert_frame_equal(given, before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: alzray.read_cohort(invented(), subjet="ID"), "Did you mean 'subject'"),
        (lambda: alzray.read_cohort(invented(), subject="ID", label=3), "label is 3"),
        (lambda: alzray.read_cohort(invented(), label="group"), "'subject' is missing"),
        (lambda: alzray.read_cohort(invented()[:0], subject="ID"), "empty"),
        (lambda: alzray.read_cohort(invented().to_numpy()), "ndarray"),
        (lambda: alzray.read_cohort("cohort.yaml", subject="ID"), "only a DataFrame"),
        (lambda: alzray.run_sweep({}, invented()), "read_cohort"),
        (lambda: alzray.run_sweep({}, external=invented()), "read_cohort"),
        (lambda: alzray.run_sweep(invented()), "`sweep`"),
    ],
)
def test_wrong_arguments_are_input_errors(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_tables_are_of_one_study_by_their_values_and_not_by_their_ids_and_labels():
    def known(frame):
        return identities(alzray.read_cohort(frame, subject="ID", label="group"))

    recorded = list(known(invented()).values())
    assert of_one_study(known(invented()[5:].drop(columns="roi_1").assign(more=np.arange(35) / 7)), recorded)
    assert not of_one_study(known(invented(seed=1)), recorded)
