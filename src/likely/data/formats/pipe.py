"""The records of a pipe, as soon as each is whole."""

import io
import os
import queue
import re
import threading
from collections.abc import Iterator

from likely.data.formats.content import is_plain_text
from likely.data.formats.text.csv import Dtypes
from likely.data.formats.text.encoding import count_byte, plain_text, without_preamble
from likely.data.formats.text.json import has_object_lines, is_json
from likely.data.formats.text.lines import Lines, end_of_lines, line_reader
from likely.data.options import MAX_LINE_BYTES, Reading
from likely.errors import LikelyError, warn

_QUOTE_PATIENCE = 0.2  # seconds to wait for the rest of a quoted cell, where a row seems whole
_BLOCK_BYTES = 2**16  # what a pipe holds
_BLOCKS_AHEAD = 32  # past these, the sender has to wait
# An object of columns, or one around its rows. Any other list is taken for a cell of a row, since
# a stream that is taken for a document is never answered.
_A_WHOLE_TABLE = re.compile(rb'^{\s*"[^"]*"\s*:\s*(\[|{\s*"0")|"(rows|records|data)"\s*:\s*\[\s*{')


def comes_by_line(pipe: io.BufferedReader) -> bool:
    """Whether its first bytes are those of delimited text or of JSON lines."""
    start = pipe.peek(1)
    text = without_preamble(start.removeprefix(b"\xef\xbb\xbf")).lstrip()
    if not start or not is_plain_text(start):
        return False
    if not text.startswith(b"{"):
        return not is_json(text)
    first, end, _ = text.partition(b"\n")
    is_a_row = end and first.rstrip().endswith(b"}") and not _A_WHOLE_TABLE.search(first)
    return bool(is_a_row) or has_object_lines(text) or b"\n{" in text


class _Blocks:
    """A thread does the reading, since Windows cannot wait on a pipe for a limited time."""

    def __init__(self, pipe: io.BufferedReader) -> None:
        self._waiting = queue.Queue[bytes | OSError](_BLOCKS_AHEAD)
        self._waiting.put(pipe.read1())  # all that is buffered: the thread goes past the buffer
        threading.Thread(target=self._read, args=[pipe.fileno()], daemon=True).start()

    def _read(self, descriptor: int) -> None:
        try:
            while block := os.read(descriptor, _BLOCK_BYTES):
                self._waiting.put(block)
            self._waiting.put(b"")
        except OSError as error:
            self._waiting.put(error)

    def take(self, patience: float | None) -> tuple[bytes, bool]:
        """All that is waiting, or comes first within that time; and whether the input ended."""
        blocks: list[bytes] = []
        while len(blocks) < _BLOCKS_AHEAD and (not blocks or blocks[-1]):
            try:
                # In short waits, since on Windows a long one cannot be interrupted.
                block = self._waiting.get(not blocks, patience or 1)
            except queue.Empty:
                if blocks or patience:
                    break
                continue
            if isinstance(block, OSError):
                raise LikelyError(
                    f"Cannot read the pipe: {block.strerror}. Send it again."
                ) from block
            blocks.append(block)
        return b"".join(blocks), bool(blocks) and not blocks[-1]


class _Text:
    """Whole lines of UTF-8, without those that are too long."""

    def __init__(self, pipe: io.BufferedReader, name: str, encoding: str | None) -> None:
        self._name = name
        self._too_long = f"Skipped a line of more than {MAX_LINE_BYTES // 2**20} MB in {name}."
        self._blocks, self._encoding = _Blocks(pipe), encoding
        self._rest, self._skipping, self._started = b"", False, False
        self.ended = False

    def take(self, patience: float | None) -> bytes | None:
        """None if nothing came in that time."""
        data, self.ended = self._blocks.take(patience)
        if not data and not self.ended:
            return None
        if self._skipping:
            end = data.find(b"\n")
            data, self._skipping = (b"", True) if end < 0 else (data[end:], False)
        data = self._rest + data
        end = len(data) if self.ended else end_of_lines(data)
        data, self._rest = data[:end], data[end:]
        if len(self._rest) > MAX_LINE_BYTES:
            warn(self._too_long)
            self._rest, self._skipping = b"", True
        lines = data.split(b"\n") if len(data) > MAX_LINE_BYTES else []
        if any(len(line) > MAX_LINE_BYTES for line in lines):
            warn(self._too_long)
            data = b"\n".join(line if len(line) <= MAX_LINE_BYTES else b"" for line in lines)
        return self._decoded(data)

    def _decoded(self, data: bytes) -> bytes:
        try:
            data, notes = plain_text(data, self._name, self._encoding)
        except LikelyError:
            if not self._started:
                raise
            data, notes = data.decode(errors="replace").encode(), []  # its cells will tell
        self._started |= bool(data.strip())
        for note in notes:
            warn(note)
        return data


def arrivals(
    pipe: io.BufferedReader, name: str, reading: Reading, width: int, dtypes: Dtypes | None = None
) -> Iterator[Lines]:
    """See `DelimitedReader` for `width` and `dtypes`."""
    lines, reader = _Text(pipe, name, reading.encoding), None
    line, open_record, patience = 1, b"", None
    while not lines.ended:
        data = lines.take(patience)
        if reader is None and not (data and data.strip()):
            line += count_byte(data or b"", "\n")
            continue
        reader = reader or line_reader(
            data or b"", name, reading, dtypes, width=width, first_line=line
        )
        piece = reader.piece(open_record + (data or b""), data is not None and not lines.ended)
        if piece.text:
            yield Lines(reader, piece, line, lines.ended)
        line, open_record = line + count_byte(piece.text, "\n"), piece.rest
        # A sender may pause anywhere. Only a quote in what seems a whole row may be a stray one.
        patience = _QUOTE_PATIENCE if open_record and reader.ends_in_a_row(open_record) else None
