"""What a column holds, and its cells as ids or as categories."""

from typing import Literal

import polars as pl

from likely.data.numbers import NO_LABEL, TRUTH, look_like_numbers, without_blanks
from likely.data.times import share_of_times

Kind = Literal["number", "boolean", "time", "text", "empty"]

_SAMPLE = 2000
_NEARLY_ALL = 0.9
# Zero-padded, or with more digits than a float holds.
_CODE = r"^(0\d+|\d{16,})$"
# Beside these, NA is North America or Namibia.
_PLACES = ["EU", "EMEA", "APAC", "LATAM", "SA", "AS", "AF", "OC", "US", "GB", "DE", "FR", "ZA"]


def kind_of(cells: pl.Series, from_text: bool) -> Kind:
    dtype = cells.dtype
    if not cells.count() or (dtype.is_float() and cells.is_nan().all()):
        return "empty"
    if dtype == pl.Boolean:
        return "boolean"
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number"
    if dtype in (pl.Datetime, pl.Date):
        return "time"
    if dtype != pl.String:
        return "text"
    cells = cells.drop_nulls()
    sample = cells if len(cells) <= _SAMPLE else cells.sample(_SAMPLE, seed=0)
    plain = sample.cast(pl.Float64, strict=False)
    if not plain.null_count() and not plain.is_nan().all():
        # In a frame, whole numbers that are stored as text are meant as text.
        codes = sample.str.contains(_CODE).any() if from_text else (plain == plain.round()).all()
        return "text" if codes else "number"
    sample = without_blanks(sample).drop_nulls()
    if not len(sample):
        sample = without_blanks(cells).drop_nulls().head(_SAMPLE)
    if not len(sample):
        return "empty"
    if sample.str.to_lowercase().is_in(list(TRUTH)).all():
        truths = without_blanks(cells.unique()).drop_nulls().str.to_lowercase().is_in(list(TRUTH))
        return "boolean" if truths.all() else "text"
    numbers = look_like_numbers(sample).sum()
    if numbers >= _NEARLY_ALL * len(sample) or numbers == len(sample) - 1 >= 3:
        return "text" if sample.str.contains(_CODE).any() else "number"
    return "time" if share_of_times(sample.head(100)) >= _NEARLY_ALL else "text"


def as_text(cells: pl.Series) -> pl.Series:
    """Whole floats as digits, since pandas turns ids into floats where one is missing."""
    dtype = cells.dtype
    if dtype == pl.String:
        return cells
    if dtype.is_float():
        value = pl.first().fill_nan(None)
        whole = pl.when(value == value.round()).then(value.cast(pl.Int64, strict=False))
        text = pl.coalesce(whole.cast(pl.String), value.cast(pl.String))
        return cells.to_frame().select(text).to_series()
    if dtype in (pl.List, pl.Array):
        return cells.cast(pl.List(pl.String), strict=False).list.join("|")
    if dtype == pl.Struct:
        return cells.struct.json_encode()
    if dtype == pl.Duration:
        return cells.dt.to_string("polars")
    if dtype == pl.Binary:
        return cells.bin.encode("hex")
    if dtype == pl.Object:
        return pl.Series(cells.name, [None if v is None else str(v) for v in cells], pl.String)
    return cells.cast(pl.String)


def as_labels(cells: pl.Series, na_is_a_place: bool) -> tuple[pl.Series, bool]:
    """Trimmed and with blanks null; and whether NA was taken for a place, not for a blank."""
    cells = as_text(cells)
    distinct = cells.drop_nulls().unique()
    na_is_a_place = na_is_a_place or bool(distinct.is_in(_PLACES).any())
    blanks = [blank for blank in NO_LABEL if not (blank == "na" and na_is_a_place)]
    clean = without_blanks(distinct, blanks).str.normalize("NFC")
    return (cells if clean.equals(distinct) else cells.replace(distinct, clean)), na_is_a_place
