"""Time zones and offsets. Times are microseconds since 1970, as floats with NaN for a blank."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from likely._arrays import Floats

SECOND = 1e6
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
EARLIEST, LATEST = -62_135_596_800 * SECOND, 253_402_300_799 * SECOND  # years 1 and 9999

_1970 = datetime(1970, 1, 1, tzinfo=UTC)
_OFFSET = re.compile(r"(?:UTC|GMT|UT)?([+-])(\d\d?)(?::?(\d\d))?(?::00)?")
# Polars has only named zones. Etc/GMT names the whole hours, and these stand for the other clocks.
_FIXED_ZONES = {
    -570: "Pacific/Marquesas", 210: "Asia/Tehran", 270: "Asia/Kabul", 330: "Asia/Kolkata",
    345: "Asia/Kathmandu", 390: "Asia/Yangon", 525: "Australia/Eucla", 570: "Australia/Darwin",
}  # fmt: skip
_CHANGING_ZONES = """Europe/Berlin Europe/London Europe/Athens America/New_York America/Chicago
    America/Denver America/Los_Angeles America/Anchorage America/Halifax America/St_Johns
    America/Santiago Australia/Sydney Australia/Adelaide Australia/Lord_Howe Pacific/Auckland
    Pacific/Chatham Asia/Jerusalem Africa/Cairo Atlantic/Azores""".split()


def is_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True


def offset_named(name: str) -> float | None:
    """Of a zone that is only an offset: `+05:30`, `GMT+08:00`, `UTC+8`."""
    found = _OFFSET.fullmatch(name)
    if not found:
        return None
    return (-1 if found[1] == "-" else 1) * (int(found[2]) * HOUR + int(found[3] or 0) * MINUTE)


def written_offset(offset: float) -> str:
    hours, minutes = divmod(round(abs(offset) / MINUTE), 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def fixed_zone(offset: float) -> str | None:
    """A named zone that keeps this offset all year."""
    if offset % HOUR == 0 and -12 * HOUR <= offset <= 14 * HOUR:
        return f"Etc/GMT{-offset / HOUR:+.0f}" if offset else "UTC"  # POSIX counts westward
    return _FIXED_ZONES.get(round(offset / MINUTE))


@lru_cache(maxsize=2**14)
def _offset_at(zone: str, instant: float) -> float:
    moment = _1970 + timedelta(microseconds=min(max(instant, EARLIEST + DAY), LATEST - DAY))
    return (moment.astimezone(ZoneInfo(zone)).utcoffset() or timedelta()).total_seconds() * SECOND


def offsets_at(zone: str, instants: Floats, step: float = DAY) -> Floats:
    """Looked up once for each day, and for each minute of a day on which the clocks change."""
    steps, places = np.unique(
        np.where(np.isnan(instants), 0, instants) // step, return_inverse=True
    )
    starts = (steps * step).tolist()
    first = np.array([_offset_at(zone, start) for start in starts])
    offsets = first[places]
    if step == DAY and (changes := first != [_offset_at(zone, s + DAY) for s in starts]).any():
        offsets[changes[places]] = offsets_at(zone, instants[changes[places]], MINUTE)
    return offsets


def offsets_of_local(zone: str, local: Floats) -> Floats:
    """Of times on the zone's clock. One that the clock shows twice is taken for the first."""
    before, after = offsets_at(zone, local - DAY), offsets_at(zone, local + DAY)
    return np.where(offsets_at(zone, local - before) == before, before, after)


def zone_showing(instants: Floats, offsets: Floats) -> str | None:
    """A named zone whose clock has these offsets at these instants."""
    known = np.isfinite(instants + offsets)
    instants, offsets = instants[known], offsets[known]
    for zone in [fixed_zone(offsets[0]) if known.any() else "UTC", *_CHANGING_ZONES]:
        if zone and all(
            (offsets_at(zone, instants[rows]) == offsets[rows]).all()
            for rows in (slice(1), slice(None))  # most zones fail at the first row
        ):
            return zone
    return None


def microseconds_of(cells: pl.Series) -> Floats:
    """Of a column of dates or times; in UTC if it has a zone."""
    counts = cells.to_physical()
    if not isinstance(cells.dtype, pl.Datetime):
        return counts.to_numpy() * DAY
    if cells.dtype.time_unit == "ns":
        counts = counts.cast(pl.Datetime("ns")).cast(pl.Datetime("us")).to_physical()
    return counts.to_numpy() * (1e3 if cells.dtype.time_unit == "ms" else 1.0)


def as_datetimes(name: str, times: Floats, zone: str | None = None) -> pl.Series:
    """With a zone, `times` are in UTC."""
    counts = pl.Series(name, np.minimum(times, LATEST), nan_to_null=True).cast(pl.Int64)
    return counts.cast(pl.Datetime("us", zone))


def at_offset(name: str, instants: Floats, offset: float) -> pl.Series:
    """Times at a fixed offset: in a zone that shows it, or, where there is none, as ISO text."""
    zone = fixed_zone(offset)
    if zone and (offsets_at(zone, instants[np.isfinite(instants)]) == offset).all():
        return as_datetimes(name, instants, zone)
    form = f"%Y-%m-%dT%H:%M:%S%.f{written_offset(offset)}"
    return as_datetimes(name, instants + offset).dt.to_string(form)
