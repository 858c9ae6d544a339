"""What a column holds."""

from typing import Literal

import numpy as np
import polars as pl

from likely.data.cells.numbers import (
    TRUTH,
    common_unit,
    look_like_numbers,
    without_blanks,
    without_units,
)
from likely.data.cells.times import share_of_times

Kind = Literal["number", "boolean", "time", "text", "empty"]

_SAMPLE = 1000
_SPOTS = np.sort(np.arange(_SAMPLE) * 0.5**0.5 % 1)  # spread evenly, in step with no cycle
_NEARLY_ALL = 0.9
# Zero-padded, or with more digits than a float holds.
_CODE = r"^'?(0[0-9]+|[0-9]{16,})$"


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
    sample = cells if len(cells) <= _SAMPLE else cells.gather((_SPOTS * len(cells)).astype(int))
    if sample.count() < min(cells.count(), _SAMPLE // 10):
        sample = cells.drop_nulls().head(_SAMPLE)
    sample = sample.drop_nulls()
    plain = sample.cast(pl.Float64, strict=False).to_numpy()
    if not np.isnan(plain).any():
        whole = np.count_nonzero(plain == plain.round()) / len(plain)
        if whole == 1 and not numbers_are_text:
            return "text", None
        return "text" if whole > 0.1 and _are_codes(sample, whole == 1) else "number", None
    sample = without_blanks(sample).drop_nulls()
    if not len(sample):
        sample = without_blanks(cells).drop_nulls().head(_SAMPLE)
    if not len(sample):
        return "empty", None
    if sample.str.to_lowercase().is_in(list(TRUTH)).all():
        truths = without_blanks(cells.unique()).drop_nulls().str.to_lowercase().is_in(list(TRUTH))
        return "boolean" if truths.all() else "text", None
    if sample.str.contains("[0-9]").sum() < len(sample) // 2:
        return "text", None
    unit = common_unit(sample)
    numbers = look_like_numbers(without_units(sample, [unit] if unit else [])).sum()
    if numbers >= _NEARLY_ALL * len(sample) or numbers == len(sample) - 1 >= 3:
        whole_numbers = not sample.str.contains("[0-9][.,][0-9]").any()
        return ("text", None) if _are_codes(sample, whole_numbers) else ("number", unit)
    return "time" if share_of_times(sample.head(100)) >= _NEARLY_ALL else "text", None


def _are_codes(sample: pl.Series, all_whole: bool) -> bool:
    """One `007` makes whole numbers ids. Among decimals it may be a slip, so it takes a tenth."""
    codes = sample.str.contains(_CODE).sum()
    return codes > (0 if all_whole else len(sample) // 10)
