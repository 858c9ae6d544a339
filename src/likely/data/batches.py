"""A file, a folder or a glob of any size, as tables that each fit in memory."""

import os
from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from likely._progress import progress
from likely.data.formats.content import PIECE_BYTES
from likely.data.formats.files import name_of, sheets_of
from likely.data.options import Reading, default_reading
from likely.data.table import Table, as_table

BATCH_BYTES = PIECE_BYTES


def _tables(path: str, reading: Reading, size: int) -> Iterator[Table]:
    for sheet in sheets_of(path, reading, size):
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
    path, reading, size = os.fspath(source), default_reading(), size or BATCH_BYTES
    spellings: dict[str, str] = {}
    known = ChainMap(spellings, dict(learned or {}))
    with progress(f"Reading {source}", None if path == "-" else 1) as advance:
        for sheet in sheets_of(path, reading, size, advance=advance):
            table = Table.of_sheet(sheet, name_of(path), reading, known)
            spellings.setdefault("columns", table.spellings["columns"])
            table.learned, table.spellings = known, spellings
            if sheet.files or os.path.isfile(path):  # noqa: PTH113
                table.whole = partial(_tables, path, reading, size)
            yield table
