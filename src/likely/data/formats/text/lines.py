"""A text with a record on each line, cut into pieces that are parsed one by one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise

import numpy as np

from likely.data.formats.sheet import Sheet
from likely.data.formats.text.csv import DelimitedReader, Dtypes
from likely.data.formats.text.encoding import count_byte, line_too_long, plain_text
from likely.data.formats.text.influx import InfluxReader, is_influx
from likely.data.formats.text.json import JsonLinesReader, is_json
from likely.data.formats.text.quotes import Piece
from likely.data.options import MAX_LINE_BYTES, Reading

LineReader = DelimitedReader | JsonLinesReader | InfluxReader

_NO_END = np.empty(0, np.intp)


def line_reader(
    start: bytes,
    name: str,
    reading: Reading,
    dtypes: Dtypes | None = None,
    *,
    width: int = 0,
    first_line: int = 1,
) -> LineReader:
    """For the text whose first lines these are. See `DelimitedReader` for the rest."""
    if is_json(start):
        return JsonLinesReader(name)
    if is_influx(start) and reading.separator in (None, ",") and reading.header is not False:
        return InfluxReader(name, reading, dtypes)
    return DelimitedReader(start, name, reading, width, dtypes, first_line)


@dataclass
class Lines:
    """A piece in its place in the text."""

    reader: LineReader
    piece: Piece
    first_line: int
    last: bool
    notes: list[str] = field(default_factory=list)

    def sheet(self) -> Sheet:
        return self.part_of_a_sheet().noted(self.reader.name)

    def part_of_a_sheet(self) -> Sheet:
        """Its odd lines are not noted yet, so that those of all parts are counted together."""
        sheet = self.reader.parse(self.piece, self.first_line, None if self.last else _NO_END)
        sheet.notes[:0] = self.notes
        return sheet

    def halves(self) -> list["Lines"]:
        """To close in on a bad record. A single one has none."""
        lines = self.piece.text.removesuffix(b"\n").split(b"\n")
        starts = sorted(set(range(1, len(lines))) - set(self.piece.inner_lines))
        if not starts:
            return []
        middle = starts[len(starts) // 2]
        upper = b"\n".join([*lines[:middle], b""])
        lower = self.piece.text[len(upper) :]
        return [
            Lines(self.reader, self.reader.piece(upper), self.first_line, False),
            Lines(self.reader, self.reader.piece(lower), self.first_line + middle, self.last),
        ]


def end_of_lines(data: bytes) -> int:
    """Where the last whole line ends. A last carriage return may yet get its line feed."""
    return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1


def pieces_of(
    blocks: Iterator[bytes], name: str, reading: Reading, dtypes: Dtypes | None
) -> Iterator[Lines]:
    """Of at least one block, cut anywhere."""
    reader: LineReader | None = None
    part_of_a_line = open_record = b""
    line, said, notes = 1, list[str](), list[str]()
    for block, following in pairwise(chain(blocks, [b""])):
        data, more = part_of_a_line + block, bool(following)
        end = end_of_lines(data) if more else len(data)
        data, part_of_a_line = data[:end], data[end:]
        if len(part_of_a_line) > MAX_LINE_BYTES:
            raise line_too_long(name)
        data, found = plain_text(data, name, None)
        notes += [note for note in found if note not in said + notes]
        if reader is None and more and (not data or data.isspace()):
            line += data.count(b"\n")
            continue
        reader = reader or line_reader(data, name, reading, dtypes, first_line=line)
        piece = reader.piece(open_record + data, more)
        if piece.text or not more:
            yield Lines(reader, piece, line, not more, notes)
            said, notes = said + notes, []
        open_record = piece.rest
        line += count_byte(piece.text, "\n") if more else 0
