"""Results to a file or to standard output, at once or batch by batch."""

import gzip
import io
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, cast

import polars as pl
import polars.selectors as cs

from likely._atomic import replacing
from likely.data.cells.categories import as_text
from likely.data.output.terminal import print_table
from likely.errors import LikelyError, check_choice, counted, listed, option, warn

FORMATS = ("table", "csv", "tsv", "json", "jsonl", "parquet", "xlsx")
_EXTENSIONS = {f".{name}": name for name in FORMATS[1:]} | {".ndjson": "jsonl", ".txt": "csv"}
_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_ONLY_A_NUMBER = r"^ *[+-]?(?:\d[\d.,]*|[.,]\d+|inf)?(?:[eE][+-]?\d+)?%? *$"
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767

Destination = str | os.PathLike[str] | None


def output_format(path: Destination, format: str | None = None) -> str:
    """The format that is asked for, else the extension's, else the one that suits the output."""
    if format is not None:
        check_choice("format", format, FORMATS)
        return format
    if path is None or str(path) == "-":
        return "table" if sys.stdout.isatty() else "csv"
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    if suffix and suffix not in _EXTENSIONS:
        raise LikelyError(
            f"Cannot tell a format from the name {path}. "
            f"End it in {listed(_EXTENSIONS, 99, 'or')}, "
            f"or give {option('format', 'csv')}."
        )
    return _EXTENSIONS.get(suffix, "csv")


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    others = (pl.Binary, pl.Duration, pl.Object, pl.Categorical, pl.Enum)
    names = [name for name, dtype in frame.schema.items() if dtype.is_nested() or dtype in others]
    return frame.with_columns(as_text(frame[name]) for name in names)


def _defused(cells: pl.Series) -> tuple[pl.Series, int]:
    """With an apostrophe before what a spreadsheet would run, and the number of such cells."""
    risky = cells.str.contains(_FORMULA)
    if risky.any():
        risky = (risky & ~cells.str.contains(_ONLY_A_NUMBER)).fill_null(False)
        if count := int(risky.sum()):
            return ("'" + cells).zip_with(risky, cells).alias(cells.name), count
    return cells, 0


def _write_delimited(
    frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str, exact: bool
) -> None:
    altered = 0
    for index, frame in enumerate(map(_flat, frames)):
        if not exact:
            for series in frame.select(cs.string()):
                cells, count = _defused(series)
                frame, altered = frame.with_columns(cells) if count else frame, altered + count
            if index == 0:
                names, count = _defused(pl.Series(frame.columns, dtype=pl.String))
                frame, altered = (
                    frame.rename(dict(zip(frame.columns, names, strict=True))),
                    altered + count,
                )
        frame = frame.with_columns(
            cs.datetime(time_zone="*").dt.to_string("%Y-%m-%d %H:%M:%S%.f%:z")
        )
        for start in range(0, max(frame.height, 1), 200_000):
            text = frame.slice(start, 200_000).write_csv(
                include_header=index == start == 0,
                separator=separator,
                datetime_format="%Y-%m-%d %H:%M:%S%.f",
            )
            file.write(text.encode())
        file.flush()
    if altered:
        warn(
            f"Put an apostrophe before {counted(altered, 'cell')} that a spreadsheet would run "
            f"as a formula. {option('exact', True)} writes them unchanged."
        )


def _long_integers_as_text(frame: pl.DataFrame, limit: int) -> pl.DataFrame:
    long = [c for c in frame.select(cs.integer()) if (c.cast(pl.Float64).abs() >= limit).any()]
    return frame.with_columns(cells.cast(pl.String) for cells in long)


