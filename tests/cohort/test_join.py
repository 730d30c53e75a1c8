"""Which of several rows gives a scan its value. Fingerprints depend on it, and so do a cohort's run folders."""

import pytest
from study_fixtures import (
    adni_path,
    column_of,
    read_with,
    save_scan,
    set_cells,
    write_cohort_file,
    write_files,
    write_oasis3,
)

from alzray.cohort.label_request import LabelRequest
from alzray.cohort.read import read_cohort
from alzray.errors import InputError

LIST = "Image ID,Subject,Group,Visit|1,002_S_0007,CN,sc|2,002_S_0007,CN,m12"


def adni(folder, days=("2020-01-05", "2021-01-05"), **tables):
    for image, day in enumerate(days, start=1):
        save_scan(adni_path(folder, "002_S_0007", "MPRAGE", day, image), 7, image, volumes=False)
    write_files(folder, **tables)
    return write_cohort_file(folder, dataset="adni", images="ADNI", table=[f"{name}.csv" for name in tables])


def own(folder, **tables):
    write_files(folder, "a.png", scans="ID,Scan,Date,Visit,DX|P,a,2020-01-05,,CN", **tables)
    names = [f"{name}.csv" for name in ("scans", *tables)]
    return write_cohort_file(folder, table=names, subject="ID", scan="Scan", visit=["Date", "Visit"], label="DX")


def test_an_undated_adni_scan_takes_no_dated_row_but_the_earliest_lasting_value(tmp_path):
    forms = "RID,VISCODE,VISDATE,MMSCORE,PTEDUCAT|7,sc,2020-01-05,29,16|7,m12,2021-01-05,20,12"
    cohort = read_with(adni(tmp_path, ["undated"], scans=LIST, forms=forms, faq="RID,VISCODE,FAQTOTAL|7,bl,3"))
    assert [column_of(cohort, name)["I1"] for name in ("MMSE", "Education", "FAQ")] == [None, 16, 3]


def test_the_first_year_of_a_later_adni_phase_is_not_month_12(tmp_path):
    diagnoses = "RID,VISCODE,VISCODE2,EXAMDATE,DIAGNOSIS|7,m12,m12,2021-01-05,1"
    cohort = read_with(adni(tmp_path, dx=diagnoses, mmse="RID,VISCODE,VISCODE2,MMSCORE|7,y1,m132,11"))
    assert column_of(cohort, "MMSE") == {"I2": None}


def test_undated_adni_rows_must_agree_on_education(tmp_path):
    with pytest.raises(InputError, match="PTEDUCAT"):
        read_with(adni(tmp_path, scans=LIST, demog="RID,VISCODE,PTEDUCAT|7,m24,12|7,m36,16"))


def test_an_undated_row_of_an_image_is_not_given_once_for_the_subject(tmp_path):
    scores = "Image ID,Subject,Group,MMSE Total Score|1,002_S_0007,CN,29|2,002_S_0007,CN,24"
    cohort = read_cohort(adni(tmp_path, scores=scores), request=LabelRequest("MMSE"))
    assert column_of(cohort, "MMSE") == {"I1": 29, "I2": 24}


def test_a_lasting_value_comes_from_the_first_table_that_has_it_at_any_visit(tmp_path):
    visits = "ID,Date,EDUC|P,2023-01-05,12|P,2023-01-05,14"
    cohort = read_with(own(tmp_path, visits=visits, subjects="ID,EDUC|P,18"), features=["EDUC"])
    assert column_of(cohort, "EDUC") == {"a": 12}


def test_a_scan_of_ones_own_borrows_no_code_from_a_visit_nearby(tmp_path):
    visits = "ID,Date,Visit,MMSE|P,2020-02-05,V1,|P,,V1,11"
    assert column_of(read_with(own(tmp_path, visits=visits), features=["MMSE"]), "MMSE") == {"a": None}


def test_an_unknown_oasis3_item_leaves_the_sum_missing_whatever_another_table_says(tmp_path):
    path = write_oasis3(tmp_path, subjects=1, volumes=False)
    set_cells(tmp_path / "OASIS3_UDSb7_faq_fas.csv", 0, BILLS=9)
    write_files(tmp_path, OASIS3_totals="OASISID,FAQ|OAS30000,7")
    assert column_of(read_with(path, table="OASIS3*.csv"), "FAQ") == {"OAS30000_MR_d0129": None}
