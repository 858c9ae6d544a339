"""A table from any source, with its columns as numbers, ids, categories or times."""

import copy
import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely.data.cells.calendar.zones import as_datetimes, zone_showing
from likely.data.cells.categories import as_labels, as_text
from likely.data.cells.formats import ColumnFormat, Kind, TableFormat
from likely.data.cells.identifiers import id_cells, parse_ids
from likely.data.cells.notation.units import factors_to
from likely.data.cells.numbers import cast_to_floats, narrowed, parse_numbers
from likely.data.cells.times import Times, on_clock, parse_times, shown
from likely.data.conventions import Conventions, Dialect, Use
from likely.data.formats.files import name_of, read_files
from likely.data.formats.sheet import FILE_STEP, Sheet
from likely.data.frames.intake import source_of
from likely.data.frames.sources import PolarsSource, Source, to_kind
from likely.data.frames.values import Matrix
from likely.data.grid import Grid, Remedy
from likely.data.options import CellError, Reading, default_reading, with_options
from likely.errors import counted, listed

__all__ = ["Remedy", "Table", "as_table", "frame_kind", "read_table", "to_kind"]

_WORDS_SEEN = 1000  # of a column's status words, to name them in a note


class Table(Grid):
    """The ways to read the cells of a grid. Make one with `as_table`.

    Each column is read by its format: a saved one, or else the one that the whole input shows.
    """

    share = 1.0  # of the input's rows, if it is a sample
    is_sample = False  # every row is read again later, so here a bad cell is only a blank
    _whole: "Table | None" = None  # that these rows were taken from, and that counts their cells
    _whole_input: Callable[[], "Table"] | None = None

    def __init__(self, source: Source, dialect: Dialect, saved: TableFormat | None = None) -> None:
        super().__init__(source, saved)
        self._dialect, self.from_text = dialect, dialect.from_text

    def _hold(self, source: Source) -> None:
        super()._hold(source)
        self._read_times: dict[str, Times] = {}
        self._read_numbers: dict[str, pl.Series] = {}  # from text, so that it is parsed once

    @classmethod
    def of_sheet(
        cls, sheet: Sheet, name: str, reading: Reading, formats: TableFormat | None
    ) -> "Table":
        if formats and formats.columns and not sheet.named:
            sheet.name_as_at_fit(formats.columns, name)
        dialect = Dialect(reading, sheet.from_text, sheet.point_is_usual)
        dialect.files = sheet.lines // FILE_STEP if sheet.files and formats is None else None
        table = cls(PolarsSource(sheet.frame), dialect, formats)
        table.name, table.notes = name, sheet.notes
        table.named, table.records = sheet.named, sheet.records
        table._lines, table._unit, table._files = sheet.lines, sheet.unit, sheet.files
        return table

    def as_batch(self, settled: dict[Any, str], sample: Callable[[], "Table"] | None) -> None:
        """The batches of one file share what they have `settled`, and at fit the whole's sample."""
        self._dialect.settled, self._whole_input = settled, sample
        self._dialect.whole_input = (lambda: sample()._conventions) if sample else None

    def read_as(self, formats: TableFormat | None, **dialect: Any) -> "Table":
        """The same cells under these formats, and with these changes to its `Dialect`."""
        if formats is self._saved and not dialect:
            return self
        table = copy.copy(self)
        vars(table).pop("_conventions", None)
        table._saved = formats
        table._dialect = dataclasses.replace(self._dialect, settled={}, **dialect)
        if self._whole is not None:
            table._dialect.files = None  # they are those of the whole's rows
        table._hold(self._source)
        return table

    def ignoring(self, columns: Iterable[str]) -> "Table":
        """These columns have no say in how the others are read."""
        return self.read_as(self._saved, ignored=frozenset(columns))

    def with_time_index(self, name: str) -> "Table":
        """If it lacks this column, an unnamed index of times takes the name."""
        if not self.has_time_index or self.find(name):
            return self
        table = copy.copy(self)
        for cached in ("_conventions", "_by_folded_name"):
            vars(table).pop(cached, None)
        table._hold(self._source.with_index_named(name))
        return table

    @property
    def sample(self) -> "Table":
        """Rows from all over the input, if this is a batch of a fit; else the table itself."""
        return self._whole_input() if self._whole_input else self

    @cached_property
    def _conventions(self) -> Conventions:
        return Conventions(self._source, self._saved, self._dialect, self.notes)

    @property
    def formats(self) -> TableFormat:
        """Of the columns that have been read. A model saves them, to read later tables by."""
        return self._conventions.formats

    def format_of(self, column: str, use: Use) -> ColumnFormat:
        if (own := self._own(column)) is None:
            return (self._saved and self._saved.get(column)) or ColumnFormat()
        try:
            return self._conventions.format(own, use)
        except CellError:  # its row is one of the table that formats are found from
            whole = (self if self._whole is None else self._whole).sample
            with (whole if own in whole._known else self)._placing(own):
                raise

    def kinds(self, columns: Iterable[str] | None = None) -> dict[str, Kind]:
        """Nearly all numbers make a "number", so that a typo is an error and not a category."""
        return {
            column: self._conventions.kind(self.cells(column).name)
            if self._own(column)
            else "empty"
            for column in (self.columns if columns is None else columns)
        }

    def numbers(self, columns: Sequence[str], *, remedy: Remedy | None = None) -> Matrix:
        """Rows x columns, NaN for a blank. It may be read-only, and in either order.

        `remedy(column)` is the sentence that ends the error for a cell that is not a number.
        """
        names = list(columns)
        if names and (self.height > 1 or not self.from_text):  # a text's too may come typed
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
            matrix[:, index] = self._floats(cells[index], cast, remedy).to_numpy()
        return matrix

    def _floats(self, cells: pl.Series, cast: pl.Series | None, remedy: Remedy | None) -> pl.Series:
        column, dialect = cells.name, self._dialect
        if (known := self._read_numbers.get(column)) is not None:
            return known
        if cast is not None and cells.dtype == pl.Duration:
            return cast * factors_to(self.format_of(column, "number").unit).get("s", 1.0)
        if cast is not None and (cells.dtype != pl.String or column not in self._known):
            return cast
        is_whole = self._whole is None
        if cast is None or (cells.count() and not self._conventions.takes_points(column, is_whole)):
            form, texts = self._conventions.numbers(column), as_text(cells)
            with self._placing(column, remedy):
                cast, statuses = parse_numbers(
                    texts, form, dialect.point_is_usual, not self.is_sample
                )
            if len(statuses) and is_whole and not self.is_sample:
                words = dict.fromkeys(map(str.strip, texts.gather(statuses[:_WORDS_SEEN])))
                said = listed((f'"{word}"' for word in words), 4, "or")
                self._note(
                    f"In column {column}, read {counted(len(statuses), 'cell')} with {said} as "
                    f"blank (first: {self.place(statuses[0])})."
                )
        self._read_numbers[column] = cast
        return cast

    def texts(self, column: str) -> pl.Series:
        """As written, so that 007, 7 and NA differ. A file's spaces around them are dropped."""
        cells = as_text(self.cells(column))
        return id_cells(cells, True) if self.from_text else cells

    def ids(self, column: str) -> pl.Series:
        """Numbers in their own type, and all else as text; null for a blank."""
        cells, form = id_cells(self.cells(column), self.from_text), self.format_of(column, "id")
        if cells.dtype != pl.String:
            return cells
        with self._placing(column):
            return parse_ids(cells, form)

    def labels(self, column: str, form: ColumnFormat | None = None) -> pl.Series:
        """Categories: trimmed, null for a blank, and in one spelling whatever the letter case."""
        found = as_labels(self.cells(column), form or self.format_of(column, "category"))
        if found.respelled and not self.is_sample:
            pairs = listed((f'"{a}" as "{b}"' for a, b in found.respelled.items()), 4)
            self._note(f"In column {column}, read {pairs}.")
        return found.cells

    def _times(self, column: str, form: ColumnFormat) -> Times:
        cells = self.cells(column)
        if (found := self._read_times.get(cells.name)) is None:
            order = partial(self._conventions.date_order, cells.name, form)
            with self._placing(column):
                found = parse_times(cells, form.time_unit, order, not self.is_sample)
            self._read_times[cells.name] = found
        return found

    def clock(self, column: str, form: ColumnFormat | None = None) -> tuple[Floats, Floats]:
        """Microseconds since 1970, NaN for a blank: in UTC, and on the clock of the history."""
        form = form or self.format_of(column, "time")
        return on_clock(self._times(column, form), form)

    def times(self, column: str, *, local: bool = False) -> pl.Series:
        """Datetime("us") without a zone, from any usual spelling or from epoch numbers.

        They are in UTC if the history had a zone or offsets; with `local`, on its clock.
        """
        return as_datetimes(column, self.clock(column)[local])

    def shown_times(self, column: str) -> pl.Series:
        """For a result: in the column's own clock, with a zone if it has one or has offsets."""
        form = self.format_of(column, "time")
        times = self._times(column, form)
        if np.array_equal(np.isnan(times.written), np.isnan(times.offsets)):
            instants = times.written - times.offsets
            if zone := times.zone or (
                times.offsets.any() and zone_showing(instants, times.offsets)
            ):
                return as_datetimes(column, instants, zone)
        if np.isnan(times.offsets).all():
            return as_datetimes(column, times.written)
        return shown(column, on_clock(times, form)[0], form)

    def zone(self, column: str) -> str | None:
        """The history's time zone; "UTC" for written offsets and epoch numbers; else None."""
        return self.format_of(column, "time").zone

    def typed(self, columns: Iterable[str] | None = None) -> pl.DataFrame:
        """Columns of text cast by their kind. Whole numbers become integers."""
        return pl.DataFrame([self._typed(*pair) for pair in self.kinds(columns).items()])

    def _typed(self, column: str, kind: Kind) -> pl.Series:
        cells = self.cells(column).alias(column)
        if cells.dtype != pl.String:
            return cells
        if kind == "time":
            return self.times(column)
        if kind in ("text", "empty"):
            return self.labels(column).alias(column)
        if self.format_of(column, "number").mixed_units:  # 16GB and 1TB stay as they are
            return self.texts(column).alias(column)
        values = pl.Series(column, self.numbers([column])[:, 0])
        return values.fill_nan(None) > 0 if kind == "boolean" else narrowed(cells, values)

    def take(self, rows: Any) -> "Table":
        """These rows, given as numbers, a mask or a slice. Each keeps its place in messages."""
        every = np.arange(self.height)
        chosen = every[rows if isinstance(rows, slice) or len(rows) else slice(0)]
        part = copy.copy(self)
        part._conventions = self._conventions
        part._whole = self if self._whole is None else self._whole
        part._hold(self._source.take(chosen))
        part._lines = chosen if self._lines is None else self._lines[chosen]
        return part

    def with_columns(self, frame: pl.DataFrame) -> Any:
        """The caller's own table, then these columns; see `kept_names` for a name in both.

        Columns of a text file that were read as numbers, or as dates without a zone, come typed.
        """
        if not self.from_text or self._dialect.reading.as_written:
            return self._source.joined(frame)
        typed = [
            narrowed(self.frame[name], values)
            for name, values in self._read_numbers.items()
            if self.format_of(name, "number").kind != "boolean"
        ]
        for name, times in self._read_times.items():
            if name in self._known and np.isnan(times.offsets).all():
                typed.append(as_datetimes(name, times.written))
        unique = {cells.name: cells for cells in typed}
        return PolarsSource(self.frame.with_columns(unique.values())).joined(frame)


def frame_kind(table: Table) -> str:
    """ "polars", "pandas" or "arrow", for `to_kind`."""
    return table._source.kind


def as_table(source: Any, *, formats: TableFormat | None = None, **options: Any) -> Table:
    """A path, "-", a frame, an array or a list of dicts. `options` are those of `read_table`."""
    is_file = isinstance(source, str | os.PathLike)
    if isinstance(source, Table):
        if options:
            reading = with_options(source._dialect.reading, options, False)
            return source.read_as(formats or source._saved, reading=reading)
        return source.read_as(formats) if formats else source
    reading = with_options(default_reading(), options, is_file) if options else default_reading()
    if is_file:
        path = os.fspath(source)
        sheet = read_files(path, reading, formats.dtypes if formats else None)
        return Table.of_sheet(sheet, name_of(path), reading, formats)
    cells = source_of(source, formats.columns if formats else ())
    table = Table(cells, Dialect(reading), formats)
    table.named, table.records = cells.named, cells.records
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
