"""Files one after another. Small ones that are alike are parsed in one call."""

import re
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from likely.data.formats.content import PIECE_BYTES, is_plain_text, opened, sheets_in
from likely.data.formats.folders import File
from likely.data.formats.header import is_value
from likely.data.formats.parquet import PARQUET, parquet_schema, read_together
from likely.data.formats.sheet import FILE_STEP, Sheet, stacked
from likely.data.formats.text.csv import Dtypes
from likely.data.formats.text.encoding import plain_text
from likely.data.formats.text.json import has_object_lines, is_json
from likely.data.formats.text.lines import line_reader
from likely.data.options import Reading
from likely.errors import LikelyError

_SMALL_BYTES = 2**19  # below this, a call of the parser costs more than the file's rows
_PARQUET_PACKING = 8  # times its size on disk that a file may well take in memory


def shape_of_row(text: bytes) -> tuple[bool | str, ...]:
    """The first line's separators, and which cells are no words. Empty if it may be a header."""
    line = text.partition(b"\n")[0].decode(errors="replace").strip()
    parts = re.split(r"([,;|\t ])", line)
    values = [is_value(cell) or not cell for cell in parts[::2]]
    return (*values, *parts[1::2]) if any(map(is_value, parts)) else ()


class _Run(Protocol):
    def takes(self, file: File, data: bytes) -> int:
        """The bytes that the file adds to the run; 0 if it is not like the others."""

    def sheet(self) -> Sheet | None:
        """Its lines are counted from the run's first file. None: read them one by one."""


class _TextRun:
    def __init__(self, file: File, text: bytes, reading: Reading, dtypes: Dtypes | None) -> None:
        self._reader = line_reader(text, file.name, reading, dtypes)
        self._above = self._reader.header_lines or 0
        self._header = text.removesuffix(text.split(b"\n", self._above)[-1])
        self._is_json, self._shape = is_json(text), shape_of_row(text)
        self._bodies: list[bytes] = []

    def _starts_alike(self, text: bytes) -> bool:
        if self._reader.header_lines is None:
            return False
        if self._is_json or self._header:
            return text.startswith(self._header or b'{"')
        return bool(self._shape) and shape_of_row(text) == self._shape

    def takes(self, file: File, data: bytes) -> int:
        if not self._starts_alike(text := _lines_in(file, data)):
            return 0
        self._bodies.append(text[len(self._header) :])
        return len(text)

    def sheet(self) -> Sheet:
        """The first file is parsed alone, since it shows which columns only count the rows."""
        first = self._together(self._bodies[:1], 0)
        rest = [self._together(self._bodies[1:], 1)] if len(self._bodies) > 1 else []
        return stacked([first, *rest], self._reader.name)

    def _together(self, bodies: list[bytes], first: int) -> Sheet:
        counts = np.array([body.count(b"\n") for body in bodies])
        ends = self._above + np.cumsum(counts)
        sheet = self._reader.parse(self._reader.piece(b"".join([self._header, *bodies])), 1, ends)
        shifts = (first + np.arange(len(counts))) * FILE_STEP - (np.cumsum(counts) - counts)
        for lines in (sheet.lines, *sheet.odd_lines.values()):
            lines += shifts[np.searchsorted(ends, lines)]
        return sheet


class _ParquetRun:
    def __init__(self, file: File) -> None:
        self._name, self._schema = file.name, parquet_schema(file.path, file.name)
        self._paths: list[str] = []

    def takes(self, file: File, data: bytes) -> int:
        is_plain = data.startswith(PARQUET) and len(data) == file.size
        if not is_plain or parquet_schema(file.path, file.name) != self._schema:
            return 0
        self._paths.append(file.path)
        return _PARQUET_PACKING * file.size

    def sheet(self) -> Sheet | None:
        return read_together(self._paths, self._name)


def _content_if_small(file: File, most: int) -> bytes:
    if file.size > most:
        return b""
    with opened(file.path) as (content, _):
        data = content.read(most + 1)
    return data if len(data) <= most else b""


def _lines_in(file: File, data: bytes) -> bytes:
    """The file as whole lines of UTF-8; none unless it is read by line, and needs no note."""
    if not data or not is_plain_text(data):
        return b""
    text, notes = plain_text(data, file.name, None)
    if notes or (is_json(text) and not (text.startswith(b"{") and has_object_lines(text))):
        return b""
    return text if text.endswith(b"\n") else text + b"\n"


def _run_for(file: File, data: bytes, reading: Reading, dtypes: Dtypes | None) -> _Run | None:
    if data.startswith(PARQUET) and len(data) == file.size:
        return _ParquetRun(file)
    text = b"" if reading.encoding else _lines_in(file, data)
    return _TextRun(file, text, reading, dtypes) if text else None


def sheets_of_files(
    files: list[File], reading: Reading, size: int | None, dtypes: Dtypes | None
) -> Iterator[tuple[Sheet, int]]:
    """In their order, each with the bytes on disk that it accounts for."""
    most = min(size or PIECE_BYTES, PIECE_BYTES)
    small = min(most, _SMALL_BYTES) if len(files) > 1 else -1

    def in_place(sheet: Sheet, number: int) -> Sheet:
        for lines in (sheet.lines, *sheet.odd_lines.values()) if number else ():
            lines += number * FILE_STEP
        return sheet

    def one_by_one(numbers: range) -> Iterator[tuple[Sheet, int]]:
        for number in numbers:
            file, done = files[number], 0
            for sheet, reached in sheets_in(file.path, file.name, reading, size, dtypes):
                yield in_place(sheet, number), reached - done
                done = reached

    first = 0
    while first < len(files):
        data, end, taken = _content_if_small(files[first], small), first, 0
        run = _run_for(files[first], data, reading, dtypes)
        while run and taken < most and (more := run.takes(files[end], data)):
            end, taken = end + 1, taken + more
            if end == len(files):
                break
            data = _content_if_small(files[end], small)
        numbers = range(first, max(end, first + 1))
        try:
            sheet = run.sheet() if run and end > first else None
        except LikelyError:  # alone, the file that is at fault is named with its own line
            sheet = None
        if sheet is None:
            yield from one_by_one(numbers)
        else:
            yield in_place(sheet, first), sum(files[number].size for number in numbers)
        first = numbers.stop
