import pytest
from plans import fits_of, plan_of

from alzray.steps.forecast import Forecast
from alzray.steps.queue import Order


def test_each_variant_is_forecast_at_its_own_pace_whatever_its_flops():
    plan = plan_of(variants={"slow": {}, "fast": {"training.lr": 0.1}, "unseen": {"training.lr": 0.2}})
    slow, fast, unseen = (fits_of(plan, name) for name in plan.sweep.variants)  # three fits of two epochs each
    forecast = Forecast(lambda recipe: 1)
    forecast.hear(slow[0], 0, had_an_epoch=False)
    forecast.hear(fast[0], 0, had_an_epoch=False)
    assert forecast.seconds_left(map(Order, slow), {}, 0) is None

    forecast.hear(fast[0], 5, had_an_epoch=True)
    forecast.hear(fast[0], 10, had_an_epoch=True)
    forecast.hear(slow[0], 10, had_an_epoch=True)
    left = [forecast.seconds_left(map(Order, fits), {slow[0].key: 1}, 0) for fits in (slow, fast[1:], unseen)]
    assert left == pytest.approx([5 * 10 / 2, 4 * 5 / 2, 6 * 7.5 / 2])  # epochs × pace, on two workers
