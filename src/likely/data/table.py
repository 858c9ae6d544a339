"""A table from any source, with its columns as numbers, ids, categories or times."""

import copy
import dataclasses
import difflib
import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from likely.data.files import name_of, read_files
from likely.data.kinds import Kind, as_labels, as_text, kind_of
from likely.data.layout import FILE_STEP, Sheet
from likely.data.numbers import decimal_mark, parse_numbers
from likely.data.reading import BadLine, CellError, Reading, default_reading
from likely.data.sources import (
    ArraySource,
    Matrix,
    PandasSource,
    PolarsSource,
    RecordSource,
    Rows,
    Source,
    to_kind,
)
from likely.data.times import Times, parse_times
from likely.errors import LikelyError, listed

__all__ = ["Table", "as_table", "frame_kind", "read_table", "to_kind"]

Remedy = Callable[[str], str]


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", name)).casefold()


class Table:
    """Cells as they came, and the ways to read them. Make one with `as_table`.

    `spellings` records how each column that was read settled what could be ambiguous. A model
    saves it, and passes it back as `learned`, which decides where a later table does not.
    """

    name = "the table"
    from_text = False  # the cells came as text, so their types must be found
    named = True  # False for arrays and files without a header
    records = False  # a missing key is a blank, not a missing column
    learned: Mapping[str, str] = {}
    _lines: Rows | None = None
    whole: Callable[[], Iterator["Table"]] | None = None  # for a batch: all of its file's
    _files: Sequence[str] = ()
    _unit = "row"
    _point_is_usual = True

    def __init__(self, source: Source, reading: Reading) -> None:
        self._source, self._reading = source, reading
        self.columns, self.height = source.columns, source.height
        self.notes: list[str] = []
        self.spellings = {"columns": "\n".join(self.columns)}

    @classmethod
    def of_sheet(
        cls, sheet: Sheet, name: str, reading: Reading, learned: Mapping[str, str] | None
    ) -> "Table":
        """Rows without a header, as `tail` gives them, take the `learned` names if those fit."""
        names = (learned or {}).get("columns", "").split("\n")
        if not sheet.named and len(set(names)) == sheet.frame.width and names[0] not in ("", "x1"):
            sheet.frame.columns, sheet.named = names, True
            unnamed = f"{name} has no header"
            in_order = f"{unnamed}, so its columns are taken to be {listed(names)}, as at fit."
            sheet.notes = [in_order if note.startswith(unnamed) else note for note in sheet.notes]
        table = cls(PolarsSource(sheet.frame), reading)
        table.name, table.notes, table.named = name, sheet.notes, sheet.named
        table.from_text, table.records = sheet.from_text, sheet.records
        table._lines, table._unit, table._files = sheet.lines, sheet.unit, sheet.files
        table._point_is_usual = sheet.point_is_usual
        return table

    def __len__(self) -> int:
        return self.height

    def __repr__(self) -> str:
        return f"<Table {self.name}: {self.height:,} rows of {listed(self.columns)}>"

    @property
    def frame(self) -> pl.DataFrame:
        """For a text file, every column is String, exactly as written, with null for no text."""
        return self._source.frame

    def place(self, row: int) -> str:
        """`history.csv, line 412`; or `row 17`, counted from 0 as Python does."""
        file, number = divmod(row if self._lines is None else self._lines[row], FILE_STEP)
        name = self._files[file] if self._files else self.name
        return f"row {number}" if name == Table.name else f"{name}, {self._unit} {number}"

    def find(self, name: str) -> str | None:
        """The column with this name, else the only one that differs in letter case or spaces."""
        if name in self._known:
            return name
        matches = self._by_folded_name.get(_folded(str(name)), [])
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _known(self) -> set[str]:
        return {*self.columns, *self._source.hidden}

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for column in self._known:
            found.setdefault(_folded(column), []).append(column)
        return found

    def require(self, names: Iterable[str]) -> list[str]:
        """The table's own names for these columns."""
        names = list(names)
        found = [column for name in names if (column := self.find(name)) is not None]
        if len(found) < len(names):
            missing = [str(name) for name in names if self.find(name) is None]
            spare = [column for column in self.columns if column not in found]
            near = difflib.get_close_matches(missing[0], spare, 1, 0.75)
            raise LikelyError(
                f"{'The table' if self.name == Table.name else self.name} "
                f"has no column {listed(missing, last='or')}. "
                f"Its columns are {listed(self.columns, 12) or 'none'}. "
                + (f"Did you mean {near[0]}?" if near else "Check the name, or add the column.")
            )
        return found

    def _series(self, column: str) -> pl.Series:
        if self.records and self.find(column) is None:
            return pl.Series(column, [None] * self.height, pl.String)
        return self._source.series(self.require([column])[0])

    @contextmanager
    def _placing(self, cells: pl.Series, remedy: Remedy | None = None) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            value = str(cells[error.row])
            value = value if len(value) <= 60 else value[:57] + "..."
            way_out = error.remedy or (remedy(cells.name) if remedy else "Correct it.")
            raise (LikelyError if error.remedy else BadLine)(
                f'{self.place(error.row)}: "{value}" in column {cells.name} {error.cause}. '
                + way_out
            ) from None

    def kinds(self, columns: Iterable[str] | None = None) -> dict[str, Kind]:
        """Nearly all numbers make a "number", so that a typo is an error and not a category."""
        chosen = self.columns if columns is None else columns
        return {column: kind_of(self._series(column), self.from_text) for column in chosen}

    def numbers(self, columns: Sequence[str], *, remedy: Remedy | None = None) -> Matrix:
        """Rows x columns, NaN for a blank. It may be read-only, and in either order.

        `remedy(column)` is the sentence that ends the error for a cell that is not a number.
        """
        names = list(columns)
        if not names:
            return np.empty((self.height, 0))
        if names == self.columns or self._known.issuperset(names):
            plain = None if self.from_text else self._source.plain_numbers(names)
            if plain is not None:
                return plain
        cells = [self._series(name) for name in names]
        texts = [
            series.alias(str(i)) for i, series in enumerate(cells) if series.dtype == pl.String
        ]
        cast = pl.DataFrame(texts).cast(pl.Float64, strict=False)
        matrix = np.empty((self.height, len(names)), order="F")
        for index, (name, series) in enumerate(zip(names, cells, strict=True)):
            plain_cast = cast.get_column(str(index), default=None)
            matrix[:, index] = self._floats(name, series, plain_cast, remedy).to_numpy()
        return matrix

    def _floats(
        self, name: str, cells: pl.Series, cast: pl.Series | None, remedy: Remedy | None
    ) -> pl.Series:
        if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            return cells.cast(pl.Float64)
        if cells.dtype == pl.Duration:
            return cells.dt.total_microseconds() / 1e6
        given, learned = self._reading.decimal, self.learned.get(f"decimal:{name}") or None
        if cast is not None and cast.null_count() == cells.null_count():
            if (given or self._decimal_mark or learned or self._point_is_usual) in (".", True):
                self.spellings[f"decimal:{name}"] = "."
                return cast
            if not cells.str.contains(".", literal=True).any():
                self.spellings[f"decimal:{name}"] = given or self._decimal_mark or learned or ""
                return cast
        with self._placing(cells, remedy):
            values, mark = parse_numbers(
                as_text(cells), given, lambda: self._decimal_mark or learned, self._point_is_usual
            )
        if mark:
            self.spellings[f"decimal:{name}"] = mark
        return values

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that the table's first rows show, in any column."""
        if not self.from_text:
            return None
        sample = self.frame.head(max(5, 5000 // len(self.columns)))
        return decimal_mark(pl.concat(sample.get_columns()).drop_nulls())

    def texts(self, column: str) -> pl.Series:
        """Ids as written, so that 007, 7 and NA differ. A file's spaces around them are dropped."""
        cells = as_text(self._series(column))
        if self.from_text:
            cells = cells.str.strip_chars()
            return cells.replace("", None) if (cells == "").any() else cells
        return cells

    def labels(self, column: str) -> pl.Series:
        """Categories: trimmed, and null for every spelling of a blank."""
        labels, is_place = as_labels(self._series(column), f"na:{column}" in self.learned)
        if is_place:
            self.spellings[f"na:{column}"] = "place"
        return labels

    def _times(self, column: str) -> Times:
        cells, key = self._series(column), f"first:{column}"

        def elsewhere() -> bool | None:
            order = self.learned.get(key)
            for batch in self.whole() if self.whole and not order else ():
                with suppress(LikelyError):
                    batch.times(column)
                if order := batch.spellings.get(key):
                    break
            return order == "day" if order else None

        with self._placing(cells):
            found = parse_times(cells, self._reading.day_first, elsewhere)
        if found.day_first is not None:
            self.spellings[key] = "day" if found.day_first else "month"
        return found

    def times(self, column: str, *, local: bool = False) -> pl.Series:
        """Datetime("us") without a zone, from any usual spelling or from epoch numbers.

        Times with a zone or an offset come in UTC; with `local`, as their own clock showed them.
        """
        found = self._times(column)
        return (found.local if local else found.instants).alias(column)

    def zone(self, column: str) -> str | None:
        """A frame's time zone; "UTC" for written offsets and epoch numbers; else None."""
        return self._times(column).zone

    def typed(self, columns: Iterable[str] | None = None) -> pl.DataFrame:
        """Columns of text cast by their kind. Whole numbers become integers."""
        typed = []
        for column, kind in self.kinds(columns).items():
            cells = self._series(column).alias(column)
            if cells.dtype == pl.String and kind in ("number", "boolean"):
                whole = cells.cast(pl.Int64, strict=False)
                if whole.null_count() == cells.null_count():
                    cells = whole
                else:
                    cells = pl.Series(column, self.numbers([column])[:, 0], nan_to_null=True)
                    cells = cells.cast(pl.Boolean) if kind == "boolean" else cells
            elif cells.dtype == pl.String:
                cells = self.times(column) if kind == "time" else self.labels(column).alias(column)
            typed.append(cells)
        return pl.DataFrame(typed)

    def take(self, rows: Any) -> "Table":
        """These rows, given as numbers, a mask or a slice. Each keeps its place in messages."""
        every = np.arange(self.height)
        chosen = every[rows if isinstance(rows, slice) or len(rows) else slice(0)]
        self._decimal_mark  # noqa: B018  (settled on the whole table, before the copy)
        part = copy.copy(self)
        part._source, part.height = self._source.take(chosen), len(chosen)
        part._lines = chosen if self._lines is None else self._lines[chosen]
        return part

    def like(self, frame: pl.DataFrame) -> Any:
        """A result as the caller's kind of frame: Polars for a path or an array."""
        return to_kind(frame, self._source.kind)

    def with_columns(self, frame: pl.DataFrame) -> Any:
        """The caller's own table, then these columns, which replace any of the same name."""
        if self._source.kind == "pandas":
            own, added = self._source.native, self.like(frame)
            added.index = own.index
            own = own.drop(columns=frame.columns, errors="ignore")
            return sys.modules["pandas"].concat([own, added], axis=1)
        own = (
            self.frame
            if self._known.isdisjoint(frame.columns)
            else self.frame.drop(frame.columns, strict=False)
        )
        return self.like(own.hstack(frame) if own.width else frame)


def frame_kind(table: Table) -> str:
    """ "polars", "pandas" or "arrow", for `to_kind`."""
    return table._source.kind


def _source_of(data: Any) -> Source:
    library = type(data).__module__.partition(".")[0]
    if isinstance(data, pl.DataFrame):
        return PolarsSource(data)
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        return RecordSource(data)
    if isinstance(data, pl.LazyFrame | pl.Series):
        return PolarsSource(data.collect() if isinstance(data, pl.LazyFrame) else data.to_frame())
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        return PandasSource(data)
    if library == "pandas" and hasattr(data, "to_frame"):
        return PandasSource(data.to_frame())
    if hasattr(data, "__arrow_c_stream__"):
        return PolarsSource(pl.DataFrame(data), "arrow" if library == "pyarrow" else "polars")
    if isinstance(data, Mapping):
        if not all(np.ndim(values) == 1 for values in data.values()):
            return RecordSource([data])
        if len({len(values) for values in data.values()}) > 1:
            raise LikelyError("The columns of the table differ in length. Give each every row.")
        return PolarsSource(pl.DataFrame(dict(data), strict=False))
    if library == "scipy":
        raise LikelyError("A sparse matrix is not supported here. Make it dense with .toarray().")
    array = (
        data
        if type(data) is np.ndarray
        else np.asarray(data, None if hasattr(data, "__array__") else object)
    )
    if array.dtype.names:
        return PolarsSource(pl.DataFrame(array))
    if array.ndim != 2:
        raise LikelyError(
            f"Expected a table, but got a {type(data).__name__} with {array.ndim} dimensions. "
            "Give a path, a frame, a list of dicts, or a 2-D array. Reshape your data with "
            "reshape(-1, 1) for one column, or reshape(1, -1) for one row."
        )
    if array.dtype.kind == "c":
        raise LikelyError("Complex data not supported. Give real and imaginary parts as columns.")
    return ArraySource(array)


def as_table(source: Any, *, learned: Mapping[str, str] | None = None, **options: Any) -> Table:
    """A path, "-", a frame, an array or a list of dicts. `options` are those of `read_table`."""
    given = {name: value for name, value in options.items() if value is not None}
    reading = dataclasses.replace(default_reading(), **given) if given else default_reading()
    if isinstance(source, Table):
        table = copy.copy(source) if learned else source
    elif isinstance(source, str | os.PathLike):
        path = os.fspath(source)
        table = Table.of_sheet(read_files(path, reading), name_of(path), reading, learned)
    else:
        table = Table(cells := _source_of(source), reading)
        table.named = not isinstance(cells, ArraySource)
        table.records = isinstance(cells, RecordSource)
        if cells.kind == "pandas" and len(set(cells.columns)) < len(cells.columns):
            repeated = [name for name, count in Counter(cells.columns).items() if count > 1]
            raise LikelyError(
                f"The table has more than one column named {listed(repeated)}. Rename them."
            )
    if learned:
        table.learned = learned
    return table


def read_table(
    source: Any,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
) -> Table:
    """A table to pass to any method, for a file that does not show how it is to be read.

    Each option that is left out is found from the file. `decimal` is "." or ",", and `day_first`
    says whether 03/04/2025 is in April.
    """
    return as_table(
        source,
        encoding=encoding,
        separator=separator,
        header=header,
        sheet=sheet,
        decimal=decimal,
        day_first=day_first,
    )
