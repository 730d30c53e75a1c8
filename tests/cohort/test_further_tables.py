"""Tables join as studies ship them, and region volumes as tools write them."""

import pytest
from study_fixtures import (
    column_of,
    read_with,
    write_bids,
    write_cohort_file,
    write_files,
    write_oasis1,
    write_oasis2,
    write_oasis3,
)

from alzray.cohort.tables import files as table_files
from alzray.errors import InputError


def study_with(folder, more, **settings):
    write_files(folder, "a1.png", "b1.png", scans="Subject,Scan,DX|7,a1,AD|8,b1,CN", more=more)
    settings = {"subject": "Subject", "scan": "Scan", "label": "DX", "features": "Score"} | settings
    return write_cohort_file(folder, table=["scans.csv", "more.csv"], **settings)


@pytest.mark.parametrize(
    ("more", "subject"),
    [
        ("Proband,Score|8,2|7,1", ["Subject", "Proband"]),
        ("ID,RID,Score|7,8,2|8,7,1", "Subject"),
        ("Score,File|2,b1|1,a1", "Subject"),
        ("Subject,Score|7,1|8,2|9,5|9,6", "Subject"),
    ],
)
def test_a_table_may_name_its_subjects_differently_and_disagree_about_others(tmp_path, more, subject):
    assert column_of(read_with(study_with(tmp_path, more, subject=subject)), "Score") == {"a1": 1, "b1": 2}


def test_a_column_of_mere_numbers_is_not_taken_for_the_subjects(tmp_path):
    with pytest.raises(InputError, match=r"more\.csv: there is no column 'Subject'.*under `subject:`"):
        read_with(study_with(tmp_path, "Ward,Score|7,1|8,2"))


@pytest.mark.parametrize(("more", "why"), [("RID,Score|1,1", "none of its rows"), ("RID,Score|7,1", "no value of it")])
def test_a_table_that_adds_nothing_is_named(tmp_path, more, why):
    assert any(f"more.csv adds nothing: {why}" in n for n in read_with(study_with(tmp_path, more, features=None)).notes)
    assert not [note for note in read_with(study_with(tmp_path, "RID,Score|7,1")).notes if "adds nothing" in note]


def test_joined_columns_that_nothing_uses_are_named(tmp_path):
    study = study_with(tmp_path, "File,Score,Grip,Gait|a1,1,30,2|b1,2,31,3")
    assert any("Nothing uses these columns of more.csv: Grip, Gait." in note for note in read_with(study).notes)
    assert not any("Nothing uses" in note for note in read_with(study, features=["Score", "G*"]).notes)


def test_known_datasets_take_further_tables_by_visit_and_by_subject(tmp_path):
    study = write_oasis2(tmp_path, subjects=2)
    write_files(
        tmp_path,
        volumes="ID,Visit,LeftHippoVol|OAS2_0000,2,2900|OAS2_0000,1,3000|OAS2_0001,2,2000",
        genes="Who,APOE4|OAS2_0000,1|OAS2_0001,0",
    )
    cohort = read_with(study, table=["volumes.csv", "oasis_longitudinal.csv", "genes.csv"])
    assert list(column_of(cohort, "LeftHippoVol").values()) == [3000, 2900, None]
    assert list(cohort.values["APOE4"]) == [1, 1, 0]

    study = write_oasis1(tmp_path, subjects=2)
    write_files(tmp_path, genes="ID,APOE4|OAS1_0000,2")
    cohort = read_with(study, table=["oasis_cross-sectional.csv", "genes.csv"])
    assert list(column_of(cohort, "APOE4").values()) == [2, 2, None]


