"""The format that each column of one table is read by.

It is the saved one; else the one that a sample of the whole input shows. Two conventions can
differ in a later file, the decimal mark and the order of day and month. A stated option decides
them; else the saved format does, unless the file is plainly written the other way.
"""

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, cast

import polars as pl

from likely._arrays import Ints
from likely._forks import require_polars_threads
from likely.data.cells.calendar.dates import ORDERS_IN_WORDS, order_of
from likely.data.cells.categories import as_text, category_format
from likely.data.cells.distinct import SAMPLE, Distinct, spread
from likely.data.cells.formats import ColumnFormat, DateOrder, Kind, TableFormat
from likely.data.cells.identifiers import id_cells, id_format
from likely.data.cells.kinds import kind_of, number_format
from likely.data.cells.notation.marks import OTHER, PLAIN_CELLS, Marks, count_marks, is_plain
from likely.data.cells.short_path import is_few
from likely.data.cells.times import numeric_unit, parse_times, with_clock
from likely.data.frames.sources import Source
from likely.data.options import CellError, Reading, reading_option

Use = Literal["number", "time", "category", "id"]

_VOTING_CELLS, _VOTING_ROWS = 5000, 5  # at the top of a table, which show its decimal mark
_MARKS_IN_WORDS = {".": "a decimal point", ",": "a decimal comma"}


@dataclasses.dataclass
class Dialect:
    """What is known of a table apart from its cells."""

    reading: Reading
    from_text: bool = False  # the cells came as text, so their types must be found
    point_is_usual: bool = True
    files: Ints | None = None  # of a folder's table: the number of each row's file
    ignored: frozenset[str] = frozenset()  # columns that have no say in the decimal mark
    whole_input: Callable[[], "Conventions"] | None = None  # for a batch: those of the sample
    # What the earlier batches of the same file were read with.
    settled: dict[tuple[str, Use], str] = dataclasses.field(default_factory=dict)


