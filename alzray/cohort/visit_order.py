"""Each subject's scans in order of time. An order that nothing shows is refused."""

from itertools import pairwise

import pandas as pd

from alzray.cohort.names import grouped, natural
from alzray.cohort.study import ScanRow, Study
from alzray.cohort.visits.codes import codes_in_names, sort_keys


def number_visits(study: Study, scans: pd.DataFrame) -> dict[int, int]:
    """Each usable scan's place among its subject's visits, from 0, by its index.

    They come by subject and then by visit. The versions of a scan share a number, and the best comes first.
    """
    ranked = sorted(scans.itertuples(), key=lambda scan: (scan.subject, scan.kind, natural(scan.name)))
    visits = grouped(((scan.subject, scan.session), scan) for scan in ranked if not scan.left_out)
    numbers: dict[int, int] = {}
    for firsts in grouped((subject, versions[0]) for (subject, _), versions in visits.items()).values():
        for number, first in enumerate(_in_order(study, firsts)):
            numbers |= {scan.Index: number for scan in visits[first.subject, first.session]}
    return numbers


def _in_order(study: Study, scans: list[ScanRow]) -> list[ScanRow]:
    """By dates, then by visit codes, then by ages, and last by names. Each counts only if all scans have it."""
    if len(scans) == 1:
        return scans
    dates = [scan.time.date for scan in scans]
    codes = sort_keys([scan.time.code for scan in scans])
    has_times = None not in dates or codes
    evidence = [dates, codes, list(map(study.age_at, scans))]
    if has_times or study.names_give_order:
        evidence.append(sort_keys(codes_in_names([scan.name for scan in scans], scans[0].subject)))
    complete = [found for found in evidence if found and None not in found]
    keys = {scan.Index: [found[place] for found in complete] for place, scan in enumerate(scans)}
    ordered = sorted(scans, key=lambda scan: (keys[scan.Index], natural(scan.name)))
    if has_times and not study.names_give_order:  # scans with equal times were taken together
        return ordered
    # Scans that are not said to be visits, and that all have one label, may stand in any order.
    differ = len({(scan.diagnosis, scan.stage) for scan in scans}) > 1
    decides_label = differ or not study.names_give_order or any(scan.from_baseline for scan in scans)
    order_matters = study.settings.first_visit_only or (study.needs_labels and decides_label)
    for one, other in pairwise(ordered):
        if order_matters and keys[one.Index] == keys[other.Index]:
            raise study.files.error(
                "visit",
                f"nothing shows whether the scan {one.name!r} or {other.name!r} came first. Give each its date in a "
                "table and name that column with `visit:`, or list one of them under `exclude:`.",
            )
    return ordered
