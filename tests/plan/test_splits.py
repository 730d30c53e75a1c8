from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plans import COHORT, fits_of, plan_of
from sweep_fixtures import write_cohort

from alzray.cohort.read import read_cohort
from alzray.errors import InputError
from alzray.plan.splits import EarlierSplits, splits_table
from alzray.tasks.metrics import small_classes
from alzray.training.roles import roles_of


def cohort_of(diagnoses, visits=1):
    """Only the table matters here. A subject's later visits are all AD."""
    rows = [
        {"subject": f"P{subject}", "scan": f"P{subject}.{visit}", "diagnosis": "AD" if visit else diagnosis}
        for subject, diagnosis in enumerate(diagnoses)
        for visit in range(visits)
    ]
    scans = pd.DataFrame(rows).assign(stage=None, age=70, sex="F", site=None, slices=1, first_slice=range(len(rows)))
    return replace(COHORT, scans=scans, values=COHORT.values.reindex(scans.index))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    sizes=st.tuples(st.integers(8, 60), st.integers(8, 60), st.integers(0, 30)),
    folds=st.integers(2, 6),
    fraction=st.sampled_from([0.1, 0.2, 0.3]),
    visits=st.integers(1, 3),
)
def test_subjects_are_split_once_and_in_proportion(sizes, folds, fraction, visits):
    diagnoses = [name for name, size in zip(COHORT.classes, sizes, strict=True) for _ in range(size)]
    plan = plan_of(
        cohort_of(diagnoses, visits), evaluation={"folds": folds, "test_fraction": fraction, "seeds": [0, 1]}
    )
    label = dict(zip(plan.first_scans.subject, plan.first_scans.label, strict=True))
    pool = label.keys() - plan.test_subjects
    for name, size in zip(COHORT.classes, sizes, strict=True):
        assert abs(sum(label[subject] == name for subject in plan.test_subjects) - size * fraction) <= 1
    for seed in (0, 1):
        cv = [split for split in plan.splits if split.kind == "cv" and split.seed == seed]
        assert sorted(subject for split in cv for subject in split.held_out) == sorted(pool)
        for split in cv:
            assert sorted(split.train + split.validation + split.held_out) == sorted(pool)
            assert abs(len(split.validation) - 0.15 * len(split.train + split.validation)) <= 1
        for name in COHORT.classes:
            counts = [Counter(map(label.get, split.held_out))[name] for split in cv]
            assert max(counts) - min(counts) <= 1
    assert {split.held_out for split in plan.splits if split.kind == "test"} == {tuple(sorted(plan.test_subjects))}


def test_shuffling_the_tables_rows_changes_no_split_and_no_key(tmp_path):
    plain = plan_of(read_cohort(write_cohort(tmp_path / "a")))
    shuffled = plan_of(read_cohort(write_cohort(tmp_path / "b", edit=lambda t: t.sample(frac=1, random_state=0))))
    assert plain.splits == shuffled.splits
    assert [fit.key for fit in fits_of(plain)] == [fit.key for fit in fits_of(shuffled)]


def test_every_task_and_seed_shares_the_test_subjects_but_not_the_folds():
    plans = [plan_of(task=task) for task in ("three_class", "nc_vs_ad", "four_stage", {"a": ["MCI"], "b": ["AD"]})]
    reseeded = plan_of(evaluation={"seeds": [5]})
    assert len({plan.test_subjects for plan in [*plans, reseeded]}) == 1
    assert reseeded.splits[0].held_out != plans[0].splits[0].held_out


def test_all_visits_are_trained_on_but_only_the_first_is_scored():
    plan = plan_of(cohort_of(["NC", "MCI"] * 15, visits=3))
    fit = fits_of(plan)[0]
    roles = roles_of(fit, plan, per_slice=True)
    assert len(roles.train.scans) == 3 * len(fit.split.train)
    assert Counter(roles.train.scans.label)["AD"] == 2 * len(fit.split.train)
    assert sorted(roles.held_out.scans.scan) == sorted(f"{subject}.0" for subject in fit.split.held_out)
    assert sorted(roles.validation.scans.subject) == list(fit.split.validation)


