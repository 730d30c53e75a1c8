"""The scheduler's rules, with no Ray, no training and no run folder."""

import math
from collections import Counter
from itertools import islice
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plans import plan_of

from alzray.plan.variants import plan_variants
from alzray.runs.records import Failure
from alzray.scheduling.candidates import Candidate
from alzray.scheduling.scheduler import LONG_FIT, LONG_QUEUE, RETRIES, Crash, Ended, Scheduler

RATES = [1e-5, 1e-2, 1e-4, 3e-5, 1e-3, 3e-4, 1e-1, 3e-2, 3e-3]
SEARCH = {"variant": "model", "method": "grid", "space": {"training.lr": RATES}, "asha": {"grace": 1, "reduction": 3}}
SEARCHED = plan_of(training={"epochs": 9}, search=SEARCH)


class Workers:
    """They take no time, and a candidate is the better the nearer its rate is to 0.001."""

    def __init__(self):
        self.epochs = Counter()  # by key

    def run(self, job):
        for fit in job.fits:
            self.epochs[fit.key] = job.pause_after.get(fit.key, fit.recipe.training.epochs)
        return {fit.key: Ended.PAUSED if fit.key in job.pause_after else Ended.FINISHED for fit in job.fits}

    def reached(self, fit, epochs):
        return self.epochs[fit.key] >= epochs

    def at_rung(self, fits, epochs):
        return -abs(math.log10(fits[0].recipe.training.lr) + 3)

    def ran_past(self, fit, epochs):
        return False


def no_fingerprints(recipe, download):
    return {}


def started(plan, workers=None, done=(), only=(), cost=lambda fit: 1):
    variants, _ = plan_variants(plan, no_fingerprints, only)
    scheduler = Scheduler(plan, variants, no_fingerprints, workers, done)
    scheduler.start(cost)
    return scheduler


def ready_jobs(scheduler, gpus=0):
    return list(iter(lambda: scheduler.next_job(gpus), None))


def crash(scheduler, job, cause="killed", **options):
    scheduler.handle({fit.key: Crash(cause, **options) for fit in job.fits})


def test_long_fits_go_first_and_a_model_with_two_names_trains_once():
    plan = plan_of(variants={"short": {}, "same": {}, "long": {"training.epochs": 9}})
    jobs = ready_jobs(started(plan, cost=lambda fit: fit.recipe.training.epochs))
    assert [job.fits[0].variant for job in jobs] == ["long", "long", "short", "short"]


def test_what_is_done_or_left_out_by_only_is_not_trained():
    plan = plan_of(variants={"a": {}, "b": {"training.lr": 0.1}})
    first, second = ready_jobs(started(plan, only=["a"]))
    assert ready_jobs(started(plan, only=["a"], done=[first.fits[0].key])) == [second]


def test_a_refit_waits_for_the_folds_of_its_own_seed():
    scheduler = started(plan_of(evaluation={"seeds": [0, 1]}))
    folds = ready_jobs(scheduler)
    assert [job.fits[0].split.kind for job in folds] == ["cv"] * 4
    scheduler.handle({folds[0].fits[0].key: Ended.FINISHED, folds[2].fits[0].key: Ended.FINISHED})
    assert scheduler.next_job() is None
    scheduler.handle({folds[3].fits[0].key: Ended.FINISHED})
    assert [job.name for job in ready_jobs(scheduler)] == ["model, seed 1, refit"]


def test_a_failed_fold_is_not_retried_and_has_no_refit():
    scheduler = started(plan_of())
    failed, finished = (job.fits[0].key for job in ready_jobs(scheduler))
    scheduler.handle({failed: Failure(cause="it diverged"), finished: Ended.FINISHED})
    assert not scheduler.open and scheduler.next_job() is None and list(scheduler.failures) == [failed]


@pytest.mark.parametrize(("gpus", "sizes"), [(1, [6, 2]), (2, [4, 2, 1, 1]), (8, [1] * 8), (0, [1] * 8)])
def test_fits_share_a_gpu_only_while_the_others_have_work_too(gpus, sizes):
    assert [len(job.fits) for job in ready_jobs(started(plan_of(evaluation={"folds": 8})), gpus)] == sizes


