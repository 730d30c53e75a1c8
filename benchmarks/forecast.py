"""The forecast's error on a finished run: python benchmarks/forecast.py SWEEP_FILE RUN

It replays the run: TensorBoard's files say when each epoch ended, and `done.json` when each fit did. A fit is taken to
have started one epoch before its first ended. The run must be one command's, without a search or automatic seeds.
"""

import struct
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from tensorboardX.proto.event_pb2 import Event

from alzray.cohort.synthetic import synthetic_cohort
from alzray.config.sweep_file import read_sweep
from alzray.load import load_cohort
from alzray.plan.fits import Fit, Plan, make_plan
from alzray.runs.folder import RunFolder
from alzray.scheduling.forecast.time_left import Forecast
from alzray.scheduling.scheduler import OpenFit
from alzray.tasks.task import label_request
from alzray.terminal import make_console
from alzray.training.input_builder import InputBuilder

STEP_SECONDS = 2
LAST_SHARE = 0.05  # of a run, in which any error is a large share of the time left


def plan_of(sweep_file: Path, run: RunFolder) -> Plan:
    """For the networks' FLOPs and the size of an epoch."""
    manifest = run.manifest()
    source = Path(manifest.cohort.source) if manifest.cohort.source else None
    sweep = read_sweep(sweep_file, quick=manifest.quick, cohort=source)
    if source:
        cohort = load_cohort(source, make_console(), request=label_request(sweep.settings.task))
    else:
        cohort = synthetic_cohort(**sweep.settings.synthetic.model_dump())
    return make_plan(sweep, cohort)


def recorded_fits(plan: Plan, run: RunFolder) -> dict[str, Fit]:
    """By their keys in the run, which another version of the code would not give them."""
    fits: dict[str, Fit] = {}
    for name, variant in run.manifest().variants.items():
        for record in variant.fits:
            if variant.recipe and record.key not in fits and run.fit(record.key).done():
                folds = [one.key for one in variant.fits if one.split == "cv" and one.seed == record.seed]
                after = tuple(folds) if record.split == "test" else ()
                fits[record.key] = Fit(
                    name, variant.recipe, (), plan.splits[0], "strict", run.manifest().evaluation, {}, after
                )
                vars(fits[record.key])["key"] = record.key
    return fits


def epoch_ends(run: RunFolder, key: str) -> dict[int, float]:
    """A TensorBoard record is its length, a checksum, an event and another checksum."""
    ends = {}
    for file in Path(run.tensorboard.root).glob(f"*-{key[:6]}/*"):
        content = file.read_bytes()
        while content:
            (length,) = struct.unpack_from("<Q", content)
            event = Event.FromString(content[12 : 12 + length])
            content = content[16 + length :]
            if event.step:
                ends[event.step] = event.wall_time
    return ends


def replay(forecast: Forecast, fits: dict[str, Fit], run: RunFolder) -> Iterator[tuple[float, float | None]]:
    """Every few seconds, the time that was really left and the forecast."""
    done: set[str] = set()

    def finish(fit: Fit, now: float) -> None:
        forecast.stopped(fit, now, as_planned=True)
        forecast.finished(fit)
        done.add(fit.key)

    events: list[tuple[float, Callable[[float], None]]] = []
    for key, fit in fits.items():
        record = run.fit(key).done()
        ends = epoch_ends(run, key)
        if not ends and not fit.recipe.model.estimator:  # taken from a run folder beside this one
            done.add(key)
            continue
        # The driver hears of the last epochs up to a second after the worker has finished.
        ends = {epoch: min(end, record.finished) for epoch, end in ends.items()}
        events.append((ends.get(1, record.finished) - record.seconds / record.epochs, partial(forecast.started, fit)))
        events += [(end, partial(forecast.had_epoch, fit, epoch)) for epoch, end in sorted(ends.items())]
        events.append((record.finished, partial(finish, fit)))
    events.sort(key=lambda event: event[0])

    end = events[-1][0]
    for now in np.arange(events[0][0], end, STEP_SECONDS):
        while events[0][0] <= now:
            moment, happen = events.pop(0)
            happen(moment)
        open_fits = [OpenFit(fit) for key, fit in fits.items() if key not in done]
        yield end - now, forecast.seconds_left(now, open_fits, done)


def summary(replayed: list[tuple[float, float | None]]) -> str:
    whole = replayed[0][0]
    given = [(left, said) for left, said in replayed if said]
    ratios = np.array([said / left for left, said in given if left > LAST_SHARE * whole])
    if not len(ratios):
        return f"{whole / 60:.1f} min, without a forecast"
    return (
        f"{whole / 60:.1f} min; first forecast after {whole - given[0][0]:.0f} s, and one for "
        f"{len(given) / len(replayed):.0%} of the time; median error {np.median(abs(ratios - 1)):.0%}; "
        f"from {ratios.min():.2f} to {ratios.max():.2f} times the truth"
    )


if __name__ == "__main__":
    folder = RunFolder.at(sys.argv[2])
    planned = plan_of(Path(sys.argv[1]), folder)
    trained = recorded_fits(planned, folder)
    fresh = Forecast(InputBuilder(planned, folder), folder)
    print(f"{len(trained)} fits in {summary(list(replay(fresh, trained, folder)))}")
