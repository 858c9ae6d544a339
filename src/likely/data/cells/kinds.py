"""What a column holds, and how its numbers are written."""

import re

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely.data.cells.calendar.stamps import share_of_times
from likely.data.cells.categories import as_text
from likely.data.cells.distinct import SAMPLE, spread
from likely.data.cells.formats import ColumnFormat, Kind
from likely.data.cells.notation.marks import count_marks
from likely.data.cells.notation.units import UNITS, find_unit, unit_in
from likely.data.cells.numbers import (
    STATUSES,
    TRUTH,
    are_words,
    commonest_sign,
    look_like_numbers,
    without_blanks,
)

_NEARLY_ALL = 0.9
# Zero-padded, with more digits than a float holds, or an international phone number.
_CODE = r"^'?(0[0-9]+|[0-9]{16,}|\+[0-9]{10,15})$"
# Under a name such as InvoiceNo, C536379 among digits is an id like them, and no typo.
_CODE_NAME = re.compile(r"(?i:(^|[\W_])(id|no|nr|number|code|key|ref))$|[a-z](I[dD]|No|Nr|Code)$")
_LETTERED = r"^([A-Z]{1,4}-?[0-9]{3,}|[0-9]{3,}[A-Z]{1,2})$"
_CODE_SHARE = 0.1  # among decimals one 007 may be a slip, so it takes this many
_PER_CENT_NAME = re.compile(r"(?i)pct|per.?cent|%")
_MOST_STATUSES = 5
_STATUS_REPEATS = 3  # a word that stands once or twice is a typo
_MANY_VALUES = 20  # so many different numbers are no levels, whatever word stands among them
_FEW_CODES = 5  # so few whole numbers beside many words are levels, as 200, 404 and timeout are
_NUMBERS_IN_WORDS = "zero one two three four five six seven eight nine ten".split()


def kind_of(cells: pl.Series, numbers_are_text: bool) -> Kind:
    """Unless the table stores all `numbers_are_text`, whole numbers as text are meant as text."""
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
    sample = spread(cells)
    if _CODE_NAME.search(cells.name) and cells.str.contains(_LETTERED).any():
        return "text"
    plain = sample.cast(pl.Float64, strict=False).to_numpy()
    if not np.isnan(plain).any():
        whole = np.count_nonzero(plain == plain.round()) / len(plain)
        if whole == 1 and not numbers_are_text:
            return "text"
        return "text" if whole > _CODE_SHARE and _are_codes(sample, whole == 1) else "number"
    sample = without_blanks(sample).drop_nulls()
    if len(sample) < SAMPLE // 10 < cells.count():
        sample = spread(without_blanks(cells))
    if not len(sample):
        return "empty"
    if sample.str.to_lowercase().is_in(list(TRUTH)).all():
        truths = without_blanks(cells.unique()).drop_nulls().str.to_lowercase().is_in(list(TRUTH))
        return "boolean" if truths.all() else "text"
    if _are_numbers(sample, cells):
        return "number"
    return "time" if share_of_times(sample.head(100)) >= _NEARLY_ALL else "text"


def _are_numbers(sample: pl.Series, cells: pl.Series) -> bool:
    """Nearly all numbers make a column of numbers, so that a typo is an error and no category."""
    is_word = are_words(sample)
    words, others = sample.filter(is_word).str.to_lowercase(), sample.filter(~is_word)
    if words.n_unique() > _MOST_STATUSES and len(words) > len(others):
        return False
    if not len(others):  # a placeholder may stand in all but a few rows
        others = spread(cells.filter(cells.str.contains("[0-9]")))
        if others.n_unique() <= _MANY_VALUES:
            return False
    numbers = look_like_numbers(others, find_unit(others)[0]).sum()
    are_whole = not others.str.contains("[0-9][.,][0-9]").any()
    if not numbers or _are_codes(others, are_whole):
        return False
    if numbers >= _NEARLY_ALL * (len(words) + len(others)) or numbers == len(sample) - 1 >= 3:
        return True
    if numbers < _NEARLY_ALL * len(others) or words.n_unique() > _MOST_STATUSES:
        return False
    if words.is_in(STATUSES).all():
        return others.n_unique() > _FEW_CODES or not are_whole
    return others.n_unique() > _MANY_VALUES