def test_a_fit_without_its_inputs_lets_others_pass_and_a_gpu_waits_for_its_share():
    scheduler = started(plan_of(evaluation={"folds": 4}))
    scheduler.has_inputs = lambda fit: fit.split.fold > 0
    assert scheduler.next_job(gpus=1) is None
    assert [job.fits[0].split.fold for job in ready_jobs(scheduler)] == [1, 2, 3]
    scheduler.has_inputs = bool
    assert [job.fits[0].split.fold for job in ready_jobs(scheduler)] == [0]


def test_a_fit_with_several_workers_shares_them_with_no_other():
    jobs = ready_jobs(started(plan_of(variants={"wide": {"training.workers": 2}, "plain": {}})), gpus=1)
    assert [(len(job.fits), job.workers) for job in jobs] == [(1, 2), (1, 2), (2, 1)]


def test_fits_whose_shared_worker_dies_again_are_tried_alone_before_any_is_blamed():
    scheduler = started(plan_of(evaluation={"folds": 8}))
    packed, _ = ready_jobs(scheduler, gpus=1)
    crash(scheduler, packed)
    (repacked,) = ready_jobs(scheduler, gpus=1)
    crash(scheduler, repacked)
    job, *others = ready_jobs(scheduler, gpus=1)
    assert [(len(one.fits), one.new_process) for one in (job, *others)] == [(1, True)] * 6
    for _ in range(RETRIES):
        crash(scheduler, job)
        job = scheduler.next_job(1)
    assert not scheduler.failures
    crash(scheduler, job)
    assert {key: failure.cause for key, failure in scheduler.failures.items()} == {job.fits[0].key: "killed"}


def test_an_interruption_or_anothers_crash_uses_none_of_a_fits_retries():
    scheduler = started(plan_of())
    first = scheduler.next_job()
    for _ in range(3 * RETRIES):
        crash(scheduler, first, "a busy GPU", counts=False)
        assert scheduler.next_job() == first
        scheduler.handle({first.fits[0].key: Ended.INTERRUPTED})
        assert scheduler.next_job() == first


@settings(derandomize=True, max_examples=15, deadline=None)
@given(at_once=st.integers(1, 6), random=st.randoms())
def test_a_search_finds_the_best_in_any_order_of_results_and_refits_it_alone(at_once, random):
    workers = Workers()
    scheduler = started(SEARCHED, workers)
    running, refits = [], []
    while True:
        while len(running) < at_once and (job := scheduler.next_job()):
            running.append(job)
        if not running:
            break
        job = running.pop(random.randrange(len(running)))
        refits += [fit for fit in job.fits if fit.split.kind == "test"]
        scheduler.handle(workers.run(job))
    winner = scheduler.variants()["model"]
    assert winner.selected and winner.recipe.training.lr == 1e-3
    assert refits == [winner.fits[-1]] and not scheduler.open and not scheduler.fits_to_come()
    assert set(workers.epochs.values()) == {1, 3, 9}
    assert workers.epochs.total() < 0.6 * 9 * 9 * 2


@pytest.mark.parametrize("diverged", [False, True])
def test_a_candidate_that_fails_drops_out_and_the_next_best_wins(diverged):
    workers = Workers()
    scheduler = started(SEARCHED, workers)
    for job in islice(iter(scheduler.next_job, None), 100):
        (fit,) = job.fits
        failure = Failure(cause="no number", diverged=diverged)
        scheduler.handle({fit.key: failure} if fit.recipe.training.lr == 1e-3 else workers.run(job))
    assert not scheduler.open and len(scheduler.failures) == 2
    assert scheduler.variants()["model"].recipe.training.lr == 3e-3
    assert [one.state for one in scheduler.search.record().candidates].count("failed") == 1


