"""Visits are matched and ordered by real time."""

import pytest
from study_fixtures import column_of, read_with, reasons, write_cohort_file, write_files

from alzray.cohort.label_request import LabelRequest
from alzray.cohort.read import read_cohort
from alzray.errors import InputError


def study_of(folder, scans, visits=None, **settings):
    """The subject P has the scans a and b."""
    tables = {"scans": scans} | ({"visits": visits} if visits else {})
    write_files(folder, "a.png", "b.png", **tables)
    settings = {"subject": "ID", "scan": "Scan", "label": "DX"} | settings
    return write_cohort_file(folder, table=[f"{name}.csv" for name in tables], **settings)


def labels(study, **settings):
    return list(column_of(read_with(study, **settings), "diagnosis").items())


def bids_of(folder, scanned, participants="group|sub-1,AD", **tables):
    write_files(folder, *(f"sub-1/ses-{name}/anat/sub-1_ses-{name}_T1w.nii" for name in scanned))
    tables["participants"] = f"participant_id,{participants}"
    for name, lines in tables.items():
        place = {"sessions": "sub-1/sub-1_sessions", "participants": name}.get(name, f"phenotype/{name}")
        (folder / place).parent.mkdir(exist_ok=True)
        (folder / f"{place}.tsv").write_text(lines.replace("|", "\n").replace(",", "\t") + "\n")
    return write_cohort_file(folder, dataset="bids")


@pytest.mark.parametrize(
    "visit", [["VISITYR", "VISITMO", "VISITDAY", "MRIYR", "MRIMO", "MRIDY"], ["MRIDY", "VISITMO"], None]
)
def test_a_date_in_three_columns_is_one_date(tmp_path, visit):
    scans = "ID,Scan,MRIMO,MRIDY,MRIYR|P,a,12,30,2018|P,b,3,99,2012"
    visits = "ID,VISITMO,VISITDAY,VISITYR,DX|P,1,2,2018,MCI|P,1,9,2019,AD|P,9,1,2012,CN|P,3,15,2002,MCI"
    study = study_of(tmp_path, scans, visits, visit=visit, missing=[9])
    assert labels(study) == [("b", "NC"), ("a", "AD")]
    assert labels(study, window_days=100) == [("a", "AD")]


@pytest.mark.parametrize(
    ("scans", "visits", "visit", "message"),
    [
        ("Year|P,a,2019", "Year,DX|P,2009,CN", "Year", "only the year"),
        ("Jahr,Monat,Tag|P,a,2019,1,2", "Jahr,Monat,Tag,DX|P,2009,1,2,CN", ["Tag", "Monat", "Jahr"], "make no date"),
        ("Date|P,a,2019-01-02", "Code,DX|P,bl,CN", ["Date", "Code"], "cannot be matched"),
        ("Year,Month,Day|P,a,2019,2,30", "Year,Month,Day,DX|P,2019,1,2,CN", "Year", "line 2.*no date"),
    ],
)
def test_times_that_cannot_be_compared_are_refused(tmp_path, scans, visits, visit, message):
    with pytest.raises(InputError, match=message):
        read_with(study_of(tmp_path, f"ID,Scan,{scans}", f"ID,{visits}", visit=visit, window_days=180))


def test_months_are_not_days(tmp_path):
    study = study_of(tmp_path, "ID,Scan,Month|P,a,3|P,b,24", "ID,Month,DX|P,0,CN", visit="Month", window_days=180)
    assert labels(study) == [("a", "NC")]


@pytest.mark.parametrize(("first", "second"), [("m06", "Month 6"), ("baseline", "ses-M000"), ("V01", "1")])
def test_a_visit_may_be_spelt_in_two_ways(tmp_path, first, second):
    study = study_of(tmp_path, f"ID,Scan,V|P,a,{first}", f"ID,V,DX|P,{second},AD|P,m48,CN", visit="V")
    assert labels(study) == [("a", "AD")]


def test_a_bids_session_that_is_spelt_in_two_ways_is_one(tmp_path):
    sessions = "session_id,acq_time,diagnosis|ses-M0,2020-01-01,CN|ses-m012,2021-01-01,AD"
    cohort = read_with(bids_of(tmp_path, ["M00", "M000", "M12"], sessions=sessions))
    assert list(cohort.scans["diagnosis"]) == ["NC", "AD"]
    assert reasons(cohort) == {"another version of a scan that counts once": 1}


