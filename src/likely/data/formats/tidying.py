"""Rows and columns of a sheet that hold no data: blanks, totals, remarks and row numbers."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from likely._arrays import Flags
from likely.data.formats.header import COMMENT, RULE, Layout, Row, is_value
from likely.data.formats.sheet import Sheet
from likely.data.frames.sources import Rows

_TOTAL = r"(?i)^\s*((grand )?totals?|sum|summe|gesamt|average|mean)\b[\s:]*(\(.*\))?$"
_MEAN = re.compile(r"(?i)\s*(average|mean)")
_SUBTOTAL = re.compile(r"(?i)\s*sub-?totals?[\s:]*")
_PROSE = re.compile(r"[^\W\d_].*\s|\s.*[^\W\d_]")
_ROW_COUNT = re.compile(r"^\s*\(?[0-9]+ rows?\b")
_LEADING = 3  # a label such as Total stands in one of the first columns
_CLOSING_ROWS = 5  # totals and remarks are looked for among so many last rows
_ROUNDED = 0.999  # of a sum, at least, remains when it is rounded
_ROWS_ABOVE = 1000  # to compare such a row with
_EMPTY, _HEADER, _COMMENT, _RULE = "empty row", "repeated header", "comment", "ruled line"
_SUBTOTALS, _TOTALS, _REMARK = "subtotal", "totals row", "closing remark"
_KINDS = (None, _EMPTY, _HEADER, _COMMENT, _RULE, _SUBTOTALS, _TOTALS, _REMARK)
_ROW_NUMBERS = "index"  # pandas' word for them


def _texts(frame: pl.DataFrame, rows: Rows) -> Iterator[Row]:
    for row in frame[rows].rows() if len(rows) else ():
        yield ["" if cell is None else str(cell).strip() for cell in row]


def _label(row: Row) -> str:
    return next(filter(None, row[:_LEADING]), "")


def _suspects(frame: pl.DataFrame, layout: Layout) -> Rows:
    """Rows that may hold no data, by their first cell alone, since most files have none."""
    label = frame.to_series(0).alias("")  # Polars would take a name such as ^a$ for a pattern
    if label.dtype != pl.String and not label.null_count():
        return np.empty(0, np.intp)
    for index in range(1, min(_LEADING, frame.width) if label.null_count() else 0):
        label = label.cast(pl.String).fill_null(frame.to_series(index).cast(pl.String))
    label, name = label.cast(pl.String), _label(layout.header or [])
    if not name[:1].isdigit() and ((label >= "0") & (label < ":")).sum() == len(label):
        return np.empty(0, np.intp)  # each starts with a digit, as times and most ids do
    starts = ["$", "//", "[Ss][Uu][Bb]-?[Tt]", "[-=+:| ]*[-=]{3}"]
    starts += [] if layout.ids_start_with_hash else ["#"]
    starts += [pl.escape_regex(name) + " *$"] if name else []
    odd = label.str.contains(f"^[ \t\ufeff]*(?:{'|'.join(starts)})")
    if odd.null_count():
        odd = odd.fill_null(frame.to_series(-1).alias("").is_null())
    return odd.arg_true().to_numpy().astype(np.intp)


def _what_it_is(row: Row, layout: Layout) -> str | None:
    """For a row that holds no data, wherever it stands."""
    if not any(row):
        return _EMPTY
    if layout.header and [row[0].lstrip("\ufeff"), *row[1:]] == layout.header:
        return _HEADER
    if len(row) > 1 and not any(row[1:]) and row[0].startswith(COMMENT):
        return None if layout.ids_start_with_hash and row[0][0] == "#" else _COMMENT
    if len(row) > 1 and re.search("[-=]{3}", _label(row)) and re.match(RULE, "".join(row)):
        return _RULE
    return _SUBTOTALS if _SUBTOTAL.fullmatch(_label(row)) else None


def _what_it_is_at_the_end(row: Row) -> str | None:
    if re.match(_TOTAL, _label(row)):
        return _TOTALS
    prose = _PROSE if len(row) > 2 else _ROW_COUNT
    return _REMARK if len(row) > 1 and not any(row[1:]) and prose.search(row[0]) else None


def _is_like_those_above(row: Row, what: str, above: pl.DataFrame) -> bool:
    """A brand may be called Total, and the last item of a list may have only its name."""
    names = above.to_series(0).drop_nulls().cast(pl.String)
    if what == _TOTALS and names.str.contains(_TOTAL).any():
        return True
    if not len(names) or is_value(names[0]) or names.n_unique() < len(names):
        return False
    if what == _REMARK:
        longest = int(names.str.len_chars().to_numpy().max())
        return names.str.contains(r"\S \S").any() and len(row[0]) <= longest and ":" not in row[0]
    numbers = pl.Series(row).cast(pl.Float64, strict=False).to_numpy()
    known = np.flatnonzero(~np.isnan(numbers))
    others = above[:, known.tolist()].cast(pl.Float64, strict=False).to_numpy()
    if not all(row) or not len(known) or _MEAN.match(row[0]):
        return False
    is_a_sum = np.abs(numbers[known]) >= np.abs(np.nansum(others, axis=0)) * _ROUNDED
    return not is_a_sum.any()


def _closing_rows(frame: pl.DataFrame, lasts: Rows, skipped: Flags) -> Iterator[tuple[int, str]]:
    """Totals and remarks, which count only in an unbroken run up to a file's last row."""
    firsts = np.append(0, lasts[:-1] + 1).tolist()
    for first, last, cells in zip(firsts, lasts.tolist(), _texts(frame, lasts), strict=False):
        if not skipped[last] and not _what_it_is_at_the_end(cells):
            continue
        rows = first + np.flatnonzero(~skipped[first : last + 1])[-_CLOSING_ROWS:]
        run = list[tuple[int, Row, str]]()
        for row, cells in reversed(list(zip(rows.tolist(), _texts(frame, rows), strict=True))):
            if not (what := _what_it_is_at_the_end(cells)):
                break
            run.insert(0, (row, cells, what))
        above = frame[max(first, run[0][0] - _ROWS_ABOVE) : run[0][0]] if run else frame
        while run and not skipped[run[0][0] - 1] and _is_like_those_above(*run[0][1:], above):
            run.pop(0)
        yield from ((row, what) for row, _, what in run)


