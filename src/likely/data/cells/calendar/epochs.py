"""Times as numbers: since 1970, since some start, a spreadsheet's days, or 20250403."""

import numpy as np

from likely._arrays import Floats
from likely.data.cells.calendar.zones import DAY, EARLIEST, HOUR, LATEST, MINUTE, SECOND
from likely.data.cells.formats import TimeUnit

_MICROSECONDS: dict[TimeUnit, float] = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_UNIT_ENDS = [1e11, 1e14, 1e17]  # a larger count is in the next finer unit: 1e11 s is the year 5138
_USUAL_INSTANTS = (3e8 * SECOND, 4.1e9 * SECOND)  # 1979 to 2099
_NEARLY_ALL = 0.99
_SPREADSHEET_1970 = 25_569
_USUAL_DAYS, _LAST_DAY = (20_000, 80_000), 1e6  # 1954 to 2119; and 4637


def _since_1970(values: Floats) -> Floats:
    finer = np.searchsorted(_UNIT_ENDS, np.abs(values), side="right")
    return np.rint(values * np.array([*_MICROSECONDS.values()])[finer])


def _from_digits(values: Floats) -> Floats:
    """Of 20250403 and 20250403143000; NaN for a number that is no such date."""
    digits = np.where(values < 1e8, values * 1e6, values)
    fits = (digits > 19e12) & (digits < 22e12) & (values == np.rint(values))
    if not fits.any():
        return np.full(len(values), np.nan)
    digits = np.where(fits, digits, 0).astype(np.int64)
    month, day, hour, minute, second = (digits // 100**place % 100 for place in range(4, -1, -1))
    months = ((digits // 100**5 - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    fits &= (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    fits &= (hour <= 24) & (minute < 60) & (second <= 60)
    clock = hour * HOUR + minute * MINUTE + second * SECOND
    return np.where(fits, days.astype(np.int64) * DAY + clock, np.nan)


def time_unit_of(values: Floats) -> TimeUnit:
    """Of a history's finite numbers. Empty for 20250403, which shows what it is."""
    if _USUAL_DAYS[0] < values.min() and values.max() < _USUAL_DAYS[1]:
        return "days"
    if np.isfinite(_from_digits(values)).mean() >= _NEARLY_ALL:
        return ""
    instants = _since_1970(values)
    if ((instants > _USUAL_INSTANTS[0]) & (instants < _USUAL_INSTANTS[1])).mean() >= _NEARLY_ALL:
        return "epoch"
    large = np.quantile(np.abs(values), _NEARLY_ALL)  # steps, or the time since some start
    return [*_MICROSECONDS][np.searchsorted(_UNIT_ENDS, large, side="right")]


def epoch_times(values: Floats, unit: TimeUnit) -> tuple[Floats, Floats]:
    """Each number's time and its offset, by the unit and that number alone. NaN for no time."""
    times = np.rint(values * _MICROSECONDS[unit]) if unit in _MICROSECONDS else _since_1970(values)
    offsets = np.zeros(len(values))
    if unit in ("", "days"):
        low, high = (0, _LAST_DAY) if unit else _USUAL_DAYS
        days = np.rint((values - _SPREADSHEET_1970) * (DAY / 1000)) * 1000  # kept to a millisecond
        bare = np.where((values > low) & (values < high), days, _from_digits(values))
        offsets[np.isfinite(bare)] = np.nan
        times = np.where(np.isfinite(bare), bare, times)
    return np.where((times >= EARLIEST) & (times <= LATEST), times, np.nan), offsets
