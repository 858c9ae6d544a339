"""Dates and times as people write them."""

import calendar
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

import polars as pl

from likely._forks import require_polars_threads
from likely.data.cells.categories import as_text
from likely.data.cells.numbers import without_blanks
from likely.data.cells.short_path import is_few
from likely.data.options import CellError, reading_option

Elsewhere = Callable[[], bool | None]

MICROSECONDS = pl.Datetime("us")
_NOT_A_TIME = "is not a date or time, such as 2025-04-03 14:30"
_DAY = 86_400_000_000
_EXCEL_1970 = 25_569
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(at|of)\b")
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONE_HOURS |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_STAMP = (
    r"^(?<day>.*?)(?:(?:t|[\s,_:]+)(?<hour>\d\d?):(?<minute>\d\d)"
    r"(?::(?<second>\d\d(?:[.,]\d+)?))?\s*(?:(?<half>[ap])\.?m\.?)?"
    rf"\s*(?<zone>{'|'.join(_ZONE_HOURS)})?\s*(?:(?<east>[+-]\d\d?):?(?<east_minute>\d\d)?)?"
    r"(?: utc|\s*\[[\w/+-]+\])?(?<year> \d{4})?)?$"
)
_ISO_FORMATS = {
    f"%Y-%m-%d{clock}{zone}": re.compile(rf"\d{{4}}-\d\d-\d\d{pattern}{zone}")
    for clock, pattern in [("", "")]
    + [(f"{gap}%H:%M", rf"{gap}\d\d:\d\d") for gap in "T "]
    + [(f"{gap}%H:%M:%S", rf"{gap}\d\d:\d\d:\d\d") for gap in "T "]
    + [(f"{gap}%H:%M:%S%.f", rf"{gap}\d\d:\d\d:\d\d\.\d+") for gap in "T "]
    for zone in ("", "Z")
}
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?", re.ASCII
)
_1970, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)


class Times(NamedTuple):
    instants: pl.Series  # in UTC where there is a zone
    local: pl.Series  # what the clock on the wall showed
    zone: str | None
    day_first: bool | None = None  # None where the order of day and month never arose


def _day(text: str, day_first: bool) -> date | None:
    parts = re.findall(r"[a-z]+|\d+", _WEEKDAY.sub(" ", text))
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    if len(parts) != 3 or re.search(r"[^\w\s,./-]", text):
        return None
    words = [part for part in parts if part.isalpha()]
    if words:
        names = _MONTHS.split()
        found = [n for n, name in enumerate(names, 1) if name.startswith(words[0])]
        if len(words) > 1 or len(words[0]) < 3 or not found:
            return None
        first, last = (part for part in parts if not part.isalpha())
        month = str(found[0])
        year, day = (first, last) if len(first) == 4 else (last, first)
    elif len(parts[0]) == 4:
        year, month, day = parts
    else:
        day, month, year = parts if day_first else (parts[1], parts[0], parts[2])
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    with suppress(ValueError):
        return date(century + int(year), int(month), int(day))
    return None


def _split(cells: pl.Series) -> pl.DataFrame:
    compact = r"^(\d{8})[t_ -]?(\d\d)(\d\d)(\d\d)"
    text = cells.str.to_lowercase().str.replace(compact, "${1} ${2}:${3}:${4}")
    parts = text.str.extract_groups(_STAMP).struct.unnest()
    return parts.with_columns(day=pl.col("day") + pl.col("year").fill_null(""))


def share_of_times(cells: pl.Series) -> float:
    """For a few cells without blanks."""
    if not cells.str.contains(r"\d\d[-/., ]|[-/., ]\d\d|\dT\d").any():
        return 0.0
    days = _split(cells)["day"].fill_null("")
    return sum(bool(_day(day, True) or _day(day, False)) for day in days) / len(cells)


def _days(
    days: pl.Series, given: bool | None, elsewhere: Elsewhere
) -> tuple[pl.Series, bool | None]:
    """Each distinct day is parsed once, in both orders."""
    texts = days.drop_nulls().unique(maintain_order=True).to_list()
    read = {order: [_day(text, order) for text in texts] for order in (True, False)}
    differing = [text for text, a, b in zip(texts, *read.values(), strict=True) if a != b]
    order = given
    if order is None and differing:
        failures = {order: values.count(None) for order, values in read.items()}
        order = (
            elsewhere() if failures[True] == failures[False] else failures[True] < failures[False]
        )
        if order is None and "." in differing[0]:  # nobody writes month.day.year
            order = True
        if order is None:
            raise CellError(
                (days == differing[0]).arg_true()[0],
                "is ambiguous: no date in the column shows whether the day or the month is first",
                f"Say which with {reading_option('day_first', True)} or "
                f"{reading_option('day_first', False)}.",
            )
    values = pl.Series(read[order is not False], dtype=pl.Date)
    return days.replace_strict(pl.Series(texts, dtype=pl.String), values, default=None), order


def _from_text(cells: pl.Series, given: bool | None, elsewhere: Elsewhere) -> Times:
    """A fleet writes each time once for each machine, and it is parsed once."""
    distinct = cells.unique(maintain_order=True)
    if 2 * len(distinct) > len(cells):
        return _from_distinct_text(cells, given, elsewhere)
    rows = cells.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    try:
        found = _from_distinct_text(distinct, given, elsewhere)
    except CellError as error:
        raise CellError((rows == error.row).arg_true()[0], error.cause, error.remedy) from None
    return found._replace(instants=found.instants[rows], local=found.local[rows])


