"""ADNI as a table per form, without ADNIMERGE."""

import pytest
from study_fixtures import adni_path, column_of, read_with, reasons, save_scan, write_cohort_file, write_files

from alzray.errors import InputError

SCANS = {11: ("041_S_7001", "2020-02-10"), 12: ("041_S_7001", "2023-02-20"), 21: ("130_S_10234", "2024-06-03")}
FORMS = {
    "DXSUM": "PHASE,PTID,RID,VISCODE,VISCODE2,EXAMDATE,DIAGNOSIS,DXDDUE,ID"
    "|ADNI3,041_S_7001,7001,sc,sc,2020-02-01,1,,1|ADNI4,041_S_7001,7001,4_init,m36,2023-03-01,3,1,2"
    "|ADNI4,130_S_10234,10234,4_sc,sc,2024-05-20,2,-4,3|ADNI2,002_P_0001,,v01,sc,never,9,,4",
    "PTDEMOG": "PTID,RID,VISCODE,VISDATE,PTGENDER,PTDOB,PTEDUCAT|041_S_7001,7001,sc,2020-02-01,1,08/1944,18"
    "|041_S_7001,7001,4_init,2023-03-01,-4,,-4|130_S_10234,10234,4_sc,,2,12/1960,-1",
    "APOERES": "PTID,RID,VISCODE,GENOTYPE|041_S_7001,7001,bl,4/4|130_S_10234,10234,4_bl,2/3",
    "MMSE": "PTID,VISDATE,MMSCORE|041_S_7001,2020-02-01,29|041_S_7001,2023-03-01,-1|041_S_7001,2022-12-01,21",
    "VITALS": "RID,VISDATE,VSWEIGHT,VSWTUNIT|7001,2020-02-01,200,1|7001,2023-03-01,85,2|10234,2024-05-20,150,-4",
    "NPIQ": "RID,VISDATE,NPISCORE|7001,2023-03-01,7",
}


@pytest.fixture
def adni(tmp_path):
    for image, (subject, day) in SCANS.items():
        save_scan(adni_path(tmp_path, subject, "Sagittal_MPRAGE", day, image), image, volumes=False)
    write_files(tmp_path, **FORMS)
    return write_cohort_file(tmp_path, dataset="adni", images="ADNI", table=[f"{name}.csv" for name in FORMS])


def test_the_forms_give_labels_and_features(adni):
    cohort = read_with(adni)
    assert column_of(cohort, "diagnosis") == {"I11": "NC", "I12": "AD", "I21": "MCI"}
    assert {name: list(column_of(cohort, name).values()) for name in cohort.values} == {
        "Age": [75.49, 78.52, 63.47],
        "Sex": ["M", "M", "F"],
        "Education": [18, 18, None],
        "APOE4": [2, 2, 0],
        "Weight": [90.72, 85, None],
        "MMSE": [29, 21, None],
        "NPI-Q": [None, 7, None],
    }


@pytest.mark.parametrize(
    "header",
    [
        "image_id,subject_id,image_date,series_description,Field",
        "LONIImage,ParticipantID,StudyDate,SeriesDescription,Field",
        "ImageUID,SubjectID,ScanDate,Sequence,Field",
        "Image Data ID,Subject,Acq Date,Description,Field",
    ],
)
def test_any_list_of_scans_joins_by_image(adni, header):
    rows = [f"{image},{subject},{day},MPRAGE,{1.5 if image == 11 else 3}" for image, (subject, day) in SCANS.items()]
    others = ["13,041_S_7001,2023-02-20,FLAIR,7", "99,011_S_0002,someday,MPRAGE,3"]
    write_files(adni.parent, scans="|".join([header, *others, *rows]))
    cohort = read_with(adni, table=["DXSUM.csv", "scans.csv"], keep={"Field": 3})
    assert column_of(cohort, "diagnosis") == {"I12": "AD", "I21": "MCI"}


@pytest.mark.parametrize(
    "columns", ["PTDOB|7001,Aug-44", "PTDOB|7001,1944-08-01", "PTDOBMM,PTDOBYY|7001,8,1944", "PTDOB|7001,8/1/44"]
)
def test_a_birth_date_however_it_was_saved(adni, columns):
    write_files(adni.parent, PTDEMOG=f"RID,{columns}")
    assert column_of(read_with(adni), "Age") == {"I11": 75.49, "I12": 78.52, "I21": None}


