import os
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import yaml
from PIL import Image
from study_fixtures import (
    LAYOUTS,
    by_scan,
    column_of,
    edit_rows,
    edit_settings,
    head,
    reasons,
    refused_source,
    save_slices,
    save_volume,
    set_cells,
    source_of,
    two_slices,
    write_cohort_file,
    write_files,
    write_oasis2,
    write_own_study,
    write_rows,
)

import alzray
from alzray.cohort.cohort_file import CohortFile
from alzray.cohort.describe import describe, export_table
from alzray.cohort.images.volumes import Slicing
from alzray.cohort.label_request import LabelRequest
from alzray.cohort.read import read_cohort
from alzray.errors import InputError


@pytest.fixture
def study(tmp_path):
    return write_own_study(tmp_path / "mine", subjects=6)


def slices_of(cohort, scan):
    row = by_scan(cohort).loc[scan]
    return cohort.pixels[row["first_slice"] :][: row["slices"]]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_its_subjects_whatever_the_order_of_rows(tmp_path, layout):
    study = LAYOUTS[layout](tmp_path, subjects=9)
    cohort = read_cohort(study, slicer=two_slices)
    assert cohort.classes == ("NC", "MCI", "AD")
    assert cohort.first_scans["diagnosis"].value_counts().to_dict() == {"NC": 3, "MCI": 3, "AD": 3}
    assert cohort.scans["subject"].is_monotonic_increasing and cohort.scans["scan"].is_unique
    assert cohort.scans["slices"].sum() == len(cohort.pixels)
    assert list(cohort.values) == [feature.name for feature in cohort.features]
    assert not {"CDR", "Rating", "Group", "CDRSB", "CDRSUM", "Global_CDR", "DX"} & set(export_table(cohort))
    assert not any(subject in note for subject in cohort.scans["subject"] for note in cohort.notes)
    for table in tmp_path.rglob("*.?sv"):
        edit_rows(table, lambda rows: rows[::-1])
    assert read_cohort(study, slicer=two_slices).fingerprint == cohort.fingerprint


def test_a_users_own_study(study):
    cohort = read_cohort(study.parent)
    assert (cohort.name, cohort.dataset) == ("mine", None)
    assert list(cohort.scans["stage"][:3]) == ["none", "very_mild", "mild"]
    assert [(f.meaning, f.cognitive, f.volume, f.defines_label) for f in cohort.features] == [
        ("age", False, False, False),
        ("sex", False, False, False),
        ("MMSE", True, False, False),
        ("brain volume", False, True, False),
        ("CDR", True, False, True),
    ]
    assert export_table(cohort).iloc[1].to_dict() == {
        **{"subject": "001", "scan": "scan1", "diagnosis": "MCI", "slices": 2},
        **{"Age": 69, "Sex": "M", "MMSE": 26, "BrainVolume": 0.71},
    }
    assert read_cohort(study.rename(study.with_name("pilot.yaml"))).name == "pilot"


def test_a_listed_label_is_no_input_but_a_listed_relative_is_left_to_the_audit(tmp_path):
    cohort = read_cohort(edit_settings(write_oasis2(tmp_path, subjects=6), features=["EDUC", "cdr", "Group"]))
    assert [(f.name, f.kind, f.unit, f.defines_label) for f in cohort.features] == [
        ("EDUC", "number", "years", False),
        ("cdr", "number", "", True),
        ("Group", "category", "", False),
    ]
    assert any("listed under `features`" in note for note in cohort.notes)


def test_sex_codes_and_numeric_categories(study):
    edit_rows(study.parent / "visits.csv", lambda rows: [row | {"Sex": 1 + (row["Sex"] == "F")} for row in rows])
    assert read_cohort(study).scans["sex"].isna().all()
    cohort = read_cohort(edit_settings(study, sex_codes={"F": 2, "M": 1}, categories="MMSE"))
    assert list(cohort.values.loc[0, ["Sex", "MMSE"]]) == ["F", "30"]


def test_every_row_and_image_is_accounted_for(tmp_path):
    study = write_own_study(tmp_path, subjects=9)
    table = tmp_path / "visits.csv"
    shutil.move(tmp_path / "scans/scan1", tmp_path / "scans/\x1b[2Jstray")
    set_cells(table, 2, Rating="")
    set_cells(table, 6, Rating="7")
    set_cells(table, 7, Patient="008", Date="2021-01-01")
    edit_rows(table, lambda rows: [*rows, rows[8]])
    settings = {"min_age": 63, "exclude": "003", "keep": {"clinic": "z*ch"}, "first_visit_only": True}
    cohort = read_cohort(edit_settings(study, **settings))
    assert list(cohort.scans["scan"]) == ["scan8"]
    assert reasons(cohort, "rows") == {
        **dict.fromkeys(["younger than 63", "no image", "no Rating", "listed under `exclude`"], 1),
        **dict.fromkeys(["the label is in no class", "not the first visit", "repeats another row"], 1),
        "clinic is not among the values under `keep`": 2,
    }
    text = describe(cohort)
    assert "Rows: 10 read, 1 used, 9 left out" in text and "Images: 18 read, 2 used, 16 left out" in text
    assert "stray/slice_1.png" in text and "\x1b" not in text


