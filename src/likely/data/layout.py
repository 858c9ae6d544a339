"""Where the table lies in a sheet of cells: its header, its rows, and what surrounds them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from likely.data.numbers import NO_NUMBER
from likely.data.reading import check_width
from likely.data.sources import Rows, numbered_columns
from likely.errors import LikelyError, counted, listed

Row = Sequence[str]

FILE_STEP = 2**40
_VALUE = re.compile(r"[-+(\u2212$€£ ]*[.,]?\d[\d\s.,:/'+\-eETZ]*(?:[%$€£)]|[AP]M)?")
_BLANK = frozenset(NO_NUMBER)
_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|sum|summe|gesamt|average|mean)\b[\s:]*(\(.*\))?$"
_COMMENT = ("#", "//")


@dataclass
class Sheet:
    """Cells read from a file, with the number of the line that each row starts on."""

    frame: pl.DataFrame
    lines: Rows
    notes: list[str] = field(default_factory=list)
    unit: str = "line"
    named: bool = True
    from_text: bool = True
    records: bool = False
    point_is_usual: bool = True
    files: Sequence[str] = ()  # if several: a line's number is then FILE_STEP * file + line

    def name_as_at_fit(self, names: list[str], source: str) -> None:
        """Rows without a header, as `tail` gives them, take these names if they are as many."""
        if len(set(names)) == self.frame.width and names[0] not in ("", "x1"):
            self.frame.columns, self.named = names, True
            unnamed = f"{source} has no header"
            in_order = f"{unnamed}, so its columns are taken to be {listed(names)}, as at fit."
            self.notes = [in_order if note.startswith(unnamed) else note for note in self.notes]


@dataclass(frozen=True)
class Layout:
    header: list[str] | None  # as written
    names: list[str]
    first_row: int
    notes: list[str]
    padding: int = 0  # empty cells at the end of each row, which the header lacks


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date, and so not like a column's name."""
    return _VALUE.fullmatch(cell.strip()) is not None


def _is_word(cell: str) -> bool:
    return cell.strip().lower() not in _BLANK and not is_value(cell)


