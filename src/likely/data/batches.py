"""A file, a folder or a glob of any size, as tables that each fit in memory."""

import os
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain, islice
from typing import Any

from likely._progress import progress
from likely.data.cells.formats import TableFormat
from likely.data.formats.content import PIECE_BYTES
from likely.data.formats.files import name_of, sheets_of
from likely.data.formats.sheet import FILE_STEP, Sheet
from likely.data.options import default_reading
from likely.data.sample import spread_sample
from likely.data.table import Table, as_table

BATCH_BYTES = PIECE_BYTES


def can_be_read_again(path: str | os.PathLike[str]) -> bool:
    is_pipe = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH110, PTH112, PTH113
    return os.fspath(path) != "-" and not is_pipe


def _sheets(path: str, formats: TableFormat | None, size: int | None) -> Iterator[Sheet]:
    reading = default_reading()
    with progress(f"Reading {path}", None if path == "-" else 1) as advance:
        dtypes = formats.dtypes if formats else None
        yield from sheets_of(path, reading, size or BATCH_BYTES, dtypes, advance)


def _sample(sheets: Callable[[], Iterator[Sheet]], name: str) -> Table:
    sheet, share = spread_sample(sheets(), name)
    table = Table.of_sheet(sheet, name, default_reading(), None)
    table.is_sample, table.share = True, share
    return table


def batches(
    source: Any, *, formats: TableFormat | None = None, size: int | None = None
) -> Iterator[Table]:
    """At least one table, each from about `size` bytes. What is in memory already comes whole.

    Without `formats`, all batches take theirs from one sample, which costs a pass over the input
    when it is first needed. Of a pipe, which can be read only once, the first batches are sampled.
    """
    if not isinstance(source, str | os.PathLike):
        yield as_table(source, formats=formats)
        return
    path, sample = os.fspath(source), None
    name, sheets = name_of(path), _sheets(path, formats, size)
    if formats is None:
        ahead = list(islice(sheets, 2))
        if len(ahead) > 1:
            again = partial(_sheets, path, None, size)
            sample = cache(
                partial(_sample, again if can_be_read_again(path) else partial(iter, ahead), name)
            )
        sheets = chain(iter(ahead), sheets)
        del ahead
    settled: dict[Any, str] = {}
    files: set[int] = set()
    for sheet in sheets:
        earlier, files = files, {*sheet.lines[:1] // FILE_STEP, *sheet.lines[-1:] // FILE_STEP}
        settled = settled if files == earlier else {}
        table = Table.of_sheet(sheet, name, default_reading(), formats)
        table.as_batch(settled, sample)
        yield table
