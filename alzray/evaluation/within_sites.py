"""Each variant's score among subjects of one site, and what that says of its score over all sites."""

from collections.abc import Mapping
from enum import StrEnum
from math import isnan
from typing import NamedTuple

from alzray.evaluation.predictions import Predictions, Score
from alzray.tasks.metric_info import METRIC_INFO


class SiteFinding(StrEnum):
    ABOVE_CHANCE = "above chance"
    AT_CHANCE = "no better than chance"  # nor is it clearly better over all sites
    SITE_EXPLAINS = "the site explains the score"
    SITE_MAY_EXPLAIN = "the site may explain the score"  # the interval holds both chance and the score over all sites
    UNKNOWN = "too few to compare"


class WithinSites(NamedTuple):
    score: Score
    finding: SiteFinding


def within_sites(predictions: Predictions, site_of: Mapping[str, str]) -> WithinSites:
    """Scores one variant's predictions within sites, and judges that against chance and its usual score."""
    metric = predictions.task.within_metric
    chance = METRIC_INFO[metric].chance
    assert chance is not None
    overall = predictions.score(metric)
    within = predictions.within_sites(site_of).score(metric)
    if isnan(within.low):
        finding = SiteFinding.UNKNOWN
    elif within.low > chance:
        finding = SiteFinding.ABOVE_CHANCE
    elif not overall.low > chance:
        finding = SiteFinding.AT_CHANCE
    elif within.high < overall.mean:
        finding = SiteFinding.SITE_EXPLAINS
    else:
        finding = SiteFinding.SITE_MAY_EXPLAIN
    return WithinSites(within, finding)