def _value_columns(body: Sequence[Row], width: int) -> list[int]:
    body = body[: max(5, 400 // width)]
    columns = ([row[index] for row in body if index < len(row)] for index in range(width))
    return [
        index
        for index, cells in enumerate(columns)
        if sum(map(is_value, cells)) > 2 * sum(map(_is_word, cells))
    ]


def _is_header(row: Row, body: Sequence[Row], valued: list[int]) -> bool:
    if not body:
        return not any(map(is_value, row))
    if any(_is_word(row[index]) for index in valued):
        return True
    values = [cell.strip() for cell in row if is_value(cell)]
    if len(values) > 1 and all(value.isdecimal() and len(value) < 6 for value in values):
        first = int(values[0])  # pandas numbers unnamed columns from 0; a report has years
        run = list(map(int, values)) == list(range(first, first + len(values)))
        if run and (first == 0 or 1900 < first < 2100):
            return True
    if any(is_value(row[index]) for index in valued):
        return False
    others = [other for other in body if other != row and len(other) == len(row)]
    return not all(any(other[i] == cell for other in others) for i, cell in enumerate(row[:1]))


def _are_units(row: Row, valued: list[int]) -> bool:
    """Words where numbers belong. A single one is a typo, unless the rest of the row is blank."""
    words = sum(_is_word(row[index]) for index in valued)
    if any(map(is_value, row)):
        return False
    return words > 1 or (words == sum(map(_is_word, row)) and _filled(row) > 0 and len(row) > 1)


def _names(header: Row, name: str) -> list[str]:
    names = [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in header]
    names[0] = names[0].lstrip("\ufeff").removeprefix("# ")
    if repeated := [cell for cell, count in Counter(names).items() if cell and count > 1]:
        raise LikelyError(
            f"{name} has more than one column named {listed(repeated)}. Give each its own name."
        )
    taken = set(names)
    unnamed = (f"column_{number}" for number in range(1, len(names) + 1))
    return [cell or new + "_" * (new in taken) for cell, new in zip(names, unnamed, strict=True)]


def _first_row(rows: Sequence[Row], width: int) -> int:
    """The header or the first row of data: titles and remarks above it fill fewer cells."""
    counts = [_filled(row) for row in rows]
    filled = sorted(count for count in counts if count)
    usual = filled[len(filled) * 3 // 4]
    for index, (row, count) in enumerate(zip(rows, counts, strict=True)):
        unnamed_first = count == usual - 1 > 0 and len(row) == width and not row[0].strip()
        if count * 2 <= usual and not unnamed_first:
            continue
        fuller = next((i for i in range(index + 1, len(rows)) if counts[i] > count), None)
        if fuller is not None and fuller <= index + 12 and not any(map(is_value, rows[fuller])):
            below = [other for other in rows[fuller + 1 :] if _filled(other)]
            valued = [i for i in _value_columns(below, width) if i < len(rows[fuller])]
            if valued and all(_is_word(rows[fuller][i]) for i in valued[1:] or valued):
                continue
        if not row[0].startswith(_COMMENT) or len(row) == width:
            return index
    return next(index for index, count in enumerate(counts) if count)


def find_layout(rows: Sequence[Row], header: bool | None, name: str) -> Layout:
    """From the first rows of a file. `header` says whether there is one, if the user knows."""
    lengths = Counter(len(row) for row in rows if _filled(row))
    if not lengths:
        raise LikelyError(f"{name} is empty. Give a table with a header and rows.")
    width = max(lengths, key=lambda length: (lengths[length], length))
    check_width(max(lengths), name)
    start = _first_row(rows, width)
    top, body = list(rows[start]), [row for row in rows[start + 1 :] if _filled(row)]
    notes = []
    if skipped := sum(1 for row in rows[:start] if _filled(row)):
        notes.append(f"Skipped {counted(skipped, 'line')} above the table in {name}.")
    if len(top) == width - 1 and all(len(row) == width and row[-1].strip() for row in body[:50]):
        labels = [row[0] for row in body]
        if len(set(labels)) == len(labels) and not any(map(is_value, top)):
            top = ["", *top]  # R writes no name above its row names
    padding = 0
    if sum(_filled(row[len(top) :]) > 0 for row in body) * 2 < len(body):
        padding = max(0, width - len(top))  # rows end in a separator
        top += [""] * padding
    valued = _value_columns(body, len(top))
    if not (_is_header(top, body, valued) if header is None else header):
        names = numbered_columns(max(width, len(top)))
        if header is None:
            notes.append(f"{name} has no header, so its columns are named {listed(names, 4)}.")
        return Layout(None, names, start, notes)
    first_row = start + 1
    if len(body) > 3 and len(rows[first_row]) == len(top) and _are_units(rows[first_row], valued):
        notes.append(f"Skipped the line of units under the header of {name}.")
        first_row += 1
    return Layout(top, _names(top, name), first_row, notes, padding)


def _rows_to_skip(frame: pl.DataFrame, header: Row | None, last: bool) -> dict[str, Rows]:
    """Rows that hold no data, by what they are. Only few are looked at in full."""
    first, final = pl.nth(0), pl.nth(-1)
    repeats = pl.lit(False)
    if header is not None:
        index = next((i for i, cell in enumerate(header) if cell), 0)
        repeats = pl.nth(index) == header[index]
    at_the_end = pl.int_range(pl.len()) >= (frame.height - 5 if last else frame.height)
    suspect = final.is_null() | first.is_null() | first.str.starts_with(" ") | repeats | at_the_end
    rows = frame.select(pl.arg_where(suspect)).to_series().to_numpy().astype(np.intp)
    if not len(rows):
        return {}
    chosen = frame[rows]
    if frame.width > len(
        rows
    ):  # an expression costs more for each column than Python for each cell
        counts = [sum(1 for cell in row if cell and cell.strip()) for row in chosen.iter_rows()]
        count = pl.lit(pl.Series(counts))
    else:
        count = pl.sum_horizontal(pl.all().str.strip_chars().fill_null("") != "")
    alone = (count == 1) & (frame.width > 1) & first.is_not_null()
    same = [pl.nth(i).fill_null("") == cell for i, cell in enumerate((header or [])[:20])]
    found = chosen.select(
        empty=count == 0,
        header=pl.all_horizontal(same) if same else pl.repeat(False, pl.len()),
        comment=alone & first.str.contains("^(#|//)"),
        total=pl.any_horizontal(pl.nth(range(min(2, frame.width))).str.contains(_TOTAL)),
        remark=alone & first.str.contains(r"\pL.*\s|\s.*\pL") & (frame.width > 2),
    )
    flags = {series.name: series.fill_null(False).to_numpy() for series in found}
    # Totals and remarks count only in an unbroken run at the very end.
    spare = np.logical_or.reduce(list(flags.values()))
    at_end = rows == np.arange(frame.height - len(rows), frame.height)
    ending = np.logical_and.accumulate((spare & at_end)[::-1])[::-1] & last
    if (flags["total"] & ending).any():
        earlier = frame.head(frame.height - int(ending.sum())).tail(1000)
        if earlier.select(pl.any_horizontal(pl.nth(0).str.contains(_TOTAL)).any()).item():
            flags["total"] = np.zeros_like(ending)  # here it is a category like any other
    return {
        "empty row": rows[flags["empty"]],
        "repeated header": rows[flags["header"]],
        "comment": rows[flags["comment"]],
        "totals row": rows[flags["total"] & ending],
        "closing remark": rows[flags["remark"] & ending & ~flags["comment"] & ~flags["total"]],
    }


def tidy(frame: pl.DataFrame, lines: Rows, layout: Layout, name: str, last: bool = True) -> Sheet:
    """The rows under the header without those that hold no data. `last`: the file ends here."""
    notes, keep = [], np.ones(frame.height, bool)
    for what, rows in _rows_to_skip(frame, layout.header, last).items():
        if len(rows):
            keep[rows] = False
            where = f"{'first: ' * (len(rows) > 1)}line {lines[rows[0]]}"
            notes.append(f"Skipped {counted(len(rows), what)} in {name} ({where}).")
    if not keep.all():
        frame, lines = frame.filter(keep), lines[keep]
    return Sheet(frame, lines, notes, named=layout.header is not None)


def spare_columns(frame: pl.DataFrame, layout: Layout, name: str) -> tuple[list[str], list[str]]:
    """Columns without a name that are empty or only number the rows; and a note on the latter."""
    if layout.header is None:
        return [frame.columns[-1]] * (frame.width > 1 and not frame[:, -1].count()), []
    unnamed = [c for c, cell in zip(frame.columns, layout.header, strict=True) if not cell.strip()]
    spare = [column for column in unnamed if not frame[column].count()]
    if frame.columns[0] in set(unnamed) - set(spare) and frame.width > 1:
        numbers = frame[:, 0].cast(pl.UInt64, strict=False)
        if not numbers.null_count() and numbers.is_unique().all():
            note = f"Skipped the first column of {name}: it has no name, and numbers the rows."
            return [frame.columns[0], *spare], [note]
    return spare, []