def tidy(
    frame: pl.DataFrame, lines: Rows, layout: Layout, ends: Rows, comments: Rows | None = None
) -> Sheet:
    """The rows under the header without those that hold no data.

    `ends` are the lines on which a file ends, and `comments` the rows that are known to be such.
    """
    kinds = np.zeros(frame.height, np.int8)  # 0 for data, else the place in _KINDS
    if len(suspects := _suspects(frame, layout)):
        blank = frame[suspects].select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
        kinds[suspects[blank]] = _KINDS.index(_EMPTY)
        found = (_what_it_is(cells, layout) for cells in _texts(frame, suspects[~blank]))
        kinds[suspects[~blank]] = list(map(_KINDS.index, found))
    if comments is not None:
        kinds[comments] = _KINDS.index(_COMMENT)
    lasts = np.unique(np.searchsorted(lines, ends, side="right")) - 1
    for row, what in _closing_rows(frame, lasts[lasts >= 0], kinds > 0):
        kinds[row] = _KINDS.index(what)
    sheet = Sheet(frame, lines, named=bool(layout.header), no_header_note=layout.no_header_note)
    if kinds.any():
        present = np.flatnonzero(np.bincount(kinds)[1:]) + 1
        sheet.odd_lines = {str(_KINDS[kind]): lines[kinds == kind] for kind in present}
        sheet.frame, sheet.lines = frame.filter(kinds == 0), lines[kinds == 0]
    return sheet


class UnnamedColumns:
    """Those that are empty or only count the rows are dropped, as the first rows show them."""

    def __init__(self, layout: Layout, name: str, keep: bool = False) -> None:
        self._layout, self._name = layout, name
        self._spare: list[str] | None = [] if keep else None
        self._renamed: dict[str, str] = {}

    def _find(self, frame: pl.DataFrame) -> tuple[list[str], list[str]]:
        names, header = self._layout.names, self._layout.header
        if header is None:
            return (names[-1:] if len(names) > 1 and not frame[names[-1]].count() else []), []
        unnamed = [column for column, cell in zip(names, header, strict=True) if not cell]
        spare = [column for column in unnamed if not frame[column].count()]
        if header[0] or names[0] in spare or len(names) == 1:
            return spare, []
        numbers = frame.to_series(0).cast(pl.Int64, strict=False)
        if numbers.null_count():
            return spare, []
        if numbers[0] in (0, 1) and (numbers.diff() == 1).all():
            note = (
                f"Skipped the first column of {self._name}: it has no name, and numbers the rows."
            )
            return [names[0], *spare], [note]
        if numbers.is_unique().all() and _ROW_NUMBERS not in names:  # they may be ids
            self._renamed = {names[0]: _ROW_NUMBERS}
            return spare, [
                f"Named the first column of {self._name} {_ROW_NUMBERS}: it had no name."
            ]
        return spare, []

    def settle(self, sheet: Sheet) -> int | None:
        """Drops them; or gives the line of a cell that would be lost with them."""
        names, spare, notes = self._layout.names, self._spare, list[str]()
        if spare is None:
            spare, notes = self._find(sheet.frame)
            notes = self._layout.notes + notes
        for column in {*spare, *names[len(names) - self._layout.padding :]} - {names[0]}:
            if (cells := sheet.frame[column]).count():
                return int(sheet.lines[cells.is_not_null().arg_true()[0]])
        self._spare, sheet.notes = spare, notes + sheet.notes
        if spare or self._renamed:
            sheet.frame = sheet.frame.drop(spare).rename(self._renamed)
        return None
