"""Subjects who are in two cohorts or twice in one, found from invented tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from plans import COHORT
from scipy.stats import norm
from study_fixtures import head, save_slices, write_cohort_file

from alzray.cohort.cohort import Feature
from alzray.cohort.identity.shared_rows import repeated_in_table, shared_by_table
from alzray.cohort.read import read_cohort


def coarse(size, rng):
    """Mostly healthy subjects, whose twenty questionnaire items go together and add up to a total."""
    illness = rng.choice([0, 0, 0, 1, 2], size)
    items = pd.DataFrame({f"item{n}": rng.binomial(3, 0.01 + 0.3 * illness) for n in range(20)})
    return items.assign(
        total=items.sum(axis=1),
        age=rng.normal(75, 7, size).round(),
        sex=rng.choice(["F", "M"], size),
        education=rng.choice([12, 12, 14, 16, 16, 18], size),
        mmse=30 - rng.poisson(0.7 + 3 * illness),
        cdr=illness / 2,
    )


def few(size, rng):
    return coarse(size, rng)[["age", "sex", "education", "mmse", "cdr"]]


def dependent(size, rng):
    """Five columns that all follow from two."""
    head, height = rng.normal(1500, 170, size).round(), rng.normal(170, 9, size).round()
    derived = {"factor": (1755 / head).round(3), "litres": head / 1000, "inches": (height / 2.54).round(1)}
    return few(size, rng).assign(head=head, height=height, ratio=head / height, both=head + height, **derived)


def fine(size, rng):
    return few(size, rng).assign(head=rng.normal(1500, 170, size).round(), brain=rng.normal(0.74, 0.04, size).round(4))


def cohort_of(table, prefix):
    table = table.reset_index(drop=True)
    scans = table[["age", "sex"]].assign(subject=[f"{prefix}{row}" for row in table.index])
    values = table.drop(columns=["age", "sex"]).astype(float)
    return replace(COHORT, scans=scans, values=values, features=tuple(Feature(name, name) for name in values))


@pytest.mark.parametrize("make", [few, coarse, dependent, fine])
@pytest.mark.parametrize("sizes", [(12, 8), (200, 150), (1200, 400)])
def test_strangers_are_not_taken_for_one_subject(make, sizes):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        assert shared_by_table(cohort_of(make(sizes[0], rng), "A"), cohort_of(make(sizes[1], rng), "B")) == []


@pytest.mark.parametrize("count", [1, 10, 150])
def test_shared_subjects_are_found(count):
    rng = np.random.default_rng(0)
    ours = fine(200, rng)
    theirs = pd.concat([ours[:count], fine(150 - count, rng)])
    assert shared_by_table(cohort_of(ours, "A"), cohort_of(theirs, "B")) == sorted(
        (f"A{row}", f"B{row}") for row in range(count)
    )


def test_they_are_found_through_rounding_gaps_other_codes_and_a_second_measurement():
    rng = np.random.default_rng(0)
    ours = fine(200, rng)
    copies = ours[:60].assign(brain=(ours["brain"] + rng.normal(0, 0.005, 200)).round(4))
    copies.loc[::5, "mmse"] = np.nan
    theirs = pd.concat([copies, fine(90, rng)])
    theirs["education"] = theirs["education"] // 4
    ours["head"] += rng.uniform(-0.4, 0.4, 200)
    found = set(shared_by_table(cohort_of(ours, "A"), cohort_of(theirs, "B")))
    true = {(f"A{row}", f"B{row}") for row in range(60)}
    assert len(found & true) >= 57 and len(found - true) <= 3


def with_birth(size, rng):
    table = fine(size, rng)
    return table.assign(born=2010 - table["age"] + rng.integers(3, size=size), months=12 * table["age"] + 5)


def with_scanners(size, rng):
    """Fine values that a few strangers share, five at a time."""
    scanner = rng.integers(size // 4, size=size)
    return few(size, rng).assign(**{f"setting{n}": rng.normal(size=size)[scanner] for n in range(5)})


@pytest.mark.parametrize("make", [few, coarse, dependent, fine, with_birth, with_scanners])
@pytest.mark.parametrize("size", [15, 150, 1000])
def test_strangers_in_one_table_stay_apart(make, size):
    cohort = cohort_of(make(size, np.random.default_rng(size)), "A")
    for unknown in ([], ["sex"], ["sex", "age"]):
        assert repeated_in_table(cohort.scans.assign(**dict.fromkeys(unknown, np.nan)), cohort.values) == []


def clinic(size, rng):
    """Strangers, with columns that follow from others or that several share. Rows 0 and 1 are a pair, and so on."""
    table = pd.DataFrame({"sex": rng.choice(["F", "M"], size), "age": rng.normal(74, 6, size).round()})

    def measure(mean, spread, decimals=0):
        return rng.normal(mean, spread, size).round(decimals)

    woman, age = table["sex"] == "F", table["age"]
    education, mmse = rng.choice([8, 10, 12, 12, 12, 14, 16, 16, 18, 20], size), 30 - rng.poisson(2.5, size)
    fluency, creatinine, height, weight = measure(18, 5), measure(1, 0.2, 2), measure(168, 9), measure(75, 12)
    mmse_z = (mmse - 28 - 0.45 * woman + 0.023 * age - 0.13 * education) / 1.3
    fluency_z = (fluency - 21 - 0.3 * woman + 0.14 * age - 0.55 * education) / 5
    pair, site, scanned = np.arange(size) // 2, rng.integers(size // 6, size=size), rng.random(size) > 0.1
    head, hippocampus = measure(1480, 160), measure(3500, 400)
    return table.assign(
        **{"education": education, "mmse": mmse, "fluency": fluency, "creatinine": creatinine, "pair": pair},
        **{"height": height, "weight": weight, "head": head, "hippocampus": hippocampus},
        **{f"pc{n}": measure(0, 1, 5)[pair] for n in range(3)},
        **{f"site{n}": measure(0, 1, 3)[site] for n in range(3)},
        mmse_z=mmse_z.round(2),
        some_z=mmse_z.round(2).where(rng.random(size) < 0.5),
        fluency_z=fluency_z.round(2),
        t_score=(50 + 10 * fluency_z).round(),
        percentile=(100 * norm.cdf(mmse_z)).round(1),
        total=mmse + fluency,
        apoe=rng.binomial(2, 0.2, size),
        stroke=rng.binomial(1, 0.04, size),
        egfr=(142 * (creatinine / np.where(woman, 0.7, 0.9)) ** -1.2 * 0.9938**age).round(1),
        bmi=(weight / (height / 100) ** 2).round(2),
        twin_head=(head[pair] + measure(0, 55)).round(),
        mean_head=np.where(scanned, head, head.mean()),
        median_hippocampus=np.where(scanned, hippocampus, np.median(hippocampus)),
        fitted_head=np.where(scanned, head, 1600 - 130 * woman - 0.71 * age),
        fitted_hippocampus=np.where(scanned, hippocampus, 5000 - 210 * woman - 19.3 * age),
    )


DERIVED = [
    "education mmse mmse_z",
    "education mmse some_z",
    "education mmse mmse_z head hippocampus",
    "education mmse_z",
    "education mmse_z fluency_z",
    "education mmse_z apoe stroke",
    "education mmse fluency percentile t_score total",
    "education mmse creatinine egfr",
    "education mmse creatinine egfr head hippocampus",
    "education mmse egfr",
    "education mmse height weight bmi",
    "education mmse site0 site1 site2 head",
    "education mmse mean_head median_hippocampus",
    "education mmse fitted_head fitted_hippocampus",
]
PAIRED = ["pair", "education mmse pair", "pair head hippocampus", "mmse pair pc0 pc1 pc2 twin_head"]


@pytest.mark.parametrize("columns", DERIVED + PAIRED)
@pytest.mark.parametrize("size", [200, 1000])
def test_derived_columns_and_matched_pairs_merge_no_one(columns, size):
    table = clinic(size, np.random.default_rng(size))[["age", "sex", *columns.split()]]
    if columns in PAIRED:
        table[["age", "sex"]] = table.groupby("pair")[["age", "sex"]].transform("first")
    cohort = cohort_of(table, "A")
    assert repeated_in_table(cohort.scans, cohort.values) == []


@pytest.mark.parametrize("columns", [columns for columns in DERIVED if "mmse " in columns])
def test_derived_columns_link_no_strangers_of_two_cohorts(columns):
    table = clinic(1000, np.random.default_rng(1))[["age", "sex", *columns.split()]]
    assert shared_by_table(cohort_of(table[:600], "A"), cohort_of(table[600:], "B")) == []


@pytest.mark.parametrize("count", [1, 60])
@pytest.mark.parametrize("change", [{}, {"sex": None}])
def test_repeated_subjects_are_found_among_derived_columns_and_without_their_sex(count, change):
    columns = "age sex education mmse mmse_z creatinine egfr head hippocampus"
    table = clinic(1000, np.random.default_rng(2))[columns.split()]
    cohort = cohort_of(pd.concat([table, table[:count].assign(**change)]), "A")
    found = repeated_in_table(cohort.scans, cohort.values)
    assert set(found) == {(f"A{row}", f"A{1000 + row}") for row in range(count)}


@pytest.mark.parametrize("count", [8, 60])
def test_two_pooled_studies_count_each_subject_once(tmp_path, count):
    rng = np.random.default_rng(5)
    first = fine(140, rng)
    measured_again = first[:count].assign(brain=first["brain"] + 0.003)
    table = pd.concat([first, measured_again, fine(30, rng)], ignore_index=True)
    table["ID"] = [f"S{row:03}" for row in table.index]
    for row, name in table["ID"].items():
        save_slices(tmp_path / "scans" / name, head(row))
    table.to_csv(tmp_path / "table.csv", index=False)
    settings = {"table": "table.csv", "images": "scans", "subject": "ID", "label": "cdr"}
    cohort = read_cohort(write_cohort_file(tmp_path, **settings, features=["head", "brain"]))
    assert cohort.same_brain == tuple((f"S{row:03}", f"S{140 + row}") for row in range(count))
    assert len(cohort.first_scans) == 170


def half(cohort, subjects):
    rows = cohort.scans["subject"].isin(subjects)
    return replace(cohort, scans=cohort.scans[rows], values=cohort.values[rows])


@pytest.mark.slow
@pytest.mark.parametrize("features", ["", "features: [Age, MMSE]"])
def test_most_of_oasis_2_is_found_in_oasis_1(real_data, tmp_path, features):
    tables = real_data / "oasis1/oasis_cross-sectional.csv", real_data / "oasis2/oasis_longitudinal.csv"
    equal = pd.read_csv(tables[0]).merge(pd.read_csv(tables[1]), on=["M/F", "Age", "eTIV", "MMSE", "CDR"])
    true = set(equal["Subject ID"])
    file = tmp_path / "cohort.yaml"
    file.write_text(f"dataset: oasis1\ntable: {tables[0]}\nimages: {real_data}/oasis1/slices\nmin_age: 60\n{features}")
    found = {theirs for _, theirs in shared_by_table(read_cohort(file), read_cohort(real_data / "oasis2"))}
    assert len(true) == 116
    assert len(found & true) >= 110 and len(found - true) <= 5


@pytest.mark.slow
def test_random_halves_of_oasis_1_share_no_one(real_data):
    cohort = read_cohort(real_data / "oasis1")
    for seed in range(100):
        subjects = np.random.default_rng(seed).permutation(cohort.first_scans["subject"])
        assert len(shared_by_table(half(cohort, subjects[::2]), half(cohort, subjects[1::2]))) <= 1


@pytest.mark.slow
def test_oasis_1_and_2_in_one_table_repeat_116_subjects(real_data):
    first = pd.read_csv(real_data / "oasis1/oasis_cross-sectional.csv").query("Age >= 60")
    second = pd.read_csv(real_data / "oasis2/oasis_longitudinal.csv").rename(columns={"Subject ID": "ID"})
    equal = first.merge(second, on=["M/F", "Age", "eTIV", "MMSE", "CDR"])
    table = pd.concat([first, second], ignore_index=True).rename(columns={"ID": "subject", "M/F": "sex", "Age": "age"})
    found = repeated_in_table(table, table[["SES", "MMSE", "CDR", "eTIV", "nWBV", "ASF"]])
    assert len(found) == 116 and set(found) == set(zip(equal["ID_x"], equal["ID_y"], strict=True))
