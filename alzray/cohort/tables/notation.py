"""Numbers and dates as tables write them. What one cell leaves open, its neighbours may settle."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache

from dateutil import parser

from alzray.cohort.names import tidy

_NUMBER = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{groups} '’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?( ?%)?"
    )
    for mark, groups in (".,", ",.")
}
_AS_ONES = str.maketrans("23456789", "1" * 8)
_MONTH_NAME = "(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)"
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})\b")
_OTHER_DATE = re.compile(rf"\d{{4}}[/.-]\d\d?[/.-]\d|(19|20)\d{{6}}$|(?=.*\d.*\d\d).*(?<![A-Z]){_MONTH_NAME}")
# Short forms, and how each is written in full. A month without a day stands for its middle.
_SHORT_FORMS = {
    r"^(0?[1-9]|1[0-2]) ?[/.-] ?((?:19|20)\d\d)$": r"\2-\1-15",
    r"^((?:19|20)\d\d)(?:[/-]|\.?(?=\d\d$))(0?[1-9]|1[0-2])$": r"\1-\2-15",  # but 2016.5 is a number of years
    rf"^{_MONTH_NAME}[A-Z]*[/'-](\d\d)$": r"15 \1 \2",  # what a spreadsheet makes of 2016-03
    r"^(\d\d?)[ _]?(\d\d)[ _]?((?:19|20)\d\d)$(?<=.{8})": r"\1-\2-\3",
}
_SERIAL = re.compile(r"[345]\d{4}([.,]\d+)?")  # a spreadsheet's days from 1982 on. SAS, Stata and R count fewer.


@lru_cache(maxsize=65536)
def readings(text: str) -> dict[str, float]:
    """A number's value under each decimal mark that fits it. A text that is no number has none."""
    text = text.replace("−", "-")
    values = {}
    for mark, pattern in _NUMBER.items():
        if pattern.fullmatch(text):
            value = float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
            if math.isfinite(value):
                values[mark] = value
    return values


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that most of the unambiguous numbers use: 0,5 shows it, and 1,344 does not."""
    lead = 0
    for text, count in Counter(texts).items():
        if "," in text or "." in text:
            marks = readings(tidy(text.translate(_AS_ONES)))  # numbers are many, but their forms few, and cached
            lead += count * (("." in marks) - ("," in marks))
    if not lead:
        return None
    return "." if lead > 0 else ","


def _in_full(text: str) -> str:
    text = text.upper()
    for short, full in _SHORT_FORMS.items():
        text = re.sub(short, full, text)
    return text


def is_date(text: str) -> bool:
    """Whether a text has the form of a date. A spreadsheet's day number has no such form."""
    text = _in_full(text)
    return bool(_DAY_AND_MONTH.match(text) or _OTHER_DATE.match(text))


def date_orders(texts: Iterable[str]) -> list[bool]:
    """Whether the day comes first; empty unless the dates show it. Dates with dots never have the month first."""
    dates = list(filter(None, map(_DAY_AND_MONTH.match, map(_in_full, set(texts)))))
    day_first = sum(int(date[1]) > 12 for date in dates)
    if sum(int(date[3]) > 12 for date in dates) > day_first:
        return [False]
    # A study has more days than years, so 16-03-25 beside 16-05-02 may begin with its year.
    if len({date[4] for date in dates if len(date[4]) == 2}) > len({date[1] for date in dates}):
        return []
    if day_first or {date[2] for date in dates} == {"."}:
        return [True]
    return []


@lru_cache(maxsize=65536)
def parse_day(text: str, day_first: bool) -> int | None:
    """A date or a spreadsheet's day number, as a count of days."""
    if _SERIAL.fullmatch(text):
        return datetime(1899, 12, 30).toordinal() + int(text[:5])
    if not is_date(text):
        return None
    text = _in_full(text)
    ordered = _DAY_AND_MONTH.match(text)
    if ordered and int(ordered[3 if day_first else 1]) > 12:
        return None  # dateutil would swap them silently
    try:
        mid_month = datetime(2000, 1, 15)  # or "Mar 2020" would take today's day
        return parser.parse(text, default=mid_month, dayfirst=day_first and bool(ordered), ignoretz=True).toordinal()
    except (ValueError, OverflowError):
        return None
