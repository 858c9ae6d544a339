"""CSV and its relatives. Polars reads the cells; the `csv` module takes over where it balks."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from likely.data.formats.encoding import count_byte
from likely.data.formats.header import Row, find_layout, is_value
from likely.data.formats.sheet import Sheet
from likely.data.formats.tidying import spare_columns, tidy
from likely.data.frames.sources import Rows
from likely.data.options import MAX_LINE_BYTES, BadLine, Reading, reading_option
from likely.errors import counted

_SEPARATORS = ("\t", ";", "::", ",", "|", "#")
_ONE_BYTE = "\x1f"  # stands for a longer separator, or for none
_SAMPLE_LINES, _SAMPLE_BYTES = 200, 2**18

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


def _records(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record with the index of its first line. A stray quote is text like any other."""
    start = 0
    while start < len(lines):
        rest = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        origin = start
        try:
            for record in reader:
                yield start, record
                start = origin + reader.line_num
        except csv.Error:
            line = lines[start].rstrip("\r\n")
            closed = re.sub(rf'"[ ]+(?={re.escape(separator)}|$)', '"', line)
            try:
                cells = next(csv.reader([closed], reader.dialect))
            except csv.Error:
                cells = line.split(separator)
            yield start, cells
            start += 1


def _lines(data: bytes) -> list[str]:
    return io.StringIO(data.decode(errors="replace"), newline="\n").readlines()


