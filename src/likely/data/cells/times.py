"""A column of times, and those times on the clock of the history.

Times here are microseconds since 1970, as floats with NaN for a blank.
"""

import dataclasses
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely.data.cells.calendar.dates import ORDERS_IN_WORDS, day_of
from likely.data.cells.calendar.epochs import epoch_times, time_unit_of
from likely.data.cells.calendar.stamps import split_stamps, times_of
from likely.data.cells.calendar.zones import (
    HOUR,
    SECOND,
    as_datetimes,
    fixed_zone,
    microseconds_of,
    offsets_at,
    offsets_of_local,
    zone_showing,
)
from likely.data.cells.categories import as_text
from likely.data.cells.distinct import Distinct, spread
from likely.data.cells.formats import ColumnFormat, DateOrder, TimeUnit
from likely.data.cells.numbers import NO_NUMBER
from likely.data.cells.short_path import is_few
from likely.data.options import CellError, reading_option

OrderOf = Callable[[Distinct], DateOrder]  # given the text of each cell's day

_NOT_A_TIME = "is not a date or time, such as 2025-04-03 14:30"
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(:\d\d)?(?(2)(\.\d+)?)(Z|[+-]\d\d:\d\d)?)?", re.ASCII
)
_1970, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)


class Times(NamedTuple):
    written: Floats  # what the cell's own clock showed
    offsets: Floats  # of that clock from UTC; NaN where the cell does not say
    zone: str | None = None  # of a frame's column


def _bare(written: Floats) -> Times:
    return Times(written, np.full(len(written), np.nan))


