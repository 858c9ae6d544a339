"""JSON lines, and JSON documents that hold a table."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from likely.data.formats.sheet import Sheet
from likely.data.formats.text.encoding import check_line_lengths, line_too_long
from likely.data.formats.text.quotes import Piece
from likely.data.frames.sources import Rows, numbered_columns
from likely.data.frames.values import series_of
from likely.data.options import MAX_LINE_BYTES, BadLine, check_blank_cells, check_width
from likely.errors import LikelyError

_NEXT_OBJECT = re.compile(rb"}[ \t\r]*\n\s*{")  # within a document, a comma stands between
_GLANCE_BYTES = 256
_MOST_LEVELS = 10  # objects that lie deeper stay text


def is_json(data: bytes) -> bool:
    start = b"".join(data[:_GLANCE_BYTES].split())
    return start.startswith((b'{"', b"[{", b"{}", b"[]", b"[["))


def has_object_lines(data: bytes) -> bool:
    """Whether it is JSON lines. A first line that is broken does not hide the others."""
    return _NEXT_OBJECT.search(data) is not None


def _columns(records: list[Any], name: str, prefix: str = "") -> Iterator[pl.Series]:
    """A column for each key. `{"cpu": {"user": 1}}` has the column cpu.user."""
    keys = dict.fromkeys(chain.from_iterable(records))
    check_width(len(keys), name)
    check_blank_cells(name, len(keys), len(records), sum(map(len, records)))
    for key in keys:
        column = (prefix + key).encode(errors="replace").decode()
        values = [record.get(key) for record in records]
        types = set(map(type, values)) - {type(None)}
        if dict in types and prefix.count(".") < _MOST_LEVELS:
            inner = [value if type(value) is dict else {} for value in values]
            yield from _columns(inner, name, column + ".")
            if types == {dict}:
                continue
            values = [None if type(value) is dict else value for value in values]
        if types == {float}:
            yield pl.Series(column, values, pl.Float64).fill_nan(None)
            continue
        try:
            yield series_of(column, values)
        except RecursionError as error:
            raise BadLine(f"{name} nests {column} too deeply. Flatten or remove it.") from error


def _record_sheet(records: list[Any], lines: Rows, name: str, unit: str) -> Sheet:
    if set(map(type, records)) - {dict}:
        line = next(n for n, record in zip(lines, records, strict=True) if type(record) is not dict)
        raise BadLine(f'{name}, {unit} {line} is not a row. Write it as {{"a": 1}}.')
    columns: dict[str, pl.Series] = {}
    filled = 0
    for cells in _columns(records, name):
        if cells.name in columns:  # "a.b" in some rows, and "b" within "a" in others
            pairs = zip(columns[cells.name].to_list(), cells.to_list(), strict=True)
            cells = series_of(cells.name, [a if b is None else b for a, b in pairs])
        columns[cells.name] = cells
        filled += cells.count()
        check_width(len(columns), name)
        check_blank_cells(name, len(columns), len(records), filled)
    frame = pl.DataFrame(columns) if columns else pl.DataFrame(height=len(records))
    return Sheet(frame, lines, unit=unit, from_text=False, records=True, options=["encoding"])


class JsonLinesReader:
    """Reads an object from each line, in pieces as `DelimitedReader` does."""

    header_lines = 0

    def __init__(self, name: str) -> None:
        self.name = name

    def piece(self, data: bytes, more: bool = False) -> Piece:
        check_line_lengths(data, self.name)
        return Piece(data)

    def ends_in_a_row(self, open_record: bytes) -> bool:
        return False

    def parse(self, piece: Piece, first_line: int = 1, ends: Rows | None = None) -> Sheet:
        lines = list(map(bytes.strip, piece.text.split(b"\n")))
        numbers = np.flatnonzero(list(map(len, lines))) + first_line
        lines = list(filter(None, lines))
        try:  # as one array, which takes a third of the time
            records = json.loads((b"[" + b",\n".join(lines) + b"]").decode())
        except (ValueError, RecursionError):
            records = []
        if len(records) != len(lines):
            records = list(map(self._record, lines, numbers.tolist()))
        return _record_sheet(records, numbers, self.name, "line")

    def _record(self, line: bytes, number: int) -> Any:
        try:
            return json.loads(line.decode())
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it cannot be parsed")
            raise BadLine(
                f"{self.name}, line {number} is not valid JSON ({cause}). Correct or remove it."
            ) from error


def _records_in(document: dict[str, Any]) -> list[Any]:
    """The rows of an object: its one list of objects, or a table as pandas writes it."""
    values = list(document.values())
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list):
        return _named([names, *rows])
    lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(lists) == 1:
        return lists[0]
    if values and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        return _named([list(document), *map(list, zip(*values, strict=True))])
    if values and all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
        if all(key.isdecimal() for key in document):
            return values
        return [{name: cells[key] for name, cells in document.items()} for key in values[0]]
    return [document]


def _named(rows: list[Any]) -> list[Any]:
    """Lists under the names in the first. What does not fit is left as it is, to be refused."""
    names = list(map(str, rows[0]))
    return [
        dict(zip(names, row, strict=True)) if type(row) is list and len(row) == len(names) else row
        for row in rows[1:]
    ]


def without_long_texts(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """A document may be one line of any length, so the limit on a line holds for its texts."""
    opened_at, position = None, 0  # of the text that is open, if one is
    for block in blocks:
        plain = block.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in block else block
        quotes = np.flatnonzero(np.frombuffer(plain, np.uint8) == ord('"')) + position
        position += len(block)
        quotes = quotes if opened_at is None else np.append(opened_at, quotes)
        opened_at = quotes[-1] if len(quotes) % 2 else None
        closes = quotes[1::2] if opened_at is None else np.append(quotes[1::2], position)
        if (closes - quotes[::2] > MAX_LINE_BYTES).any():
            raise line_too_long(name)
        yield block


def read_document(data: bytes, name: str) -> Sheet:
    try:
        document = json.loads(data.decode())
    except (ValueError, RecursionError) as error:
        if data.lstrip().startswith(b"{") and (b"\n{" in data or has_object_lines(data)):
            reader = JsonLinesReader(name)  # which names the line
            return reader.parse(reader.piece(data))
        raise LikelyError(f"{name} is not valid JSON: {error}. Correct it.") from error
    if isinstance(document, dict):
        document = _records_in(document)
    elif document and isinstance(document[0], list):
        named = all(isinstance(cell, str) for cell in document[0])
        document = _named(document if named else [numbered_columns(len(document[0])), *document])
    return _record_sheet(document, np.arange(1, len(document) + 1), name, "record")
