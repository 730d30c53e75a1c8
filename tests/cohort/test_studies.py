"""The traps in each study's files."""

import shutil

import pandas as pd
import pytest
from study_fixtures import (
    adni_path,
    by_scan,
    edit_rows,
    files_sliced,
    read_with,
    reasons,
    refused_source,
    save_scan,
    save_volume,
    set_cells,
    write_adni,
    write_bids,
    write_caps,
    write_neuronet,
    write_oasis1,
    write_oasis2,
    write_oasis3,
    write_rows,
)

from alzray.cohort.read import read_cohort
from alzray.errors import InputError


def drop(table, *columns):
    edit_rows(table, lambda rows: [{key: row[key] for key in row if key not in columns} for row in rows])


def test_oasis1_rescans_are_one_subject_and_education_is_not_oasis2s(tmp_path):
    first, second = (
        read_with(write_oasis1(tmp_path / "1", subjects=3)),
        read_with(write_oasis2(tmp_path / "2", subjects=3)),
    )
    assert list(first.scans["subject"]) == ["OAS1_0000", "OAS1_0000", "OAS1_0001", "OAS1_0002"]
    assert list(second.scans["diagnosis"][:2]) == ["NC", "MCI"]
    units = [{feature.meaning: feature.unit for feature in cohort.features} for cohort in (first, second)]
    assert units[0] | {"education": "years"} == units[1] != units[0]
    assert "OASIS-1" in first.credit and "OASIS-2" in second.credit


def test_oasis1_as_downloaded_uses_the_averaged_volume(tmp_path):
    study = write_oasis1(tmp_path, subjects=3)
    folder = tmp_path / "slices/OAS1_0001_MR1"
    for name in ("RAW/OAS1_0001_MR1_mpr-1_anon", "T88_111/OAS1_0001_MR1_t88_gfc", "FSL_SEG/x_t88_masked_gfc_fseg"):
        save_volume(folder / f"{name}.hdr", 1)
    assert files_sliced(study)["OAS1_0001_MR1"].path.name == "OAS1_0001_MR1_t88_gfc.hdr"
    assert any("left and right" in note for note in read_with(study).notes)


def test_oasis_refuses_a_rating_that_is_none_and_a_lost_column(tmp_path):
    study, table = write_oasis1(tmp_path, subjects=3), tmp_path / "oasis_cross-sectional.csv"
    set_cells(table, 1, CDR=5)
    with pytest.raises(InputError, match="line 3: CDR is '5', but a global CDR"):
        read_with(study)
    drop(table, "SES")
    with pytest.raises(InputError, match=r"no column 'SES'.*`features:`"):
        read_with(study)


@pytest.fixture
def adni(tmp_path):
    return write_adni(tmp_path, subjects=6, volumes=False)


@pytest.mark.parametrize(
    "tables", [["collection"], ["search"], ["ADNIMERGE"], ["ADNIMERGE", "collection"], ["search", "collection"]]
)
def test_adni_reads_each_kind_of_table_alone_or_together(adni, tables):
    cohort = read_with(adni, table=[f"{name}.csv" for name in tables])
    scans = by_scan(cohort)
    assert list(scans.loc[[f"I100{n}" for n in range(6)], "diagnosis"]) == ["NC", "MCI", "AD"] * 2
    assert list(scans.loc["I1001", ["subject", "age", "sex", "site"]]) == ["002_S_0101", 69, "M", "002"]
    if "ADNIMERGE" in tables:
        assert list(scans.loc["I2001", ["diagnosis", "age"]]) == ["AD", 70.02]
    else:
        assert reasons(cohort) == {"the group at enrolment labels only the baseline scan": 2}
    assert any("criteria include MMSE" in note for note in cohort.notes)


def test_adni_values(adni):
    set_cells(adni.parent / "search.csv", 0, **{"MMSE Total Score": "", "GDSCALE Total Score": -1, "Weight": -4})
    scans = by_scan(read_with(adni))
    assert scans.loc["I1000", "MMSE"] == 30 and scans.loc["I1000", ["GDS", "Weight", "NPI-Q"]].isna().all()
    assert list(scans.loc["I1001", ["Weight", "APOE4", "Education", "stage"]]) == [61.5, 1, 13, "very_mild"]
    cohort = read_with(adni, features=["ABETA", "PTGENDER", "AGE"], keep={"COLPROT": "ADNI1"})
    assert cohort.values.to_numpy().tolist() == [[1700, "F", 62, 0], [702, "F", 76, 1], [704, "F", 65, 0.5]]


def test_adni_takes_the_nearest_diagnosis_within_the_window(adni):
    merge = adni.parent / "ADNIMERGE.csv"
    set_cells(merge, 6, EXAMDATE="2007-09-30")  # 180 days after the scan
    assert by_scan(read_with(adni)).loc["I2001", "diagnosis"] == "AD"
    assert reasons(read_with(adni, window_days=179)) == {"no diagnosis within 179 days": 2}
    set_cells(merge, 6, EXAMDATE="2007-04-04", DX="")
    edit_rows(merge, lambda rows: [*rows, rows[6] | {"EXAMDATE": "2007-01-01", "DX": "CN", "IMAGEUID": ""}])
    assert by_scan(read_with(adni)).loc["I2001", "diagnosis"] == "NC"