def _are_codes(sample: pl.Series, all_whole: bool) -> bool:
    return sample.str.contains(_CODE).sum() > (0 if all_whole else _CODE_SHARE * len(sample))


def _status_words(words: pl.Series) -> list[str]:
    counts = words.str.to_lowercase().alias("word").value_counts()
    repeated = counts.filter(pl.col("count") >= _STATUS_REPEATS)["word"].to_list()
    own = sorted({*repeated} - {*STATUSES, *TRUTH, *_NUMBERS_IN_WORDS})
    return own if len(own) <= _MOST_STATUSES else []


def _are_flags(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _are_fractions(name: str, values: Floats) -> bool:
    is_outside = ((values < 0) | (values > 1)).any()
    return not (is_outside or _are_flags(values) or _PER_CENT_NAME.search(name))


def number_format(cells: pl.Series, all_cast: bool = False) -> ColumnFormat:
    """From the column alone: the decimal mark is empty unless one of its cells shows it.

    With `all_cast`, the caller has seen every cell cast to a float.
    """
    named = unit if (unit := unit_in(cells.name)) in UNITS else ""
    if cells.dtype == pl.Duration:
        return ColumnFormat("number", unit="s")
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        values = spread(cells).cast(pl.Float64).to_numpy()
        return ColumnFormat(
            "boolean" if cells.dtype == pl.Boolean else "number",
            whole=cells.dtype.is_integer(),
            plain=True,
            truths=_are_flags(values),
            fractions=_are_fractions(cells.name, values),
            unit=named,
        )
    cells = as_text(cells)
    if all_cast:
        return _plain_format(cells, named)
    odd = cells.filter(cells.cast(pl.Float64, strict=False).is_null()).drop_nulls()
    if odd.is_empty():
        return _plain_format(cells, named)
    is_word = are_words(odd)
    words = without_blanks(odd.filter(is_word)).drop_nulls()
    dressed = without_blanks(spread(odd.filter(~is_word))).drop_nulls()
    sample = spread(cells.filter(~are_words(cells)) if 2 * is_word.sum() > len(cells) else cells)
    digits = without_blanks(sample.filter(~are_words(sample))).drop_nulls()
    if words.is_empty() and dressed.is_empty():
        return _plain_format(digits, named)
    truths = bool(words.str.to_lowercase().is_in(list(TRUTH)).any())
    truths = truths and bool(digits.is_in(["0", "1"]).all())
    unit, mixed = find_unit(digits)
    marks = count_marks(pl.concat([digits, dressed]))
    mark = marks.commonest or (count_marks(cells).commonest if any(marks.doubtful.values()) else "")
    return ColumnFormat(
        "boolean" if truths else "number",
        whole=not mixed and not (mark and digits.str.contains(f"[{mark}][0-9]").any()),
        blank_words=_status_words(words) if len(words) < cells.count() else [],
        decimal=mark,
        truths=truths,
        unit=unit or commonest_sign(digits) or named,
        mixed_units=mixed,
    )


def _plain_format(cells: pl.Series, unit: str) -> ColumnFormat:
    """Of cells that all cast to floats. Unless one shows the point, it may separate thousands."""
    sample = spread(cells)
    whole = not sample.cast(pl.Int64, strict=False).has_nulls()
    values = sample.cast(pl.Float64, strict=False).to_numpy()
    shows = not whole and any(
        "." in text and (len(text.partition(".")[2]) != 3 or not 1 <= abs(value) < 1000)
        for text, value in zip(sample.to_list(), values, strict=True)
    )
    return ColumnFormat(
        "number",
        whole=whole,
        decimal="." if shows else "" if whole else count_marks(cells).commonest,
        plain=True,
        truths=_are_flags(values),
        fractions=_are_fractions(cells.name, values),
        unit=unit,
    )
