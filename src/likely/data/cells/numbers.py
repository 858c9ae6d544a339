"""Numbers, truth values and blanks as people write them."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from likely.data.cells.formats import ColumnFormat
from likely.data.cells.marks import DOUBTFUL, NUMBER, OTHER
from likely.data.cells.short_path import is_few
from likely.data.cells.units import duration_seconds, factors_to, is_of_time, split_units, unit_in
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

_SIGN = r"[\p{Sc}%]|EUR|USD|GBP|CHF"
_SAME_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£"}
_INFINITY = r"(?i)^[+-]?inf(inity)?$"
_PLAIN_FORMS = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,+-%"}  # full-width
_PLAIN_FORMS["\N{MINUS SIGN}"] = "-"


class Numbers(NamedTuple):
    values: pl.Series
    status_rows: pl.Series  # that hold a status word, and so are blank


def without_blanks(cells: pl.Series) -> pl.Series:
    """Trimmed, with null for every spelling of a missing value."""
    cell = pl.first().str.strip_chars()
    kept = pl.when(~cell.str.to_lowercase().is_in(NO_NUMBER)).then(cell)
    return cells.to_frame().select(kept).to_series()


def are_words(cells: pl.Series) -> pl.Series:
    """For cells without blanks: whether each has no digit, and is not infinity."""
    return ~cells.str.contains(r"[0-9\uff10-\uff19]") & ~cells.str.contains(_INFINITY)


def signs_of(cells: pl.Series) -> pl.Series:
    """Each cell's currency or per cent sign."""
    return cells.str.extract(f"({_SIGN})").replace(_SAME_SIGNS)


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency and per cent signs, and with a plain minus for an accountant's."""
    if not cells.str.contains(r"[^0-9.,+\-]|-$").any():
        return cells
    return (
        cells.str.replace_many(_PLAIN_FORMS)
        .str.replace(r"^\((.*)\)$|^([0-9.,]+)-$", "-${1}${2}")
        .str.replace(rf"^'?([+-]?)(?:{_SIGN})?\s*(.*?)\s*(?:{_SIGN})?$", "${1}${2}")
    )


def look_like_numbers(cells: pl.Series, unit: str = "") -> pl.Series:
    """For cells without blanks: whether each is a number in this unit, under either mark."""
    plain = cells.cast(pl.Float64, strict=False).is_not_null()
    if plain.all():
        return plain
    fits = plain | _bare(split_units(cells, unit)[0]).str.contains("|".join(NUMBER.values()))
    return fits | duration_seconds(cells).is_not_null() if unit and is_of_time(unit) else fits


def _refuse(wrong: pl.Series, cause: str, remedy: str | None = None) -> None:
    if wrong.any():
        raise CellError(wrong.arg_true()[0], cause, remedy)


def _refuse_doubt(cells: pl.Series, marks: str) -> None:
    _refuse(
        cells.str.contains(DOUBTFUL.format(marks=marks)),
        "is ambiguous: its mark may separate thousands or decimals",
        f"Give the decimal mark with {reading_option('decimal', ',')} or "
        f"{reading_option('decimal', '.')}.",
    )


def _refuse_other_signs(cells: pl.Series, unit: str) -> None:
    signs = signs_of(cells)
    if signs.count():
        is_sign = signs_of(pl.Series([unit]))[0] == unit
        usual = unit if is_sign else signs.drop_nulls()[0]
        _refuse(signs != usual, f"is not in {usual}, as the column's other numbers are")


def _dressed_numbers(
    cells: pl.Series, form: ColumnFormat, doubtful_marks: str, strict: bool
) -> Numbers:
    """Numbers with signs, units, thousands marks or spaces around them; blanks; and words."""
    cells, mark = without_blanks(cells), form.decimal or "."
    lower = cells.str.to_lowercase()
    is_status = lower.is_in([*STATUSES, *form.blank_words]).fill_null(False)
    statuses = is_status.arg_true()
    if len(statuses) == cells.count():
        return Numbers(pl.Series([None], dtype=pl.Float64).new_from_index(0, len(cells)), statuses)
    unit = form.unit or unit_in(cells.name)
    amounts, factors = split_units(cells, unit)
    bare = _bare(amounts)
    if doubtful_marks and strict:
        _refuse_doubt(bare, doubtful_marks)
    digits = bare.str.replace_all(rf"[{OTHER[mark]}'\u2019\s]", "").str.replace(",", ".")
    fits = (bare.str.contains(NUMBER[mark]) | bare.str.contains(_INFINITY)).fill_null(False)
    values = digits.cast(pl.Float64, strict=False).set(~fits, None) * factors
    if form.truths:
        values = values.fill_null(
            lower.replace_strict(TRUTH, default=None, return_dtype=pl.Float64)
        )
    if unit and is_of_time(unit) and values.count() + len(statuses) < cells.count():
        values = values.fill_null(duration_seconds(cells) * factors_to(unit)["s"])
    if strict:
        wrong = cells.is_not_null() & values.is_null() & ~is_status
        if wrong.any() and bare.filter(wrong).head(1).str.contains(NUMBER[OTHER[mark]])[0]:
            _refuse(wrong, f"is not a number with '{mark}' as the decimal mark")
        _refuse(wrong, "is not a number")
        _refuse_other_signs(cells, unit)
    return Numbers(values, statuses)


def parse_numbers(
    cells: pl.Series, form: ColumnFormat, point_is_usual: bool, strict: bool = True
) -> Numbers:
    """Text as Float64, each cell by the format alone. Unless `strict`, a bad cell is a blank.

    Where the format has no decimal mark, `1,234` is refused, as is `1.234` unless `point_is_usual`.
    """
    doubtful_marks = "" if form.decimal else "," if point_is_usual else ".,"
    if "." in doubtful_marks and strict:
        _refuse_doubt(cells, doubtful_marks)
    plain = cells
    if form.decimal == ",":  # a point is then a thousands mark, which the cast must not take
        plain = plain.str.replace(".", "'", literal=True).str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False)
    rows = (values.is_null() & cells.is_not_null()).arg_true()
    if rows.is_empty():
        return Numbers(values, rows)
    try:
        dressed = _dressed_numbers(cells[rows], form, doubtful_marks, strict)
    except CellError as error:
        raise CellError(rows[error.row], error.cause, error.remedy) from None
    return Numbers(values.scatter(rows, dressed.values), rows[dressed.status_rows])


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
    values = values.fill_nan(None).alias(cells.name)
    if (values != values.round()).any():
        return values
    whole = cells.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == values.null_count() else values