def test_adni_counts_the_versions_of_a_scan_once_and_only_t1(adni):
    folder = adni.parent
    for image, description in ((7, "MPRAGE"), (8, "MPR-R__GradWarp__B1_Correction__N3__Scaled"), (9, "Axial_FLAIR")):
        save_scan(adni_path(folder, "002_S_0100", description, "2006-04-03", image), 0, image, volumes=False)
    edit_rows(folder / "collection.csv", lambda rows: [*rows, rows[0] | {"Format": "DCM"}])
    cohort = read_with(adni)
    assert list(cohort.scans.query("subject == '002_S_0100'")["scan"]) == ["I1000"]
    assert reasons(cohort) == {
        "another version of a scan that counts once": 4,
        "not a T1-weighted scan": 2,
    }


def test_adni_finds_the_image_id_inside_a_dicom_folder(adni):
    shutil.rmtree(adni.parent / "ADNI/002_S_0100")
    series = adni.parent / "ADNI/002_S_0100/MPRAGE/2006-04-03_08_20_30.0/S1500"
    series.mkdir(parents=True)
    (series / "ADNI_002_S_0100_MR_MPRAGE_br_raw_20060403_1_S1500_I1000.dcm").touch()
    cohort = read_cohort(adni, slicer=lambda volumes, _: [refused_source(volume.scan) for volume in volumes])
    assert [group.names for group in cohort.left_out if group.what == "images"] == [
        ("002_S_0100/MPRAGE/2006-04-03_08_20_30.0/S1500: I1000",)
    ]


def test_adni_groups_are_coarse_unless_the_cohort_file_splits_them(adni):
    merge = adni.parent / "ADNIMERGE.csv"
    set_cells(merge, 3, DX_bl="SMC")
    set_cells(merge, 4, DX_bl="EMCI")
    assert list(read_with(adni, table="ADNIMERGE.csv").scans["diagnosis"]) == [
        "NC",
        "MCI",
        "AD",
        "AD",
        "NC",
        "MCI",
        "AD",
    ]
    cohort = read_with(adni, label={"classes": {"NC": "CN", "early": "EMCI", "late": "LMCI", "AD": "AD"}})
    assert list(cohort.scans["diagnosis"]) == ["NC", "late", "AD", "AD", "early", "AD"]
    assert reasons(cohort) == {"the label is in no class": 2}
    assert {name[-5:] for group in cohort.left_out if "no class" in group.reason for name in group.names} == {"'SMC'"}


def test_adni_diagnosis_columns_of_other_phases(adni):
    row = {"RID": 101, "EXAMDATE": "2007-04-01", "DXCURREN": -4, "DXCHANGE": 5, "DIAGNOSIS": ""}
    write_rows(adni.parent / "DXSUM.csv", [row, row | {"RID": 100, "EXAMDATE": "2006-04-01", "DXCURREN": 2}])
    scans = by_scan(read_with(adni, table=["collection.csv", "DXSUM.csv"]))
    assert list(scans.loc[["I1000", "I2001"], "diagnosis"]) == ["MCI", "AD"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: set_cells(folder / "ADNIMERGE.csv", 0, DX="Depressed"), "line 2: DX is 'Depressed'"),
        (lambda folder: set_cells(folder / "collection.csv", 0, Subject="002_S_0101"), "gives the image I1000 to"),
        (lambda folder: set_cells(folder / "search.csv", 0, **{"Study Date": "soon"}), "line 2.*not a date"),
        (
            lambda folder: edit_rows(folder / "ADNIMERGE.csv", lambda rows: [*rows, rows[0] | {"DX": "MCI"}]),
            "both describe",
        ),
    ],
)
def test_adni_files_that_disagree_with_an_assumption_fail_loudly(adni, spoil, message):
    spoil(adni.parent)
    with pytest.raises(InputError, match=message):
        read_with(adni)


@pytest.fixture
def oasis3(tmp_path):
    return write_oasis3(tmp_path, subjects=6, volumes=False)


def test_oasis3_units_codes_and_sums(oasis3):
    set_cells(oasis3.parent / "OASIS3_UDSb1_physical_eval.csv", 0, WEIGHT=999)
    set_cells(oasis3.parent / "OASIS3_UDSb4_cdr.csv", 0, MMSE=".")
    set_cells(oasis3.parent / "OASIS3_UDSb7_faq_fas.csv", 0, STOVE=9)
    set_cells(oasis3.parent / "OASIS3_UDSb7_faq_fas.csv", 2, STOVE=8)
    values = read_with(oasis3).values
    assert values.loc[0, ["Weight", "MMSE", "FAQ"]].isna().all()
    assert values.loc[1].to_dict() == {
        **{"Age": 69.35, "Sex": "M", "Education": 13, "APOE4": 1, "Weight": 68.49},
        **{"MMSE": 26, "FAQ": 2, "NPI-Q": 2, "CDR": 0.5},
    }


