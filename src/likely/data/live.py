"""Standard input as it arrives: each line is answered at once, and a bad one stops nothing."""

import io
import os
import select
import stat
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from typing import cast

import polars as pl

from likely.data.batches import PieceReader, batches, end_of_records
from likely.data.formats import files
from likely.data.formats.encoding import count_byte, is_wide, plain_text
from likely.data.options import MAX_LINE_BYTES, BadLine, default_reading
from likely.data.table import Table
from likely.errors import LikelyError, warn

_NAME = files.STANDARD_INPUT
_TOO_LONG = f"Skipped a line of more than {MAX_LINE_BYTES // 2**20} MB in {_NAME}."
_QUOTE_PATIENCE = 0.2  # seconds to wait for the rest of a quoted cell that spans lines


def is_live(source: object) -> bool:
    """Whether it is standard input from a pipe or a terminal, which may never end."""
    try:
        return str(source) == "-" and not stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
    except OSError:
        return False


def _has_more(pipe: io.BufferedReader, seconds: float) -> bool:
    return os.name == "posix" and bool(select.select([pipe], [], [], seconds)[0])


def _arrivals(pipe: io.BufferedReader) -> Iterator[tuple[bytes, bool]]:
    """All the whole lines that are waiting, and whether the input has ended."""
    rest, ended, skipping = b"", False, False
    while not ended:
        blocks, size = [rest], 0
        while not ended and size < MAX_LINE_BYTES // 2:
            if size and not _has_more(pipe, 0):
                break
            blocks.append(pipe.read1(2**20))
            size, ended = size + len(blocks[-1]), not blocks[-1]
        data = b"".join(blocks)
        if skipping:
            end = data.find(b"\n")
            data, skipping = (b"", True) if end < 0 else (data[end:], False)
        end = len(data) if ended else end_of_records(data)
        if b"\n" in data[end:] and not _has_more(pipe, _QUOTE_PATIENCE):
            end = data.rfind(b"\n") + 1  # the open quote is a stray one
        data, rest = data[:end], data[end:]
        if len(rest) > MAX_LINE_BYTES:
            warn(_TOO_LONG)
            rest, skipping = b"", True
        if len(data) > MAX_LINE_BYTES and max(map(len, data.split(b"\n"))) > MAX_LINE_BYTES:
            warn(_TOO_LONG)
            data = b"\n".join(line * (len(line) <= MAX_LINE_BYTES) for line in data.split(b"\n"))
        if data:
            yield data, ended


def live_answers(
    answer: Callable[[Table], pl.DataFrame], *, learned: Mapping[str, str] | None = None
) -> Iterator[pl.DataFrame]:
    """`answer(table)` for the CSV or JSON lines of standard input, as they come."""
    pipe, reading = cast(io.BufferedReader, sys.stdin.buffer), default_reading()
    start = pipe.peek(256)
    if not files.is_by_line(start) or files.is_packed(start) or is_wide(start):
        yield from map(answer, batches("-", learned=learned))
        return
    spellings: dict[str, str] = {}
    known = ChainMap(spellings, dict(learned or {}))
    answered = skipped = 0

    def answers(reader: PieceReader, data: bytes, line: int, last: bool) -> Iterator[pl.DataFrame]:
        nonlocal answered, skipped
        try:
            table = Table.of_sheet(reader.read(data, line, last), _NAME, reading, known)
            table.learned, table.spellings = known, spellings
            result = answer(table) if table.height else None
        except BadLine as error:
            half = len(data) // 2
            middle = data.find(b"\n", half, -1) + 1 or data.rfind(b"\n", 0, half) + 1
            if middle:
                yield from answers(reader, data[:middle], line, False)
                line += data.count(b"\n", 0, middle)
                yield from answers(reader, data[middle:], line, last)
            else:
                skipped += 1
                warn(f"Skipped: {error}")
            return
        if result is not None:
            answered += 1
            yield result
        else:
            for note in table.notes:
                warn(note)

    reader, line = None, 1
    for arrived, ended in _arrivals(pipe):
        try:
            data, notes = plain_text(arrived, _NAME, reading.encoding)
        except LikelyError:
            if reader is None:
                raise
            data, notes = arrived.decode(errors="replace").encode(), []  # its cells will tell
        for note in notes:
            warn(note)
        if reader is None and data.strip():
            width = known.get("columns", "").count("\n") + 1
            reader = PieceReader(b"\n" * (line - 1) + data, _NAME, reading, width)
        if reader is not None:
            yield from answers(reader, data, line, ended)
        line += count_byte(data, "\n")
    if reader is None or (skipped and not answered):
        raise LikelyError(f"No row could be read from {_NAME}. Give CSV or JSON lines.")