def test_oasis3_tables_about_scans_join_by_session(tmp_path):
    study = write_oasis3(tmp_path, subjects=2, volumes=False)
    write_files(
        tmp_path,
        json="subject_id,label,Model,SliceThickness|OAS30000,OAS30000_MR_d0129,Trio,1|OAS30000,OAS30000_MR_d0129,Trio,4"
        "|OAS30001,OAS30001_MR_d0130,Vida,1",
        fs="FS_FSDATA ID,Subject,TotalGrayVol|OAS30001_Freesurfer53_d0129,OAS30001,510000",
    )
    cohort = read_with(study, table=["OASIS3_UDSb4_cdr.csv", "json.csv", "fs.csv"], site="Model")
    assert list(column_of(cohort, "site").values()) == ["Trio", None]
    assert list(column_of(cohort, "TotalGrayVol").values()) == [None, 510000]


def test_of_a_very_large_table_only_the_columns_that_matter_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "MAX_CELLS", 50)
    filler = ",".join(f"X{n}" for n in range(40))
    study = study_with(tmp_path, f"Subject,{filler},Score|7,{filler},1|8,{filler},2")
    assert column_of(read_with(study), "Score") == {"a1": 1, "b1": 2}
    with pytest.raises(InputError, match="Did you mean 'X39'"):
        read_with(study, features="XX39")


def test_real_oasis2_takes_its_hippocampal_volumes(real_data, tmp_path):
    folder = real_data / "oasis2"
    tables = [str(folder / name) for name in ("oasis_longitudinal.csv", "hippocampus.csv")]
    cohort = read_with(write_cohort_file(tmp_path, dataset="oasis2", table=tables, images=str(folder / "coronal")))
    assert list(cohort.values["LeftHippoVol"][:2]) == [3641.1, 3522.8] and cohort.values["RightHippoVol"].count() == 373


def write_aseg_stats(folder, hippocampus):
    (folder / "stats").mkdir(parents=True)
    (folder / "stats/aseg.stats").write_text(
        "# Title Segmentation Statistics\n"
        "# Measure SurfaceHoles, SurfaceHoles, Total number of defect holes, 31, unitless\n"
        "# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, 1400000.5, mm^3\n"
        "# NRows 2\n"
        "# ColHeaders  Index SegId NVoxels Volume_mm3 StructName normMean\n"
        f"  1  17  9  {hippocampus}  Left-Hippocampus  70.1\n"
        "  2  24  9  1100.0  CSF  40.2\n"
    )
    return folder / "stats/aseg.stats"


def regions(cohort):
    names = [feature.name for feature in cohort.features if feature.volume]
    return {name: list(column_of(cohort, name).values()) for name in names}


def test_aseg_stats_in_the_scans_own_folders(tmp_path):
    write_files(tmp_path, "a/mri/orig.mgz", "b/mri/orig.mgz", t="ID,DX,Age|a,AD,70|b,CN,71")
    study = write_cohort_file(tmp_path, table="t.csv", subject="ID", label="DX")
    stats = write_aseg_stats(tmp_path / "b", 3500.5)
    assert regions(read_with(study)) == {
        "EstimatedTotalIntraCranialVol": [None, 1400000.5],
        "Left-Hippocampus": [None, 3500.5],
        "CSF": [None, 1100],
    }
    assert list(read_with(study, features=["Age", "*hippo*"]).values) == ["Age", "Left-Hippocampus"]
    stats.write_text(stats.read_text().rpartition("  2  24")[0])
    with pytest.raises(InputError, match=r"aseg\.stats: this file is cut off"):
        read_with(study)


@pytest.mark.parametrize("listed", ["derivatives/fs", "derivatives/fs/*/stats/aseg.stats"])
def test_a_pipelines_aseg_stats_are_read_once_they_are_listed(tmp_path, listed):
    study = write_bids(tmp_path, subjects=3)
    for name, volume in (("sub-000_ses-M12", 2800), ("sub-001", 3300), ("sub-002_ses-M024", 1), ("sub-000", 2)):
        write_aseg_stats(tmp_path / "derivatives/fs" / name, volume)
    unlisted = read_with(study)
    assert not regions(unlisted) and any("list their folder under `table`" in note for note in unlisted.notes)
    assert regions(read_with(study, table=listed))["Left-Hippocampus"] == [None, 2800, 3300, None]


