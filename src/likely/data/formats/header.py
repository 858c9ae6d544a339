"""Where the table lies in a sheet of cells: what lies above it, and its header."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, filterfalse

import numpy as np

from likely.data.cells.numbers import NO_NUMBER
from likely.data.frames.sources import numbered_columns
from likely.data.options import check_width
from likely.errors import LikelyError, counted, listed

Row = Sequence[str]

_VALUE = re.compile(r"[-+(\u2212$€£ ]*[.,]?\d[\d\s.,:/'+\-eETZ]*(?:[%$€£)]|[AP]M)?")
BLANKS = frozenset(NO_NUMBER)
RULE = r"^[-=+:|\s]*[-=]{3}[-=+:|\s]*$"
COMMENT = ("#", "//")
SAMPLE_ROWS = 200  # the layout is found from so many rows
_TELLING_CELLS, _LEAST_TELLING_ROWS = 400, 5  # they show which columns hold values
_MOST_TITLE_ROWS = 12
_YEARS = range(1901, 2100)
_LONG_SCALE = 10  # so many numbers do not rise in one row by chance


@dataclass(frozen=True)
class Layout:
    header: list[str] | None  # as written, but for spaces around a name
    names: list[str]
    first_row: int
    notes: list[str]
    padding: int = 0  # empty cells at the end of each row, which the header lacks
    no_header_note: str | None = None
    ids_start_with_hash: bool = False  # as order #1001 does: such a row is no comment


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date, and so not like a column's name."""
    return _VALUE.fullmatch(cell.strip()) is not None


def _is_word(cell: str) -> bool:
    return cell.strip().lower() not in BLANKS and not is_value(cell)


def _are_mostly_values(cells: list[str]) -> bool:
    others = list(filterfalse(_VALUE.fullmatch, map(str.strip, cells)))
    words = sum(cell.lower() not in BLANKS for cell in others)
    return len(cells) - len(others) > 2 * words