def _find_separator(lines: list[str]) -> str:
    """The one that gives the most lines the same number of cells."""
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines

    def agreement(separator: str) -> float:
        if not any(separator in line for line in lines):
            return 0
        marked = [line.strip(" \r\n").replace(separator, _ONE_BYTE) for line in lines]
        if separator == " ":
            marked = [re.sub(f"{_ONE_BYTE}+", _ONE_BYTE, line) for line in marked]
        rows = [row for _, row in _records(marked, _ONE_BYTE)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if widths.total() * 2 < len(rows):
            return 0
        if len(rows[0]) == 1 and all(len(row) <= 2 and is_value("".join(row)) for row in rows[1:]):
            return 0 if separator in ", " else 1  # one column of decimal commas, or of times
        if separator == " " and max(widths.values()) < 0.9 * len(rows):
            return 0
        return max(widths.values()) / len(rows)

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else " " if agreement(" ") else _ONE_BYTE


class DelimitedReader:
    """Learns the separator and the header from the start of a text, then reads it in pieces."""

    def __init__(self, start: bytes, name: str, reading: Reading, width: int = 0) -> None:
        """`width`: of rows without a header, if known. A blank last cell is then a column's."""
        self.name = name
        cut = start.find(b"\n", _SAMPLE_BYTES)
        lines = _lines(start if cut < 0 else start[: cut + 1])[:_SAMPLE_LINES]
        declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
        if declared:
            lines[0] = "\n"
        given = (reading.separator or "").replace("\\t", "\t")
        self._written = given or (declared[1] if declared else _find_separator(lines))
        self._separator = self._written if len(self._written.encode()) == 1 else _ONE_BYTE
        lines = _lines(self._normal("".join(lines).encode()))
        records = list(_records(lines, self._separator))
        self._layout = find_layout([row for _, row in records], reading.header, name)
        starts = [index for index, _ in records] + [len(lines)]
        self._header_lines = starts[self._layout.first_row]
        self.width = len(self._layout.names)
        whole = self._layout.header is None and self.width == width
        self._spare: list[str] | None = [] if whole else None
        self._padded = self._separator != " " and any(f'{self._separator} "' in x for x in lines)

    def _normal(self, data: bytes) -> bytes:
        if self._written == " " and any(gap in data for gap in (b"  ", b"\n ", b" \n", b" \r")):
            return re.sub(rb'(?m)("[^"\n]*")|^ +| +(?=\r?$)|( ) +', rb"\1\2", data)
        if self._written == self._separator:
            return data
        return data.replace(self._written.encode(), self._separator.encode())

    def read(self, data: bytes, first_line: int = 1, last: bool = True) -> Sheet:
        """A piece of whole records that starts at `first_line`. `last`: the file ends with it."""
        data, offset = self._normal(data), 0
        skip = max(0, self._header_lines - first_line + 1)
        for _ in range(skip):
            offset = data.find(b"\n", offset) + 1 or len(data)
        first, short = first_line + skip, list[int]()
        found = None if self._padded else self._read_regular(data, offset, skip)
        frame, lines = found or self._read_irregular(_lines(data[offset:]), first, short)
        if b'="' in data:  # ="007" is how an export keeps a spreadsheet from dropping the zeros
            frame = frame.select(pl.all().str.replace(r'^="([^"]+)"$', "${1}"))
        sheet = tidy(frame, lines + first, self._layout, self.name, last)
        sheet.point_is_usual = self._separator != ";"
        if short and len(kept := np.intersect1d(short, sheet.lines)):
            sheet.notes.append(
                f"{self.name} has {counted(len(kept), 'row')} with fewer cells than the header "
                f"(first: line {kept[0]}). The last cells are read as blank."
            )
        self._drop_spare_columns(sheet)
        return sheet

    def _drop_spare_columns(self, sheet: Sheet) -> None:
        names, spare, notes = self._layout.names, self._spare, list[str]()
        if spare is None:
            spare, notes = spare_columns(sheet.frame, self._layout, self.name)
            notes = self._layout.notes + notes
        for column in {*spare, *names[len(names) - self._layout.padding :]} - {names[0]}:
            if (cells := sheet.frame[column]).count():
                raise self._too_long(sheet.lines[cells.is_not_null().arg_true()[0]])
        self._spare = spare
        sheet.frame, sheet.notes = sheet.frame.drop(spare), notes + sheet.notes

    def _read_regular(
        self, data: bytes, offset: int, skip: int
    ) -> tuple[pl.DataFrame, Rows] | None:
        """None unless every row has all its cells, and every line is accounted for."""
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=self._separator,
                skip_lines=skip,
                infer_schema=False,
            )
        except pl.exceptions.PolarsError:
            return None
        if frame.width != len(self._layout.names):
            return None
        frame.columns = self._layout.names
        lines, quoted = np.arange(frame.height), data.find(b'"', offset) >= 0

        def count(text: str) -> pl.Series:
            matches = pl.all().str.count_matches(text, literal=True)
            return frame.select(pl.sum_horizontal(matches)).to_series()

        if quoted:
            frame = frame.select(pl.when(pl.all() != "").then(pl.all()).name.keep())
            total = count_byte(data, "\n", offset) + (not data.endswith(b"\n"))
            if total != frame.height:
                breaks = count("\n").to_numpy().astype(np.intp)
                if total != frame.height + breaks.sum():
                    return None
                lines += np.cumsum(breaks) - breaks
        if frame[:, -1].null_count():
            rows = frame.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
            inside = count(self._separator).sum() if quoted else 0
            if count_byte(data, self._separator, offset) - inside < rows * (frame.width - 1):
                return None
        return frame, lines

    def _read_irregular(
        self, text: list[str], first: int, short: list[int]
    ) -> tuple[pl.DataFrame, Rows]:
        names = self._layout.names
        width, lines, pieces = len(names), [], []
        schema = dict.fromkeys(names, pl.String)
        records = _records(text, self._separator)
        while piece := list(islice(records, 50_000)):
            rows: list[Row] = []
            for index, row in piece:
                if len(row) != width:
                    if row and row[0].startswith("#"):
                        row = [self._separator.join(row)]
                    elif "".join(row[width:]).strip():
                        raise self._too_long(first + index)
                    elif len(row) < width:
                        short.append(first + index)
                    row = (row + [""] * width)[:width]
                rows.append(row)
                lines.append(index)
            pieces.append(pl.DataFrame(rows, schema, orient="row"))
        frame = pl.concat(pieces) if pieces else pl.DataFrame(schema=schema)
        frame = frame.select(pl.when(pl.all() != "").then(pl.all()).name.keep())
        return frame, np.array(lines, np.intp)

    def _too_long(self, line: int) -> BadLine:
        shown = {"\t": "a tab", " ": "a space"}.get(self._written, repr(self._written))
        return BadLine(
            f"{self.name}, line {line} has more cells than the table has columns. Put quotes "
            f"around a cell that holds {shown}, or name the separator, as in "
            f"{reading_option('separator', ';')}."
        )
