"""From a path to its cells, by the format that the file's first bytes show."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import polars as pl

from likely._forks import require_polars_threads
from likely.data.formats.csv import DelimitedReader
from likely.data.formats.encoding import check_line_lengths, plain_text, without_preamble
from likely.data.formats.excel import read_workbook
from likely.data.formats.json import is_json, read_json
from likely.data.formats.sheet import FILE_STEP, Sheet
from likely.data.names import by_folded_name
from likely.data.options import MAX_LINE_BYTES, Reading, check_width
from likely.errors import LikelyError, listed

STANDARD_INPUT = "standard input"
PARQUET, ARROW, WORKBOOKS = b"PAR1", b"ARROW1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open}
_UNPACKERS |= {b"BZh%d1AY" % level: bz2.open for level in range(1, 10)}
_TABLE_SUFFIXES = {"csv", "tsv", "parquet", "jsonl", "ndjson", "arrow", "feather", "xlsx"}
_TEXT_SUFFIXES = {"json", "txt", "dat", "data"}  # beside tables, these are notes
_UNPACKING = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile)


def name_of(path: str) -> str:
    return STANDARD_INPUT if path == "-" else path


def _ending_in(files: list[Path], suffixes: set[str]) -> list[Path]:
    packing = r"\.(gz|bz2|xz|zip)$"
    return [f for f in files if re.sub(packing, "", f.name.lower()).rpartition(".")[2] in suffixes]


def paths_in(source: str) -> list[str]:
    """The file itself; or the files of a folder or a glob, in the order of their names."""
    require_polars_threads("read a file")
    if not source or re.match(r"\w+://", source):
        raise LikelyError(
            f"{source!r} is not a file on this machine. Give a path, or - for a pipe."
        )
    path = Path(source).expanduser()
    if "\n" in source or "\0" in source or len(source) > 4096:
        raise LikelyError("A text was given in place of a path. Save it, and give the file's path.")
    if path.is_dir():
        below = [
            f for f in path.rglob("*") if all(p[0] not in "._~" for p in f.relative_to(path).parts)
        ]
        found = _ending_in(below, _TABLE_SUFFIXES) or _ending_in(below, _TEXT_SUFFIXES)
    elif not path.exists() and set(source) & set("*?["):
        found = list(Path(path.anchor).glob(str(path.relative_to(path.anchor))))
    else:
        return [source]
    if not (files := sorted(str(file) for file in found if file.is_file())):
        raise LikelyError(f"There is no table in {source}. Check the path.")
    return files


@contextmanager
def opened(path: str) -> Iterator[tuple[io.BufferedReader, IO[bytes]]]:
    """The file's content, unpacked if need be; and the file itself, for its position."""
    try:
        with ExitStack() as stack:
            raw: Any = sys.stdin.buffer
            if path != "-":
                raw = stack.enter_context(Path(path).expanduser().open("rb"))
            content = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
            start = content.peek(8)
            for magic, unpack in _UNPACKERS.items():
                if start.startswith(magic):
                    content = stack.enter_context(unpack(content))
            if path.lower().endswith(".zip"):
                archive = stack.enter_context(zipfile.ZipFile(content))
                members = [m for m in archive.namelist() if not m.startswith("__MACOSX")]
                if len(members := [m for m in members if not m.endswith("/")]) != 1:
                    raise LikelyError(
                        f"{path} holds {len(members)} files. Unpack the one you mean."
                    )
                content = stack.enter_context(archive.open(members[0]))
            yield cast(io.BufferedReader, content), raw
    except _UNPACKING as error:
        raise LikelyError(f"{name_of(path)} is damaged or cut short. Copy it again.") from error
    except OSError as error:
        reason = error.strerror or error
        raise LikelyError(f"Cannot read {name_of(path)}: {reason}. Check the path.") from error


def is_packed(start: bytes) -> bool:
    return start.startswith(tuple(_UNPACKERS))


def is_by_line(start: bytes) -> bool:
    """Whether a file that starts so can be read a few lines at a time."""
    if not start or start.startswith((PARQUET, ARROW, *WORKBOOKS)):
        return False
    text = without_preamble(start.removeprefix(b"\xef\xbb\xbf")).lstrip()
    if text.startswith(b"{"):  # JSON lines, unless it is one document
        first, end, _ = text.partition(b"\n")
        if end and not first.rstrip().endswith(b"}"):
            return text.count(b"\n{") > 0  # its first line is a bad one
        return (bool(end) and not re.match(rb'{\s*"[^"]*"\s*:\s*[\[{]', first)) or b"\n{" in text
    return not is_json(text)


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise LikelyError(f"{name} is damaged or cut short. Copy or export it again.") from error


def read_bytes(data: bytes, name: str, reading: Reading) -> Sheet:
    if data.startswith((PARQUET, ARROW)):
        with reporting_damage(name):
            frame = (pl.read_parquet if data.startswith(PARQUET) else pl.read_ipc)(data)
        check_width(frame.width, name)
        frame = frame.drop("__index_level_0__", strict=False)
        return Sheet.of_frame(frame)
    if data.startswith(WORKBOOKS):
        return read_workbook(data, name, reading)
    data, notes = plain_text(data, name, reading.encoding)
    sheet = (
        read_json(data, name) if is_json(data) else DelimitedReader(data, name, reading).read(data)
    )
    sheet.notes[:0] = notes
    return sheet


def _read_file(path: str, reading: Reading) -> Sheet:
    with opened(path) as (content, raw):
        if content is raw and path != "-" and Path(path).expanduser().is_file():
            cast(Any, raw).raw.seek(0)  # past the buffer, which would copy the whole file once more
            data = cast(Any, raw).raw.readall()
        else:
            data = content.read(2 * MAX_LINE_BYTES)
            if is_by_line(data[: 2**13]) and b"\r" not in data:  # refuse it before it is unpacked
                check_line_lengths(data, name_of(path))
            data += content.read()
    return read_bytes(data, name_of(path), reading)


def read_files(source: str, reading: Reading) -> Sheet:
    """A file, or all the files of a folder or a glob as one table."""
    paths = paths_in(source)
    sheets = [_read_file(path, reading) for path in paths]
    whole = sheets[0]
    if paths == [source]:
        return whole
    names = by_folded_name(whole.frame.columns)
    for path, sheet in zip(paths, sheets, strict=True):
        if {*sheet.frame.columns} != {*whole.frame.columns}:
            own = by_folded_name(sheet.frame.columns)
            same = {a: b for key, a in own.items() if a and (b := names.get(key))}
            sheet.frame = sheet.frame.rename(same)
        odd = {*sheet.frame.columns} ^ {*whole.frame.columns}
        if odd and not sheet.records:
            raise LikelyError(
                f"{paths[0]} and {path} do not both have {listed(sorted(odd))}. "
                "Give files with the same columns."
            )
    try:
        whole.frame = pl.concat([sheet.frame for sheet in sheets], how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise LikelyError(
            f"The files of {source} store a column in different types. Export them alike."
        ) from error
    whole.from_text = any(sheet.from_text for sheet in sheets)
    whole.lines = np.concatenate([s.lines + FILE_STEP * index for index, s in enumerate(sheets)])
    whole.notes, whole.files = [note for sheet in sheets for note in sheet.notes], paths
    return whole