class Conventions:
    def __init__(
        self, source: Source, saved: TableFormat | None, dialect: Dialect, notes: list[str]
    ) -> None:
        self._source, self._saved, self._dialect, self._notes = source, saved, dialect, notes
        self._kinds: dict[str, Kind] = {}
        self._inferred: dict[tuple[str, Use], ColumnFormat] = {}
        self._votes: dict[str | None, Marks] = {}
        self._all_cast: set[str] = set()  # columns whose every cell is known to cast to a float
        self._all_text: bool | None = None
        self._found: dict[str, ColumnFormat] = {}

    @property
    def formats(self) -> TableFormat:
        """The saved formats, and those found so far; of each column, for its latest use."""
        if self._saved is None and self._dialect.whole_input and self._found:
            return self._dialect.whole_input().formats
        blank = TableFormat(self._source.columns, {}, self._dialect.point_is_usual)
        return (self._saved or blank).including(self._found)

    def _note(self, note: str) -> None:
        if note not in self._notes:
            self._notes.append(note)

    def _basis(self, column: str) -> "Conventions":
        if self._dialect.whole_input is None:
            return self
        whole = self._dialect.whole_input()
        return whole if column in whole._source.columns else self

    def kind(self, column: str) -> Kind:
        if self._saved and (saved := self._saved.get(column)):
            return saved.kind
        basis = self._basis(column)
        if column not in basis._kinds:
            cells = basis._source.cells(column)
            basis._kinds[column] = kind_of(cells, cells.dtype == pl.String and basis._is_all_text())
        return basis._kinds[column]

    def _is_all_text(self) -> bool:
        if self._all_text is None:
            cells = map(self._source.cells, self._source.columns)
            self._all_text = self._dialect.from_text or not any(c.dtype.is_numeric() for c in cells)
        return self._all_text

    def format(self, column: str, use: Use) -> ColumnFormat:
        if self._saved and (saved := self._saved.get(column)):
            return saved
        basis = self._basis(column)
        if (found := basis._inferred.get((column, use))) is None:
            found = basis._inferred[column, use] = basis._infer(column, use)
        self._found[column] = basis._found[column] = found
        return found

    def _is_own(self, column: str, form: ColumnFormat, use: Use) -> bool:
        return self._inferred.get((column, use)) is form

    def _infer(self, column: str, use: Use) -> ColumnFormat:
        cells = self._source.cells(column)
        if not cells.count():
            return ColumnFormat()
        if cells.dtype == pl.String:
            require_polars_threads(f"find how the column {column} is written")
        if use == "category":
            return category_format(cells)
        if use == "id":
            return id_format(id_cells(cells, self._dialect.from_text), self._dialect.files)
        if use == "time":
            return self._time_format(column, cells)
        form = number_format(cells, column in self._all_cast)
        if cells.dtype != pl.String:
            return form
        mark = self._dialect.reading.decimal or form.decimal or self._mark_of_others(column, form)
        if mark == form.decimal:
            return form
        whole = not (form.mixed_units or _holds(cells, mark))
        return dataclasses.replace(form, decimal=mark, whole=whole)

    def _time_format(self, column: str, cells: pl.Series) -> ColumnFormat:
        unit, orders = numeric_unit(cells), list[DateOrder]()

        def order(days: Distinct) -> DateOrder:
            orders.append(order_of(days, self._dialect.reading.day_first, ""))
            return orders[-1]

        times = None
        with suppress(CellError):  # a single date anywhere in the column may show the order
            times = parse_times(spread(cells), unit, order, strict=False)
        if times is None:
            times = parse_times(cells, unit, order, strict=False)
        form = ColumnFormat("time", date_order=orders[-1] if orders else "", time_unit=unit)
        if form.date_order == "ymd" and self._dialect.reading.day_first is None:
            self._note(
                f"Read the dates in column {column} with the year first. If the day is first, "
                f"give {reading_option('day_first', True)}."
            )
        return with_clock(form, times)

    def _vote(self, saved_mark: str | None) -> Marks:
        """Of the columns of numbers that had this mark at fit; for None, of all that have a say."""
        if saved_mark not in self._votes:
            columns = [c for c in self._source.columns if c not in self._dialect.ignored]
            rows = max(_VOTING_ROWS, _VOTING_CELLS // max(len(columns), 1))
            if saved_mark is not None:
                known = self._saved or self.formats
                forms = {column: known.get(column) for column in columns}
                columns = [
                    column
                    for column, form in forms.items()
                    if form and form.kind == "number" and (form.decimal or ".") == saved_mark
                ]
            heads = [c.head(rows) for c in map(self._source.cells, columns) if c.dtype == pl.String]
            cells = pl.concat([pl.Series(dtype=pl.String), *heads])
            if saved_mark is None and (not self._dialect.point_is_usual or _holds(cells, ",")):
                heads = [head for head in heads if self.kind(head.name) == "number"]
                cells = pl.concat([pl.Series(dtype=pl.String), *heads])
            self._votes[saved_mark] = count_marks(cells)
        return self._votes[saved_mark]

    def _mark_of_others(self, column: str, form: ColumnFormat) -> str:
        """For a column of the history that does not show its mark."""
        usual = self._dialect.point_is_usual
        vote = self._vote(None) if self._dialect.from_text else None
        if vote is None or not vote.commonest:
            return "." if usual and form.plain else ""
        if vote.commonest == "." or not usual:
            return vote.commonest
        points = count_marks(spread(self._source.cells(column))).doubtful["."]
        rows = max(_VOTING_ROWS, _VOTING_CELLS // len(self._source.columns))
        if not is_plain(vote.sure[","], min(self._source.height, rows)) and (points or form.plain):
            return "."
        if points:
            self._note(
                f"Read the points in column {column} as thousands marks, since other columns have "
                f"decimal commas. If they are not, give {reading_option('decimal', '.')}."
            )
        return ","

    def takes_points(self, column: str, in_every_row: bool) -> bool:
        """For cells that all cast to floats: whether that is right, without a closer look."""
        if in_every_row:
            self._all_cast.add(column)
        form, dialect = self.format(column, "number"), self._dialect
        if mark := dialect.reading.decimal or dialect.settled.get((column, "number")):
            return mark == "."
        if not form.whole and form.decimal != "," and (form.decimal or dialect.point_is_usual):
            return True
        return not _holds(self._source.cells(column), ".")

    def numbers(self, column: str) -> ColumnFormat:
        """The format, with the decimal mark that this table has."""
        form = self.format(column, "number")
        key: tuple[str, Use] = (column, "number")
        if self._is_own(column, form, "number") or form.kind == "boolean":
            return form
        mark = self._dialect.reading.decimal or self._dialect.settled.get(key)
        if mark is None:
            mark = self._later_mark(column, form)
            if mark not in ("", form.decimal):
                self._dialect.settled[key] = mark
        return form if mark == form.decimal else dataclasses.replace(form, decimal=mark)

    def _later_mark(self, column: str, form: ColumnFormat) -> str:
        saved = form.decimal or "."
        other, cells = OTHER[saved], as_text(self._source.cells(column))
        if form.decimal and not form.whole and not _holds(cells, other):
            return saved
        own = count_marks(spread(cells))
        own = own if own.commonest or len(cells) <= SAMPLE else count_marks(cells)
        if own.commonest == saved:
            return saved
        if own.commonest:
            is_other = own.sure[saved] or is_plain(own.sure[other], own.doubtful[saved])
            mark = other if is_other else saved
        elif not any(own.doubtful.values()):
            return form.decimal
        elif own.doubtful[saved] and form.decimal and not form.whole:
            return saved  # 22.013 was a fraction at fit, whatever another column holds now
        else:
            mark = self._later_mark_of_others(form, own)
        if mark == other and form.decimal and any(own.doubtful.values()):
            self._note(
                f"Read column {column} with {_MARKS_IN_WORDS[other]}, as this table shows, though "
                f"the history had {_MARKS_IN_WORDS[saved]}."
            )
        return mark

    def _later_mark_of_others(self, form: ColumnFormat, own: Marks) -> str:
        saved = form.decimal or "."
        other, vote, dialect = OTHER[saved], self._vote(saved), self._dialect
        if vote.sure[saved]:
            return saved
        suggested = "." if dialect.point_is_usual else ","
        was_usual = (self._saved or self.formats).point_is_usual
        has_new_separator = dialect.from_text and dialect.point_is_usual != was_usual
        is_suggested = has_new_separator and suggested == other
        if vote.sure[other]:
            if is_suggested or vote.sure[other] >= PLAIN_CELLS:
                return other
            return "" if own.doubtful[other] else form.decimal  # too few cells to tell
        is_fraction = form.decimal and not form.whole and not vote.doubtful[saved]
        return other if is_suggested and is_fraction else form.decimal

    def date_order(self, column: str, form: ColumnFormat, days: Distinct) -> DateOrder:
        """For this table's days."""
        key: tuple[str, Use] = (column, "time")
        if settled := self._dialect.settled.get(key):
            return cast(DateOrder, settled)
        order = order_of(days, self._dialect.reading.day_first, form.date_order)
        if order and form.date_order not in ("", order) and self._dialect.reading.day_first is None:
            self._note(
                f"Read the dates in column {column} with {ORDERS_IN_WORDS[order]}, as this table "
                f"shows, though the history had {ORDERS_IN_WORDS[form.date_order]}."
            )
        self._dialect.settled[key] = order
        return order


def _holds(cells: pl.Series, mark: str) -> bool:
    if is_few(len(cells)):
        return any(mark in text for text in cells.to_list() if text)
    return bool(cells.str.contains(mark, literal=True).any())
