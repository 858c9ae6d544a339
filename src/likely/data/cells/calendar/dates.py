"""Dates in text, and the order of day, month and year."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache

from likely.data.cells.distinct import Distinct
from likely.data.cells.formats import DateOrder
from likely.data.cells.notation.marks import is_plain
from likely.data.options import CellError, reading_option

ORDERS_IN_WORDS = {"dmy": "the day first", "mdy": "the month first", "ymd": "the year first"}

_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(at|of)\b")
_FIRST_YEAR = 69  # of two digits, that is in the 1900s, as in POSIX


@lru_cache(maxsize=2**14)
def day_of(text: str, order: DateOrder) -> date | None:
    """The order holds only where the text does not show it, as a month's name or 2025 does."""
    parts = re.findall(r"[a-z]+|\d+", _WEEKDAY.sub(" ", text))
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    if len(parts) != 3 or re.search(r"[^\w\s,./-]", text):
        return None
    if words := [part for part in parts if part.isalpha()]:
        found = [n for n, name in enumerate(_MONTHS.split(), 1) if name.startswith(words[0])]
        if len(words) > 1 or len(words[0]) < 3 or not found:
            return None
        first, last = (part for part in parts if not part.isalpha())
        month = str(found[0])
        year, day = (first, last) if len(first) == 4 else (last, first)
    else:
        places = "ymd" if len(parts[0]) == 4 else order or "dmy"
        year, month, day = (parts[places.index(letter)] for letter in "ymd")
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < _FIRST_YEAR else 1900
    with suppress(ValueError):
        return date(century + int(year), int(month), int(day))
    return None


def _starts_with_the_year(read: dict[DateOrder, list[date | None]]) -> bool:
    """25/01/13 and 25/01/14 are two days in a row, and not one day in each of two years."""
    spans = {}
    for order, days in read.items():
        if known := [day for day in days if day]:
            spans[order] = (days.count(None), max(known) - min(known))
    is_past = all(day.year <= date.today().year + 1 for day in read["ymd"] if day)
    return is_past and min(spans, key=spans.__getitem__, default="") == "ymd"


def _ambiguous(days: Distinct, text: str, why: str) -> CellError:
    return CellError(
        days.first_row(other == text for other in days.texts) or 0,
        f"is ambiguous: {why}",
        f"Say which with {reading_option('day_first', True)} or "
        f"{reading_option('day_first', False)}.",
    )


def order_of(days: Distinct, day_first: bool | None, known: DateOrder) -> DateOrder:
    """As stated; else the `known` order, unless the days plainly have another; else as they show.

    It is empty where the order makes no difference.
    """
    counts = dict(zip(days.texts, days.counts.tolist(), strict=True))
    read = {order: [day_of(text, order) for text in counts] for order in _ORDERS}
    if read["dmy"] == read["mdy"] and not any(map(_year_may_be_first, counts)):
        return ""
    failures = {
        order: sum(count for count, day in zip(counts.values(), found, strict=True) if not day)
        for order, found in read.items()
    }
    if day_first is not None:
        return "dmy" if day_first else "ymd" if failures["ymd"] < failures["mdy"] else "mdy"
    best = min(_ORDERS, key=failures.__getitem__)
    if known and failures[known] == failures[best]:
        return known
    if not known and _starts_with_the_year(read):
        return "ymd"
    rival = known or ("mdy" if best == "dmy" else "dmy")
    both = zip(counts, read[best], read[rival], strict=True)
    doubtful = [text for text, a, b in both if a and b and a != b]
    if known:
        if any(own and not other for own, other in zip(read[known], read[best], strict=True)):
            return known  # some days fit only that, so the others are slips
        if not is_plain(failures[known] - failures[best], sum(counts[text] for text in doubtful)):
            why = f"the history has {ORDERS_IN_WORDS[known]}, but other dates here do not"
            raise _ambiguous(days, doubtful[0], why)
    elif failures[best] == failures[rival]:
        if not doubtful:
            return ""
        if "." not in doubtful[0]:  # nobody writes month.day.year
            why = "no date in the column shows whether the day or the month is first"
            raise _ambiguous(days, doubtful[0], why)
    return best


def _year_may_be_first(text: str) -> bool:
    return re.fullmatch(r"\d\d\D\d\d?\D\d\d?", text) is not None
