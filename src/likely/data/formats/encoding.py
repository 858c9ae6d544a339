"""From bytes to lines of UTF-8."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from likely.data.options import MAX_LINE_BYTES, reading_option
from likely.errors import LikelyError

# A code fence, or remarks above JSON.
_PREAMBLE = re.compile(rb"```\w*(?=\r?\n)|(?://[^\n]*\n)+(?=\s*[\[{])")


def is_wide(start: bytes) -> bool:
    """Whether a text has the zero bytes of UTF-16, and not a stray few."""
    start = start[:4096]
    return start.startswith((b"\xff\xfe", b"\xfe\xff")) or start.count(b"\0") * 5 > len(start)


def without_preamble(data: bytes) -> bytes:
    """Its lines stay, empty, so that the others keep their numbers."""
    if not (found := _PREAMBLE.match(data)):
        return data
    rest = data[found.end() :]
    return b"\n" * found[0].count(b"\n") + rest.rstrip().removesuffix(b"```").rstrip() + b"\n"


def find_encoding(data: bytes, name: str, given: str | None) -> tuple[str, list[str]]:
    """The encoding of a text, and a note if it had to be guessed."""
    if given:
        return given, []
    with suppress(UnicodeDecodeError):
        if not is_wide(data) and (data.isascii() or data.decode()):
            return "utf_8", []
    from charset_normalizer import from_bytes

    choices = ["utf_16", "utf_16_le", "utf_16_be"] if is_wide(data) else ["utf_8", "cp1252"]
    match = from_bytes(data, cp_isolation=choices, threshold=1).best()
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
    data = without_preamble(data.removeprefix(b"\xef\xbb\xbf").removesuffix(b"\x1a"))
    if b"\0" in data:  # padding, as fixed-width exports and interrupted logs leave it
        data = data.replace(b"\0", b"")
    start = data[: 2**16]
    if b"\r\r\n" in start:
        data = data.replace(b"\r\r\n", b"\n")
    elif start.count(b"\r") > 2 * start.count(b"\n"):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data[:256].lstrip().startswith((b"[", b"{")):  # a JSON document is one long line
        check_line_lengths(data, name)
    return data, notes


def check_line_lengths(data: bytes, name: str) -> None:
    position = 0
    while len(data) - position > MAX_LINE_BYTES:
        if (end := data.rfind(b"\n", position, position + MAX_LINE_BYTES + 1)) < 0:
            raise LikelyError(
                f"{name} has a line of more than {MAX_LINE_BYTES // 2**20} MB, which is the "
                "limit. Check that it is a table with one row on each line."
            )
        position = end + 1


def count_byte(data: bytes, byte: str, start: int = 0) -> int:
    """Several times as fast as `bytes.count`."""
    codes, step = np.frombuffer(data, np.uint8)[start:], 2**18
    runs = (codes[first : first + step] for first in range(0, len(codes), step))
    return sum(int(np.count_nonzero(run == ord(byte))) for run in runs)
