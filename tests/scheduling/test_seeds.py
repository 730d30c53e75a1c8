"""`evaluation.seeds: auto`, with no Ray, no training and no run folder."""

import math
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plans import plan_of

from alzray.evaluation.difference import Difference
from alzray.evaluation.seeds import needs_more_seeds
from alzray.evaluation.uncertainty import Term, Uncertainty
from alzray.plan.variants import plan_variants
from alzray.runs.records import Failure
from alzray.scheduling.scheduler import Ended, Scheduler

VARIANTS = {"a": {}, "b": {"training.lr": 0.1}, "c": {"training.lr": 0.2}}
PLAN = plan_of(variants=VARIANTS, evaluation={"seeds": "auto"})
# The numbers of seeds with which a comparison of this variant needs more. Only together do the two reach six.
NEEDS = {"b": {3, 5}, "c": {4, 7}}


def difference(luck, seeds, value=0.0):
    uncertainty = Uncertainty(Term(1e-4, 1e-4 * luck, 100), Term(0, 0, 1), seeds)
    return Difference(value, math.nan, math.nan, math.nan, 100, seeds, uncertainty.estimate(value), uncertainty)


def no_fingerprints(recipe, download):
    return {}


class Sweep:
    """A scheduler whose fits take no time, and whose scores follow `needs`."""

    def __init__(self, plan=PLAN, needs=NEEDS, done=(), only=()):
        self.needs = needs
        self.trained = []
        variants, _ = plan_variants(plan, no_fingerprints, only)
        self.scheduler = Scheduler(plan, variants, no_fingerprints, self, done)
        self.scheduler.resume(SimpleNamespace(search=None), ())
        self.scheduler.start(lambda fit: 1)

    def difference(self, terms):
        assert all(fit.key in self.scheduler.done for _, fits in terms for fit in fits)
        (seeds,) = {len({fit.split.seed for fit in fits}) for _, fits in terms}
        return difference(100 * any(seeds in self.needs.get(fits[0].variant, ()) for _, fits in terms), seeds)

    def reached(self, fit, epochs):
        return fit.key in self.scheduler.done

    def at_rung(self, fits, epochs):
        return fits[0].recipe.training.lr

    def ran_past(self, fit, epochs):
        return False

    def run(self, choose=lambda running: 0, most=math.inf, fails=lambda fit: False):
        scheduler = self.scheduler
        running = []
        while len(self.trained) < most:
            while baselines := scheduler.fits_left(baselines=True):
                scheduler.count_as_done(fit.key for fit in baselines)
            running += [job.fits[0] for job in iter(scheduler.next_job, None)]
            if not running:
                break
            fit = running.pop(choose(running))
            self.trained.append(fit)
            scheduler.handle({fit.key: Failure(cause="bug") if fails(fit) else Ended.FINISHED})
        return self

    @property
    def end(self):
        return self.scheduler.seeds.count, self.scheduler.seeds.state


@pytest.mark.parametrize("value", [0, 0.02, 0.5])
def test_a_seed_is_added_for_a_twentieth_of_the_interval_whatever_the_difference(value):
    # Twice the seeds leave 0.95² of the variance where luck is 19.5% of it.
    assert needs_more_seeds(difference(3 * 0.20 / 0.80, 3, value))
    assert not needs_more_seeds(difference(3 * 0.19 / 0.81, 3, value))


@pytest.mark.parametrize(("needs", "end"), [({}, (3, "enough")), ({"majority": range(99)}, (10, "most"))])
def test_it_trains_three_seeds_at_least_and_ten_at_most(needs, end):
    assert Sweep(needs=needs).run().end == end


def test_what_the_mri_adds_counts_although_no_table_asks():
    plan = plan_of(evaluation={"seeds": "auto"}, tables={"alone": {"rows": ["model"]}})
    assert Sweep(plan, {"model": {3, 4}}).run().end == (5, "enough")


def test_the_fits_are_those_of_a_list_of_the_same_seeds():
    listed, _ = plan_variants(plan_of(variants=VARIANTS, evaluation={"seeds": list(range(6))}), no_fingerprints)
    scheduler = Sweep().run().scheduler
    for name, variant in listed.items():
        assert [fit.key for fit in scheduler.variants()[name].fits] == [fit.key for fit in variant.fits]
        assert scheduler.done.issuperset(fit.key for fit in variant.fits)
    assert {fit.split.seed for fit in scheduler.first_fits()} == {0, 1, 2}


@settings(derandomize=True, max_examples=10, deadline=None)
@given(stop_after=st.integers(0, 54), only=st.sets(st.sampled_from("abc")), random=st.randoms(use_true_random=True))
def test_no_order_no_interruption_and_no_choice_of_variants_changes_the_end(stop_after, only, random):
    def choose(running):
        return random.randrange(len(running))

    first = Sweep(only=sorted(only)).run(choose, most=stop_after)
    second = Sweep(done=first.scheduler.done).run(choose)
    assert second.end == (6, "enough")
    assert len(first.trained) + len(second.trained) == 3 * 6 * 3


def test_a_seed_starts_while_a_slow_variant_still_trains():
    sweep = Sweep().run(lambda running: min(range(len(running)), key=lambda i: running[i].variant), most=3 * 2 * 3)
    assert sweep.end == (4, "undecided") and "c" not in {fit.variant for fit in sweep.trained}


def test_after_a_failure_it_is_undecided_and_the_next_command_goes_on():
    failed = Sweep().run(fails=lambda fit: (fit.variant, fit.split.seed) == ("c", 3))
    assert failed.end == (4, "undecided")
    assert Sweep(done=failed.scheduler.done).run().end == (6, "enough")


def test_only_adds_no_seed_that_a_finished_variant_would_lack():
    first = Sweep(only=["a", "c"]).run()
    second = Sweep(only=["b"], done=first.scheduler.done).run()
    assert first.end == second.end == (3, "undecided")


def test_a_search_compares_on_the_first_seeds_and_its_winner_gets_the_others():
    search = {"variant": "b", "method": "grid", "space": {"training.lr": [0.3, 0.4]}}
    sweep = Sweep(plan_of(variants=VARIANTS, evaluation={"seeds": "auto"}, search=search)).run()
    assert sweep.end == (6, "enough")
    seeds = {rate: {fit.split.seed for fit in sweep.trained if fit.recipe.training.lr == rate} for rate in (0.3, 0.4)}
    assert seeds == {0.3: set(range(3)), 0.4: set(range(6))}