@pytest.mark.parametrize(
    "order",
    [
        ("test", "retest"),
        ("preop", "postop"),
        ("screening", "baseline", "followup", "followup2"),
        ("w2", "m3", "y1"),
        ("wave2", "wave10"),
        ("25122019", "14012020"),
    ],
)
def test_sessions_are_ordered_by_what_their_names_mean(tmp_path, order):
    assert list(read_with(bids_of(tmp_path, order)).scans["scan"]) == [f"sub-1_ses-{name}" for name in order]


@pytest.mark.parametrize("sessions", [("A", "B"), ("siemens", "ge"), ("followup", "m12"), ("01022020", "02012020")])
def test_an_unknown_order_is_refused_until_dates_show_it(tmp_path, sessions):
    study = bids_of(tmp_path, sessions)
    with pytest.raises(InputError, match=r"nothing shows whether.*came first"):
        read_with(study)
    for name, year in zip(sessions, (2021, 2020), strict=True):
        listing = tmp_path / f"sub-1/ses-{name}/sub-1_ses-{name}_scans.tsv"
        listing.write_text(f"filename\tacq_time\nanat/x.nii\t{year}-01-01T10:00:00\n")
    assert read_with(study).scans["scan"][0] == f"sub-1_ses-{sessions[1]}"


def test_the_order_of_a_tables_scans_is_not_the_alphabets(tmp_path):
    for columns in ("Age|P,a,AD,73|P,b,CN,71", "Scan Date|P,a,AD,2021-01-01|P,b,CN,2019-01-01"):
        assert labels(study_of(tmp_path, f"ID,Scan,DX,{columns}")) == [("b", "NC"), ("a", "AD")]
    for visit in (None, "V"):
        with pytest.raises(InputError, match="nothing shows whether"):
            read_with(study_of(tmp_path, "ID,Scan,DX,V|P,a,AD,spring|P,b,CN,autumn", visit=visit))


@pytest.mark.parametrize("column", ["DX_bl", "Baseline diagnosis", "diagnosis_sc", "ScreeningDx"])
def test_a_baseline_diagnosis_labels_no_later_scan(tmp_path, column):
    study = study_of(tmp_path, f"ID,Scan,V,{column}|P,a,m24,MCI|P,b,bl,MCI", visit="V", label=column)
    assert labels(study) == [("b", "MCI")]
    rows = f"ID,Scan,V,{column}|P,a,2022-01-01,MCI|P,lost,2020-01-01,MCI|Q,b,2022-01-01,CN"
    assert labels(study_of(tmp_path, rows, visit="V", label=column)) == [("b", "NC")]


def test_a_table_of_baseline_visits_labels_no_later_scan(tmp_path):
    assert labels(study_of(tmp_path, "ID,Scan,Age|P,a,75|P,b,70", "ID,VISCODE,DX|P,bl,CN")) == [("b", "NC")]


def test_clinicas_baseline_age_moves_on_and_its_baseline_diagnosis_does_not(tmp_path):
    study = bids_of(tmp_path, ["M024", "M036"], "age_bl,group,diagnosis_bl|sub-1,70.5,AD,MCI")
    assert list(read_with(study).scans["age"]) == [72.5, 73.5]
    with pytest.raises(InputError, match="holds for the first scan only"):
        read_with(study, label="diagnosis_bl")


def test_bids_phenotype_tables_join_by_session_and_an_idle_one_is_named(tmp_path):
    mmse = "participant_id,session_id,mmse|sub-1,ses-01,27|sub-1,ses-02,22|sub-9,ses-01,1|sub-9,ses-01,2"
    cohort = read_with(bids_of(tmp_path, ["1", "2"], mmse=mmse, sleep="participant_id,hours|sub-1,7"))
    assert list(cohort.values["mmse"]) == [27, 22]
    assert [note for note in cohort.notes if "adds nothing" in note and note.startswith("sleep.tsv")]


def test_one_sessions_file_for_all_subjects(tmp_path):
    study = bids_of(tmp_path, ["A", "B"])
    (tmp_path / "sessions.tsv").write_text("participant_id\tsession_id\tage\nsub-1\tses-A\t72\nsub-1\tses-B\t70\n")
    assert list(read_with(study).scans["age"]) == [70, 72]


def test_a_label_called_lbl_is_not_from_baseline(tmp_path):
    study = study_of(tmp_path, "ID,Scan,Visit,lbl|P,a,1.5 years,AD|P,b,6 months,MCI", label="lbl", visit="Visit")
    assert labels(study) == [("b", "MCI"), ("a", "AD")]