@pytest.mark.parametrize(
    "more",
    [
        "Measure:volume\tLeft-Hippocampus\tCSF|b1\t3100\t900|a1\t2500\t800|a12\t1\t1",
        "Measure:volume Left-Hippocampus CSF|/fs/8/b1/stats/aseg.stats 3100 900|/fs/7/a1/ 2500 800",
        "Measure:volume,Left-Hippocampus,CSF|a1.long.base,1,1|a1,2500,800|8,3100,900",
        "subject,left hippocampus,csf|a1_T1w,2500,800|b1.nii.gz,3100,900",
        ",left hippocampus,csf|a1,2500,800|b1,3100,900",
        "Age,LEFT HIPPOCAMPUS,CSF,Subject|,mm3,mm3,|70,2500,800,a1|71,3100,900,b1",
    ],
)
def test_tables_of_asegstats2table_and_synthseg(tmp_path, more):
    assert list(regions(read_with(study_with(tmp_path, more, features=None))).values()) == [[2500, 3100], [800, 900]]


def test_a_table_of_volumes_with_the_diagnosis_in_it_is_the_clinical_table(tmp_path):
    write_files(tmp_path, "a.png", t="Measure:volume,Brain-Stem,CSF,DX|a,20000,900,AD")
    study = write_cohort_file(tmp_path, table="t.csv", subject="Measure:volume", label="DX", features="CSF")
    assert regions(read_with(study)) == {"CSF": [900]}


@pytest.mark.parametrize("subject", ["Subject", ["Subject", "RID"]])
def test_a_second_id_is_matched_with_the_same_id_in_the_list_of_scans(tmp_path, subject):
    study = study_with(tmp_path, "RID,Score|7,70|8,80", subject=subject)
    write_files(tmp_path, scans="Subject,RID,Scan,DX|7,8,a1,AD|8,7,b1,CN")
    assert column_of(read_with(study), "Score") == {"a1": 80, "b1": 70}


def test_of_two_ids_the_one_that_both_tables_have_joins_them(tmp_path):
    study = study_with(tmp_path, "PTID,Subject,Score|x8,7,70|x7,8,80", subject=["PTID", "Subject"])
    assert column_of(read_with(study), "Score") == {"a1": 70, "b1": 80}


def test_a_phenotype_table_replaces_neither_label_nor_age(tmp_path):
    write_files(tmp_path, "sub-1/anat/sub-1_T1w.nii")
    (tmp_path / "participants.tsv").write_text("participant_id\tgroup\tage\tsex\nsub-1\tMCI\t70\tF\n")
    (tmp_path / "phenotype").mkdir()
    (tmp_path / "phenotype/cdr.tsv").write_text("participant_id\tage\tcdr\nsub-1\t61\t0\n")
    cohort = read_with(write_cohort_file(tmp_path, dataset="bids"))
    assert cohort.scans[["diagnosis", "age"]].to_numpy().tolist() == [["MCI", 70]]


def test_the_volumes_of_a_later_visit_go_to_no_other_scan(tmp_path):
    study = study_with(tmp_path, "Measure:volume,Left-Hippocampus|a1_m06,3000|b1_bl,4000", features=None)
    assert column_of(read_with(study), "Left-Hippocampus") == {"a1": None, "b1": 4000}


@pytest.mark.parametrize("regions", [("lHip", "rHip", "BrSt"), ("lbankssts", "r17Networks_1", "Right Amygdala")])
def test_cat12s_regions_are_measured_from_the_scan(tmp_path, regions):
    rois = f"names,{','.join(regions)}|k2_T1w,2.5,2.6,2.7|k1_T1w,3.1,3.2,3.3"
    write_files(tmp_path, "k1.png", "k2.png", t="ID,DX|k1,CN|k2,AD", rois=rois)
    cohort = read_with(write_cohort_file(tmp_path, table=["t.csv", "rois.csv"], subject="ID", label="DX"))
    assert tuple(feature.name for feature in cohort.features if feature.volume) == regions
    assert column_of(cohort, regions[2]) == {"k1": 3.3, "k2": 2.7}


