"""A time in text, taken apart: its day, its time of day and offset, and its seconds.

Days and minutes repeat, so each distinct one is read once, by Python.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely.data.cells.calendar.dates import day_of
from likely.data.cells.calendar.zones import DAY, HOUR, MINUTE, SECOND
from likely.data.cells.distinct import Distinct
from likely.data.cells.formats import DateOrder
from likely.data.cells.short_path import is_few

_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONE_HOURS |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_COMPACT = r"^([0-9]{8})[t_ -]?([0-9]{2})([0-9]{2})([0-9]{2})"
_PARTS = (
    r"^(.*?)(?:(?:t|[\s,_:]+)([0-9]{1,2}:[0-9]{2})(?::([0-9]{2}(?:[.,][0-9]+)?))?"
    r"(.*?)( [0-9]{4})?)?$"
)
_CLOCK = re.compile(
    rf"(\d\d?):(\d\d)\s*(?:([ap])\.?m\.?)?\s*({'|'.join(_ZONE_HOURS)})?\s*"
    r"(?:([+-])(\d\d?):?(\d\d)?)?(?: utc|\s*\[[\w/+-]+\])?",
    re.ASCII,
)
_ORDINAL_1970 = 719_163
_LONGEST = 100  # characters


class Stamps(NamedTuple):
    days: Distinct
    clocks: Distinct  # the hour and the minute, and all that follows the seconds
    seconds: Floats


def _parts_of(text: str) -> tuple[str, str, float]:
    found = re.match(_PARTS, re.sub(_COMPACT, r"\1 \2:\3:\4", text[:_LONGEST]), re.DOTALL)
    assert found
    day, minute, second, rest, year = found.groups("")
    return day + year, minute + rest, float(second.replace(",", ".") or 0)


def split_stamps(cells: pl.Series) -> Stamps:
    if is_few(len(cells)):
        parts = [_parts_of((text or "").strip().lower()) for text in cells.to_list()]
        return Stamps(
            Distinct.of_few(day for day, _, _ in parts),
            Distinct.of_few(clock for _, clock, _ in parts),
            np.array([second for _, _, second in parts]),
        )
    unique = cells.unique(maintain_order=True)  # a fleet writes each time once for each machine
    rows = cells.replace_strict(unique, pl.int_range(len(unique), eager=True)).to_numpy()
    texts = unique.str.strip_chars().str.to_lowercase().str.head(_LONGEST)
    groups = texts.str.replace(_COMPACT, "${1} ${2}:${3}:${4}").str.extract_groups(f"(?s){_PARTS}")
    day, minute, second, rest, year = groups.struct.unnest().fill_null("")
    days, clocks = Distinct.of_many(day + year), Distinct.of_many(minute + rest)
    seconds = second.str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0).to_numpy()
    return Stamps(
        Distinct(days.texts, days.of_rows[rows]),
        Distinct(clocks.texts, clocks.of_rows[rows]),
        seconds[rows],
    )


@lru_cache(maxsize=2**12)
def _clock_of(text: str) -> tuple[float, float]:
    """The time since midnight, and the offset from UTC or NaN."""
    found = _CLOCK.fullmatch(text or "0:00")
    if not found or int(found[1]) > 24 or int(found[2]) >= 60:
        return np.nan, np.nan
    hour, minute, half, zone, sign, east, east_minute = found.groups("")
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    offset = (int(east or 0) * HOUR + int(east_minute or 0) * MINUTE) * (-1 if sign == "-" else 1)
    offset += _ZONE_HOURS.get(zone, 0) * HOUR
    return hours * HOUR + int(minute) * MINUTE, offset if zone or sign else np.nan


def times_of(stamps: Stamps, order: DateOrder) -> tuple[Floats, Floats]:
    """As written, and their offsets, in microseconds. NaN for what is no time, or has no offset."""
    dates = (day_of(text, order) for text in stamps.days.texts)
    days = np.array([day.toordinal() - _ORDINAL_1970 if day else np.nan for day in dates])
    clocks, offsets = np.array([*map(_clock_of, stamps.clocks.texts)])[stamps.clocks.of_rows].T
    seconds = np.where(stamps.seconds < 61, np.rint(stamps.seconds * SECOND), np.nan)
    return days[stamps.days.of_rows] * DAY + clocks + seconds, offsets


def share_of_times(cells: pl.Series) -> float:
    """For a few cells without blanks."""
    if not cells.str.contains(r"\d\d[-/., ]|[-/., ]\d\d|\dT\d").any():
        return 0.0
    stamps = split_stamps(cells)
    return float(
        np.isfinite(np.fmax(times_of(stamps, "dmy")[0], times_of(stamps, "mdy")[0])).mean()
    )
