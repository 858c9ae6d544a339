"""Results to a file or to standard output, at once or batch by batch."""

import gzip
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import IO, cast

import polars as pl
import polars.selectors as cs

from likely._atomic import replacing
from likely.data.output.columns import flat, long_numbers_as_text
from likely.data.output.terminal import print_table
from likely.data.output.workbook import workbook_of
from likely.errors import LikelyError, check_choice, counted, listed, option, warn

FORMATS = ("table", "csv", "tsv", "json", "jsonl", "parquet", "xlsx")
_EXTENSIONS = {f".{name}": name for name in FORMATS[1:]} | {".ndjson": "jsonl", ".txt": "csv"}
_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_ONLY_A_NUMBER = r"^ *[+-]?(?:\d[\d.,]*|[.,]\d+|inf)?(?:[eE][+-]?\d+)?%? *$"
_SEPARATORS = {"csv": ",", "tsv": "\t"}
_ROWS_AT_ONCE = 200_000  # their text is held in memory
_EXACT_IN_JAVASCRIPT = 2**53
_GZIP_LEVEL = 6  # gzip's own default; Python's 9 is several times slower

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
    for index, frame in enumerate(map(flat, frames)):
        if not exact:
            for series in frame.select(cs.string()):
                cells, count = _defused(series)
                frame, altered = frame.with_columns(cells) if count else frame, altered + count
            if index == 0:
                names, count = _defused(pl.Series(frame.columns, dtype=pl.String))
                frame = frame.rename(dict(zip(frame.columns, names, strict=True)))
                altered += count
        frame = frame.with_columns(
            cs.datetime(time_zone="*").dt.to_string("%Y-%m-%d %H:%M:%S%.f%:z")
        )
        for start in range(0, max(frame.height, 1), _ROWS_AT_ONCE):
            text = frame.slice(start, _ROWS_AT_ONCE).write_csv(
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


def _write_json(frames: Iterable[pl.DataFrame], file: IO[bytes], as_array: bool) -> None:
    before = "[\n"
    for frame in frames:
        frame = long_numbers_as_text(frame, _EXACT_IN_JAVASCRIPT)
        text = frame.with_columns(cs.binary().bin.encode("hex")).write_ndjson()
        if as_array and text:
            text, before = before + text[:-1].replace("\n", ",\n"), ",\n"
        file.write(text.encode())
        file.flush()
    if as_array:
        file.write(b"[]\n" if before == "[\n" else b"\n]\n")


def _scratch_folder(within: Path | None) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=".likely-", dir=within, ignore_cleanup_errors=True)


@contextmanager
def _reporting_a_full_disk() -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:  # its name for one
        raise OSError(str(error).splitlines()[0]) from error


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes], folder: Path | None) -> None:
    """All batches but the last wait on disk, since a Parquet file cannot be appended to."""
    with _scratch_folder(folder) as parts:
        scans: list[pl.LazyFrame] = []
        for frame in frames:
            if scans:
                scans[-1].collect().write_parquet(packed := io.BytesIO(), compression="lz4")
                (part := Path(parts, str(len(scans)))).write_bytes(packed.getbuffer())
                scans[-1] = pl.scan_parquet(part, glob=False)
            scans.append(frame.lazy())
        with _reporting_a_full_disk():
            pl.concat(scans, how="diagonal_relaxed").sink_parquet(file)


def _growing(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """At least one batch, each with all the columns so far: JSON keys may come late, and go."""
    names: dict[str, None] | None = None
    for frame in frames:
        names = (names or {}) | dict.fromkeys(frame.columns)
        if frame.columns != list(names):
            absent = [pl.lit(None).alias(name) for name in names if name not in frame.columns]
            frame = frame.with_columns(absent).select(list(names))
        yield frame
    if names is None:
        yield pl.DataFrame()


def _under_first_header(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """For a stream, whose header has gone out before a late column shows."""
    yield (first := next(frames))
    said = first.width
    for frame in frames:
        if frame.width > said:
            warn(
                f"Left {listed(frame.columns[said:])} out of the output, whose header came before "
                f"it. Write to a file, or give {option('format', 'jsonl')}."
            )
            said = frame.width
        yield frame[:, : first.width]


def _write_delimited_file(
    frames: Iterator[pl.DataFrame], draft: Path, packed: bool, separator: str, exact: bool
) -> None:
    """Rows under a wider header go to a file of their own, and all are joined at the end."""
    with ExitStack() as stack:
        parts: list[Path] = []
        for _, run in groupby(frames, lambda frame: frame.width):
            if len(parts) == 1:
                folder = Path(stack.enter_context(_scratch_folder(draft.parent)))
                parts[0] = Path(shutil.copyfile(draft, folder / "0"))
            parts.append(folder / str(len(parts)) if parts else draft)
            with _created(parts[-1], packed) as file:
                _write_delimited(run, file, separator, exact)
        if len(parts) > 1:
            read = partial(pl.scan_csv, separator=separator, infer_schema=False, glob=False)
            with _created(draft, packed) as file, _reporting_a_full_disk():
                pl.concat(map(read, parts), how="diagonal").sink_csv(file, separator=separator)


@contextmanager
def _created(path: Path, packed: bool) -> Iterator[IO[bytes]]:
    with path.open("wb") as file:
        if not packed:
            yield file
            return
        with gzip.GzipFile("", "wb", _GZIP_LEVEL, file) as packing:
            yield cast(IO[bytes], packing)


def _write(
    frames: Iterable[pl.DataFrame], file: IO[bytes], format: str, exact: bool, folder: Path | None
) -> None:
    if format in ("json", "jsonl"):
        _write_json(frames, file, as_array=format == "json")
    elif format == "table":
        print_table(map(flat, _under_first_header(_growing(frames))), file)
    elif format == "parquet":
        _write_parquet(_growing(frames), file, folder)
    elif format == "xlsx":
        with _scratch_folder(folder) as scratch:
            file.write(workbook_of(_growing(frames), scratch))
    else:
        _write_delimited(_under_first_header(_growing(frames)), file, _SEPARATORS[format], exact)
    file.flush()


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
    if path is None or str(path) == "-":
        if format in ("parquet", "xlsx") and sys.stdout.isatty():
            raise LikelyError(f"A terminal cannot show {format}. Name a file with -o.")
        sys.stdout.flush()
        _write(batches, sys.stdout.buffer, format, exact, None)
        return
    with replacing(path) as draft:
        packed = str(path).lower().endswith(".gz")
        if format in _SEPARATORS and draft.is_file():
            _write_delimited_file(_growing(batches), draft, packed, _SEPARATORS[format], exact)
            return
        with _created(draft, packed) as file:
            _write(batches, file, format, exact, draft.parent if draft.is_file() else None)