def test_one_subject_without_a_label_can_be_read_for_prediction(study):
    edit_rows(study.parent / "visits.csv", lambda rows: [{key: rows[1][key] for key in list(rows[1])[:-1]}])
    with pytest.raises(InputError, match="no column 'Rating'"):
        read_cohort(study)
    cohort = read_cohort(study, labelled=False)
    assert list(cohort.scans["subject"]) == ["001"] and cohort.scans["diagnosis"].isna().all()
    assert "1 subject, 1 scan" in describe(cohort)


def test_tables_are_stacked_and_joined_by_subject_and_by_nearest_visit(study):
    folder = study.parent
    edit_rows(
        folder / "visits.csv", lambda rows: [{key: row[key] for key in ("Patient", "Scan", "Date")} for row in rows]
    )
    write_rows(folder / "subjects.csv", [{"patient": n, "Age": 70 + n} for n in range(6)])
    exams = [("2020-03-01", 0, ""), ("2020-05-01", 1, 25), ("2021-01-01", 1, 20)]
    write_rows(
        folder / "a.csv", [{"Patient": "000", "Seen": day, "Rating": cdr, "MMSE": mmse} for day, cdr, mmse in exams]
    )
    write_rows(folder / "b.csv", [{"Patient": "001", "Seen": "2020-09-11", "Rating": 1, "MMSE": 19}])
    tables = ["a.csv", "subjects.csv", "visits.csv", "b.csv"]
    edit_settings(study, table=tables, visit=["Date", "Seen"], features=["Age", "MMSE"], volumes=None, site=None)
    assert export_table(read_cohort(study)).to_numpy().tolist() == [["000", "scan0", "NC", 2, 70, 25]]
    assert list(read_cohort(edit_settings(study, window_days=181)).scans["diagnosis"]) == ["NC", "AD"]
    edit_rows(folder / "a.csv", lambda rows: [*rows, rows[0] | {"Rating": 2}])
    with pytest.raises(InputError, match=r"a\.csv, line 2 and line 5 both describe"):
        read_cohort(study)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"feature": ["Age"]}, r"cohort\.yaml, line \d+: unknown key 'feature'. Did you mean 'features'"),
        ({"dataset": "oasis"}, r"line \d+: unknown dataset"),
        ({"subject": None}, "'subject' is missing"),
        ({"table": "gone.csv"}, r"gone\.csv cannot be read"),
        ({"images": "gone"}, "gone cannot be opened"),
        ({"files": "*.jpg"}, "no image fits"),
        ({"scan": "Age"}, "no scan can be used. 6 rows: no image"),
        ({"exclude": ["scan11"]}, "no scan or subject is called 'scan11'. Did you mean 'scan1'"),
        ({"volumes": ["Date"]}, "'Date' is not a feature"),
        ({"keep": {"Phase": 1}}, "no column 'Phase'"),
        ({"label": {"column": "Rating", "classes": {"NC": [0], "AD": [0.0, 1]}}}, "in both NC and AD"),
    ],
)
def test_a_faulty_cohort_file_is_refused_with_the_fix(study, settings, message):
    with pytest.raises(InputError, match=message):
        read_cohort(edit_settings(study, **settings))


def test_the_starter_cohort_file_reads_a_study_and_mentions_every_key(study):
    starter = (Path(alzray.__file__).parent / "templates/cohort.yaml").read_text()
    study.write_text(starter)
    assert len(read_cohort(study).first_scans) == 6
    assert not [key for key in CohortFile.model_fields if f"{key}:" not in starter]
    CohortFile.model_validate(yaml.safe_load(starter.replace("\n#: ", "\n")))


def test_slices_sort_as_numbers_and_are_padded_not_stretched(study):
    shutil.rmtree(study.parent / "scans/scan0")
    squares = np.zeros((11, 16, 32), np.uint8)
    for index, pixels in enumerate(squares):
        pixels[: index + 1, 1 : index + 2] = 90
    save_slices(study.parent / "scans/scan0", squares)
    for index, pixels in enumerate(slices_of(read_cohort(study), "scan0")):
        rows, columns = np.nonzero(pixels)
        assert (rows.min(), np.ptp(rows), np.ptp(columns)) == (8, index, index)


