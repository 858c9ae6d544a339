"""CSV and its relatives: the first lines show the layout, and Polars reads the cells."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, islice

import numpy as np
import polars as pl

from likely.data.formats.header import BLANKS, SAMPLE_ROWS, Row, find_layout, is_value
from likely.data.formats.sheet import SHORT_ROW, Sheet
from likely.data.formats.text.encoding import check_line_lengths, count_byte
from likely.data.formats.text.quotes import Piece, cell_counts, mended, records
from likely.data.formats.tidying import UnnamedColumns, tidy
from likely.data.frames.sources import Rows
from likely.data.options import BadLine, Reading, check_blank_cells, reading_option

Dtypes = Callable[[Sequence[str]], Mapping[str, pl.DataType | type[pl.DataType]]]

_SEPARATORS = ("\t", ";", "::", ",", "|", "#")
_ONE_BYTE = "\x1f"  # stands for a longer separator, or for none
SAMPLE_BYTES = 2**17  # a few rows, even of thousands of columns
_SPACED_ALIKE = 0.9  # prose has spaces too, but seldom as many in nine lines of ten
_NARROW = 16  # so few columns fit in memory even if each byte of a piece is an empty line
_BLANK_WORDS = {spell(w) for w in BLANKS if w for spell in (str.lower, str.upper, str.title)}
_DECLARED = re.compile(rb'"?sep=(.)"?[ \r]*(?=\n)')  # Excel's first line


def _first_lines(data: bytes) -> bytes:
    cut = data.find(b"\n", SAMPLE_BYTES)
    lines = (data if cut < 0 else data[: cut + 1]).split(b"\n", SAMPLE_ROWS)
    return b"\n".join([*lines[:SAMPLE_ROWS], b""] if len(lines) > SAMPLE_ROWS else lines)


def _with_one_byte(data: bytes, written: str) -> tuple[bytes, str]:
    """The text with a separator of one byte, and that byte. A run of spaces counts as one."""
    if written == " " and any(gap in data for gap in (b"  ", b"\n ", b" \n", b" \r")):
        return re.sub(rb'(?m)("[^"\n]*")|^ +| +(?=\r?$)|( ) +', rb"\1\2", data), written
    if len(written.encode()) == 1:
        return data, written
    return data.replace(written.encode(), _ONE_BYTE.encode()), _ONE_BYTE


def _find_separator(sample: bytes) -> str:
    """The one that gives the most lines the same number of cells."""
    lines = [line.strip(b" \r") for line in sample.split(b"\n") if line.strip()]
    text = b"\n".join([line for line in lines if not line.startswith(b"#")] or lines)

    def agreement(separator: str) -> float:
        if separator.encode() not in text:
            return 0
        rows = [row for _, row in records(*_with_one_byte(text, separator))]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if widths.total() * 2 < len(rows):
            return 0
        if len(rows[0]) == 1 and all(len(row) <= 2 and is_value("".join(row)) for row in rows[1:]):
            return 0 if separator in ", " else 1  # one column of decimal commas, or of times
        if separator == " " and max(widths.values()) < _SPACED_ALIKE * len(rows):
            return 0
        return max(widths.values()) / len(rows)

    shares = {separator: agreement(separator) for separator in _SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] else " " if agreement(" ") else _ONE_BYTE


def _usual_blank(rows: Sequence[Row]) -> str:
    """The word that stands for a missing value, such as NA; "" if the rows show none."""
    found = _BLANK_WORDS.intersection(chain.from_iterable(rows))
    return min(found, default="")


class DelimitedReader:
    """Learns the separator and the header from the start of a text, then reads it in pieces."""

    def __init__(
        self,
        start: bytes,
        name: str,
        reading: Reading,
        width: int = 0,
        dtypes: Dtypes | None = None,
        first_line: int = 1,
    ) -> None:
        """`width`: of rows without a header, if known. A blank last cell is then a column's.

        `dtypes(names)` gives the columns that are known to hold plain numbers.
        """
        self.name, sample = name, _first_lines(start)
        check_line_lengths(sample, name)
        self._written = (reading.separator or "").replace("\\t", "\t")
        if declared := _DECLARED.match(sample):
            self._written, sample = self._written or declared[1].decode(), sample[declared.end() :]
        self._written = self._written or _find_separator(sample)
        sample, self._separator = _with_one_byte(sample, self._written)
        found = list(records(sample, self._separator))
        rows = [row for _, row in found]
        self._layout = layout = find_layout(rows, reading.header, name)
        starts = [index for index, _ in found] + [sample.count(b"\n") + 1 - sample.endswith(b"\n")]
        self._first_data_line = first_line + starts[layout.first_row]
        self.width = len(layout.names)
        self._unnamed = UnnamedColumns(layout, name, keep=not layout.header and self.width == width)
        self._numbers: dict[str, pl.DataType | type[pl.DataType]] = {}
        if dtypes and self._separator != ";" and reading.decimal != "," and not reading.as_written:
            self._numbers = dict(dtypes(layout.names))
        self._blank = _usual_blank(rows[layout.first_row :]) if self._numbers else ""

    @property
    def header_lines(self) -> int:
        """How many lines a file must share with this one to be read alike."""
        return self._first_data_line - 1

    def piece(self, data: bytes, more: bool = False) -> Piece:
        """Of whole lines. `more`: a quoted cell that is open at their end may yet be closed."""
        check_line_lengths(data, self.name)
        return mended(_with_one_byte(data, self._written)[0], self._separator, more)

    def ends_in_a_row(self, open_record: bytes) -> bool:
        """Whether the last of its lines has a row's cells, if quotes are taken for text."""
        last = open_record.removesuffix(b"\n").rpartition(b"\n")[2]
        return last.count(self._separator.encode()) >= self.width - 1

    def read(self, data: bytes) -> Sheet:
        """A whole text."""
        return self.parse(self.piece(data)).noted(self.name)

    def parse(self, piece: Piece, first_line: int = 1, ends: Rows | None = None) -> Sheet:
        """`ends`: the last line of each file that ends in the piece; by default, its own last."""
        data, offset = piece.text, 0
        skip = max(0, self._first_data_line - first_line)
        for _ in range(skip):
            offset = data.find(b"\n", offset) + 1 or len(data)
        frame, all_fit = self._cells(data, skip, offset)
        inner = [line - skip for line in piece.inner_lines if line >= skip]
        first = first_line + skip
        lines = np.arange(first, first + frame.height + len(inner))
        lines = np.delete(lines, inner) if inner else lines
        short = comments = np.empty(0, np.intp)
        if not all_fit or self._may_have_short_rows(frame, data, offset):
            short, comments = self._ragged_rows(frame.to_series(0), data, offset, lines)
        if b'"' in data:
            frame = self._as_meant(frame, data)
        sheet = tidy(frame, lines, self._layout, lines[-1:] if ends is None else ends, comments)
        sheet.point_is_usual = self._separator != ";"
        sheet.options = ("encoding", "separator", "header")
        if len(short) and len(kept := np.intersect1d(lines[short], sheet.lines)):
            sheet.odd_lines[SHORT_ROW] = kept
        if (line := self._unnamed.settle(sheet)) is not None:
            raise self._too_long(line)
        return sheet

    def _cells(self, data: bytes, skip: int, offset: int) -> tuple[pl.DataFrame, bool]:
        """The cells, and whether they all fit: no row is too long, and each number is plain."""
        texts = dict.fromkeys(self._layout.names, pl.String)
        if offset == len(data):
            return pl.DataFrame(schema=texts), True
        if self.width > _NARROW:
            rows = count_byte(data, "\n")
            check_blank_cells(self.name, self.width, rows, (len(data) - rows) // _NARROW)

        def parsed(
            numbers: Mapping[str, pl.DataType | type[pl.DataType]], cut: bool
        ) -> pl.DataFrame:
            quoted = b'"' in data  # "" is as blank as nothing
            blanks = {column: self._blank if column in numbers else "" for column in texts}
            return pl.read_csv(
                data,
                has_header=False,
                separator=self._separator,
                skip_lines=skip,
                schema={**texts, **numbers},
                quote_char='"' if quoted else None,
                null_values=blanks if self._blank or quoted else None,
                missing_columns="insert",
                extra_columns="ignore" if cut else "raise",
                truncate_ragged_lines=cut,
                raise_if_empty=False,
            )

        try:
            return parsed(self._numbers, cut=False), True
        except pl.exceptions.PolarsError:  # as text, the cell or the line can be named
            self._numbers = {}
            return parsed({}, cut=True), False

    def _may_have_short_rows(self, frame: pl.DataFrame, data: bytes, offset: int) -> bool:
        if self.width == 1 or not frame.to_series(-1).null_count():
            return False
        return count_byte(data, self._separator, offset) != frame.height * (self.width - 1)

    def _ragged_rows(
        self, first: pl.Series, data: bytes, offset: int, lines: Rows
    ) -> tuple[Rows, Rows]:
        """Rows with too few cells, and comments. One with a cell too many is an error."""
        counts, starts = cell_counts(data, self._separator, offset)
        hashed = first.cast(pl.String).str.starts_with("#").fill_null(False).to_numpy()
        comments = hashed & (counts != self.width) & (not self._layout.ids_start_with_hash)
        ends = np.append(starts[1:], len(data))
        for row in np.flatnonzero((counts > self.width) & ~comments):
            for _, cells in islice(records(data[starts[row] : ends[row]], self._separator), 1):
                if "".join(cells[self.width :]).strip():
                    raise self._too_long(lines[row])
        return np.flatnonzero(counts < self.width), np.flatnonzero(comments)

    def _as_meant(self, frame: pl.DataFrame, data: bytes) -> pl.DataFrame:
        text = pl.col(pl.String)
        if self._written != self._separator:
            frame = frame.with_columns(text.str.replace_all(_ONE_BYTE, self._written, literal=True))
        if b"=" in data and b'="' in data:  # ="007" keeps a spreadsheet from dropping the zeros
            frame = frame.with_columns(text.str.replace(r'^="([^"]+)"$', "${1}"))
        return frame

    def _too_long(self, line: int) -> BadLine:
        shown = {"\t": "a tab", " ": "a space"}.get(self._written, repr(self._written))
        return BadLine(
            f"{self.name}, line {line} has more cells than the table has columns. Put quotes "
            f"around a cell that holds {shown}, or name the separator, as in "
            f"{reading_option('separator', ';')}."
        )
