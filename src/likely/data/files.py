"""From a path to its cells, by the format that the file's first bytes show."""

import bz2
import gzip
import io
import json
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import polars as pl

from likely.data.delimited import DelimitedReader
from likely.data.layout import FILE_STEP, Sheet
from likely.data.reading import MAX_LINE_BYTES, BadLine, Reading, reading_option
from likely.data.sources import RecordSource
from likely.data.workbook import read_workbook
from likely.errors import LikelyError, listed

STANDARD_INPUT = "standard input"
PARQUET, ARROW, WORKBOOKS = b"PAR1", b"ARROW1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_TABLE_SUFFIXES = {"csv", "tsv", "parquet", "jsonl", "ndjson", "arrow", "feather", "xlsx"}
_UNPACKING = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile)


def name_of(path: str) -> str:
    return STANDARD_INPUT if path == "-" else path


def paths_in(source: str) -> list[str]:
    """The file itself; or the files of a folder or a glob, in the order of their names."""
    path = Path(source).expanduser()
    if path.is_dir():
        below = [
            file
            for file in path.rglob("*")
            if _TABLE_SUFFIXES & {*file.name.lower().split(".")[1:]}
        ]
        found = [f for f in below if not any(p[0] in "._" for p in f.relative_to(path).parts)]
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


def find_encoding(data: bytes, name: str, given: str | None) -> tuple[str, list[str]]:
    """The encoding of a text, and a note if it had to be guessed."""
    if given:
        return given, []
    with suppress(UnicodeDecodeError):
        if b"\0" not in data[:4096] and (data.isascii() or data.decode()):
            return "utf_8", []
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None or "\0" in str(match)[:4096]:
        raise LikelyError(
            f"{name} is not a table in a format that likely reads: CSV or other delimited text, "
            "JSON, Parquet, Arrow or a workbook. If it is text, name its encoding, as in "
            f"{reading_option('encoding', 'shift_jis')}."
        )
    return match.encoding, [
        f"{name} is not UTF-8, and was read as {match.encoding.replace('_', '-')}. If letters "
        f"look wrong, name its encoding, as in {reading_option('encoding', 'cp1250')}."
    ]


@contextmanager
def decoding(name: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, LookupError) as error:
        raise LikelyError(
            f"{name} cannot be read as {encoding}: {error}. Name its encoding, as in "
            f"{reading_option('encoding', 'cp1252')}."
        ) from error


def plain_text(data: bytes, name: str, given: str | None) -> tuple[bytes, list[str]]:
    """UTF-8 without a byte-order mark, with line feeds, and with no line past the limit."""
    encoding, notes = find_encoding(data, name, given)
    if given or notes:
        with decoding(name, encoding):
            data = data.decode(encoding).encode()
    data = data.removeprefix(b"\xef\xbb\xbf").removesuffix(b"\x1a")
    start = data[: 2**16]
    if b"\r\r\n" in start:
        data = data.replace(b"\r\r\n", b"\n")
    elif start.count(b"\r") > 2 * start.count(b"\n"):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    position = 0
    while len(data) - position > MAX_LINE_BYTES and not data.startswith((b"[", b'{"rows"')):
        if (end := data.rfind(b"\n", position, position + MAX_LINE_BYTES + 1)) < 0:
            raise LikelyError(
                f"{name} has a line of more than {MAX_LINE_BYTES // 2**20} MB, which is the "
                "limit. Check that it is a table with one row on each line."
            )
        position = end + 1
    return data, notes


def is_json(data: bytes) -> bool:
    start = b"".join(data[:256].split())
    return start.startswith((b'{"', b"[{", b"{}", b"[]"))


def is_packed(start: bytes) -> bool:
    return start.startswith(tuple(_UNPACKERS))


def is_by_line(start: bytes) -> bool:
    """Whether a file that starts so can be read a few lines at a time."""
    if not start or start.startswith((PARQUET, ARROW, *WORKBOOKS)):
        return False
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    if text.startswith(b"{"):  # JSON lines, unless it is one document
        first, end, _ = text.partition(b"\n")
        return not (re.match(rb'{\s*"\w+"\s*:\s*\[\s*{', text) or (end and b"}" not in first))
    return not is_json(text)


