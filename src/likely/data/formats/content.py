"""From one file to its cells, by the format that its first bytes show."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from likely.data.formats.parquet import ARROW, ARROW_STREAM, PARQUET, columnar_sheets
from likely.data.formats.sheet import Sheet
from likely.data.formats.text.csv import Dtypes
from likely.data.formats.text.encoding import (
    decoding,
    plain_text,
    wide_encoding,
)
from likely.data.formats.text.json import (
    has_object_lines,
    is_json,
    read_document,
    without_long_texts,
)
from likely.data.formats.text.lines import pieces_of
from likely.data.formats.workbook.cells import WORKBOOKS, read_workbook
from likely.data.options import MAX_LINE_BYTES, MAX_UNPACKED_BYTES, Reading, too_much_unpacked
from likely.errors import LikelyError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Item = TypeVar("Item")

PIECE_BYTES = 2**22  # the allocator reuses blocks of this size; larger ones are read 8x slower
_WIDE_LINE_BYTES, _WIDE_PIECE_BYTES = 2**11, 2**24  # each piece has a cost for each column
_COLUMNAR = (PARQUET, ARROW, ARROW_STREAM)
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open}
_UNPACKERS |= {b"BZh%d1AY" % level: bz2.open for level in range(1, 10)}
_UNPACKERS[b"\x28\xb5\x2f\xfd"] = zstd.open
_UNPACKING = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)
_MAGIC_BYTES = 8
_GLANCE_BYTES = 2**12  # past remarks above it, a text shows whether it is JSON


def _only_member(archive: zipfile.ZipFile, path: str) -> IO[bytes]:
    members = [m for m in archive.infolist() if not (m.is_dir() or "__MACOSX" in m.filename)]
    if len(members) != 1:
        raise LikelyError(f"{path} holds {len(members)} files. Unpack the one you mean.")
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # a password, or a method of packing that Python lacks
        raise LikelyError(f"{path} is locked, or packed in a rare way. Unpack it.") from error


@contextmanager
def opened(path: str) -> Iterator[tuple[io.BufferedReader, IO[bytes]]]:
    """The file's content, unpacked if need be; and the file itself, for its position."""
    shown = "standard input" if path == "-" else path
    try:
        with ExitStack() as stack:
            raw: Any = sys.stdin.buffer
            if path != "-":
                raw = stack.enter_context(Path(path).expanduser().open("rb"))
            content = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
            start = content.peek(_MAGIC_BYTES)
            for magic, unpack in _UNPACKERS.items():
                if start.startswith(magic):
                    content = stack.enter_context(unpack(content))
            if path.lower().endswith(".zip"):
                archive = stack.enter_context(zipfile.ZipFile(content))
                content = stack.enter_context(_only_member(archive, path))
            yield cast(io.BufferedReader, content), raw
    except (*_UNPACKING, gzip.BadGzipFile) as error:
        raise LikelyError(f"{shown} is damaged or cut short. Copy it again.") from error
    except OSError as error:
        reason = error.strerror or error
        raise LikelyError(f"Cannot read {shown}: {reason}. Check the path.") from error


def is_plain_text(start: bytes) -> bool:
    """Whether the ends of its lines can be found in a file that starts so, as it is."""
    return not (start.startswith((*_COLUMNAR, *WORKBOOKS, *_UNPACKERS)) or wide_encoding(start))


def _piece_size(content: io.BufferedReader, batch: int | None) -> int:
    is_wide = b"\n" not in content.peek(_WIDE_LINE_BYTES)[:_WIDE_LINE_BYTES]
    best = _WIDE_PIECE_BYTES if is_wide else PIECE_BYTES
    return min(batch or best, best)


def _blocks(content: io.BufferedReader, size: int) -> Iterator[bytes]:
    """Each goes on to the end of its last line, unless that is too far."""
    while block := content.read(size):
        yield block if len(block) < size else block + content.readline(MAX_LINE_BYTES)


def _blocks_of_a_file(file: io.BufferedReader, size: int) -> Iterator[bytes]:
    """The same without a copy of each, by looking for the line's end first."""
    while True:
        start = file.tell()
        file.seek(start + size)
        more = len(file.readline(MAX_LINE_BYTES))
        file.seek(start)
        if not (block := file.read(size + more)):
            return
        yield block


def _transcoded(blocks: Iterator[bytes], name: str, encoding: str) -> Iterator[bytes]:
    with decoding(name, encoding):
        yield from (text.encode() for text in codecs.iterdecode(blocks, encoding))


def _whole(blocks: Iterable[bytes], name: str, limited: bool) -> bytes:
    """`limited`: for what is packed or piped, since its size cannot be seen beforehand."""
    held = io.BytesIO()
    for block in blocks:
        if held.write(block) and limited and held.tell() > MAX_UNPACKED_BYTES:
            raise too_much_unpacked(name)
    return held.getvalue()


def _text_sheets(
    content: io.BufferedReader,
    name: str,
    reading: Reading,
    size: int,
    dtypes: Dtypes | None,
    limited: bool,
    on_disk: bool,
) -> Iterator[Sheet]:
    blocks = _blocks(content, size) if limited else _blocks_of_a_file(content, size)
    if encoding := reading.encoding or wide_encoding(content.peek(_MAGIC_BYTES)):
        blocks = _transcoded(blocks, name, encoding)
    ahead = [next(blocks, b"")]
    start = plain_text(ahead[0][:_GLANCE_BYTES].decode(errors="ignore").encode(), name, None)[0]
    is_document, is_large = False, len(ahead[0]) >= PIECE_BYTES
    if is_json(start):
        ahead.append(next(blocks, b""))
        is_document = start.lstrip().startswith(b"[") or not has_object_lines(b"".join(ahead))
    blocks = chain(filter(None, ahead), blocks) if ahead[0] else iter([b""])
    if is_document:
        whole = _whole(without_long_texts(blocks, name), name, limited)
        data, notes = plain_text(whole, name, None)
        sheet = read_document(data, name)
        sheet.notes[:0] = notes
        yield sheet
        return
    pieces = pieces_of(blocks, name, reading, dtypes)
    for piece in one_ahead(pieces) if on_disk and is_large else pieces:
        yield piece.part_of_a_sheet()


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The next item is made on another thread while this one is used. Not for a pipe's items."""
    with ThreadPoolExecutor(1) as pool:
        item = next(items, None)
        while item is not None:
            coming = pool.submit(next, items, None)
            yield item
            item = coming.result()


def sheets_in(
    path: str, name: str, reading: Reading, size: int | None, dtypes: Dtypes | None = None
) -> Generator[tuple[Sheet, int]]:
    """At least one sheet, each from about `size` bytes; with how far on disk it reaches."""
    with opened(path) as (content, raw):
        file, start = Path(path).expanduser(), content.peek(_MAGIC_BYTES)[:_MAGIC_BYTES]
        on_disk = path != "-" and file.is_file()
        limited = not on_disk or content is not raw
        sheets: Iterable[Sheet]
        if start.startswith(_COLUMNAR):
            source = _whole(_blocks(content, PIECE_BYTES), name, True) if limited else None
            sheets = columnar_sheets(source or file.resolve(), start, name, size)
        elif start.startswith(WORKBOOKS):
            data = _whole(_blocks(content, PIECE_BYTES), name, limited)
            sheets = [read_workbook(data, name, reading)]
        else:
            sheets = _text_sheets(
                content,
                name,
                reading,
                _piece_size(content, size),
                dtypes,
                limited,
                on_disk,
            )
        for sheet in sheets:
            yield sheet, raw.tell() if on_disk else 0
