"""Events in, jobs out. Nothing else changes the list of fits, and nothing here touches a file, Ray or PyTorch."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import islice, takewhile
from typing import TYPE_CHECKING

from alzray.config.sweep import FIRST_SEEDS
from alzray.plan.fits import Fit, Plan
from alzray.plan.variants import Fingerprints, Variants, wanted_fits
from alzray.runs.manifest import with_variants
from alzray.runs.records import Failure, Manifest
from alzray.scheduling.search import SearchRule
from alzray.scheduling.seeds import SeedRule
from alzray.training.refit import refit_epochs

if TYPE_CHECKING:
    from alzray.inputs.cached import CachedStep
    from alzray.scheduling.stored_scores import StoredScores

RETRIES = 3
LONG_QUEUE = 50
LONG_FIT = 5e11  # forward FLOPs: about 20 s on a core, beside which a checkpoint costs little
MOST_ON_A_GPU = 6  # more streams than this add nothing


@dataclass(frozen=True)
class Job:
    """Fits that one worker trains, or one fit for several workers, or else a `step` that fits wait for."""

    name: str
    fits: tuple[Fit, ...]
    # Epochs, by the key of a fit that is to stop before its end.
    pause_after: dict[str, int] = field(default_factory=dict)
    new_process: bool = False  # so that nothing which an earlier fit left behind can be the cause of a crash
    step: "CachedStep | None" = None

    @property
    def workers(self) -> int:
        return max((fit.workers for fit in self.fits), default=1)


@dataclass(frozen=True)
class Crash:
    """Why a job ended before its fits had."""

    cause: str  # for the user, should a fit fail by it
    details: str = ""
    counts: bool = True  # against the fits' retries; not where the cause is known to lie elsewhere
    isolate: bool = False  # each fit is to go on alone, in a new process


class Ended(Enum):
    FINISHED = "its result is in the run folder"
    PAUSED = "it has reached a search's rung"
    INTERRUPTED = "it was asked to stop, because the sweep is ending or its head start is over"


# How a fit has left its worker. A failure is its own fault, so unlike after a crash, it is not tried again.
Ending = Ended | Failure | Crash


@dataclass(eq=False)
class OpenFit:
    """A fit that is waiting or running."""

    fit: Fit
    pause_after: int | None = None
    alone: bool = False  # in a new process, since it may have been the cause of a crash
    shared: bool = False  # its last job had other fits
    head_start: int = 0  # the epochs that it was given at first: half, or a refit's before all its folds were done
    crashes_alone: int = 0
    crashes_shared: int = 0

    @property
    def can_share(self) -> bool:
        return self.fit.workers == 1 and not self.alone


class Scheduler:
    """Decides which fits train next, by these rules:

    - Long fits go first, so that the sweep does not end waiting for one.
    - If a last round of few fits would leave most cores idle, those before it stop half-way and let it start.
    - A fit whose inputs are still being computed lets the others pass.
    - A refit waits for its folds, and is dropped if one of them fails. A worker that would be idle meanwhile trains it
      for the epochs that it is sure to need.
    - A search adds a candidate, or promotes one, whenever nothing else is ready. Its winner is refitted.
    - A tuned variant's fold starts once its inner fits have chosen its candidate. If that diverges, the next follows.
    - With `seeds: auto`, every variant gets a further seed as soon as one comparison needs it.
    - A fit whose worker was lost is tried again, and is blamed only for crashes that it had alone.

    The rules go by stored results alone, so a resumed sweep makes the same choices. Its attributes are for others to
    read.
    """

    def __init__(
        self, plan: Plan, planned: Variants, fingerprints: Fingerprints, scores: "StoredScores", done: Iterable[str]
    ) -> None:
        self.plan = plan
        self.planned = planned
        self.fingerprints = fingerprints
        self.scores = scores
        self.done = set(done)  # keys, of earlier commands' fits too
        self.fits: dict[str, Fit] = {}  # all that this command has asked for, but the baselines
        self.open: dict[str, OpenFit] = {}
        self.ready: deque[OpenFit] = deque()  # those that wait for no other fit
        self.running: set[str] = set()
        self.failures: dict[str, Failure] = {}
        search = plan.sweep.settings.search
        self.search = SearchRule(search, self) if search else None
        self.seeds = SeedRule(self) if plan.sweep.auto_seeds else None
        self.has_inputs: Callable[[Fit], bool] = bool  # always, until workers fill the cache
        self.cpu_workers = 0  # known once Ray has started
        self.choices: dict[str, int | None] = {}  # tuning's: the chosen option's place, by the undecided fit's key
        self._diverged: dict[str, Failure] = {}
        self._waiting: list[OpenFit] = []  # refits, for their folds
        self._half_done: deque[OpenFit] = deque()  # they stopped half-way, and wait for an idle worker

    def variants(self) -> Variants:
        """Gives them as they are now: with a search's candidates and winner, the added seeds and tuning's choices."""
        variants = dict(self.planned)
        if self.search:
            variants |= self.search.variants
        if self.seeds:
            variants |= self.seeds.extended(variants)
        for name, variant in variants.items():
            if variant.candidates:
                variants[name] = replace(variant, fits=list(map(self._chosen, variant.fits)))
        return variants

    def first_fits(self) -> list[Fit]:
        """Lists `fits` without added seeds and chosen folds. What can change a result goes by these, resumed or not."""
        planned = (fit for fit in self.fits.values() if not fit.judged_by)
        return [fit for fit in planned if not self.seeds or fit.split.seed < FIRST_SEEDS]

    def fits_left(self, *, baselines: bool = False) -> list[Fit]:
        """Lists those of the wanted variants. Baselines need no worker, so they are never part of a job."""
        left = (fit for fit in wanted_fits(self.variants()) if fit.key not in self.done)
        return [fit for fit in left if (fit.recipe is None) == baselines]

    def fits_to_come(self) -> int:
        """Counts roughly those that tuning and a search will still add. Nothing tells whether automatic seeds will."""
        undecided = sum(bool(fit.options) for fit in self.fits_left())
        return undecided + self.search.fits_to_come() if self.search else undecided

    def recorded_in(self, manifest: Manifest) -> Manifest:
        """Copies a manifest, with the variants, the search and the seeds as they are now."""
        manifest = with_variants(manifest, self.variants())
        if self.search:
            manifest.search = self.search.record()
        if self.seeds:
            manifest.evaluation = manifest.evaluation.model_copy(update={"seeds": tuple(range(self.seeds.count))})
            manifest.auto_seeds = self.seeds.state
        return manifest

    def resume(self, earlier: Manifest, damaged: Collection[str]) -> None:
        """Takes up an earlier command's search and seeds. The `damaged` fits are trained again."""
        if damaged:
            self.done -= set(damaged)
            self.choices.clear()
        if self.search:
            self.search.replay(earlier, damaged)
        if self.seeds:
            self.seeds.advance()

    def count_as_done(self, keys: Iterable[str]) -> None:
        """Takes note of fits that no job has trained: baselines, and those from other run folders."""
        self.done.update(keys)
        if self.fits:  # it has started
            self._follow_rules()

    def start(self, cost: Callable[[Fit], int]) -> None:
        """Queues the fits that are wanted. `cost` orders them."""
        self._cost = cost
        self._queue_wanted()
        self._follow_rules()

    def next_job(self, gpus: int = 0) -> Job | None:
        """Returns None while nothing is ready. Once nothing is running either, the sweep is over."""
        if not self.ready:
            self._follow_rules()
        # A GPU takes several fits only when there are enough for the others too.
        most = min(MOST_ON_A_GPU, math.ceil(len(self.ready) / gpus)) if gpus else 1
        startable = list(islice((one for one in self.ready if self.has_inputs(one.fit)), most))
        if not startable or len(startable) < most:  # a GPU waits until its share can start
            return None
        first = startable[0]
        taken = [*takewhile(lambda one: one.can_share, startable)] or [first]
        for one in taken:
            self.ready.remove(one)
            self.running.add(one.fit.key)
            one.shared = len(taken) > 1
        name = f"{first.fit.name} and {len(taken) - 1} more" if first.shared else first.fit.name
        pause_after = {one.fit.key: one.pause_after for one in taken if one.pause_after}
        if self._stops_half_way(first):
            assert first.fit.recipe
            training = first.fit.recipe.training
            first.head_start = min(math.ceil(training.epochs / 2), training.patience or training.epochs)
            pause_after = {first.fit.key: first.head_start}
        return Job(name, tuple(one.fit for one in taken), pause_after, new_process=first.alone)

    def head_start(self) -> Job | None:
        """Starts a refit early or a fit's second half, whichever is longer. It is for when no job is ready."""
        half = self._half_done[0].head_start if self._half_done else 0
        for refit in self._waiting:
            folds = refit.fit.after
            known = [self.scores.best_epoch(key) for key in folds if key in self.done]
            # Asking for its inputs has idle workers compute them.
            if not self.has_inputs(refit.fit) or not refit.can_share or 2 * len(known) <= len(folds):
                continue
            assert refit.fit.recipe
            least = refit_epochs(known + [1] * (len(folds) - len(known)))
            least = min(least, refit.fit.recipe.training.epochs - 1)  # it cannot end: its calibration needs all folds
            if least > max(refit.head_start, half):
                refit.head_start = least
                self._waiting.remove(refit)
                self.running.add(refit.fit.key)
                return Job(refit.fit.name, (refit.fit,), {refit.fit.key: least})
        if self._half_done and len(self.running) < self.cpu_workers:  # only now, when most is known of the refits
            self.ready.append(self._half_done.popleft())
            return self.next_job()
        return None

    def handle(self, endings: Mapping[str, Ending]) -> None:
        """Takes how some running fits have ended, by key."""
        for key, ending in endings.items():
            self.running.remove(key)
            one = self.open.pop(key)
            match ending:
                case Ended.FINISHED:
                    self.done.add(key)
                case Ended.INTERRUPTED if one.head_start and not one.fit.after:
                    self.open[key] = one
                    self._half_done.append(one)
                case Ended.INTERRUPTED:
                    self._start_again(one)
                case Failure():
                    self._fail(one.fit, ending)
                case Crash():
                    self._retry_or_fail(one, ending)
        self._release()
        # The rules go through all fits, and what they add would only join the end of a long queue.
        if len(self.done) % (1 + len(self.ready) // LONG_QUEUE) == 0:
            self._follow_rules()

    def queue(self, fits: Iterable[Fit], pause_after: int | None = None) -> None:
        """Opens the fits that are new. It is for the scheduler's own rules."""
        for fit in fits:
            self.fits.setdefault(fit.key, fit)
            if not (fit.key in self.done or fit.key in self.open or fit.key in self.failures):
                self.open[fit.key] = OpenFit(fit, pause_after)
                self._waiting.append(self.open[fit.key])
        self._release()

    def _stops_half_way(self, one: OpenFit) -> bool:
        """A user's code never does, since it may keep state that no checkpoint has."""
        recipe = one.fit.recipe
        if not recipe or recipe.own_parts or recipe.training.own_loss:
            return False
        if one.head_start or one.fit.after or self.search or not one.can_share:  # Ray Train is slow to start again
            return False
        are_few_left = 0 < len(self.ready) <= self.cpu_workers // 2
        must_wait = len(self.running) + len(self.ready) > self.cpu_workers
        return are_few_left and must_wait and self._cost(one.fit) >= LONG_FIT and not self.fits_to_come()

    def _chosen(self, fit: Fit) -> Fit:
        """Gives the option that did best in an undecided fit's inner fits, or until those are done, the fit itself."""
        inner_keys = (inner.key for option in fit.options for inner in option.judged_by)
        if fit.options and fit.key not in self.choices and self.done.issuperset(inner_keys):
            self.choices[fit.key] = self.scores.best_option(fit.options)
        place = self.choices.get(fit.key)
        return fit if place is None else fit.options[place]

    def _fail(self, failed: Fit, failure: Failure) -> None:
        """Records a failure. A tuned fold that diverges is none, where another candidate takes its place."""
        is_searched = not self.variants()[failed.variant].wanted
        if is_searched or not failure.diverged:
            self.failures[failed.key] = failure
            return
        self.choices.clear()
        self._diverged[failed.key] = failure
        for fit in wanted_fits(self.variants()):
            if fit.key in self._diverged:
                self.failures[fit.key] = self._diverged[fit.key]

    def _retry_or_fail(self, one: OpenFit, crash: Crash) -> None:
        if crash.counts and one.shared:
            one.crashes_shared += 1
        elif crash.counts:
            one.crashes_alone += 1
        if one.crashes_alone > RETRIES:
            self.failures[one.fit.key] = Failure(cause=crash.cause, traceback=crash.details)
            return
        # One crash is most likely a spot machine that was taken back, which is no reason to stop sharing a GPU.
        if crash.isolate or max(one.crashes_alone, one.crashes_shared) > 1:
            one.alone = True
        self._start_again(one)

    def _start_again(self, one: OpenFit) -> None:
        self.open[one.fit.key] = one
        if self.done.issuperset(one.fit.after):
            self.ready.appendleft(one)
        else:
            self._waiting.append(one)

    def _follow_rules(self) -> None:
        if self.search:
            self.search.advance()
        if self.seeds:
            self.seeds.advance()
        self._queue_wanted()

    def _queue_wanted(self) -> None:
        wanted = wanted_fits(self.variants())
        new = [fit for fit in wanted if fit.recipe and not fit.options and fit.key not in self.fits]
        self.queue(sorted(new, key=lambda fit: 0 if fit.key in self.done else -self._cost(fit)))

    def _release(self) -> None:
        """Makes ready each fit that waits for no fold, and drops a refit of which a fold has failed."""
        waiting = []
        for one in self._waiting:
            if self.done.issuperset(one.fit.after):
                self.ready.append(one)
            elif self.failures.keys() & one.fit.after:
                del self.open[one.fit.key]
            else:
                waiting.append(one)
        self._waiting = waiting
