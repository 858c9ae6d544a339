"""Cells as ids. They stay as written, but for what an export has plainly done to them."""

import re

import polars as pl

from likely._arrays import Ints
from likely.data.cells.categories import FLOAT_ID, are_whole, as_text
from likely.data.cells.distinct import spread
from likely.data.cells.formats import ColumnFormat
from likely.data.cells.numbers import NO_NUMBER
from likely.data.cells.short_path import is_few
from likely.data.options import CellError

# What databases and programs write for no value. Any other word, such as NA, may be a name.
NULLS = frozenset(["null", "\\n", "(null)", "nan", "<na>", "#n/a", "undefined"])
LIKE_BLANKS = frozenset([*NO_NUMBER, "anonymous", "(not set)"]) - {""}

_SPELLED = [
    spelled
    for word in sorted(LIKE_BLANKS)
    for spelled in {word, word.upper(), word.capitalize(), word.replace("nan", "NaN")}
]
# A word like a blank is no name if it has this share of the rows, and so many times its due.
_LARGE_SHARE, _TIMES_ITS_DUE = 0.05, 3
_ROUNDED = r"^[0-9](?:[.,][0-9]{1,5})?[eE]\+(?:1[1-9]|[2-9][0-9])$"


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


def _words_like_blanks(cells: pl.Series) -> dict[str, int]:
    """With their counts. Most columns lie in a range of the alphabet that holds none of them."""
    low, high = str(cells.min()), str(cells.max())
    if not (words := [word for word in _SPELLED if low <= word <= high]):
        return {}
    return dict(cells.filter(cells.is_in(words)).alias("cell").value_counts().rows())


def _are_whole_in_each_file(cells: pl.Series, files: Ints) -> bool:
    """pandas writes 13001.0 only on the days on which an id is missing."""
    rows = pl.DataFrame({"id": cells, "file": files}).drop_nulls()
    ways = rows.group_by("file").agg(pl.col("id").str.ends_with(".0").n_unique())["id"]
    return bool((ways == 1).all()) and are_whole(spread(cells).str.strip_suffix(".0"))


def id_format(cells: pl.Series, files: Ints | None = None) -> ColumnFormat:
    """Of what `id_cells` gives. `files` has the number of each row's file, if there are several."""
    if cells.dtype != pl.String:
        whole = cells.dtype.is_integer() or bool((cells.drop_nulls() % 1 == 0).all())
        return ColumnFormat("text", whole=whole)
    counts = _words_like_blanks(cells)
    names = cells.replace(list(counts), None) if counts else cells
    whole = are_whole(spread(names)) or (
        files is not None and _are_whole_in_each_file(names, files)
    )
    due = names.count() / max(names.drop_nulls().n_unique(), 1) if counts else 0
    many = max(_LARGE_SHARE * len(cells), _TIMES_ITS_DUE * due)
    blanks = {w for w, n in counts.items() if n >= many or (whole and w.lower() in NULLS)}
    return ColumnFormat(
        "text",
        whole=whole,
        blank_words=sorted({word.lower() for word in blanks} - NULLS),
        names_like_blanks=sorted(counts.keys() - blanks),
    )


def _rounded(row: int) -> CellError:
    return CellError(
        row,
        "is an id that a spreadsheet has rounded, so that different ids have become one",
        "Export the column again from its source, as text.",
    )


def parse_ids(cells: pl.Series, form: ColumnFormat) -> pl.Series:
    """Text ids, with null for a word that stands for none, and 13001 for 13001.0."""
    if is_few(len(cells)):
        texts = cells.to_list()
        read = [text and _parsed(text, row, form) for row, text in enumerate(texts)]
        return cells if read == texts else pl.Series(cells.name, read, pl.String)
    if (
        cells.str.contains("+", literal=True).any()
        and (found := cells.str.contains(_ROUNDED)).any()
    ):
        raise _rounded(found.arg_true()[0])
    if words := [word for word in _words_like_blanks(cells) if _is_blank(word, form)]:
        cells = cells.replace(words, None)
    if form.whole and cells.str.ends_with(".0").any():
        cells = cells.str.replace(r"^([0-9]+)\.0$", "${1}")
    return cells


def _is_blank(text: str, form: ColumnFormat) -> bool:
    is_null = text.lower() in NULLS or text.lower() in form.blank_words
    return is_null and text in _SPELLED and text not in form.names_like_blanks


def _parsed(text: str, row: int, form: ColumnFormat) -> str | None:
    if "+" in text and re.match(_ROUNDED, text):
        raise _rounded(row)
    if _is_blank(text, form):
        return None
    return text[:-2] if form.whole and FLOAT_ID.fullmatch(text) else text
