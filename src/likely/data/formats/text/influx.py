"""InfluxDB's annotated CSV: tables one after another, each under a header of its own."""

import re

import numpy as np
import polars as pl

from likely.data.formats.sheet import Sheet, stacked
from likely.data.formats.text.csv import DelimitedReader, Dtypes
from likely.data.formats.text.quotes import Piece, mended
from likely.data.frames.sources import Rows
from likely.data.options import Reading
from likely.errors import LikelyError, listed

_ANNOTATIONS = rb"(?:#(?:group|datatype|default),[^\n]*\n)*"
_START = re.compile(rb"\s*" + _ANNOTATIONS + rb",result,table,")
# After the line feed of the row above: empty lines, annotations, and a header.
_HEAD = re.compile(
    rb"\n[\r\n]*" + _ANNOTATIONS + rb"(?:(,(?:result,table|error,reference)\b.*)|\Z)"
)
_OF_THE_QUERY = ("result", "table", "_start", "_stop")  # they differ with each export


def is_influx(start: bytes) -> bool:
    return _START.match(start) is not None


class InfluxReader:
    """Reads in pieces, as `DelimitedReader` does."""

    header_lines = None

    def __init__(self, name: str, reading: Reading, dtypes: Dtypes | None) -> None:
        self.name, self._dtypes = name, dtypes
        self._reading = Reading(separator=",", header=True, as_written=reading.as_written)
        self._header = b""

    def piece(self, data: bytes, more: bool = False) -> Piece:
        return mended(data, ",", more)

    def ends_in_a_row(self, open_record: bytes) -> bool:
        return False

    def parse(self, piece: Piece, first_line: int = 1, ends: Rows | None = None) -> Sheet:
        data, sheets = b"\n" + piece.text, list[Sheet]()
        start, line = 0, first_line - 1  # of the line feed before the rows, and the line it ends
        for head in _HEAD.finditer(data):
            if self._header:
                sheets.append(self._table(data[start : head.start()], line))
            line, start = line + data.count(b"\n", start, head.end()), head.end()
            self._header = head[1] or self._header
        if start < len(data):
            sheets.append(self._table(data[start:], line))
        return stacked(sheets or [self._table(b"", line)], self.name)

    def _table(self, rows: bytes, header_line: int) -> Sheet:
        if self._header.startswith(b",error"):
            said = rows.strip().partition(b"\n")[0].strip(b",\r").decode()
            raise LikelyError(f"{self.name} ends in an error of InfluxDB: {said}. Export it again.")
        text = self._header + rows
        reader = DelimitedReader(
            self._header, self.name, self._reading, 0, self._dtypes, header_line
        )
        sheet = reader.parse(reader.piece(text), header_line, np.empty(0, np.intp))
        if dropped := [column for column in _OF_THE_QUERY if column in sheet.frame.columns]:
            sheet.frame = sheet.frame.drop(pl.selectors.by_name(dropped))
            sheet.notes.append(f"Skipped the columns {listed(dropped)} of InfluxDB's query.")
        return sheet
