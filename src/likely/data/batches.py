"""A file, a folder or a glob of any size, as tables that each fit in memory."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice
from typing import Any

from likely._progress import progress
from likely.data.cells.formats import TableFormat
from likely.data.formats.files import name_of, sheets_of
from likely.data.formats.sheet import FILE_STEP, Sheet
from likely.data.options import default_reading
from likely.data.sample import spread_sample
from likely.data.table import Table, as_table

BATCH_BYTES = 2**24  # enough to keep every core busy; scoring takes several times as much


def can_be_read_again(path: str | os.PathLike[str]) -> bool:
    is_pipe = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH110, PTH112, PTH113
    return os.fspath(path) != "-" and not is_pipe


def rereadable(source: Any, formats: TableFormat | None = None) -> Any:
    """For a source that is read more than once: a pipe as a table, and any other as it is."""
    is_pipe = isinstance(source, str | os.PathLike) and not can_be_read_again(source)
    return as_table(source, formats=formats) if is_pipe else source


def _sheets(path: str, formats: TableFormat | None, size: int | None) -> Iterator[Sheet]:
    reading = default_reading()
    with progress(f"Reading {path}", None if path == "-" else 1) as advance:
        dtypes = formats.dtypes if formats else None
        yield from sheets_of(path, reading, size or BATCH_BYTES, dtypes, advance)


class Pass:
    """One pass over files, as tables or to draw a sample."""

    def __init__(self, path: str, formats: TableFormat | None, size: int | None = None) -> None:
        self._name, self._formats = name_of(path), formats
        self._rest, self._ahead = _sheets(path, formats, size), list[Sheet]()

    def looked_ahead(self) -> list[Sheet]:
        """The first two sheets, which show whether there are several. They are not read again."""
        self._ahead = self._ahead or list(islice(self._rest, 2))
        return self._ahead

    def _sheets(self) -> Iterator[Sheet]:
        while self._ahead:
            yield self._ahead.pop(0)
        yield from self._rest

    def sample(self) -> Table:
        return _sample(self._sheets(), self._name)

    def tables(self, sample: Callable[[], Table] | None = None) -> Iterator[Table]:
        settled: dict[Any, str] = {}
        files: set[int] = set()
        for sheet in self._sheets():
            ends = {*sheet.lines[:1] // FILE_STEP, *sheet.lines[-1:] // FILE_STEP}
            settled, files = settled if ends == files else {}, ends
            table = Table.of_sheet(sheet, self._name, default_reading(), self._formats)
            table.as_batch(settled, sample)
            yield table


def _sample(sheets: Iterable[Sheet], name: str) -> Table:
    sheet, share = spread_sample(sheets, name)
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
    reading = Pass(path, formats, size)
    if formats is None and len(reading.looked_ahead()) > 1:
        if can_be_read_again(path):
            sample = cache(Pass(path, None, size).sample)
        else:
            sample = cache(partial(_sample, list(reading.looked_ahead()), name_of(path)))
    yield from reading.tables(sample)
