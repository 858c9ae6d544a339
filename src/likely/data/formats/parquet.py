"""Parquet and Arrow files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from likely.data.formats.sheet import FILE_STEP, Sheet
from likely.data.frames.dtypes import allow_bare_offsets, plain_cells
from likely.data.names import TIME_INDEX
from likely.data.options import check_width
from likely.errors import LikelyError

PARQUET, ARROW, ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_PANDAS_INDEX = "__index_level_0__"
_FILE = "\0file"  # no column has this name
_FIRST_ROWS = 2**12  # they show how much a row takes, which the file does not say
_MOST_ROWS_OF_TEXT = 2**17  # later texts may be far longer than those seen so far
_CELL_BYTES = 8


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    allow_bare_offsets()
    try:
        yield
    except pl.exceptions.InvalidOperationError as error:
        raise LikelyError(
            f"{name} has a column of a type that cannot be read: {str(error).splitlines()[0]}. "
            "Export it as text or as floats."
        ) from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise LikelyError(f"{name} is damaged or cut short. Copy or export it again.") from error


def _plain_columns(cells: pl.Series) -> Iterator[pl.Series]:
    """A struct's fields are columns, as in JSON. Old writers store text as bytes."""
    if cells.dtype == pl.Struct:
        for inner in cells.struct.unnest():
            yield from _plain_columns(inner.alias(f"{cells.name}.{inner.name}"))
    elif cells.dtype == pl.Binary:
        try:
            yield cells.cast(pl.String)
        except pl.exceptions.PolarsError:
            yield cells
    else:
        yield plain_cells(cells)


def _without_pandas_index(frame: pl.DataFrame) -> pl.DataFrame:
    """An index without a name only numbers the rows, unless it holds their times."""
    if _PANDAS_INDEX not in frame.columns:
        return frame
    if frame[_PANDAS_INDEX].dtype.is_temporal() and TIME_INDEX not in frame.columns:
        return frame.rename({_PANDAS_INDEX: TIME_INDEX})
    return frame.drop(_PANDAS_INDEX)


def _sheet(frame: pl.DataFrame, name: str, first: int = 1) -> Sheet:
    if not all(dtype.is_numeric() or dtype == pl.String for dtype in frame.dtypes):
        frame = pl.DataFrame([plain for cells in frame for plain in _plain_columns(cells)])
    frame = _without_pandas_index(frame)
    check_width(frame.width, name)
    return Sheet.of_frame(frame, first)


def parquet_schema(path: str, name: str) -> tuple[tuple[str, pl.DataType], ...]:
    with _reporting_damage(name):
        return tuple(
            pl.scan_parquet(path, glob=False, hive_partitioning=False).collect_schema().items()
        )


def read_together(paths: list[str], name: str) -> Sheet | None:
    """Parquet files with one schema. None if one is empty: the rows then do not show their file."""
    with _reporting_damage(name):
        frame = pl.read_parquet(
            paths, glob=False, hive_partitioning=False, include_file_paths=_FILE
        )
    files = frame.drop_in_place(_FILE).rle_id().to_numpy().astype(np.intp)
    if files[-1:].tolist() != [len(paths) - 1]:
        return None
    sheet = _sheet(frame, name)
    sheet.lines += files * FILE_STEP - np.searchsorted(files, files)
    return sheet


def columnar_sheets(
    source: Path | bytes, start: bytes, name: str, size: int | None
) -> Iterator[Sheet]:
    """At least one sheet, each of about `size` bytes in memory. `start`: the first bytes."""
    with _reporting_damage(name):
        if start.startswith(PARQUET):
            scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        elif start.startswith(ARROW):
            scan = pl.scan_ipc(source, glob=False, hive_partitioning=False)
        else:
            scan, size = pl.read_ipc_stream(source).lazy(), None
        dtypes = scan.collect_schema().dtypes()
        check_width(len(dtypes), name)
        if size is None:
            yield _sheet(scan.collect(), name)
            return
        most = max(1, size // (_CELL_BYTES * max(len(dtypes), 1)))
        done, step = 0, most
        if not all(dtype.is_numeric() or dtype.is_temporal() for dtype in dtypes):
            most, step = min(most, _MOST_ROWS_OF_TEXT), min(most, _FIRST_ROWS)
        while True:
            frame = scan.slice(done, step).collect()
            if frame.height or not done:
                yield _sheet(frame, name, done + 1)
            if frame.height < step:
                return
            done += step
            step = max(1, min(most, int(step * size / max(frame.estimated_size(), 1))))
