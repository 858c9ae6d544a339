"""A table from any source, with its columns as numbers, ids, categories or times."""

import copy
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from likely._forks import require_polars_threads
from likely.data.cells.categories import as_labels, as_text
from likely.data.cells.kinds import Kind, kind_of
from likely.data.cells.numbers import (
    cast_to_floats,
    decimal_mark,
    narrowed,
    parse_numbers,
    unit_in,
    without_units,
)
from likely.data.cells.times import Times, parse_times
from likely.data.formats.files import name_of, read_files
from likely.data.formats.sheet import FILE_STEP, Sheet
from likely.data.frames.intake import source_of
from likely.data.frames.sources import Matrix, PolarsSource, Rows, Source, to_kind
from likely.data.names import by_folded_name, folded, lacking
from likely.data.options import CellError, Reading, default_reading
from likely.errors import LikelyError, listed

__all__ = ["Table", "as_table", "frame_kind", "read_table", "to_kind"]

Remedy = Callable[[str], str]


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
        self._reading = reading
        self.notes: list[str] = []
        self.spellings = {"columns": "\n".join(source.columns)}
        self._hold(source)

    def _hold(self, source: Source) -> None:
        self._source, self.columns, self.height = source, source.columns, source.height
        self._known = {*source.columns, *source.hidden}
        self._series: dict[str, pl.Series] = {}
        self._read_times: dict[str, Times] = {}
        self._read_numbers: dict[str, pl.Series] = {}

    @classmethod
    def of_sheet(
        cls, sheet: Sheet, name: str, reading: Reading, learned: Mapping[str, str] | None
    ) -> "Table":
        if learned and not sheet.named:
            sheet.name_as_at_fit(learned.get("columns", "").split("\n"), name)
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
        match = self._by_folded_name.get(folded(name))
        both_at_fit = match and {name, match} <= {*self.learned.get("columns", "").split("\n")}
        return None if both_at_fit else match

    @cached_property
    def _by_folded_name(self) -> dict[str, str | None]:
        return by_folded_name(self._known)

    def require(self, names: Iterable[str]) -> list[str]:
        """The table's own names for these columns."""
        names = list(names)
        found = [column for name in names if (column := self.find(name)) is not None]
        if len(found) < len(names):
            missing = [str(name) for name in names if self.find(name) is None]
            table = "The table" if self.name == Table.name else self.name
            raise lacking(table, missing, self.columns, found)
        return found

    def cells(self, column: str) -> pl.Series:
        """One column, in its own type."""
        if (cells := self._series.get(column)) is None:
            if column in self._known:
                if column == "*" or (column[:1], column[-1:]) == ("^", "$"):
                    raise LikelyError(f"The column name {column} reads as a pattern. Rename it.")
                cells = self._source.series(column)
            elif self.records and self.find(column) is None:
                cells = pl.Series(column, [None] * self.height, pl.String)
            else:
                cells = self._source.series(self.require([column])[0])
            self._series[column] = cells
        return cells

    def _spelling(self, key: str) -> str:
        return self.spellings.get(key) or self.learned.get(key) or ""

    def kinds(self, columns: Iterable[str] | None = None) -> dict[str, Kind]:
        """Nearly all numbers make a "number", so that a typo is an error and not a category."""
        kinds = {}
        for column in self.columns if columns is None else columns:
            cells = self.cells(column)
            kinds[column], unit = kind_of(cells, cells.dtype == pl.String and self._all_text)
            if unit and not self._spelling(f"unit:{column}"):
                self.spellings[f"unit:{column}"] = unit
        return kinds

    @cached_property
    def _all_text(self) -> bool:
        return self.from_text or not any(self.cells(c).dtype.is_numeric() for c in self.columns)

    def numbers(self, columns: Sequence[str], *, remedy: Remedy | None = None) -> Matrix:
        """Rows x columns, NaN for a blank. It may be read-only, and in either order.

        `remedy(column)` is the sentence that ends the error for a cell that is not a number.
        """
        names = list(columns)
        if names and not self.from_text:
            own = names if self._known.issuperset(names) else [self.find(n) or n for n in names]
            if own is names or self._source.records:
                plain = self._source.plain_numbers(own)
                if plain is not None:
                    return plain
        if not self.records:
            self.require(names)
        cells = [self.cells(name) for name in names]
        matrix = np.empty((self.height, len(names)), order="F")
        for index, cast in enumerate(cast_to_floats(cells)):
            matrix[:, index] = self._floats(names[index], cells[index], cast, remedy).to_numpy()
        return matrix

    def _floats(
        self, name: str, cells: pl.Series, cast: pl.Series | None, remedy: Remedy | None
    ) -> pl.Series:
        if cast is not None and cells.dtype != pl.String:
            return cast
        given, key = self._reading.decimal, f"decimal:{name}"
        mark: str | None = given or self._decimal_mark or self._spelling(key)
        if cast is not None and (mark == "." or (not mark and self._point_is_usual)):
            values, mark = cast, "."
        else:
            require_polars_threads("read text as numbers")
            # A unit is the one seen at fit, or the one in the name, as in length_mm.
            units = filter(None, [self._spelling(f"unit:{name}"), unit_in(name)])
            try:
                text = without_units(as_text(cells), list(units))
                values, mark = parse_numbers(text, given, mark, self._point_is_usual)
            except CellError as error:
                raise error.placed(self.place(error.row), cells, remedy) from None
        if mark is not None:
            self.spellings[key] = mark
            if self.from_text and not self._reading.as_written:
                self._read_numbers[cells.name] = values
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
        cells = as_text(self.cells(column))
        if self.from_text:
            cells = cells.str.strip_chars()
            return cells.replace("", None) if (cells == "").any() else cells
        return cells

    def labels(self, column: str) -> pl.Series:
        """Categories: trimmed, null for a blank, and in one spelling whatever the letter case."""
        key, place = f"labels:{column}", f"na:{column}"
        found = as_labels(self.cells(column), self._spelling(key), bool(self._spelling(place)))
        if found.known:
            self.spellings[key] = found.known
        if found.na_is_a_place:
            self.spellings[place] = "place"
        if found.respelled:
            pairs = listed((f'"{a}" as "{b}"' for a, b in found.respelled.items()), 4)
            if (note := f"In column {column}, read {pairs}.") not in self.notes:
                self.notes.append(note)
        return found.cells

    def _times(self, column: str) -> Times:
        cells, key = self.cells(column), f"first:{column}"
        if found := self._read_times.get(cells.name):
            return found

        def elsewhere() -> bool | None:
            order = self._spelling(key)
            for batch in self.whole() if self.whole and not order else ():
                with suppress(LikelyError):
                    batch.times(column)
                if order := batch._spelling(key):
                    break
            return order == "day" if order else None

        try:
            found = parse_times(cells, self._reading.day_first, elsewhere)
        except CellError as error:
            raise error.placed(self.place(error.row), cells) from None
        if found.day_first is not None:
            self.spellings[key] = "day" if found.day_first else "month"
        self._read_times[cells.name] = found
        return found

    def times(self, column: str, *, local: bool = False) -> pl.Series:
        """Datetime("us") without a zone, from any usual spelling or from epoch numbers.

        Times with a zone or an offset come in UTC; with `local`, as their own clock showed them.
        """
        found = self._times(column)
        stamps = found.local if local else found.instants
        return stamps if stamps.name == column else stamps.alias(column)

    def zone(self, column: str) -> str | None:
        """A frame's time zone; "UTC" for written offsets and epoch numbers; else None."""
        return self._times(column).zone

    def typed(self, columns: Iterable[str] | None = None) -> pl.DataFrame:
        """Columns of text cast by their kind. Whole numbers become integers."""
        typed = []
        for column, kind in self.kinds(columns).items():
            cells = self.cells(column).alias(column)
            if cells.dtype == pl.String and kind in ("number", "boolean"):
                values = pl.Series(column, self.numbers([column])[:, 0])
                cells = values.fill_nan(None) > 0 if kind == "boolean" else narrowed(cells, values)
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
        part._hold(self._source.take(chosen))
        part._lines = chosen if self._lines is None else self._lines[chosen]
        return part

    def like(self, frame: pl.DataFrame) -> Any:
        """A result as the caller's kind of frame: Polars for a path or an array."""
        return to_kind(frame, self._source.kind)

    def with_columns(self, frame: pl.DataFrame) -> Any:
        """The caller's own table, then these columns; see `kept_names` for a name in both.

        Columns of a text file that were read as numbers, or as times without a zone, come typed.
        """
        if not self.from_text or self._reading.as_written:
            return self._source.joined(frame)
        typed = [narrowed(self.frame[name], v) for name, v in self._read_numbers.items()]
        typed += [t.local.alias(name) for name, t in self._read_times.items() if t.zone is None]
        return PolarsSource(self.frame.with_columns(typed)).joined(frame)


def frame_kind(table: Table) -> str:
    """ "polars", "pandas" or "arrow", for `to_kind`."""
    return table._source.kind


def as_table(source: Any, *, learned: Mapping[str, str] | None = None, **options: Any) -> Table:
    """A path, "-", a frame, an array or a list of dicts. `options` are those of `read_table`."""
    reading = default_reading()
    if options:
        reading = dataclasses.replace(
            reading, **{k: v for k, v in options.items() if v is not None}
        )
    if isinstance(source, Table):
        table = source
        if learned and source.learned is not learned:
            table = copy.copy(source)
            table._hold(source._source)
            if not source.learned:  # else it is a batch, and shares them with the next
                table.spellings = {"columns": source.spellings["columns"]}
    elif isinstance(source, (str, os.PathLike)):
        path = os.fspath(source)
        table = Table.of_sheet(read_files(path, reading), name_of(path), reading, learned)
    else:
        cells = source_of(source, learned.get("columns", "") if learned else "")
        table = Table(cells, reading)
        table.named, table.records = cells.named, cells.records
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
    return as_table(**locals())