def test_subjects_keep_their_places_when_newcomers_arrive():
    before = plan_of(cohort_of(COHORT.classes * 15), evaluation={"folds": 3})
    in_test = {subject: subject in before.test_subjects for subject in before.cohort.first_scans.subject}
    earlier = EarlierSplits("earlier", in_test, splits_table(before.splits))
    after = plan_of(cohort_of(COHORT.classes * 25), earlier, evaluation={"folds": 3})
    rows = [set(splits_table(plan.splits).itertuples(index=False)) for plan in (before, after)]
    assert rows[0] < rows[1]
    assert len(after.test_subjects) == 15
    with pytest.raises(InputError, match="earlier has 3 folds"):
        plan_of(before.cohort, earlier, evaluation={"folds": 4})


def test_site_folds_leave_whole_sites_out():
    plan = plan_of(evaluation={"folds": 3, "by_site": True})
    site = dict(zip(COHORT.first_scans.subject, COHORT.first_scans.site, strict=True))
    for split in plan.splits[:3]:
        assert split.held_out
        assert not set(map(site.get, split.held_out)) & set(map(site.get, split.train + split.validation))
    with pytest.raises(InputError, match="needs a site for everyone"):
        plan_of(cohort_of(COHORT.classes * 10), evaluation={"by_site": True})


def test_one_split_of_70_20_10():
    evaluation = {"folds": 1, "test_fraction": 0.1, "stop_fraction": 0.222}
    (split,) = plan_of(cohort_of(["NC", "AD"] * 50), evaluation=evaluation).splits
    assert (len(split.train), len(split.validation), len(split.held_out)) == (70, 20, 10)


def test_one_split_needs_three_test_subjects():
    cohort = cohort_of(["NC", "AD"] * 10)
    assert len(plan_of(cohort, evaluation={"folds": 1, "test_fraction": 0.15}).test_subjects) == 3
    with pytest.raises(InputError, match="2 for the test are too few"):
        plan_of(cohort, evaluation={"folds": 1, "test_fraction": 0.1})


def test_a_small_class_stays_but_a_task_needs_two_usable_ones():
    plan = plan_of(cohort_of(["NC"] * 10 + ["MCI"] * 10 + ["AD"] * 2))
    assert small_classes(plan.task.class_sizes(plan.first_scans)) == ("AD",)
    with pytest.raises(InputError, match=r"needs two classes of at least 5 subjects.*NC has 10, AD has 4"):
        plan_of(cohort_of(["NC"] * 10 + ["MCI"] * 10 + ["AD"] * 4), task="nc_vs_ad")


def test_the_paper_protocol_stops_on_the_scored_fold_and_takes_cdr():
    for protocol in ("strict", "paper"):
        plan = plan_of(protocol=protocol)
        fit = fits_of(plan)[0]
        roles = roles_of(fit, plan, per_slice=True)
        assert (set(roles.validation.scans.subject) == set(fit.split.held_out)) == (protocol == "paper")
        assert ("CDR" in [feature.name for feature in fit.features]) == (protocol == "paper")
        assert not set(roles.train.scans.subject) & set(fit.split.held_out)


def test_controls_make_their_mistake_and_never_meet_the_test_subjects():
    plan = plan_of(control={"permute_labels": True, "split_slices": True})
    fits = fits_of(plan)
    assert [fit.split.kind for fit in fits] == ["cv", "cv"]
    folds = [roles_of(fit, plan, per_slice=True) for fit in fits]

    def slices(samples):
        return samples.rows_in(COHORT.scans, per_slice=True)

    train, score = (set(part.scans.subject.iloc[part.owner]) for part in (folds[0].train, folds[0].held_out))
    assert train & score
    assert not (train | score) & plan.test_subjects
    assert not set(slices(folds[0].train)) & set(slices(folds[0].held_out))
    assert len({row for roles in folds for row in slices(roles.held_out)}) == 2 * (70 - len(plan.test_subjects))
    shuffled = folds[0].train.scans.label
    true = plan.scans.label[shuffled.index]
    assert Counter(shuffled) == Counter(true)
    assert (shuffled == true).mean() < 0.6
    assert shuffled.equals(folds[1].train.scans.label)
