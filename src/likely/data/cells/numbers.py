"""Numbers, truth values and blanks as people write them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._forks import require_polars_threads
from likely.data.cells.distinct import Distinct
from likely.data.cells.formats import ColumnFormat
from likely.data.cells.notation.marks import OTHER, doubtful_mark, marks_that_fit
from likely.data.cells.notation.shapes import magnitudes, shapes_of
from likely.data.cells.notation.units import duration_seconds, factors_to, is_of_time, unit_in
from likely.data.cells.short_path import is_few
from likely.data.options import CellError, reading_option

# In lower case. A category may well be called "none"; a number cannot be.
NO_LABEL = ["", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "(null)", "\\n"]
NO_LABEL += ["?", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "(blank)", "(empty)"]
NO_NUMBER = [*NO_LABEL, "none", "nil", "missing", "unknown", "undefined", ".", "---", "n.d."]
NO_NUMBER += ["#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"]
# What a logger writes in place of a value that it could not take.
STATUS_WORDS = """unavailable, not available, offline, disconnected, not connected, unreachable,
    timeout, timed out, i/o timeout, comm fail, error, err, failed, fault, invalid, bad input,
    bad data, no data, nodata, no value, no signal, no sample, no result, not collected,
    not measured, not recorded, not applicable, pending, stale, calibrating, calibration,
    maintenance, shutdown, scan off, out of range, overflow"""
STATUSES = [word.strip() for word in STATUS_WORDS.split(",")]
TRUTH = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}

_SIGN = r"[$\u00a2-\u00a5\u0e3f\u20a0-\u20c0\uff04\uffe0\uffe1\uffe5%]|EUR|USD|GBP|CHF"
_SAME_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£"}
_SIGNED = re.compile(rf"'?([+-]?)({_SIGN})?\s*([+-]?)(.*?)\s*({_SIGN})?", re.DOTALL)
_ACCOUNTANTS = re.compile(r"\((.*)\)|([0-9.,]+)-")
_INFINITY = r"(?i)^[+-]?inf(inity)?$"
_BLANKS, _STATUSES = frozenset([*NO_NUMBER, "-nan", "+nan"]), frozenset(STATUSES)
_LONGEST_NUMBER = 400  # characters: the largest float has 309 digits


class Numbers(NamedTuple):
    values: pl.Series
    status_rows: Ints  # that hold a status word, and so are blank


class Dress(NamedTuple):
    """What stands around the digits of one shape."""

    marks: str  # the decimal marks with which it is a number
    doubtful: str = ""  # its mark, if that may be either
    factor: float = np.nan  # for a minus and a unit
    sign: str = ""  # of a currency, or per cent


@lru_cache(maxsize=2**12)
def _dress(shape: str, unit: str) -> Dress:
    text, factor = shape.strip(), 1.0
    if len(text) > _LONGEST_NUMBER:
        return Dress("")
    ending = re.fullmatch(r"(.*[0-9])\s*([^0-9]+)", text) if unit else None
    if ending and ending[2] in factors_to(unit):
        text, factor = ending[1], factors_to(unit)[ending[2]]
    if negative := _ACCOUNTANTS.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    signed = _SIGNED.fullmatch(text)
    if not signed or (signed[1] and signed[3]):
        return Dress("")
    digits, sign = signed[4], signed[2] or signed[5] or (ending[2] if ending else "")
    factor *= -1 if "-" in (signed[1], signed[3]) else 1
    sign = _SAME_SIGNS.get(sign, sign) if re.fullmatch(_SIGN, sign) else ""
    return Dress(marks_that_fit(digits), doubtful_mark(digits), factor, sign)


def without_blanks(cells: pl.Series) -> pl.Series:
    """Trimmed, with null for every spelling of a missing value."""
    cell = pl.first().str.strip_chars()
    kept = pl.when(~cell.str.to_lowercase().is_in(NO_NUMBER)).then(cell)
    return cells.to_frame().select(kept).to_series()


def are_words(cells: pl.Series) -> pl.Series:
    """For cells without blanks: whether each has no digit, and is not infinity."""
    return ~cells.str.contains(r"[0-9\uff10-\uff19]") & ~cells.str.contains(_INFINITY)


def commonest_sign(cells: pl.Series) -> str:
    """Of a currency, or per cent; empty if no cell has one."""
    shapes = shapes_of(cells)
    signs = (_dress(shapes.texts[k], "").sign for k in np.argsort(-shapes.counts))
    return next(filter(None, signs), "")


def look_like_numbers(cells: pl.Series, unit: str = "") -> Flags:
    """For cells without blanks: whether each is a number in this unit, under either mark."""
    fits = cells.cast(pl.Float64, strict=False).is_not_null().to_numpy()
    if fits.all():
        return fits
    shapes = shapes_of(cells)
    fits = fits | np.array([bool(_dress(s, unit).marks) for s in shapes.texts])[shapes.of_rows]
    return fits | duration_seconds(cells).is_not_null().to_numpy() if is_of_time(unit) else fits


def _refuse_doubt(shapes: Distinct, dresses: list[Dress], marks: str) -> None:
    row = shapes.first_row(dress.doubtful in list(marks) for dress in dresses)
    if row is not None:
        raise CellError(
            row,
            "is ambiguous: its mark may separate thousands or decimals",
            f"Give the decimal mark with {reading_option('decimal', ',')} or "
            f"{reading_option('decimal', '.')}.",
        )


def _refuse_other_signs(shapes: Distinct, dresses: list[Dress], unit: str) -> None:
    if (first := shapes.first_row(bool(dress.sign) for dress in dresses)) is None:
        return
    usual = unit if re.fullmatch(_SIGN, unit) else dresses[shapes.of_rows[first]].sign
    if (row := shapes.first_row(dress.sign not in ("", usual) for dress in dresses)) is not None:
        raise CellError(row, f"is not in {usual}, as the column's other numbers are")


def _word_value(word: str, form: ColumnFormat) -> float:
    if re.match(_INFINITY, word):
        return float(word)
    return TRUTH.get(word, np.nan) if form.truths else np.nan


def _dressed_numbers(
    cells: pl.Series, form: ColumnFormat, doubtful_marks: str, strict: bool
) -> tuple[Floats, Flags]:
    """Numbers with signs, units or thousands marks; blanks; and which cells are status words."""
    mark, unit, shapes = form.decimal or ".", form.unit or unit_in(cells.name), shapes_of(cells)
    dresses = [_dress(shape, unit) for shape in shapes.texts]
    words = [shape.strip().lower() for shape in shapes.texts]
    factors = np.array([dress.factor if mark in dress.marks else np.nan for dress in dresses])
    values = np.array([_word_value(word, form) for word in words])[shapes.of_rows]
    if not np.isnan(factors).all():
        factors = factors[shapes.of_rows]
        values = np.where(np.isnan(factors), values, magnitudes(cells, mark) * factors)
    is_status = np.array([w in _STATUSES or w in form.blank_words for w in words])[shapes.of_rows]
    is_blank = is_status | np.array([word in _BLANKS for word in words])[shapes.of_rows]
    unread = np.flatnonzero(np.isnan(values) & ~is_blank)
    if len(unread) and is_of_time(unit):
        require_polars_threads("read durations")
        seconds = duration_seconds(cells.gather(unread).str.strip_chars()).to_numpy()
        values[unread] = seconds * factors_to(unit)["s"]
        unread = unread[np.isnan(seconds)]
    if strict:
        _refuse_doubt(shapes, dresses, doubtful_marks)
        if len(unread):
            has_other_mark = OTHER[mark] in dresses[shapes.of_rows[unread[0]]].marks
            why = f" with '{mark}' as the decimal mark" if has_other_mark else ""
            raise CellError(int(unread[0]), f"is not a number{why}")
        _refuse_other_signs(shapes, dresses, unit)
        if form.fractions and (row := shapes.first_row(d.sign == "%" for d in dresses)) is not None:
            raise CellError(
                row,
                "is in per cent, but the history had plain numbers between 0 and 1",
                "Write the column as in the history, or fit again.",
            )
    return values, is_status


def parse_numbers(
    cells: pl.Series, form: ColumnFormat, point_is_usual: bool, strict: bool = True
) -> Numbers:
    """Text as Float64, each cell by the format alone. Unless `strict`, a bad cell is a blank.

    Where the format has no decimal mark, `1,234` is refused, as is `1.234` unless `point_is_usual`.
    """
    doubtful_marks = "" if form.decimal else "," if point_is_usual else ".,"
    values, rows = np.full(len(cells), np.nan), np.arange(len(cells))
    if not is_few(len(cells)) and "." not in doubtful_marks:  # most cells need only a cast
        plain = cells
        if form.decimal == ",":  # a point is then a thousands mark, which the cast must not take
            plain = plain.str.replace(".", "'", literal=True).str.replace(",", ".", literal=True)
        values = plain.cast(pl.Float64, strict=False).to_numpy(writable=True)
        rows = np.flatnonzero(np.isnan(values) & cells.is_not_null().to_numpy())
    statuses = rows
    if len(rows):
        odd = cells if len(rows) == len(cells) else cells.gather(rows)
        try:
            values[rows], is_status = _dressed_numbers(odd, form, doubtful_marks, strict)
        except CellError as error:
            raise CellError(int(rows[error.row]), error.cause, error.remedy) from None
        statuses = rows[is_status]
    return Numbers(pl.Series(cells.name, values), statuses)


def cast_to_floats(columns: Sequence[pl.Series]) -> list[pl.Series | None]:
    """Each column as Float64, a duration in seconds; None for one that needs `parse_numbers`."""
    texts = {str(i): cells for i, cells in enumerate(columns) if cells.dtype == pl.String}
    if len(texts) > 1 and not is_few(len(columns[0])):
        texts = pl.DataFrame(texts).cast(pl.Float64, strict=False).to_dict()  # on every core
    found: list[pl.Series | None] = []
    for index, cells in enumerate(columns):
        dtype, cast = cells.dtype, None
        if dtype == pl.String or dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
            cast = texts.get(str(index), cells).cast(pl.Float64, strict=False)
        elif dtype == pl.Duration:
            cast = cells.dt.total_microseconds() / 1e6
        found.append(cast if cast is not None and cast.null_count() == cells.null_count() else None)
    return found


def narrowed(cells: pl.Series, values: pl.Series) -> pl.Series:
    """The `values` that were read from `cells`: integers if all are written so, null for NaN."""
    numbers = values.to_numpy()
    values = pl.Series(cells.name, numbers, nan_to_null=True)
    if not np.array_equal(numbers, np.rint(numbers), equal_nan=True):
        return values
    whole = cells.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == values.null_count() else values
