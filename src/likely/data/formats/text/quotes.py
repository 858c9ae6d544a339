"""Which quotes in delimited text enclose a cell, and which are only text.

Polars takes every quote for an enclosing one. So lines with an inch mark, a quote that is never
closed or spaces around a quoted cell are written again, properly, before it reads them.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import polars as pl

from likely.data.formats.header import is_value
from likely.data.frames.sources import Rows
from likely.data.options import MAX_LINE_BYTES

_LINES_OF_AN_ADDRESS = 4  # so many lines of one cell may by chance each have a row's commas


@dataclass
class Piece:
    """Whole records, in the form that their parser takes."""

    text: bytes
    rest: bytes = b""  # a last record that ends inside a quoted cell, for the next piece
    inner_lines: list[int] = field(default_factory=list)  # they go on with a cell; from 0


class _Grammar:
    def __init__(self, separator: str) -> None:
        self.separator = separator.encode()
        mark = f"\\x{ord(separator):02x}"
        pad = "" if separator == " " else " *"
        end = rf"(?={mark}|\r?\n|\r?\Z)"

        def cell(close: str) -> str:
            return rf'(?:{pad}"((?:[^"]++|"")*+){close}|([^{mark}\n]*))'

        def record(one: str) -> re.Pattern[bytes]:
            return re.compile(f"{one}(?:{mark}{one})*".encode())

        closed = f'"{pad}{end}'
        self.cell = re.compile(f"{mark}{cell(closed)}".encode())
        self.record = record(cell(closed))
        self.record_or_start = record(cell(rf"(?:{closed}|\Z)"))
        proper = rf'(?:"(?:[^"]|"")*"|{pad}(?:[^"{mark} ](?:[^"{mark}]|"[^"{mark}]*")*)?)'
        self.proper_line = rf"^{proper}(?:{mark}{proper})*\r?$"

    def cells(self, record: bytes) -> list[bytes]:
        record = record.removesuffix(b"\r")
        if b'"' not in record:
            return record.split(self.separator)
        found = self.cell.findall(self.separator + record)
        return [quoted.replace(b'""', b'"') or bare for quoted, bare in found]

    def _are_rows(self, record: bytes) -> bool:
        """Whether two stray quotes enclose what are really rows, each like the others."""
        cells = self.cells(record)
        rows = [line.split(self.separator) for line in record.splitlines() if line.strip()]
        if len(cells) == 1 or any(len(row) != len(cells) for row in rows):
            return False
        if valued := [index for index, cell in enumerate(cells) if is_value(cell.decode())]:
            # The cells outside the quotes make up one row's values. Do the others have theirs?
            values = sum(is_value(row[index].decode()) for row in rows for index in valued)
            return values - len(valued) > (len(rows) - 1) * len(valued) / 2
        return self.separator not in b", " or len(rows) > _LINES_OF_AN_ADDRESS

    def end_of_record(self, data: bytes, start: int, more: bool = False) -> int | None:
        """Where its line feed is. None if it is still open, and `more` text may close it."""
        line_end = data.find(b"\n", start)
        if line_end < 0 or data.find(b'"', start, line_end) < 0:
            return len(data) if line_end < 0 else line_end
        may_go_on = more and len(data) - start < MAX_LINE_BYTES
        found = (self.record_or_start if may_go_on else self.record).match(data, start)
        assert found  # an empty cell matches anywhere
        if may_go_on and found.end() == len(data):
            return None
        if found.end() > line_end and (len(found[0]) > MAX_LINE_BYTES or self._are_rows(found[0])):
            return line_end
        return found.end()


_grammar = cache(_Grammar)


def records(data: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's cells, after the index of its first line. For a few lines only."""
    grammar, start, line = _grammar(separator), 0, 0
    while start < len(data):
        end = grammar.end_of_record(data, start) or start
        record = data[start:end]
        if b'"' in record:
            yield line, [cell.decode() for cell in grammar.cells(record)]
        else:
            yield line, record.decode().removesuffix("\r").split(separator)
        start, line = end + 1, line + record.count(b"\n") + 1


def mended(data: bytes, separator: str, more: bool) -> Piece:
    """With every quote in a proper place. `more`: the text goes on after these whole lines."""
    if b'"' not in data:
        return Piece(data)
    grammar = _grammar(separator)
    lines = pl.Series([data]).cast(pl.String).str.split("\n")[0]
    odd = (~lines.str.contains(grammar.proper_line)).arg_true().to_numpy()
    if not len(odd):
        return Piece(data)
    sizes = lines.str.len_bytes().to_numpy().astype(np.intp) + 1
    starts = np.cumsum(sizes) - sizes
    parts, inner, done, stop = list[bytes](), list[int](), 0, len(data)
    for line, start in zip(odd.tolist(), starts[odd].tolist(), strict=True):
        if start < done:
            continue
        if (end := grammar.end_of_record(data, start, more)) is None:
            stop = start
            break
        cells = grammar.cells(data[start:end])
        quoted = (b'"' + cell.replace(b'"', b'""') + b'"' for cell in cells)
        parts += data[done:start], grammar.separator.join(quoted)
        inner += range(line + 1, line + 1 + data.count(b"\n", start, end))
        done = end
    return Piece(b"".join([*parts, data[done:stop]]), data[stop:], inner)


def cell_counts(data: bytes, separator: str, offset: int) -> tuple[Rows, Rows]:
    """For each record of a mended text, from `offset` on: how many cells, and where it starts."""
    codes = np.frombuffer(data, np.uint8)[offset:]
    ends, marks = codes == ord("\n"), codes == ord(separator)
    if b'"' in data:
        outside = ~np.logical_xor.accumulate(codes == ord('"'))
        ends, marks = ends & outside, marks & outside
    starts = np.flatnonzero(np.concatenate([[True], ends[:-1]]))
    counts = np.diff(np.searchsorted(np.flatnonzero(marks), np.append(starts, len(codes)))) + 1
    return counts, starts + offset
