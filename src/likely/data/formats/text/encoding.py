"""From bytes to lines of UTF-8."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from likely.data.options import MAX_LINE_BYTES, reading_option
from likely.errors import LikelyError

# A code fence, or remarks above JSON.
_PREAMBLE = re.compile(rb"```\w*(?=\r?\n)|(?://[^\n]*\n)+(?=\s*[\[{])")
_GLANCE_BYTES = 2**12  # enough to tell text from a picture, and one kind of line end from another
_CACHED_BYTES = 2**18  # what is compared stays in the processor's cache until it is counted
_ELSE_WINDOWS = "likely.windows-1252"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error(_ELSE_WINDOWS, _as_windows_1252)


def wide_encoding(start: bytes) -> str | None:
    """UTF-16 or UTF-32, by its mark or its zero bytes. A log may also start with padding."""
    found = json.detect_encoding(start)
    return None if found.startswith("utf-8") or start.startswith(b"\0" * 4) else found


def without_preamble(data: bytes) -> bytes:
    """Its lines stay, empty, so that the others keep their numbers."""
    if not (found := _PREAMBLE.match(data)):
        return data
    rest = data[found.end() :]
    return b"\n" * found[0].count(b"\n") + rest.rstrip().removesuffix(b"```").rstrip() + b"\n"


def _not_a_table(name: str) -> LikelyError:
    return LikelyError(
        f"{name} is not a table in a format that likely reads: CSV or other delimited text, "
        "JSON, Parquet, Arrow or a workbook. If it is text, name its encoding, as in "
        f"{reading_option('encoding', 'shift_jis')}."
    )


@contextmanager
def decoding(name: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, LookupError) as error:
        raise LikelyError(
            f"{name} cannot be read as {encoding}: {error}. Name its encoding, as in "
            f"{reading_option('encoding', 'cp1252')}."
        ) from error


def _as_utf8(data: bytes, name: str) -> tuple[bytes, list[str]]:
    """Byte by byte, so that one from Windows does not spoil the UTF-8 around it."""
    try:
        text = data if data.isascii() else data.decode(errors=_ELSE_WINDOWS).encode()
    except UnicodeError as error:
        raise _not_a_table(name) from error
    if len(text) == len(data):
        return data, []
    if b"\0" in data[:_GLANCE_BYTES]:
        raise _not_a_table(name)
    return text, [
        f"{name} is not UTF-8 throughout, and the rest was read as cp1252. If letters look "
        f"wrong, name its encoding, as in {reading_option('encoding', 'cp1250')}."
    ]


def plain_text(data: bytes, name: str, given: str | None) -> tuple[bytes, list[str]]:
    """UTF-8 without a byte-order mark and with line feeds; and notes on what that took."""
    if encoding := given or wide_encoding(data):
        with decoding(name, encoding):
            data = data.decode(encoding).encode()
    data, notes = _as_utf8(data, name)
    data = without_preamble(data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a"))
    if b"\0" in data:  # padding, as fixed-width exports and interrupted logs leave it
        data = data.replace(b"\0", b"")
        notes.append(f"Skipped the zero bytes in {name}.")
    start = data[: 16 * _GLANCE_BYTES]
    if b"\r" in start:
        if b"\r\r\n" in start:
            data = data.replace(b"\r\r\n", b"\n")
        elif start.count(b"\r") > 2 * start.count(b"\n"):
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data, notes


def line_too_long(name: str) -> LikelyError:
    return LikelyError(
        f"{name} has a line of more than {MAX_LINE_BYTES // 2**20} MB, which is the limit. "
        "Check that it is a table with one row on each line."
    )


def check_line_lengths(data: bytes, name: str) -> None:
    position = 0
    while len(data) - position > MAX_LINE_BYTES:
        if (end := data.rfind(b"\n", position, position + MAX_LINE_BYTES + 1)) < 0:
            raise line_too_long(name)
        position = end + 1


def count_byte(data: bytes, byte: str, start: int = 0) -> int:
    """Several times as fast as `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)[start:]
    runs = (codes[first : first + _CACHED_BYTES] for first in range(0, len(codes), _CACHED_BYTES))
    return sum(int(np.count_nonzero(run == ord(byte))) for run in runs)