def test_oasis3_takes_the_nearest_visit_and_leaves_other_dementias_out(oasis3):
    scans = oasis3.parent / "scans"
    save_scan(scans / "OAS30001_MR_d0350/anat1/sub-OAS30001_ses-d0350_T1w.nii", 1, 2, volumes=False)
    save_scan(scans / "OAS30001_MR_d0900/anat1/sub-OAS30001_ses-d0900_T1w.nii", 1, 3, volumes=False)
    set_cells(oasis3.parent / "OASIS3_UDSb4_cdr.csv", 3, CDRTOT=1, dx1="AD dem w/CVD not contrib")
    set_cells(oasis3.parent / "OASIS3_UDSb4_cdr.csv", 4, dx1="Non AD dem- Other primary")
    cohort = read_with(oasis3)
    assert list(cohort.scans.query("subject == 'OAS30001'")["diagnosis"]) == ["MCI", "AD"]
    assert reasons(cohort) == {"a dementia other than Alzheimer's": 2, "no CDR within 180 days": 2}


def test_oasis3_uses_one_t1_of_a_session(tmp_path):
    study = write_oasis3(tmp_path, subjects=3)
    for name in ("anat1/sub-OAS30000_ses-d0129_T2w.nii.gz", "anat3/sub-OAS30000_ses-d0129_run-02_T1w.nii.gz"):
        save_volume(tmp_path / "scans/OAS30000_MR_d0129" / name, 0)
    assert files_sliced(study)["OAS30000_MR_d0129"].path.parent.name == "anat2"
    assert reasons(read_with(study)) == {"not a T1-weighted scan": 1, "another version of a scan that counts once": 1}


def test_bids_sessions_runs_and_derivatives(tmp_path):
    study = write_bids(tmp_path, subjects=6)
    for name in ("sub-001/ses-M000/anat/sub-001_ses-M000_run-2_T1w.nii", "derivatives/sub-001/anat/sub-001_T1w.nii"):
        save_volume(tmp_path / name, 1)
    save_volume(tmp_path / "sub-002/ses-M003/anat/sub-002_ses-M003_T1w.nii", 2, 5)
    save_volume(tmp_path / "sub-002/ses-M024/anat/sub-002_ses-M024_T1w.nii", 2, 6)
    cohort = read_with(study, dataset=None, space=None)
    scans = by_scan(cohort)
    assert list(scans.loc[["sub-000_ses-M000", "sub-000_ses-M012", "sub-002_ses-M003"], "diagnosis"]) == [
        "NC",
        "MCI",
        "AD",
    ]
    assert pd.isna(scans.loc["sub-004_ses-M000", "MMSE"]) and scans.loc["sub-001_ses-M000", "sex"] == "M"
    assert list(reasons(cohort)) == [
        "another version of a scan that counts once",
        "no diagnosis",
        "not the image of any scan",
    ]
    assert not any(volume.space == "mni" for volume in files_sliced(study).values())


def test_bids_without_sessions(tmp_path):
    write_rows(tmp_path / "participants.tsv", [{"participant_id": f"sub-{n}", "group": n} for n in ("CN", "AD")], "\t")
    for subject, name in enumerate(("CN", "AD")):
        save_volume(tmp_path / f"sub-{name}/anat/sub-{name}_T1w.nii", subject)
    (tmp_path / "cohort.yaml").write_text("dataset: BIDS")
    assert by_scan(read_with(tmp_path / "cohort.yaml"))["diagnosis"].to_dict() == {"sub-AD": "AD", "sub-CN": "NC"}


def test_caps_scans_are_in_mni_space_and_cropped(tmp_path):
    study = write_caps(tmp_path, subjects=3)
    for file in list(tmp_path.rglob("*.nii.gz")):
        shutil.copy(file, file.with_name(file.name.replace("_desc-Crop", "")))
    volumes = files_sliced(study).values()
    assert len(volumes) == 4 and all(volume.space == "mni" and "desc-Crop" in volume.path.name for volume in volumes)


def test_neuronet_folders_may_be_absolute_or_from_another_machine(tmp_path):
    study = write_neuronet(tmp_path / "study", subjects=3)
    cohort = read_with(study)
    assert [feature.meaning for feature in cohort.features if not feature.defines_label] == [
        "age",
        "FAQ",
        "MMSE",
        "weight",
    ]
    (tmp_path / "study/data").rename(tmp_path / "data")
    table = tmp_path / "study/subjects.csv"
    edit_rows(table, lambda rows: [row | {"slice_dir": tmp_path / row["slice_dir"]} for row in rows])
    assert read_with(study).fingerprint == cohort.fingerprint
    edit_rows(table, lambda rows: [row | {"slice_dir": "C:" + row["slice_dir"].replace("/", "\\")} for row in rows])
    assert read_with(study, images="../data").fingerprint == cohort.fingerprint
