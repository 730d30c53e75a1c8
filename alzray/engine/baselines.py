"""The automatic baselines are fitted in the driver, for the first seeds and for each that is added."""

from threadpoolctl import threadpool_limits

from alzray.plan.fits import Plan
from alzray.runs.folder import RunFolder
from alzray.scheduling.scheduler import Scheduler
from alzray.training.baselines import fit_baseline


def fit_baselines(scheduler: Scheduler, plan: Plan, run: RunFolder) -> None:
    """Call it once the scheduler has started. Their scores may call for another seed, which needs them again."""
    while fits := scheduler.fits_left(baselines=True):
        with threadpool_limits(1):  # on tables this small, further threads only spin on the workers' cores
            for fit in fits:
                fit_baseline(fit, plan, run.fit(fit.key))
        scheduler.baselines_finished(fit.key for fit in fits)