def test_an_idle_worker_gives_a_refit_the_epochs_that_it_is_sure_to_need():
    scores = Workers()
    scheduler = started(plan_of(evaluation={"folds": 5}, training={"epochs": 9}), scores)
    folds = ready_jobs(scheduler)
    scores.best_epoch = dict(zip((job.fits[0].key for job in folds), (7, 4, 9, 8, 2), strict=True)).get

    def finish(*jobs):
        scheduler.handle({job.fits[0].key: Ended.FINISHED for job in jobs})

    finish(*folds[:2])
    assert scheduler.head_start() is None
    for fold, least in ((folds[2], 4), (folds[3], 7)):
        finish(fold)
        job = scheduler.head_start()
        (refit,) = job.fits
        assert job.pause_after == {refit.key: least} and scheduler.head_start() is None
        scheduler.handle({refit.key: Ended.INTERRUPTED})
        assert scheduler.next_job() is None and scheduler.head_start() is None
    finish(folds[4])
    (last,) = ready_jobs(scheduler)
    assert last.fits == (refit,) and not last.pause_after


def epochs_until_the_end(workers, folds, best_epoch=None, cost=LONG_FIT):
    """Of a sweep with fits of ten epochs. As under Ray, one more job than can run is asked for."""
    evaluation = {"folds": folds, "test": "open" if best_epoch else "sealed"}
    scores = SimpleNamespace(best_epoch=lambda key: best_epoch)
    plan = plan_of(evaluation=evaluation, training={"epochs": 10, "patience": None})
    scheduler = started(plan, scores, cost=lambda fit: cost)
    scheduler.cpu_workers = workers
    now = 0
    trained = Counter()
    under_way = []
    while True:
        while len(under_way) <= workers and (job := scheduler.next_job() or scheduler.head_start()):
            under_way.append(job)
        if not under_way:
            assert not scheduler.open
            return now
        goals = [job.pause_after.get(job.fits[0].key, best_epoch if job.fits[0].after else 10) for job in under_way]
        left = [goal - trained[job.fits[0].key] for goal, job in zip(goals, under_way[:workers], strict=False)]
        now += min(left)
        trained.update({job.fits[0].key: min(left) for job in under_way[:workers]})
        job = under_way.pop(left.index(min(left)))
        scheduler.handle({job.fits[0].key: Ended.INTERRUPTED if job.pause_after else Ended.FINISHED})


@pytest.mark.parametrize(("workers", "folds", "epochs"), [(2, 5, 25), (4, 5, 15), (12, 15, 15), (2, 4, 20), (8, 5, 10)])
def test_a_last_round_of_few_long_fits_is_shared_out(workers, folds, epochs):
    assert epochs_until_the_end(workers, folds) == epochs
    assert epochs_until_the_end(workers, folds, cost=1) == 10 * math.ceil(folds / workers)


@pytest.mark.parametrize("workers", [2, 3, 4])
@pytest.mark.parametrize("best_epoch", [1, 4, 6, 10])
def test_stopping_half_way_never_makes_a_sweep_with_a_refit_longer(workers, best_epoch):
    assert epochs_until_the_end(workers, 5, best_epoch) <= epochs_until_the_end(workers, 5, best_epoch, cost=1)


def test_asha_promotes_the_best_third_and_on_the_last_call_the_best():
    search = started(SEARCHED, Workers()).search
    search.candidates = candidates = [Candidate(str(score), {}, scores=[score]) for score in (0.6, 0.8)]
    assert search.promotable() is None
    search.space.size = 2  # so no other will arrive
    assert search.promotable() is candidates[1]
    search.space.size = len(RATES)
    candidates.append(Candidate("third", {}, scores=[0.7]))
    assert search.promotable() is candidates[1]
    candidates[1].rung = 1
    assert search.promotable() is None


def test_a_long_queue_loses_no_tuned_fold_though_its_rules_are_followed_seldom():
    plan = plan_of(tune={"training.lr": RATES}, evaluation={"folds": 5, "seeds": [0, 1, 2, 3]})
    scheduler = started(plan, SimpleNamespace(best_option=lambda options: 4))
    assert len(scheduler.ready) > 3 * LONG_QUEUE
    while scheduler.ready:
        scheduler.handle({scheduler.next_job().fits[0].key: Ended.FINISHED})
    folds = [fit for fit in scheduler.variants()["model"].fits if fit.split.kind == "cv"]
    assert [fit.recipe.training.lr for fit in folds if fit.key in scheduler.done] == [RATES[4]] * 20