def _record_sheet(records: list[Any], lines: list[int], name: str, unit: str) -> Sheet:
    for record, line in zip(records, lines, strict=True):
        if not isinstance(record, dict):
            raise BadLine(f'{name}, {unit} {line} is not an object. Write it as {{"a": 1}}.')
    frame = RecordSource(records).frame
    return Sheet(frame, np.array(lines, np.intp), unit=unit, from_text=False, records=True)


def read_json_lines(data: bytes, name: str, first_line: int = 1) -> Sheet:
    if len(data) > 2**16:
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_ndjson(data, infer_schema_length=None)
            if frame.height == data.count(b"\n") + (not data.endswith(b"\n")):
                lines = np.arange(first_line, first_line + frame.height)
                return Sheet(frame, lines, from_text=False, records=True)
    records, numbers = [], []
    for number, line in enumerate(data.split(b"\n"), first_line):
        if line.strip():
            try:
                records.append(json.loads(line))
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "it cannot be parsed")
                raise BadLine(
                    f"{name}, line {number} is not valid JSON ({cause}). Correct or remove it."
                ) from error
            numbers.append(number)
    return _record_sheet(records, numbers, name, "line")


def _read_json(data: bytes, name: str) -> Sheet:
    """An array of objects, bare or as the one list in an object; or one object on each line."""
    try:
        document = json.loads(data) if b"}\n{" not in data[: 2**16] else None
    except (ValueError, RecursionError) as error:
        if data.lstrip().startswith(b"["):
            raise LikelyError(f"{name} is not valid JSON: {error}. Correct it.") from error
        document = None
    if document is None:
        return read_json_lines(data, name)
    if isinstance(document, dict):
        lists = [v for v in document.values() if isinstance(v, list) and v and type(v[0]) is dict]
        document = lists[0] if len(lists) == 1 else [document]
    return _record_sheet(document, list(range(1, len(document) + 1)), name, "record")


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise LikelyError(f"{name} is damaged or cut short. Copy or export it again.") from error


def read_bytes(data: bytes, name: str, reading: Reading) -> Sheet:
    if data.startswith((PARQUET, ARROW)):
        with reporting_damage(name):
            frame = (pl.read_parquet if data.startswith(PARQUET) else pl.read_ipc)(data)
        frame = frame.drop("__index_level_0__", strict=False)
        return Sheet(frame, np.arange(1, frame.height + 1), unit="row", from_text=False)
    if data.startswith(WORKBOOKS):
        return read_workbook(data, name, reading)
    data, notes = plain_text(data, name, reading.encoding)
    sheet = (
        _read_json(data, name) if is_json(data) else DelimitedReader(data, name, reading).read(data)
    )
    sheet.notes[:0] = notes
    return sheet


def _read_file(path: str, reading: Reading) -> Sheet:
    with opened(path) as (content, raw):
        if content is raw and raw.seekable() and path != "-":
            raw.raw.seek(0)  # past the buffer, which would copy the whole file once more
            data = raw.raw.readall()
        else:
            data = content.read()
    return read_bytes(data, name_of(path), reading)


def read_files(source: str, reading: Reading) -> Sheet:
    """A file, or all the files of a folder or a glob as one table."""
    paths = paths_in(source)
    sheets = [_read_file(path, reading) for path in paths]
    whole = sheets[0]
    if paths == [source]:
        return whole
    for path, sheet in zip(paths, sheets, strict=True):
        odd = set(sheet.frame.columns) ^ set(whole.frame.columns)
        if odd and not sheet.records:
            raise LikelyError(
                f"{paths[0]} and {path} do not both have {listed(sorted(odd))}. "
                "Give files with the same columns."
            )
    whole.frame = pl.concat([sheet.frame for sheet in sheets], how="diagonal_relaxed")
    whole.lines = np.concatenate([s.lines + FILE_STEP * index for index, s in enumerate(sheets)])
    whole.notes, whole.files = [note for sheet in sheets for note in sheet.notes], paths
    return whole
