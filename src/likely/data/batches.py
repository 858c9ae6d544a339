"""A file, a folder or a glob of any size, as tables that each fit in memory."""

import codecs
import os
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import polars as pl

from likely._progress import progress
from likely.data.formats import files
from likely.data.formats.csv import DelimitedReader
from likely.data.formats.encoding import (
    check_line_lengths,
    count_byte,
    decoding,
    find_encoding,
    is_wide,
    plain_text,
)
from likely.data.formats.json import is_json, read_json_lines
from likely.data.formats.sheet import Sheet
from likely.data.options import Reading, check_width, default_reading
from likely.data.table import Table, as_table

BATCH_BYTES = 2**24  # enough to keep every core busy; its cells take about ten times as much


def end_of_records(data: bytes) -> int:
    """Where the last whole line ends that is not inside a quoted cell; 0 if there is none."""
    last = end = (data.rfind(b"\n") + 1) or (data.rfind(b"\r", 0, -1) + 1)
    quotes = 0
    if b'"' in data and not is_json(data):
        quotes = count_byte(data, '"') - data.count(b'"', end)
    for _ in range(200):
        if quotes % 2 == 0:
            return end or last
        start = data.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - data.count(b'"', start, end), start
    return last  # the odd quote is far back, so it is a stray one


class PieceReader:
    """Reads runs of whole lines of one text: delimited, or JSON lines."""

    def __init__(self, start: bytes, name: str, reading: Reading, width: int = 0) -> None:
        self._name = name
        self._delimited = None if is_json(start) else DelimitedReader(start, name, reading, width)

    def read(self, data: bytes, first_line: int, last: bool) -> Sheet:
        if self._delimited is None:
            return read_json_lines(data, self._name, first_line)
        return self._delimited.read(data, first_line, last)


def _transcoded(blocks: Iterator[bytes], name: str, encoding: str) -> Iterator[bytes]:
    with decoding(name, encoding):
        yield from (text.encode() for text in codecs.iterdecode(blocks, encoding))


def _text_sheets(blocks: Iterator[bytes], name: str, reading: Reading) -> Iterator[Sheet]:
    start, encoding = next(blocks), reading.encoding
    if encoding is None and is_wide(start):
        marked = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf_16" if marked else find_encoding(start[:4096], name, None)[0]
    blocks = chain([start], blocks)
    del start
    if encoding:  # only then can a line's end be found in the bytes
        blocks = _transcoded(blocks, name, encoding)
    reader, rest, line, said = None, b"", 1, list[str]()
    for block, following in pairwise(chain(blocks, [b""])):
        data = rest + block
        end = end_of_records(data) if following else len(data)
        data, rest = data[:end], data[end:]
        check_line_lengths(rest, name)
        if not data or (reader is None and following and not data.strip()):
            rest = data + rest
            continue
        data, notes = plain_text(data, name, None)
        reader = reader or PieceReader(data, name, reading)
        sheet = reader.read(data, line, last=not following)
        sheet.notes[:0], said = [] if said else notes, said or notes
        line += count_byte(data, "\n")
        yield sheet


def _parquet_sheets(path: str, size: int) -> Iterator[tuple[Sheet, float]]:
    with files.reporting_damage(path):
        scan = pl.scan_parquet(
            Path(path).expanduser().resolve(), glob=False, hive_partitioning=False
        )
        scan = scan.drop("__index_level_0__", strict=False)
        total = scan.select(pl.len()).collect().item()
        check_width(len(scan.collect_schema()), path)
        step = max(1, size // (8 * len(scan.collect_schema()) or 1))
        for start in range(0, max(total, 1), step):
            frame = scan.slice(start, step).collect()
            yield Sheet.of_frame(frame, start + 1), frame.height / max(total, 1)


def _sheets(
    path: str, reading: Reading, size: int, advance: Callable[[float], None]
) -> Iterator[Sheet]:
    name, on_disk = files.name_of(path), _size(path)
    with files.opened(path) as (content, raw):
        start = content.peek(256)
        if start.startswith(files.PARQUET) and content is raw and on_disk:
            for sheet, share in _parquet_sheets(path, size):
                yield sheet
                advance(share * on_disk)
        elif not files.is_by_line(start):
            yield files.read_bytes(content.read(), name, reading)
            advance(on_disk)
        else:
            done = 0
            for sheet in _text_sheets(iter(partial(content.read, size), b""), name, reading):
                yield sheet
                if on_disk:
                    advance(raw.tell() - done)
                    done = raw.tell()


def _size(path: str) -> int:
    file = Path(path).expanduser()
    return file.stat().st_size if path != "-" and file.is_file() else 0


def _tables(path: str, reading: Reading, size: int) -> Iterator[Table]:
    for sheet in _sheets(path, reading, size, lambda amount: None):
        yield Table.of_sheet(sheet, path, reading, None)


def batches(
    source: Any, *, learned: Mapping[str, str] | None = None, size: int | None = None
) -> Iterator[Table]:
    """At least one table, each from about `size` bytes. What is in memory already comes whole.

    The batches share one `spellings`, so that what one has settled holds for the next.
    """
    if not isinstance(source, str | os.PathLike):
        yield as_table(source, learned=learned)
        return
    paths, reading = files.paths_in(os.fspath(source)), default_reading()
    size = size or BATCH_BYTES
    spellings: dict[str, str] = {}
    known = ChainMap(spellings, dict(learned or {}))
    with progress(f"Reading {source}", sum(map(_size, paths)) or None) as advance:
        for path in paths:
            for sheet in _sheets(path, reading, size, advance):
                table = Table.of_sheet(sheet, files.name_of(path), reading, known)
                spellings.setdefault("columns", table.spellings["columns"])
                table.learned, table.spellings = known, spellings
                if _size(path):
                    table.whole = partial(_tables, path, reading, size)
                yield table