def _value_columns(body: Sequence[Row], width: int) -> list[int]:
    body = body[: max(_LEAST_TELLING_ROWS, _TELLING_CELLS // width)]
    columns = ([row[index] for row in body if index < len(row)] for index in range(width))
    return [index for index, cells in enumerate(columns) if _are_mostly_values(cells)]


def _is_header(row: Row, body: Sequence[Row], valued: list[int]) -> bool:
    if not body:
        return not any(map(is_value, row))
    if any(_is_word(row[index]) for index in valued):
        return True
    values = [cell.strip() for cell in row if is_value(cell)]
    if len(values) > 1 and all(value.isdecimal() and len(value) < 6 for value in values):
        first = int(values[0])  # pandas numbers unnamed columns from 0; a report has years
        run = list(map(int, values)) == list(range(first, first + len(values)))
        if run and (first == 0 or first in _YEARS):
            return True
    if any(is_value(row[index]) for index in valued):
        return _is_scale(row, body, valued)
    recurring = _recurring(row, body)
    return not (recurring[0] or 2 * sum(recurring) >= len(row))


def _recurring(row: Row, body: Sequence[Row]) -> list[bool]:
    """Whether each cell stands again in its column, as data does and a name does not."""
    others = [other for other in body if other != row and len(other) == len(row)]
    return [bool(cell) and any(other[i] == cell for other in others) for i, cell in enumerate(row)]


def _is_scale(row: Row, body: Sequence[Row], valued: list[int]) -> bool:
    """Columns named by rising numbers, such as wavelengths, above rows that look otherwise."""
    rows = [row, *(other for other in body[:_LEAST_TELLING_ROWS] if len(other) == len(row))]
    try:
        numbers = np.array([[float(cells[index]) for index in valued] for cells in rows])
    except ValueError:
        return False
    rising, whole = [(np.diff(cells) > 0).all() for cells in numbers], numbers % 1 == 0
    if len(valued) < 3 or len(rows) < 3 or not rising[0]:
        return False
    return bool(
        (whole[0].all() and not whole[1:].any())
        or (len(valued) >= _LONG_SCALE and not any(rising[1:]))
    )


def _are_units(row: Row, body: Sequence[Row], valued: list[int]) -> bool:
    """Words where numbers belong. A single one is a typo, unless the rest of the row is blank."""
    if any(map(is_value, row)) or len(row) < 2:
        return False
    if not (words := sum(_is_word(row[index]) for index in valued)):
        return {cell.strip() for cell in row} - {""} == {"-"}
    return (words > 1 or words == sum(map(_is_word, row))) and not any(
        recurs and _is_word(cell) for cell, recurs in zip(row, _recurring(row, body), strict=True)
    )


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


def _first_row(rows: Sequence[Row], counts: list[int], width: int) -> int:
    """The header or the first row of data: titles and remarks above it fill fewer cells."""
    remarks = [row[0].startswith("# ") and len(row) != width for row in rows]
    counts = [1 if remark else count for remark, count in zip(remarks, counts, strict=True)]
    filled = sorted(count for count in counts if count)
    usual = filled[len(filled) * 3 // 4]
    for index, (row, count) in enumerate(zip(rows, counts, strict=True)):
        unnamed_first = count == usual - 1 > 0 and len(row) == width and not row[0].strip()
        if count * 2 <= usual and not unnamed_first:
            continue
        near = range(index + 1, min(len(rows), index + 1 + _MOST_TITLE_ROWS))
        fuller = next((i for i in near if counts[i] > count), None)
        if fuller is not None and not any(map(is_value, rows[fuller])):
            below = [other for other in rows[fuller + 1 :] if _filled(other)]
            valued = [i for i in _value_columns(below, width) if i < len(rows[fuller])]
            if valued and all(_is_word(rows[fuller][i]) for i in valued[1:] or valued):
                continue
        is_annotation = row[0].startswith("#datatype")  # for InfluxDB, above the header
        if not is_annotation and (not row[0].startswith(COMMENT) or len(row) == width):
            return index
    return next(index for index, count in enumerate(counts) if count)


def find_layout(rows: Sequence[Row], header: bool | None, name: str) -> Layout:
    """From the first rows of a file. `header` says whether there is one, if the user knows."""
    counts = list(map(_filled, rows))
    lengths = Counter(map(len, compress(rows, counts)))
    if not lengths:
        raise LikelyError(f"{name} is empty. Give a table with a header and rows.")
    width = max(lengths, key=lambda length: (lengths[length], length))
    check_width(max(lengths), name)
    start = _first_row(rows, counts, width)
    top, body = list(rows[start]), list(compress(rows[start + 1 :], counts[start + 1 :]))
    notes = []
    if skipped := sum(1 for row in rows[:start] if _filled(row)):
        notes.append(f"Skipped {counted(skipped, 'line')} above the table in {name}.")
    if len(top) == width - 1 and all(len(row) == width and row[-1].strip() for row in body):
        labels = [row[0] for row in body]
        if len(set(labels)) == len(labels) and not any(map(is_value, top)):
            top = ["", *top]  # R writes no name above its row names
    padding = 0
    if sum(len(row) > len(top) and _filled(row[len(top) :]) > 0 for row in body) * 2 < len(body):
        padding = max(0, width - len(top))  # rows end in a separator
        top += [""] * padding
    valued = _value_columns(body, len(top))
    hashed = sum(row[0].startswith("#") and _filled(row) > 1 for row in body) * 2 > len(body)
    if not (_is_header(top, body, valued) if header is None else header):
        names = numbered_columns(max(width, len(top)))
        if header is not None:
            return Layout(None, names, start, notes, ids_start_with_hash=hashed)
        guess = f"{name} has no header, so its columns are named {listed(names, 4)}."
        return Layout(None, names, start, [*notes, guess], 0, guess, hashed)
    first_row = start + 1
    below = rows[first_row] if len(body) > 3 else []
    if (
        len(below) == len(top)
        and not re.match(RULE, "".join(below))
        and _are_units(below, body, valued)
    ):
        notes.append(f"Skipped the line of units under the header of {name}.")
        first_row += 1
    written = [cell.strip() for cell in top]
    return Layout(written, _names(top, name), first_row, notes, padding, None, hashed)