def _write_json(frames: Iterable[pl.DataFrame], file: IO[bytes], as_array: bool) -> None:
    before = "[\n"
    for frame in frames:
        frame = _long_integers_as_text(frame, 2**53)  # JavaScript would round them
        text = frame.with_columns(cs.binary().bin.encode("hex")).write_ndjson()
        if as_array and text:
            text, before = before + text[:-1].replace("\n", ",\n"), ",\n"
        file.write(text.encode())
        file.flush()
    if as_array:
        file.write(b"[]\n" if before == "[\n" else b"\n]\n")


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes], folder: Path | None) -> None:
    """All batches but the last wait on disk, since a Parquet file cannot be appended to."""
    with tempfile.TemporaryDirectory(prefix=".likely-", dir=folder) as parts:
        scans: list[pl.LazyFrame] = []
        for frame in frames:
            if scans:
                scans[-1].collect().write_parquet(packed := io.BytesIO(), compression="lz4")
                (part := Path(parts, str(len(scans)))).write_bytes(packed.getbuffer())
                scans[-1] = pl.scan_parquet(part, glob=False)
            scans.append(frame.lazy())
        try:
            pl.concat(scans, how="vertical_relaxed").sink_parquet(file)
        except pl.exceptions.PolarsError as error:  # its name for a full disk
            raise OSError(str(error).splitlines()[0]) from error


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any = None) -> int:
    """Whatever it looks like, text is stored as text."""
    if text.startswith("<r>"):  # XlsxWriter would take it for its own markup
        return int(sheet.write_rich_string(row, column, "<", "r", text[2:]))
    return int(sheet.write_string(row, column, text, style))


def _write_workbook(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    import xlsxwriter

    kept, rows = [], 0
    for frame in map(_flat, frames):
        kept.append(frame)
        rows += frame.height
        long = any(
            (cells.str.len_chars() > _CELL_LENGTH).any() for cells in frame.select(cs.string())
        )
        if rows > _SHEET_ROWS or frame.width > _SHEET_COLUMNS or long:
            raise LikelyError(
                f"A workbook holds {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns and "
                f"{_CELL_LENGTH:,} characters in a cell. Write to a .csv or .parquet file."
            )
    whole = _long_integers_as_text(pl.concat(kept, how="vertical_relaxed"), 10**15).with_columns(
        cs.datetime(time_zone="*").dt.to_string("iso"), cs.float().fill_nan(None)
    )
    settings = {
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    with xlsxwriter.Workbook(packed := io.BytesIO(), settings) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, _write_text)
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, whole.width - 1, 18)
        sheet.write_row(0, 0, whole.columns, book.add_format({"bold": True}))
        for index, row in enumerate(whole.iter_rows(), 1):
            sheet.write_row(index, 0, row)
    file.write(packed.getbuffer())


def _aligned(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Every batch with the first one's columns, as one header must serve them all."""
    names: list[str] | None = None
    dropped: set[str] = set()
    for frame in frames:
        names = frame.columns if names is None else names
        if frame.columns != names:
            if extra := set(frame.columns) - set(names) - dropped:
                warn(f"Left {listed(sorted(extra))} out of the output: the first rows lack it.")
                dropped |= extra
            absent = [pl.lit(None).alias(name) for name in names if name not in frame.columns]
            frame = frame.with_columns(absent).select(names)
        yield frame
    if names is None:
        yield pl.DataFrame()


def write_table(
    frames: pl.DataFrame | Iterable[pl.DataFrame],
    path: Destination = None,
    format: str | None = None,
    exact: bool = False,
) -> None:
    """Write a frame, or each of many as it comes. A file appears whole or not at all.

    Unless `exact`, text in CSV that a spreadsheet would run as a formula gets an apostrophe.
    """
    format = output_format(path, format)
    batches = [frames] if isinstance(frames, pl.DataFrame) else frames
    with ExitStack() as stack:
        file: IO[bytes]
        folder = None
        if path is None or str(path) == "-":
            if format in ("parquet", "xlsx") and sys.stdout.isatty():
                raise LikelyError(f"A terminal cannot show {format}. Name a file with -o.")
            sys.stdout.flush()
            file = sys.stdout.buffer
        else:
            draft = stack.enter_context(replacing(path))
            file, folder = (
                stack.enter_context(draft.open("wb")),
                draft.parent if draft.is_file() else None,
            )
            if str(path).lower().endswith(".gz"):
                file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, file)))
        if format in ("json", "jsonl"):
            _write_json(batches, file, as_array=format == "json")
        elif format == "table":
            print_table(map(_flat, _aligned(batches)), file)
        elif format == "parquet":
            _write_parquet(_aligned(batches), file, folder)
        elif format == "xlsx":
            _write_workbook(_aligned(batches), file)
        else:
            _write_delimited(_aligned(batches), file, "," if format == "csv" else "\t", exact)
        file.flush()
