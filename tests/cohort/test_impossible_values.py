"""A value that cannot be true is never an input, and one that can is not erased."""

import pytest
from study_fixtures import column_of, read_with, write_cohort_file, write_files

from alzray.errors import InputError


def study_with(folder, name, values, **settings):
    rows = [f"{88 + n},{('CN', 'AD')[n % 2]},{value}" for n, value in enumerate(values)]
    write_files(folder, *(f"{88 + n}.png" for n in range(len(values))), t="|".join([f"ID,DX,{name}", *rows]))
    return write_cohort_file(folder, table="t.csv", subject="ID", label="DX", features=[name], **settings)


def values_of(study, name, **settings):
    return list(column_of(read_with(study, **settings), name).values())


@pytest.mark.parametrize(
    ("name", "real", "codes"),
    [
        ("MMSE", [0, 30], [96, -4, 31]),
        ("NACCMMSE", [28], [88]),
        ("MoCA Total Score", [22], [99]),
        ("EDUC", [0, 20], [99]),
        ("Age", [99], [999, -1, 0]),
        ("Weight", [88, 310], [888, 0]),
        ("NACCGDS", [3], [88]),
        ("APOE4", [2], [9]),
        ("Left-Hippocampus", [3000], [-1]),
        ("Hippocampus_FS", [3000], [-1]),
        ("Fazekas_PV", [0, 1, 2], [-1]),
        ("MTA left", [0, 1, 2], [-1]),
    ],
)
def test_a_code_is_missing_and_is_noted(tmp_path, name, real, codes):
    cohort = read_with(study_with(tmp_path, name, real + codes))
    assert list(column_of(cohort, name).values()) == real + [None] * len(codes)
    assert any(f"{name} cannot be" in note and f"{len(codes)} of its values" in note for note in cohort.notes)


def test_codes_for_all_columns_spare_real_values_and_names(tmp_path):
    study = study_with(tmp_path, "Years", [88, 95, 999], age="Years", missing=[88, 89, 95, 999])
    assert column_of(read_with(study), "Years") == {"88": 88, "89": 95, "90": None}
    assert values_of(study, "Years", missing={"years": 95}) == [88, None, None]
    assert values_of(study, "Years", age=None, missing=[88, {"Years": [999]}]) == [None, 95, None]
    with pytest.raises(InputError, match="no column 'Yeers'"):
        read_with(study, missing={"Yeers": 1})


def test_a_capped_age_is_an_age(tmp_path):
    assert values_of(study_with(tmp_path, "Age", ["89+", ">89", "90 or older", 71.5]), "Age") == [89, 89, 90, 71.5]


def test_a_column_on_another_scale(tmp_path):
    assert values_of(study_with(tmp_path, "MMSE", [-1.25, -0.5, 0.7]), "MMSE") == [-1.25, -0.5, 0.7]
    with pytest.raises(InputError, match=r"Age runs from 0 to 120, but most.*Convert"):
        read_with(study_with(tmp_path, "Age", [800, 812, 850, 901, 930]))
    study = study_with(tmp_path, "Education", [100, 200, 300, 600, 700], categories="Education")
    assert values_of(study, "Education")[0] == "100"


def test_a_code_gives_way_to_the_next_visit(tmp_path):
    write_files(
        tmp_path,
        "a.png",
        scans="ID,Scan,Date|1,a,2020-01-01",
        visits="ID,Date,CDR,MMSE|1,2020-01-02,-4,96|1,2020-03-01,1,22",
    )
    settings = {"subject": "ID", "scan": "Scan", "visit": "Date", "label": "CDR", "features": "MMSE"}
    cohort = read_with(write_cohort_file(tmp_path, table=["scans.csv", "visits.csv"], **settings))
    assert column_of(cohort, "MMSE") == {"a": 22} and column_of(cohort, "diagnosis") == {"a": "AD"}


@pytest.mark.parametrize("name", ["MMSE (0-30)", "MMSE_baseline", "K-MMSE", "Education (years)", "years_education"])
def test_a_unit_or_a_time_in_the_name_leaves_the_range(tmp_path, name):
    assert values_of(study_with(tmp_path, name, [12, 99]), name) == [12, None]


@pytest.mark.parametrize(
    ("name", "real", "codes"),
    [
        ("Fazekas_change", [-1, 0, 1, 2], [-999]),
        *((name, [-1, 0, 1], [-9]) for name in ("Fazekas_progression", "dFazekas", "MTA_rate", "WMH_log")),
        ("Hippocampus asymmetry", [-9, -4, -1, 3.5], [-999]),
        ("Left-Hippocampus", [-1.4, -1, -0.2, 0.8], [-99]),
    ],
)
def test_a_measure_with_a_sign_keeps_its_negative_values(tmp_path, name, real, codes):
    assert values_of(study_with(tmp_path, name, real + codes), name, missing=[-99]) == [*real, None]


def test_a_listed_code_is_kept_only_where_it_lies_among_the_values(tmp_path):
    def read(name, values):
        return values_of(study_with(tmp_path / name, name, values), name, missing=[-1, -4, -9])

    assert read("Forgetting", [-9, -4, -3, -2, -1, 5]) == [None, -4, -3, -2, -1, 5]
    assert read("CDR change", [-4, -1, 0, 1]) == [None, -1, 0, 1]
    assert read("Memory", [-2.1, -0.3, 1.2, -1, -1, -1, -1]) == [-2.1, -0.3, 1.2, None, None, None, None]
    assert read("Falls", [-1, 0, 2]) == [None, 0, 2]
    assert read("MMSE", [-1, -2, -3, 28]) == [None, None, None, 28]
    assert read("Amyloid", ["+", "-", "NA"]) == ["+", "-", None]


def test_a_percentage_is_a_number(tmp_path):
    assert values_of(study_with(tmp_path, "Recall", ["45%", "7.5 %", 60, "-3%"]), "Recall") == [45, 7.5, 60, -3]


def test_numbers_with_units_do_not_become_categories(tmp_path):
    study = study_with(tmp_path, "Grip", [f"{20 + n} kg" for n in range(11)])
    with pytest.raises(InputError, match="Grip is '20 kg', which is not a number"):
        read_with(study)
    assert values_of(study, "Grip", categories="Grip")[0] == "20 kg"
    assert values_of(study_with(tmp_path, "Band", ["60-69", "70-79"]), "Band") == ["60-69", "70-79"]