def test_brightness_is_evened_out_and_a_large_side_is_capped(study):
    before = slices_of(read_cohort(study), "scan0")
    save_slices(study.parent / "scans/scan0", head(0).astype(np.uint16) * 12 + 500)
    assert np.abs(slices_of(read_cohort(study), "scan0").astype(int) - before).max() <= 1
    save_slices(study.parent / "scans/scan1", head(1, (2, 300, 200)))
    assert read_cohort(study).pixels.shape == (12, 256, 256)


def test_a_flat_nifti_is_upright_on_black(tmp_path, study):
    from_nifti = slices_of(read_cohort(write_oasis2(tmp_path, subjects=2)), "OAS2_0001_MR1")[0]
    assert from_nifti[0, 0] == 0
    assert np.corrcoef(from_nifti.ravel(), head(1, visit=1)[0].ravel())[0, 1] > 0.999


def test_files_go_to_the_longest_name_and_never_to_another_scans(study):
    scans = study.parent / "scans"
    shutil.rmtree(scans)
    for row, name in enumerate(["1", "1_b", "7", "9", "x.png", "elsewhere\\scans\\deep\\er"]):
        set_cells(study.parent / "visits.csv", row, Scan=name)
    for subject, (folder, prefix) in enumerate(
        [("", "1"), ("", "1_b"), ("7", "1"), ("8", "9"), ("", "x"), ("deep/er", "s")]
    ):
        save_slices(scans / folder, head(subject), prefix)
    (scans / "._1_1.png").write_bytes(b"a Mac's litter")
    (scans / "loop").symlink_to(scans)
    cohort = read_cohort(study)
    assert by_scan(cohort)["slices"].to_dict() == {"1": 2, "1_b": 2, "7": 2, "x.png": 2, "deep/er": 2}
    assert reasons(cohort) == {"not the image of any scan": 2}


def test_a_name_in_two_places_is_refused(study):
    shutil.copytree(study.parent / "scans/scan0", study.parent / "scans/old/scan0")
    with pytest.raises(InputError, match=r"both old/scan0/slice_1\.png and scan0/slice_1\.png"):
        read_cohort(study)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:200]), "cannot be read as an image.*truncated"),
        (lambda file: file.write_bytes(b""), "cannot be read as an image"),
        (lambda file: Image.new("L", (32, 32), 7).save(file), "is blank"),
        (lambda file: Image.new("1", (5000, 5000)).save(file), "cannot be read.*the limit"),
        (lambda file: (file.unlink(), file.symlink_to("gone")), "cannot be read: No such file"),
    ],
)
def test_a_bad_image_stops_the_reading_only_if_it_would_be_used(study, spoil, cause):
    spoil(study.parent / "scans/scan2/slice_2.png")
    with pytest.raises(InputError, match=rf"scan2/slice_2\.png {cause}.*`exclude:`"):
        read_cohort(study)
    assert len(read_cohort(edit_settings(study, exclude="scan2")).scans) == 5


def test_slices_are_decoded_once_and_never_served_stale(study, tmp_path, monkeypatch):
    monkeypatch.setenv("ALZRAY_CACHE", str(cache := tmp_path / "cache"))
    dry = read_cohort(study, write_cache=False)
    assert not [path for path in cache.rglob("*") if path.is_file()]
    first = read_cohort(study)
    assert isinstance(first.pixels, np.memmap) and np.array_equal(first.pixels, dry.pixels)
    written = {path: path.stat().st_ino for path in cache.rglob("*")}
    assert read_cohort(shutil.copytree(study.parent, tmp_path / "moved")).fingerprint == dry.fingerprint
    assert {path: path.stat().st_ino for path in cache.rglob("*")} == written

    (array,) = cache.rglob("*.npy")
    del first
    array.write_bytes(array.read_bytes()[:500])
    assert np.array_equal(read_cohort(study).pixels, dry.pixels)

    file = study.parent / "scans/scan0/slice_1.png"
    stat = file.stat()
    Image.fromarray(head(99)[0]).save(file)
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert read_cohort(study).fingerprint != dry.fingerprint


@pytest.mark.parametrize("cells", [{"MMSE": 1}, {"Rating": 1}, {"Patient": "0000"}, {"Clinic": "Oslo"}])
def test_the_fingerprint_follows_the_content(study, cells):
    before = read_cohort(study).fingerprint
    set_cells(study.parent / "visits.csv", 0, **cells)
    assert read_cohort(study).fingerprint != before


def test_the_order_of_the_listed_features_is_not_content(study):
    orders = (["Age", "Sex", "MMSE", "BrainVolume"], ["BrainVolume", "MMSE", "Sex", "Age"])
    assert len({read_cohort(edit_settings(study, features=order)).fingerprint for order in orders}) == 1


