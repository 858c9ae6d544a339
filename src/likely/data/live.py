"""Standard input as it arrives: each line is answered at once, and a bad one stops nothing."""

import io
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import cast

import polars as pl

from likely.data.batches import batches
from likely.data.cells.formats import TableFormat
from likely.data.formats.files import STANDARD_INPUT
from likely.data.formats.pipe import arrivals, comes_by_line
from likely.data.formats.text.lines import Lines
from likely.data.options import BadLine, default_reading
from likely.data.table import Table
from likely.errors import SourceError, warn


def is_live(source: object) -> bool:
    """Whether it is standard input from a pipe or a terminal, which may never end."""
    try:
        return str(source) == "-" and not stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
    except OSError:
        return False


def live_answers(
    answer: Callable[[Table], pl.DataFrame],
    *,
    formats: TableFormat | None = None,
    pipe: io.BufferedReader | None = None,
    name: str = STANDARD_INPUT,
) -> Iterator[pl.DataFrame]:
    """`answer(table)` for the CSV or JSON lines of a pipe or of standard input, as they come."""
    reading = default_reading()
    if pipe is None:
        pipe = cast(io.BufferedReader, sys.stdin.buffer)
        if not comes_by_line(pipe):
            yield from map(answer, batches("-", formats=formats))
            return
    answered = skipped = arrived = 0

    def answers(lines: Lines) -> Iterator[pl.DataFrame]:
        nonlocal answered, skipped
        try:
            table = Table.of_sheet(lines.sheet(), name, reading, formats)
            result = answer(table) if table.height else None
        except BadLine as error:
            if not (halves := lines.halves()):
                skipped += 1
                warn(f"Skipped: {error}")
            for half in halves:
                yield from answers(half)
            return
        if result is not None:
            answered += 1
            yield result
        else:
            for note in table.notes:
                warn(note)

    width = len(formats.columns) if formats else 0
    for lines in arrivals(pipe, name, reading, width):
        arrived += 1
        yield from answers(lines)
    if not arrived or (skipped and not answered):
        raise SourceError(f"No row could be read from {name}. Give CSV or JSON lines.")
