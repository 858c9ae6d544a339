"""Types that Polars lacks or holds only as an extension, turned into those that it works with."""

import json
import os
from typing import Any

import numpy as np
import polars as pl

from likely.data.cells.calendar.zones import DAY, SECOND, at_offset, microseconds_of, offset_named
from likely.data.frames.values import NO_CONVERSION, series_of

_MONTHS_IN_A_PERIOD = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()
_WEEKDAYS = "THU FRI SAT SUN MON TUE WED".split()  # from 1 January 1970
_PERIOD_LENGTHS = {"D": DAY, "h": 3600 * SECOND, "min": 60 * SECOND, "s": SECOND, "ms": 1e3}


def allow_bare_offsets() -> None:
    """Polars panics on a file with times at +05:30 unless this is set. Use `plain_cells` next."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def _period_starts(ordinals: pl.Series, frequency: str) -> pl.Series:
    """pandas numbers periods from 1970. `Q-NOV` and `W-SUN` name the end of a year or a week."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if unit in _MONTHS_IN_A_PERIOD:
        early = 11 - _MONTHS.index(end) if end else 0
        months = ordinals * _MONTHS_IN_A_PERIOD[unit] - early
        days = pl.Series(ordinals.name, months.to_numpy().astype("M8[M]").astype("M8[D]"))
        return days.cast(pl.Datetime("us"))
    if unit == "W":
        first = (_WEEKDAYS.index(end) - 3) % 7 - 10
        return ((ordinals * 7 + first) * int(DAY)).cast(pl.Datetime("us"))
    if unit in _PERIOD_LENGTHS:
        return (ordinals * int(_PERIOD_LENGTHS[unit])).cast(pl.Datetime("us"))
    return ordinals.cast(pl.String) + frequency


def _interval_texts(ends: pl.Series, closed: str) -> pl.Series:
    """As pandas writes them: (0, 30]."""
    opening = "[" if closed in ("left", "both") else "("
    closing = "]" if closed in ("right", "both") else ")"
    left, right = (ends.struct.field(side).cast(pl.String) for side in ("left", "right"))
    return (opening + left + ", " + right + closing).alias(ends.name).cast(pl.Categorical)


def plain_cells(cells: pl.Series) -> pl.Series:
    """Periods as their starts, intervals as text, and times at a bare offset in a named zone."""
    dtype = cells.dtype
    if isinstance(dtype, pl.Datetime) and (offset := offset_named(dtype.time_zone or "")):
        return at_offset(cells.name, microseconds_of(cells), offset)
    if not isinstance(dtype, pl.BaseExtension):
        return cells
    stored = cells.ext.storage()
    if dtype.ext_name() == "pandas.period":
        return _period_starts(stored, json.loads(dtype.ext_metadata() or "")["freq"])
    if dtype.ext_name() == "pandas.interval":
        return _interval_texts(stored, json.loads(dtype.ext_metadata() or "")["closed"])
    return stored


def from_arrow(name: str, cells: Any) -> pl.Series:
    """An Arrow array, chunked or not."""
    import pyarrow as pa

    if (offset := offset_named(getattr(cells.type, "tz", None) or "")) is not None:
        instants = microseconds_of(pl.Series(cells.cast(pa.timestamp(cells.type.unit))))
        return at_offset(name, instants.astype(np.float64), offset)
    if pa.types.is_decimal256(cells.type):
        cells = cells.cast(pa.string())
    elif pa.types.is_dictionary(cells.type) and isinstance(cells.type.value_type, pa.ExtensionType):
        whole = pa.chunked_array(cells).unify_dictionaries().combine_chunks()
        return from_arrow(name, whole.dictionary).gather(pl.Series(whole.indices))
    try:
        return plain_cells(pl.Series(name, cells))
    except NO_CONVERSION:
        return series_of(name, cells.to_pylist())
