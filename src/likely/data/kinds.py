"""What a column holds."""

from typing import Literal

import polars as pl

from likely.data.numbers import TRUTH, common_unit, look_like_numbers, without_blanks, without_units
from likely.data.times import share_of_times

Kind = Literal["number", "boolean", "time", "text", "empty"]

_SAMPLE = 2000
_NEARLY_ALL = 0.9
# Zero-padded, or with more digits than a float holds.
_CODE = r"^(0\d+|\d{16,})$"


def kind_of(cells: pl.Series, numbers_are_text: bool) -> tuple[Kind, str | None]:
    """The kind, and the unit if one follows the numbers, as in `12 ms`.

    Unless the table stores all `numbers_are_text`, whole numbers that are text are meant as text.
    """
    dtype = cells.dtype
    if not cells.count() or (dtype.is_float() and cells.is_nan().all()):
        return "empty", None
    if dtype == pl.Boolean:
        return "boolean", None
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number", None
    if dtype in (pl.Datetime, pl.Date):
        return "time", None
    if dtype != pl.String:
        return "text", None
    cells = cells.drop_nulls()
    sample = cells if len(cells) <= _SAMPLE else cells.sample(_SAMPLE, seed=0)
    plain = sample.cast(pl.Float64, strict=False)
    if not plain.null_count() and not plain.is_nan().all():
        whole = (plain == plain.round()).all()
        codes = (whole and not numbers_are_text) or _are_codes(sample, whole)
        return "text" if codes else "number", None
    sample = without_blanks(sample).drop_nulls()
    if not len(sample):
        sample = without_blanks(cells).drop_nulls().head(_SAMPLE)
    if not len(sample):
        return "empty", None
    if sample.str.to_lowercase().is_in(list(TRUTH)).all():
        truths = without_blanks(cells.unique()).drop_nulls().str.to_lowercase().is_in(list(TRUTH))
        return "boolean" if truths.all() else "text", None
    unit = common_unit(sample)
    numbers = look_like_numbers(without_units(sample, [unit] if unit else [])).sum()
    if numbers >= _NEARLY_ALL * len(sample) or numbers == len(sample) - 1 >= 3:
        whole_numbers = not sample.str.contains(r"\d[.,]\d").any()
        return ("text", None) if _are_codes(sample, whole_numbers) else ("number", unit)
    return "time" if share_of_times(sample.head(100)) >= _NEARLY_ALL else "text", None


def _are_codes(sample: pl.Series, all_whole: bool) -> bool:
    """One `007` makes whole numbers ids. Among decimals it may be a slip, so it takes a tenth."""
    codes = sample.str.contains(_CODE).sum()
    return codes > (0 if all_whole else len(sample) // 10)