def test_a_target_is_found_by_its_meaning_and_one_from_baseline_holds_for_the_first_scan(tmp_path):
    rows = "ID,Scan,Date,MMSCORE,MoCA_bl|a,a1,2020-01-01,29,27|a,a2,2022-01-01,25,27|b,b1,2020-01-01,20,18"
    write_files(tmp_path, "a1.png", "a2.png", "b1.png", t=rows)
    study = write_cohort_file(tmp_path, table="t.csv", subject="ID", scan="Scan", visit="Date")
    assert column_of(read_cohort(study, request=LabelRequest("MMSE")), "MMSCORE") == {"a1": 29, "a2": 25, "b1": 20}
    assert column_of(read_cohort(study, request=LabelRequest("MoCA_bl")), "MoCA_bl") == {"a1": 27, "a2": None, "b1": 18}


def test_a_volume_that_fails_decides_nothing_about_the_features(tmp_path):
    rows = "ID,DX,Town,Rating|a,AD,Ulm,|b,CN,ULM,|c,AD,ULM,high|d,CN,ULM,low"
    write_files(tmp_path, "a.nii", "b.nii", "c.nii", "d.nii", t=rows)
    study = write_cohort_file(
        tmp_path, table="t.csv", subject="ID", label="DX", site="Town", features=["Town", "Rating"]
    )

    def slicer(volumes, slicing):
        return [*two_slices(volumes[:2], slicing), *(refused_source("truncated") for _ in volumes[2:])]

    cohort = read_cohort(study, slicer=slicer)
    assert list(cohort.scans["site"]) == list(cohort.values["Town"]) == ["Ulm", "Ulm"]
    assert cohort.fingerprint == read_cohort(edit_settings(study, exclude=["c", "d"]), slicer=slicer).fingerprint


def test_volumes_go_to_the_slicer_once_and_a_failed_one_is_listed(study):
    scans = study.parent / "scans"
    shutil.rmtree(scans)
    for n, name in enumerate(["scan0.nii", "scan1_space-MNI152_T1w.nii.gz", "scan2.hdr", "scan5.nii"]):
        save_volume(scans / name, n)
    (scans / "scan3/series").mkdir(parents=True)
    for name in ("IM1", "IM2"):
        (scans / "scan3/series" / name).write_bytes(bytes(128) + b"DICM")
    (scans / "scan4.nii").write_bytes(b"cut off")
    calls = []

    def slicer(volumes, slicing):
        calls.append(([(volume.scan, volume.path.name, volume.space == "mni") for volume in volumes], slicing))
        return [refused_source("truncated") if n == 4 else source_of(head(n)) for n in range(len(volumes))]

    with pytest.raises(InputError, match="Pass a `slicer`"):
        read_cohort(study)
    cohort = read_cohort(edit_settings(study, exclude="scan5", slices={"plane": "axial"}), slicer=slicer)
    names = ["scan0.nii", "scan1_space-MNI152_T1w.nii.gz", "scan2.hdr", "series", "scan4.nii"]
    assert calls == [([(f"scan{n}", name, n == 1) for n, name in enumerate(names)], Slicing(plane="axial"))]
    assert len(cohort.scans) == 4 and "scan4.nii: truncated" in describe(cohort)
    assert any("1 of the 3-D scans" in note for note in cohort.notes)

    nib.save(nib.load(scans / "scan0.nii"), scans / "scan0_other.nii")
    with pytest.raises(InputError, match=r"scan0_other\.nii.*`files:"):
        read_cohort(study, slicer=slicer)


def test_real_oasis1(real_data):
    cohort = read_cohort(real_data / "oasis1")
    assert cohort.first_scans["stage"].value_counts().to_dict() == {
        "none": 98,
        "very_mild": 70,
        "mild": 28,
        "moderate": 2,
    }
    assert cohort.pixels.shape == (1980, 176, 176) and not cohort.same_brain
    assert reasons(cohort, "rows") == {"no image": 195, "younger than 60": 37, "no CDR": 6}


def test_both_real_oasis2_tables_give_one_cohort(real_data, tmp_path):
    folder = real_data / "oasis2"
    cohort = read_cohort(folder)
    assert cohort.scans["diagnosis"].value_counts().to_dict() == {"NC": 206, "MCI": 123, "AD": 44}
    assert len(cohort.first_scans) == 150 and not cohort.pixels[:, 0, 4].any()
    table, images = folder / "oasis_longitudinal_semicolons.csv", folder / "coronal"
    (tmp_path / "cohort.yaml").write_text(f"dataset: oasis2\ntable: {table}\nimages: {images}\n")
    assert read_cohort(tmp_path).fingerprint == cohort.fingerprint
