"""Cells as ids. They stay as written, but for what an export has plainly done to them."""

import re

import polars as pl

from likely.data.cells.categories import FLOAT_ID, are_whole, as_text
from likely.data.cells.formats import ColumnFormat
from likely.data.cells.numbers import NO_NUMBER
from likely.data.cells.short_path import is_few
from likely.data.options import CellError

# What databases and programs write for no value. Any other word, such as NA, may be a name.
NULLS = frozenset(["null", "\\n", "(null)", "nan", "<na>", "#n/a", "undefined"])
LIKE_BLANKS = frozenset([*NO_NUMBER, "anonymous", "(not set)"]) - {""}

_LONGEST = max(map(len, LIKE_BLANKS))
# A word like a blank is no name if it has this share of the rows, and so many times its due.
_LARGE_SHARE, _TIMES_ITS_DUE = 0.05, 3
_ROUNDED = r"^[0-9](?:[.,][0-9]{1,5})?[eE]\+(?:1[1-9]|[2-9][0-9])$"
_MAY_CHANGE = r"\.0$|[eE]\+|^[^0-9]*$"


def plain_ids(cells: pl.Series) -> pl.Series:
    """Numbers in their own type, and everything else as text."""
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    return cells if cells.dtype.is_integer() else as_text(cells)


def id_cells(cells: pl.Series, from_text: bool) -> pl.Series:
    """With null for an empty cell. A file's spaces around them are dropped."""
    cells = plain_ids(cells)
    if cells.dtype != pl.String:
        return cells
    if is_few(len(cells)):
        texts = cells.to_list()
        tidy = [(text.strip() if text and from_text else text) or None for text in texts]
        return cells if tidy == texts else pl.Series(cells.name, tidy, pl.String)
    cells = cells.str.strip_chars() if from_text else cells
    return cells.replace("", None) if (cells == "").any() else cells


def id_format(cells: pl.Series) -> ColumnFormat:
    """Of what `id_cells` gives."""
    if cells.dtype != pl.String:
        whole = cells.dtype.is_integer() or bool((cells.drop_nulls() % 1 == 0).all())
        return ColumnFormat("text", whole=whole)
    short = cells.filter(cells.str.len_bytes() <= _LONGEST).alias("cell")
    words = short.filter(~short.str.contains("[0-9]")).value_counts()
    like_blanks = words.filter(pl.col("cell").str.to_lowercase().is_in(list(LIKE_BLANKS)))
    counts = dict(like_blanks.rows())
    names = (cells.filter(~cells.is_in(list(counts))) if counts else cells).drop_nulls()
    whole = are_whole(names)
    due = len(names) / max(names.n_unique(), 1) if counts else 0
    many = max(_LARGE_SHARE * len(cells), _TIMES_ITS_DUE * due)
    blanks = {w for w, n in counts.items() if n >= many or (whole and w.lower() in NULLS)}
    return ColumnFormat(
        "text",
        whole=whole,
        blank_words=sorted({word.lower() for word in blanks} - NULLS),
        names_like_blanks=sorted(counts.keys() - blanks),
    )


def refuse_rounded(cells: pl.Series) -> None:
    rounded = cells.str.contains(_ROUNDED)
    if rounded.any():
        raise _rounded(rounded.arg_true()[0])


def _rounded(row: int) -> CellError:
    return CellError(
        row,
        "is an id that a spreadsheet has rounded, so that different ids have become one",
        "Export the column again from its source, as text.",
    )


def parse_ids(cells: pl.Series, form: ColumnFormat) -> pl.Series:
    """Text ids, with null for a word that stands for none, and 13001 for 13001.0."""
    blanks = {*NULLS, *form.blank_words}
    if is_few(len(cells)):
        texts = cells.to_list()
        read = [text and _parsed(text, row, form, blanks) for row, text in enumerate(texts)]
        return cells if read == texts else pl.Series(cells.name, read, pl.String)
    if not cells.str.contains(_MAY_CHANGE).any():
        return cells
    refuse_rounded(cells)
    cell = pl.first()
    is_blank = cell.str.to_lowercase().is_in(list(blanks)) & ~cell.is_in(form.names_like_blanks)
    name = cell.str.replace(r"^([0-9]+)\.0$", "${1}") if form.whole else cell
    return cells.to_frame().select(pl.when(~is_blank).then(name)).to_series()


def _parsed(text: str, row: int, form: ColumnFormat, blanks: set[str]) -> str | None:
    if "+" in text and re.match(_ROUNDED, text):
        raise _rounded(row)
    if text.lower() in blanks and text not in form.names_like_blanks:
        return None
    return text[:-2] if form.whole and FLOAT_ID.fullmatch(text) else text