@pytest.mark.parametrize("column", ["Scan Date", "When"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("11/2016", "2/2017"),
        ("11.2016", "02.2017"),
        ("2016-11", "2017-02"),
        ("201611", "201702"),
        ("Nov-16", "Feb-17"),
        ("November 2016", "Feb 2017"),
        ("25112016", "14022017"),
        ("25 11 2016", "14 02 2017"),
        ("42689", "42780.5"),
    ],
)
def test_dates_are_ordered_by_time_in_any_form(tmp_path, column, first, second):
    study = study_of(tmp_path, f"ID,Scan,DX,{column}|P,a,AD,{second}|P,b,CN,{first}", visit=column)
    assert labels(study, first_visit_only=True) == [("b", "NC")]


@pytest.mark.parametrize("written", ["2016-11", "11/2016", "Nov-16", "42689"])
def test_months_and_day_numbers_are_joined_with_full_dates(tmp_path, written):
    visits = "ID,Date,DX|P,2016-11-01,CN|P,2016-11-16,MCI|P,2016-11-30,AD"
    study = study_of(tmp_path, f"ID,Scan,Date|P,a,{written}", visits, visit="Date", window_days=1)
    assert labels(study) == [("a", "MCI")]


@pytest.mark.parametrize(("column", "message"), [("Date", "line . *: Date is"), ("V", "nothing shows whether|V is")])
@pytest.mark.parametrize("dates", [("02/17", "11/16"), ("Q1 2017", "Q4 2016"), ("16-11-20", "16-02-25")])
def test_a_date_that_may_be_read_in_two_ways_orders_nothing(tmp_path, column, message, dates):
    study = study_of(tmp_path, f"ID,Scan,DX,{column}|P,a,AD,{dates[0]}|P,b,CN,{dates[1]}", visit=column)
    with pytest.raises(InputError, match=message):
        read_with(study)


@pytest.mark.parametrize("dates", [("2016-03", "2017-03"), ("03/2016", "03/2017"), ("42444", "42809")])
def test_progression_counts_the_days_between_them(tmp_path, dates):
    study = study_of(tmp_path, f"ID,Scan,Visit Date,DX|P,a,{dates[0]},MCI|P,,{dates[1]},AD", visit="Visit Date")
    assert list(read_cohort(study, request=LabelRequest(follow_up=True)).follow_up["worse_from"]) == [365]


@pytest.mark.parametrize(("column", "times"), [("Years", ("3.2016", "2.2017")), ("Date", ("2017", "2016"))])
def test_years_are_no_months(tmp_path, column, times):
    study = study_of(
        tmp_path, f"ID,Scan,DX,{column}|P,a,AD,{times[0]}|P,b,CN,{times[1]}|Q,c,CN,0|R,d,CN,0", visit=column
    )
    assert labels(study) == [("b", "NC"), ("a", "AD")]


def two_visits(folder, column, times):
    first, second = times.split()
    return study_of(folder, f"ID,Scan,DX,{column}|P,a,AD,{second}|P,b,CN,{first}", visit=column)


@pytest.mark.parametrize(
    "times", ["112016 032017", "251116 030317", "250316 031116", "11.16 03.17", "1116 0317", "1116 317", "1199 1101"]
)
def test_digits_that_as_dates_have_another_order_are_refused(tmp_path, times):
    with pytest.raises(InputError, match="Visit may hold dates written as digits"):
        read_with(two_visits(tmp_path, "Visit", times))
    for column in ("Date", "MonthYear"):
        with pytest.raises(InputError, match=rf"{column} (is|may hold)"):
            read_with(two_visits(tmp_path, column, times))


@pytest.mark.parametrize(
    ("column", "times"),
    [
        *(("Visit", times) for times in ("2 10", "102 201", "1.02 2.01", "365 1095", "0 1116", "0316 1117")),
        ("Days", "0317 1116"),
        ("Months", "3.17 11.16"),
    ],
)
def test_visit_numbers_days_and_months_are_no_such_dates(tmp_path, column, times):
    assert labels(two_visits(tmp_path, column, times)) == [("b", "NC"), ("a", "AD")]


@pytest.mark.parametrize("rows", ["P,2015-01-01,12|P,2018-01-01,14", "P,2018-01-01,14|P,2015-01-01,12"])
def test_a_lasting_value_from_outside_the_window_does_not_depend_on_the_order_of_rows(tmp_path, rows):
    study = study_of(tmp_path, "ID,Scan,Date,DX|P,a,2020-01-01,AD", f"ID,Date,EDUC|{rows}", features="EDUC")
    assert column_of(read_with(study), "EDUC") == {"a": 12}


def test_visits_without_any_scan_are_no_cohort(tmp_path):
    with pytest.raises(InputError, match="no scan can be used"):
        read_with(study_of(tmp_path, "ID,Scan,DX|P,,AD|Q,,CN"))
