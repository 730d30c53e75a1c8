"""Each variant's score among subjects of one site, and what that says of its score over all sites."""

from collections.abc import Mapping
from enum import StrEnum
from math import isnan

from alzray.config.sweep import CONFOUNDS_ONLY
from alzray.evaluation.intervals import ALPHA
from alzray.evaluation.predictions import Predictions, Score
from alzray.tasks.metric_info import METRIC_INFO

LEAD_LEFT = 1 / 3  # with a half, a tenth of real signals in 160 subjects were put down to the site


class SiteFinding(StrEnum):
    ABOVE_CHANCE = "above chance"
    AT_CHANCE = "not clearly above chance"
    SITE_EXPLAINS = "the site explains the score"
    SITE_MAY_EXPLAIN = "the site may explain the score"
    UNKNOWN = "too few to compare"


def scores_within_sites(
    predictions: Mapping[str, Predictions], site_of: Mapping[str, str], development_sites: Mapping[str, str]
) -> dict[str, tuple[Score, SiteFinding]]:
    """By variant, for one split. Subjects without a site count as one site."""
    scores = {}
    gains_from_site = set()
    for name, overall in predictions.items():
        metric = overall.task.within_metric
        within = overall.within_sites(site_of, development_sites)
        scores[name] = within.score(metric)
        gap = overall.minus(within, metric)
        if gap.p < ALPHA and gap.gain > 0:
            gains_from_site.add(name)
    found = {}
    for name, score in scores.items():
        site_tells_label = not gains_from_site.isdisjoint([name, CONFOUNDS_ONLY])
        found[name] = score, _finding(score, predictions[name].score(score.metric), site_tells_label)
    return found


def _finding(within: Score, overall: Score, site_tells_label: bool) -> SiteFinding:
    """The site explains a score if it tells of the label, and most of the lead over chance is gone within sites."""
    chance = METRIC_INFO[within.metric].chance
    assert chance is not None
    if isnan(within.low):
        return SiteFinding.UNKNOWN
    if within.low > chance:
        return SiteFinding.ABOVE_CHANCE
    lead = overall.mean - chance
    has_lead = lead > (overall.mean - overall.low) / 2  # of about a standard error. Less leaves nothing to explain
    if not (site_tells_label and has_lead and overall.mean > within.mean):
        return SiteFinding.AT_CHANCE
    if within.mean - chance < LEAD_LEFT * lead:
        return SiteFinding.SITE_EXPLAINS
    return SiteFinding.SITE_MAY_EXPLAIN