def _from_distinct_text(cells: pl.Series, given: bool | None, elsewhere: Elsewhere) -> Times:
    parts = _split(cells)
    days, day_first = _days(parts["day"], given, elsewhere)

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    def span(seconds: pl.Expr) -> pl.Expr:
        return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))

    hour, half = number("hour"), pl.col("half")
    valid = (hour <= 24) & (number("minute") < 60) & (number("second") < 61)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + (half == "p") * 12)
    clock = span(hour * 3600 + number("minute") * 60 + number("second"))
    sign = pl.when(pl.col("east").str.starts_with("-")).then(-1).otherwise(1)
    east = pl.col("zone").replace_strict(_ZONE_HOURS, default=0, return_dtype=pl.Int64)
    local = pl.when(valid).then(pl.lit(days).cast(MICROSECONDS) + clock)
    offset = span((east + number("east")) * 3600 + sign * number("east_minute") * 60)
    found = parts.select(instants=local - offset, local=local)
    wrong = found["local"].is_null() & cells.is_not_null()
    if wrong.any():
        raise CellError(wrong.arg_true()[0], _NOT_A_TIME)
    zoned = parts["zone"].count() or parts["east"].count()
    return Times(found["instants"], found["local"], "UTC" if zoned else None, day_first)


def _from_numbers(values: pl.Series) -> Times:
    """Seconds, or finer units, since 1970; a spreadsheet's day numbers; or 20250403."""
    values = values.cast(pl.Float64).fill_nan(None)
    low, high = values.min(), values.max()
    if isinstance(low, float) and isinstance(high, float):
        if any(19e6 * scale < low and high < 22e6 * scale for scale in (1, 1e6)):
            with suppress(CellError):
                return _from_text(values.cast(pl.Int64).cast(pl.String), None, lambda: None)
        if low > 20_000 and high < 80_000:
            milliseconds = ((values - _EXCEL_1970) * (_DAY / 1000)).round()
            stamps = (milliseconds.cast(pl.Int64) * 1000).cast(MICROSECONDS)
            return Times(stamps, stamps, None)
    value = pl.first()
    scaled = (
        pl.when(value.abs() < 1e11).then(value * 1e6).when(value.abs() < 1e14).then(value * 1e3)
    )
    micro = scaled.when(value.abs() < 1e17).then(value).when(value.abs() < 1e20).then(value / 1e3)
    stamps = values.to_frame().select(micro.round().cast(pl.Int64, strict=False)).to_series()
    wrong = (stamps.is_null() | (stamps < calendar.timegm((1, 1, 1, 0, 0, 0)) * 10**6)) & (
        values.is_not_null()
    )
    if wrong.any():
        raise CellError(wrong.arg_true()[0], _NOT_A_TIME)
    stamps = stamps.cast(MICROSECONDS)
    return Times(stamps, stamps, "UTC")


def _from_few(cells: pl.Series) -> Times | None:
    """ISO 8601 or epoch numbers without Polars, which takes 100 times as long for one row."""
    local, instants, zone = [], [], None
    for cell in cells.to_list():
        if type(cell) is int and 10**8 < cell < 10**13:
            stamp, east, zone = cell * (10**6 if cell < 10**11 else 10**3), 0, "UTC"
        elif type(cell) is str and _ISO.fullmatch(cell):
            try:
                moment = datetime.fromisoformat(cell)
            except ValueError:
                return None
            stamp, east = (moment.replace(tzinfo=None) - _1970) // _MICROSECOND, 0
            if (offset := moment.utcoffset()) is not None:
                east, zone = offset // _MICROSECOND, "UTC"
        else:
            return None
        local.append(stamp)
        instants.append(stamp - east)

    clock = pl.Series(cells.name, local).cast(MICROSECONDS)
    utc = clock if instants == local else pl.Series(cells.name, instants).cast(MICROSECONDS)
    return Times(utc, clock, zone)


def parse_times(cells: pl.Series, given: bool | None, elsewhere: Elsewhere) -> Times:
    """Whether the day is first is `given`, else shown by the cells, else found `elsewhere`."""
    if is_few(len(cells)) and (found := _from_few(cells)):
        return found
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        instants = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None).cast(MICROSECONDS)
        local = cells.dt.replace_time_zone(None).cast(MICROSECONDS)
        return Times(instants, local, cells.dtype.time_zone)
    if cells.dtype in (pl.Datetime, pl.Date) or not cells.count():
        stamps = cells if cells.count() else pl.Series(cells.name, [None] * len(cells))
        stamps = stamps.cast(MICROSECONDS)
        return Times(stamps, stamps, None)
    require_polars_threads("read times that are not in ISO 8601")
    if cells.dtype.is_numeric():
        return _from_numbers(cells)
    cells = as_text(cells)
    first = cells.drop_nulls()[0] if cells[0] is None else cells[0]
    for form in (form for form, pattern in _ISO_FORMATS.items() if pattern.fullmatch(first)):
        stamps = cells.str.to_datetime(form, time_unit="us", strict=False)
        if stamps.null_count() == cells.null_count():
            stamps = stamps.dt.replace_time_zone(None)
            return Times(stamps, stamps, "UTC" if form.endswith("Z") else None)
    values = cells.cast(pl.Float64, strict=False)
    if values.null_count() > cells.null_count():
        cells = without_blanks(cells)
        values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if values.count() * 2 <= cells.count():
        return _from_text(cells, given, elsewhere)
    if values.count() < cells.count():
        raise CellError((values.is_null() & cells.is_not_null()).arg_true()[0], _NOT_A_TIME)
    return _from_numbers(values)
