"""The time that a table covers, on the table's own clock."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from likely._arrays import Floats
from likely.anomaly.columns.clock import Clock
from likely.anomaly.settings import DAY
from likely.data.cells.calendar.zones import EARLIEST, LATEST, SECOND, written_offset, zone_showing

_1970 = datetime(1970, 1, 1, tzinfo=UTC)
_MARGIN = 10 * DAY  # from the calendar's ends, so that any zone can show a time and its week
_STRAY_SHARE = 0.01  # of the rows at each end may be mistyped times, if they lie far from the rest


def _offset_name(seconds: float) -> str:
    return f"UTC{written_offset(seconds * SECOND)}" if seconds else "UTC"


@dataclass
class Period:
    """Times are seconds since 1970 in UTC; without a time column, the numbers of the rows."""

    start: float
    end: float
    step: float  # between the rows of a group
    zone: tzinfo | None  # None without a time column
    zone_names: list[str]  # none for bare times; several for offsets that change
    strays: int  # rows that lie far outside

    @property
    def seconds(self) -> float:
        return self.end - self.start + self.step

    @property
    def zone_name(self) -> str:
        return " or ".join(self.zone_names)

    def zone_name_at(self, instant: float) -> str:
        offset = self.moment(instant).utcoffset() or timedelta()
        return _offset_name(offset.total_seconds()) if self.zone_names[1:] else self.zone_name

    def moment(self, instant: float) -> datetime:
        instant = min(max(instant, EARLIEST / SECOND + _MARGIN), LATEST / SECOND - _MARGIN)
        return (_1970 + timedelta(seconds=instant)).astimezone(self.zone)

    def mondays(self) -> Floats:
        """The start of each week that it touches, and the end of the last."""
        first, last = (self.moment(instant).date() for instant in (self.start, self.end))
        first -= timedelta(first.weekday())
        days = (first + timedelta(weeks=k) for k in range((last - first).days // 7 + 2))
        return np.array([datetime.combine(day, time(), self.zone).timestamp() for day in days])


def days_in(times: Floats) -> Floats:
    """For each day of some rows in order: its first instant, its last, its rows and its offset."""
    firsts = np.flatnonzero(np.diff(times[:, 0] // DAY, prepend=-np.inf))
    sizes = np.diff(firsts, append=len(times))
    instants, local = times[firsts].T
    return np.column_stack([instants, times[firsts + sizes - 1, 0], sizes, local - instants])


def _zone(
    clock: Clock | None, instants: Floats, offsets: Floats
) -> tuple[tzinfo | None, list[str]]:
    if clock is None:
        return None, []
    if clock.zone is None or clock.format.bare_is_utc:
        return UTC, ["UTC"] if clock.format.bare_is_utc else []
    if clock.zone not in ("", "UTC"):
        return ZoneInfo(clock.zone), [clock.zone]
    # Many places share these offsets, so they are all that can be named.
    offsets = np.rint(offsets)
    if showing := zone_showing(instants * SECOND, offsets * SECOND):
        return ZoneInfo(showing), [*map(_offset_name, dict.fromkeys(offsets.tolist()))]
    return timezone(timedelta(seconds=offsets[0])), [_offset_name(offsets[0])]


def period_of(days: Floats, step: float, clock: Clock | None) -> Period:
    """`days` are those of `days_in`, for all rows."""
    firsts, lasts, rows, offsets = days.T
    low, high = (
        np.quantile(ends, share, weights=rows, method="inverted_cdf")
        for ends, share in ((firsts, _STRAY_SHARE), (lasts, 1 - _STRAY_SHARE))
    )
    reach = high - low + DAY
    is_near = (lasts >= low - reach) & (firsts <= high + reach)
    return Period(
        float(firsts[is_near][0]),
        float(lasts[is_near][-1]),
        step if clock else 1.0,
        *_zone(clock, firsts[is_near], offsets[is_near]),
        int(rows[~is_near].sum()),
    )