def _from_few_iso(cells: pl.Series) -> Times | None:
    """ISO 8601 by the standard library, since Polars takes 100 times as long for one row."""
    found = []
    for cell in cells.to_list():
        if cell is None:
            found.append((np.nan, np.nan))
            continue
        try:
            moment = datetime.fromisoformat(cell if _ISO.fullmatch(cell) else "")
        except ValueError:
            return None
        offset = moment.utcoffset()
        written = (moment.replace(tzinfo=None) - _1970) // _MICROSECOND
        found.append((written, np.nan if offset is None else offset // _MICROSECOND))
    return Times(*np.array(found, np.float64).T)


def _from_iso(cells: pl.Series) -> Times | None:
    """By one call to Polars, if every cell is written like the first."""
    first = _ISO.fullmatch(cells.drop_nulls()[0] if cells[0] is None else cells[0])
    if not first:
        return None
    gap, seconds, fraction, zone = first.groups()
    form = "%Y-%m-%d" + (f"{gap}%H:%M" if gap else "") + (":%S" if seconds else "")
    form += "%.f" if fraction else ""

    def read(texts: pl.Series, form: str) -> Floats:
        return microseconds_of(texts.str.to_datetime(form, time_unit="us", strict=False))

    if zone in (None, "Z"):
        written = read(cells, form + (zone or ""))
        offsets = np.full(len(cells), 0.0 if zone else np.nan)
    else:
        written = read(cells.str.head(-len(zone)), form)
        offsets = written - read(cells, form + "%:z")
    offsets[np.isnan(written)] = np.nan
    unread = np.count_nonzero(np.isnan(written + offsets if zone else written))
    return Times(written, offsets) if unread == cells.null_count() else None


def _numbers_in(cells: pl.Series) -> Floats:
    if cells.dtype == pl.String and is_few(len(cells)):
        texts = [text and text.strip().replace(",", ".") for text in cells.to_list()]
        cells = pl.Series(texts, dtype=pl.String)
    elif cells.dtype == pl.String:
        cells = cells.str.strip_chars().str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False).to_numpy()


def _from_text(cells: pl.Series, order_of: OrderOf, strict: bool) -> tuple[Floats, Floats]:
    stamps = split_stamps(cells)
    written, offsets = times_of(stamps, order := order_of(stamps.days))
    blank = np.array([text in NO_NUMBER for text in stamps.days.texts])[stamps.days.of_rows]
    blank &= np.array([not text for text in stamps.clocks.texts])[stamps.clocks.of_rows]
    if not (strict and (unread := np.isnan(written) & ~blank).any()):
        return written, offsets
    row = int(unread.argmax())
    day = stamps.days.texts[stamps.days.of_rows[row]]
    if order and not day_of(day, order) and (day_of(day, "dmy") or day_of(day, "mdy")):
        stated = reading_option("day_first", order != "dmy")
        cause = f"is not a date with {ORDERS_IN_WORDS[order]}"
        raise CellError(row, f"{cause} (for a whole file in the other order, give {stated})")
    raise CellError(row, _NOT_A_TIME)


def parse_times(cells: pl.Series, unit: TimeUnit, order_of: OrderOf, strict: bool = True) -> Times:
    """Numbers are in this `unit`. Unless `strict`, a bad cell is a blank."""
    dtype = cells.dtype
    if not cells.count():
        return _bare(np.full(len(cells), np.nan))
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        instants = microseconds_of(cells)
        offsets = offsets_at(dtype.time_zone, instants)
        return Times(instants + offsets, offsets, dtype.time_zone)
    if dtype in (pl.Datetime, pl.Date):
        return _bare(microseconds_of(cells))
    if not dtype.is_numeric():
        cells = as_text(cells)
        if iso := _from_few_iso(cells) if is_few(len(cells)) else _from_iso(cells):
            return iso
    values = _numbers_in(cells)
    written, offsets = epoch_times(values, unit)
    if not np.isnan(written).any():
        return Times(written, offsets)
    if strict and (unread := np.isnan(written) & ~np.isnan(values)).any():
        raise CellError(int(unread.argmax()), _NOT_A_TIME)
    if cells.dtype == pl.String and len(rows := np.flatnonzero(np.isnan(values))):
        try:
            written[rows], offsets[rows] = _from_text(cells.gather(rows), order_of, strict)
        except CellError as error:
            raise CellError(int(rows[error.row]), error.cause, error.remedy) from None
    return Times(written, np.where(np.isnan(written), np.nan, offsets))


def numeric_unit(cells: pl.Series) -> TimeUnit:
    """Empty unless most of the cells are numbers."""
    if not (cells.dtype.is_numeric() or cells.dtype == pl.String):
        return ""
    values = _numbers_in(sample := spread(cells))
    values = values[np.isfinite(values)]
    if 2 * len(values) <= len(sample):
        return ""
    if (unit := time_unit_of(values)) != "days":
        return unit
    values = _numbers_in(cells)  # one number outside the usual days makes them steps
    return time_unit_of(values[np.isfinite(values)])


def with_clock(form: ColumnFormat, times: Times) -> ColumnFormat:
    """With the zone or the offsets that these times show. Most cells decide if there is one."""
    zoned = np.isfinite(times.written + times.offsets)
    if times.zone not in (None, "UTC"):
        return dataclasses.replace(form, zone=times.zone)
    if not zoned.any() or 2 * zoned.sum() < np.isfinite(times.written).sum():
        return form
    seen, counts = np.unique(times.offsets[zoned], return_counts=True)
    offsets = (seen[np.argsort(-counts, kind="stable")] / SECOND).tolist()
    shown_in = zone_showing(times.written - times.offsets, times.offsets) or ""
    return dataclasses.replace(form, zone="UTC", offsets=offsets, shown_in=shown_in)


def on_clock(times: Times, form: ColumnFormat) -> tuple[Floats, Floats]:
    """The instants, and what the history's clock showed at each. A bare clock has no UTC."""
    written, offsets, zone = times.written, times.offsets, form.zone
    if zone is None:
        return written, written
    bare = np.isnan(offsets)
    if zone == "UTC" and not any(form.offsets):
        instants = written - np.where(bare, 0, offsets)
        return instants, instants
    if zone == "UTC":
        usual = np.array(form.offsets) * SECOND
        offsets = np.where(bare, usual[0], offsets)
        # An hour from a known offset is a clock change; anything else is another way to write it.
        gaps = np.abs(offsets[:, None] - usual).min(axis=1)
        known = (gaps == 0) | ((gaps <= HOUR) & (offsets != 0))
        return written - offsets, np.where(known, written, written - offsets + usual[0])
    zone = zone or times.zone or "UTC"
    if zone == times.zone:
        return written - offsets, written
    if form.bare_is_utc or not bare.any():
        instants = written - np.where(bare, 0, offsets)
        return instants, instants + offsets_at(zone, instants)
    instants = written - np.where(bare, offsets_of_local(zone, written), offsets)
    return instants, np.where(bare, written, instants + offsets_at(zone, instants))


def shown(name: str, instants: Floats, form: ColumnFormat) -> pl.Series:
    """Instants as the history would write them: bare if it did, else in its zone."""
    if form.zone is None or form.bare_is_utc:
        return as_datetimes(name, instants)
    if form.zone == "UTC":
        zone = form.shown_in or fixed_zone(form.offsets[0] * SECOND)
        return as_datetimes(name, instants, zone or "UTC")
    return as_datetimes(name, instants, form.zone or "UTC")