def test_a_further_table_brings_its_measures_beside_what_else_it_gives(tmp_path):
    more = "ID,Age,left_hippocampus_volume|k1,70,3100|k2,80,2500"
    write_files(tmp_path, "k1.png", "k2.png", t="ID,DX|k1,CN|k2,AD", more=more)
    cohort = read_with(write_cohort_file(tmp_path, table=["t.csv", "more.csv"], subject="ID", label="DX"))
    assert cohort.values.to_dict("list") == {"Age": [70, 80], "left_hippocampus_volume": [3100, 2500]}


def test_a_pattern_takes_no_key_column(tmp_path):
    write_files(
        tmp_path,
        "a.png",
        scans="Unnamed: 0,Nr,Bild,Wave,Age,DX,MRN,Date of birth,Image ID,Lipid|0,7,a,1,70,AD,551,1950-01-02,9001,4",
        more="Who,EXAMDATE,Thyroid|a,2020-01-02,1",
    )
    settings = {"subject": "Nr", "scan": "Bild", "visit": ["Wave", "Age"], "label": "DX", "features": ["*"]}
    study = write_cohort_file(tmp_path, table=["scans.csv", "more.csv"], **settings)
    assert {feature.name for feature in read_with(study).features if not feature.defines_label} == {
        "Age",
        "Lipid",
        "Thyroid",
    }
    assert list(read_with(study, features=["Wave", "*id"]).values) == ["Wave", "Lipid", "Thyroid"]


def test_a_pattern_skips_what_identifies_a_subject_and_says_so(tmp_path):
    skipped = {
        "eid": lambda n: 1000003 + 7919 * n,
        "USUBJID": lambda n: f"X-{n}",
        "Lfd": lambda n: n + 1,
        "HospitalNumber": lambda n: 40000 + n**3,
        "Insurance": lambda n: 4857773456 + n**5,
        "Notes": lambda n: f"came with {n} friends",
        "Consent": lambda n: f"2016-01-0{n % 3 + 1}",
    }
    kept = {
        "Age": lambda n: 60 + n,
        "Hippocampus": lambda n: 3000 + 37 * n,
        "roi_12": lambda n: 1400000 + 7919 * n,
        "Amyloid": lambda n: 500 + 41 * n,
        "Lesion number": lambda n: n % 4,
        "Town": lambda n: "ABC"[n % 3],
    }
    columns = {"Who": lambda n: f"k{n}", "DX": lambda n: ("CN", "AD")[n % 2]} | skipped | kept
    rows = [",".join(str(value(n)) for value in columns.values()) for n in range(14)]
    write_files(tmp_path, *(f"k{n}.png" for n in range(14)), t="|".join([",".join(columns), *rows]))
    study = write_cohort_file(tmp_path, table="t.csv", subject="Who", label="DX", features=["*"])
    cohort = read_with(study)
    assert [feature.name for feature in cohort.features if not feature.defines_label] == list(kept)
    assert f"free text: {', '.join(sorted([*skipped, 'Who']))}. " in cohort.notes[-1]
    assert "Lfd" in read_with(study, features=["*", "Lfd"]).values


@pytest.mark.parametrize(
    ("check", "verdict", "kept"),
    [
        *((name, "Fail", None) for name in ("qc_status", "FS_QC", "QC_rating", "Hippocampus_QC")),
        *(("qc", verdict, None) for verdict in ("bad", "FAILED", "Exclude")),
        ("qc", "not failed", 3100),
        ("Plasma_QC", "Fail", 3100),
        ("Driving test", "Fail", 3100),
    ],
)
def test_any_failed_quality_control_of_the_scan_erases_its_measures(tmp_path, check, verdict, kept):
    more = f"Subject,Hippocampus,{check}|7,3100,{verdict}|8,2500,Pass"
    cohort = read_with(study_with(tmp_path, more, features="Hippocampus"))
    assert column_of(cohort, "Hippocampus") == {"a1": kept, "b1": 2500}