def test_forms_without_dates_join_by_the_code_of_the_visit(adni):
    write_files(
        adni.parent,
        DXSUM="RID,VISCODE,DIAGNOSIS|7001,bl,1|7001,m36,2",
        scans="image_id,subject_id,image_visit|11,041_S_7001,sc|12,041_S_7001,m36",
    )
    assert column_of(read_with(adni, table=["DXSUM.csv", "scans.csv"]), "diagnosis") == {"I11": "NC", "I12": "MCI"}
    with pytest.raises(InputError, match="no column 'EXAMDATE'"):
        read_with(adni, table="DXSUM.csv")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"APOERES": "RID,GENOTYPE|7001,4-Mar"}, "line 2: GENOTYPE is '4-Mar'.*spreadsheet"),
        ({"VITALS": "RID,VISDATE,VSWEIGHT|7001,2020-02-01,200"}, "no column 'VSWTUNIT'"),
        ({"PTDEMOG": "RID,PTDOB|7001,long ago"}, "line 2: PTDOB"),
        ({"MMSE": "RID,VISDATE,MMSCORE|7001,2020-02-01,29|7001,2020-02-01,12"}, "line 2 and line 3 both"),
    ],
)
def test_a_form_that_cannot_be_read_stops_only_its_own_subjects(adni, table, message):
    write_files(adni.parent, **table)
    with pytest.raises(InputError, match=message):
        read_with(adni)
    assert list(read_with(adni, exclude="041_S_7001").scans["scan"]) == ["I21"]


def test_a_form_that_only_an_excluded_subject_has_adds_nothing(adni):
    write_files(adni.parent, PTDEMOG="RID,PTDOB|7001,03/1945")
    assert any("PTDEMOG.csv adds nothing" in note for note in read_with(adni, exclude="041_S_7001").notes)


def test_a_dementia_of_another_cause_is_left_out_also_beside_adnimerge(adni):
    write_files(
        adni.parent,
        DXSUM=FORMS["DXSUM"].replace("3,1,2", "3,2,2"),
        ADNIMERGE="RID,VISCODE,EXAMDATE,DX|7001,m36,2023-02-20,Dementia",
    )
    for tables in (["DXSUM.csv"], ["DXSUM.csv", "ADNIMERGE.csv"]):
        assert reasons(read_with(adni, table=tables)) == {"a dementia other than Alzheimer's": 2}


def test_freesurfer_measures_join_by_image(adni):
    write_files(adni.parent, UCSF="RID,EXAMDATE,IMAGEUID,ST29SV|7001,2020-02-10,10,3000|7001,2020-02-10,11,3100")
    cohort = read_with(adni, table=["DXSUM.csv", "UCSF.csv"])
    assert column_of(cohort, "ST29SV") == {"I11": 3100, "I12": None, "I21": None} and cohort.features[0].volume


SEGMENTATIONS = "PTID,IMAGEUID,EXAMDATE,FIELD_STRENGTH,OVERALLQC,TEMPQC,LHIPQC,ST10CV,ST29SV,ST24TA"


def with_segmentations(adni, checks="Pass,Pass,Pass", **settings):
    """The checks are those of the first scan."""
    rows = [
        f"{subject},{image},{day},3T,{checks if image == 11 else 'Pass,Pass,Pass'},15000{image},30{image},2.{image}"
        for image, (subject, day) in SCANS.items()
    ]
    write_files(adni.parent, UCSFFSX="|".join([SEGMENTATIONS, *rows]))
    return read_with(adni, table=["DXSUM.csv", "PTDEMOG.csv", "UCSFFSX.csv"], **settings)


@pytest.mark.parametrize("settings", [{}, {"keep": {"OVERALLQC": "Pass"}}, {"site": "FIELD_STRENGTH"}])
def test_freesurfers_measures_are_features_whatever_else_their_table_gives(adni, settings):
    cohort = with_segmentations(adni, **settings)
    assert [feature.name for feature in cohort.features if feature.volume] == ["ST10CV", "ST29SV", "ST24TA"]
    assert column_of(cohort, "ST29SV") == {"I11": 3011, "I12": 3012, "I21": 3021}


@pytest.mark.parametrize(
    ("checks", "kept"),
    [
        ("Fail,,", [None, None, None]),
        ("Hippocampus Only,,Pass", [None, None, None]),
        ("Partial,Pass,FAIL", [None, None, None]),
        ("Partial,Fail,Pass", [1500011, 3011, None]),
        (",,", [1500011, 3011, 2.11]),
    ],
)
def test_a_measure_that_failed_its_check_is_missing(adni, checks, kept):
    cohort = with_segmentations(adni, checks)
    assert [column_of(cohort, name)["I11"] for name in ("ST10CV", "ST29SV", "ST24TA")] == kept
    assert column_of(cohort, "ST24TA")["I12"] == 2.12
    assert any("In 1 rows, measures failed" in note for note in cohort.notes) == (None in kept)


@pytest.mark.parametrize("born", ["08.1944", "8/44", "Aug-44", "aug 1944", "1944-08", "1944-08-02", "8/30/44"])
def test_the_month_of_birth_gives_one_age_however_it_is_written(adni, born):
    write_files(adni.parent, PTDEMOG=f"RID,PTDOB|7001,{born}")
    assert column_of(read_with(adni), "Age")["I11"] == 75.49
