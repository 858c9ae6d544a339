"""The shape of a cell: its text with each digit as 9, as `$9,999.99`.

What a number's signs, marks and unit mean depends on its shape alone. A column has few shapes, so
each is looked at once, by Python, and only the digits are read for each cell.
"""

import re

import polars as pl

from likely._arrays import Floats
from likely.data.cells.distinct import Distinct
from likely.data.cells.short_path import is_few

_PLAIN_FORMS = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,+-%"}  # full-width
_PLAIN_FORMS["\N{MINUS SIGN}"] = "-"
_TO_PLAIN, _TO_NINES = str.maketrans(_PLAIN_FORMS), str.maketrans("012345678", "9" * 9)
_LEADING_ZERO = "(^|[^0-9.,])0"  # it stays, since 0,123 can have no thousands mark
_DIGITS = r"([0-9.,]*[0-9][0-9.,'\u2019\s]*(?:[eE][+-]?[0-9]+)?)"
_GROUPING = {".": r"[,'\u2019\s]", ",": r"[.'\u2019\s]"}  # by the decimal mark


def _in_plain_forms(cells: pl.Series) -> pl.Series:
    is_ascii = cells.str.len_bytes().sum() == cells.str.len_chars().sum()
    return cells if is_ascii else cells.str.replace_many(_PLAIN_FORMS)


def shapes_of(cells: pl.Series) -> Distinct:
    if is_few(len(cells)):
        plain = ((text or "").translate(_TO_PLAIN) for text in cells.to_list())
        marked = (re.sub(_LEADING_ZERO, "\\1\0", text, count=1) for text in plain)
        shapes = Distinct.of_few(text.translate(_TO_NINES) for text in marked)
    else:
        texts = _in_plain_forms(cells).str.replace(_LEADING_ZERO, "${1}\0")
        shapes = Distinct.of_many(texts.str.replace_many(list("012345678"), ["9"] * 9))
    return Distinct([shape.replace("\0", "0") for shape in shapes.texts], shapes.of_rows)


def digits_in(text: str) -> str:
    """With the marks among them."""
    found = re.search(_DIGITS, text)
    return found[1].strip() if found else ""


def magnitudes(cells: pl.Series, mark: str) -> Floats:
    """The number that the digits of each cell make with this decimal mark; else NaN."""
    if is_few(len(cells)):
        digits = (digits_in((text or "").translate(_TO_PLAIN)) for text in cells.to_list())
        texts = [re.sub(_GROUPING[mark], "", text).replace(",", ".") for text in digits]
        bare = pl.Series(texts, dtype=pl.String)
    else:
        bare = _in_plain_forms(cells).str.extract(_DIGITS).str.replace_all(_GROUPING[mark], "")
        bare = bare.str.replace(",", ".", literal=True)
    return bare.cast(pl.Float64, strict=False).to_numpy()
