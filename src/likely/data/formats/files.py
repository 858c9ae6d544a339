"""A file, a folder or a glob as one table: whole, or in sheets that each fit in memory."""

from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np
import polars as pl

from likely._forks import require_polars_threads
from likely.data.formats.content import one_ahead, opened, sheets_in
from likely.data.formats.folders import STANDARD_INPUT, File, Listing, listing_of, name_of
from likely.data.formats.parquet import PARQUET, parquet_schema
from likely.data.formats.runs import shape_of_row, sheets_of_files
from likely.data.formats.sheet import FILE_STEP, Sheet, stacked
from likely.data.formats.text.csv import SAMPLE_BYTES, Dtypes
from likely.data.formats.union import Union
from likely.data.options import Reading, check_blank_cells, check_options_apply, check_width
from likely.errors import LikelyError, counted, listed

__all__ = ["STANDARD_INPUT", "name_of", "paths_in", "read_files", "sheets_of"]

_LEAST_FULL = 0.75  # of a batch's size; a sheet that is smaller waits for the next


def paths_in(source: str) -> list[str]:
    """Every file that a path, a folder or a glob stands for."""
    return [file.path for file in listing_of(source).files]


def _first_sheet(file: File, reading: Reading) -> Sheet:
    with closing(sheets_in(file.path, file.name, reading, SAMPLE_BYTES)) as sheets:
        return next(sheets)[0]


def _surveyed(listing: Listing, reading: Reading) -> Union:
    """The columns of all files. Those that turn out to be notes move to `listing.skipped`."""
    union, by_header = Union(), dict[object, Sheet]()
    for file in sorted(listing.files, key=lambda file: file.may_be_a_note):
        try:
            with opened(file.path) as (content, raw):
                line = content.readline(SAMPLE_BYTES)
            is_parquet = line.startswith(PARQUET) and content is raw
            header = parquet_schema(file.path, file.name) if is_parquet else line
            if union.records and line.startswith(b'{"') and not file.may_be_a_note:
                union.add_partitions(file)
                continue
            sheet = by_header.get(header) or by_header.get(shape := shape_of_row(line))
            if sheet is None:
                sheet = _first_sheet(file, reading)
                above = sheet.lines[0] - 1 if sheet.unit == "line" and len(sheet.lines) else None
                if is_parquet or (sheet.named and above == 1):
                    by_header[header] = sheet
                elif shape and not sheet.named and above == 0:
                    by_header[shape] = sheet
            is_a_note = file.may_be_a_note and not union.has_most_columns_of(sheet)
        except LikelyError:
            if not file.may_be_a_note:
                raise
            is_a_note = True
        if is_a_note:
            listing.files.remove(file)
            listing.skipped.append(file.name)
        else:
            assert sheet is not None
            union.add(sheet, file)
    return union


def _with_partitions(sheet: Sheet, files: list[File]) -> Sheet:
    """With the columns that only the names of its files' folders hold."""
    numbers, rows = np.unique(sheet.lines // FILE_STEP, return_inverse=True)
    own = [files[number].partitions for number in numbers]
    keys = dict.fromkeys(key for found in own for key in found if key not in sheet.frame.columns)
    added = [pl.Series(key, [found.get(key) for found in own], pl.String)[rows] for key in keys]
    sheet.frame = sheet.frame.with_columns(added) if added else sheet.frame
    return sheet


def _gathered(sheets: Iterator[Sheet], name: str, size: int | None) -> Iterator[Sheet]:
    """Small sheets joined, since each batch has a cost of its own."""
    held, columns = list[Sheet](), set[str]()
    taken = rows = filled = 0
    for sheet in sheets:
        if size and held and sheet.point_is_usual != held[0].point_is_usual:
            yield stacked(held, name)  # each way to write numbers is settled by itself
            held, taken, rows, filled = [], 0, 0, 0
        held.append(sheet)
        if sheet.records:  # each may bring keys of its own
            columns.update(sheet.frame.columns)
            check_width(len(columns), name)
            rows += sheet.frame.height
            filled += sum(cells.count() for cells in sheet.frame)
            check_blank_cells(name, len(columns), rows, filled)
        if size:
            taken += int(sheet.frame.estimated_size())
            taken += sum(lines.nbytes for lines in sheet.odd_lines.values())
        if size and taken >= _LEAST_FULL * size:
            yield stacked(held, name)
            held, taken, rows, filled = [], 0, 0, 0
    if held:
        yield stacked(held, name)


def sheets_of(
    source: str,
    reading: Reading,
    size: int | None,
    dtypes: Dtypes | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> Iterator[Sheet]:
    """At least one sheet, each from about `size` bytes; just one if that is None.

    `dtypes(names)` gives the columns of a text that hold plain numbers. Those come typed,
    unless a cell proves it wrong. `advance` is told the share of the input that each step reads.
    """
    require_polars_threads("read a file")
    listing, name = listing_of(source), name_of(source)
    files, is_one = listing.files, listing.files[0].path == source
    union = None if is_one else _surveyed(listing, reading)
    notes = union.notes() if union else []
    if skipped := listing.skipped:
        notes.append(
            f"Skipped {counted(len(skipped), 'file')} in {name}: {listed(sorted(set(skipped)))}. "
            "What is hidden, is empty or holds no table like the others is not read."
        )
    names, total = [] if is_one else [file.name for file in files], sum(f.size for f in files)
    has_partitions = any(file.partitions for file in files)

    def read() -> Iterator[Sheet]:
        for sheet, on_disk in sheets_of_files(files, reading, size, dtypes):
            sheet = union.renamed(sheet) if union else sheet
            yield _with_partitions(sheet, files) if has_partitions else sheet
            advance(on_disk / max(total, 1))

    sheets = _gathered(read(), name, size)
    for number, sheet in enumerate(one_ahead(sheets) if size and total > size else sheets):
        if not number:
            notes += check_options_apply(reading, union.options if union else sheet.options, name)
        sheet.files, sheet.notes[:0], notes = names, notes, []
        yield (union.completed(sheet) if union else sheet).noted(name)


def read_files(source: str, reading: Reading, dtypes: Dtypes | None = None) -> Sheet:
    """A file, or all the files of a folder or a glob as one table."""
    [whole] = sheets_of(source, reading, None, dtypes)
    return whole
