"""A table of events, read in batches into compact arrays with one entry for each row."""

import dataclasses
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely.data.batches import batches
from likely.data.cells.categories import as_text
from likely.data.cells.formats import TableFormat
from likely.data.ids import IdColumn, ids_in
from likely.data.table import Table, frame_kind
from likely.errors import LikelyError, option
from likely.recommend.inputs.events import LARGEST_VALUE, SECOND, UNDATED
from likely.recommend.inputs.header.columns import Columns, is_flag
from likely.recommend.inputs.header.words import words_of
from likely.recommend.inputs.kinds import PURCHASE, speaks_against

MATRIX = "the matrix"
CODED_ROLES = ("user", "item", "order", "event", "title")
_UNMARKED = ["0", "0.0", "false", "no", "n", "f"]


class Coded(NamedTuple):
    """A column as its distinct cells, in the order of their text, and each row's place; -1 none."""

    ids: pl.Series
    codes: Ints


@dataclasses.dataclass
class Rows:
    """Every row of a table, before anything is filled in or set aside."""

    coded: dict[str, Coded]  # by role
    values: Floats  # NaN for a blank
    times: Ints | None
    columns: Columns
    name: str = MATRIX
    kind: str = "polars"  # of frame
    formats: TableFormat = dataclasses.field(default_factory=TableFormat)
    notes: list[str] = dataclasses.field(default_factory=list)
    unused: list[str] = dataclasses.field(default_factory=list)  # columns
    first_blanks: dict[str, str] = dataclasses.field(default_factory=dict)  # places, by role
    added_up: int = 0  # rows that Spark has added to others


def is_matrix(source: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(source)


def read_rows(
    source: Any, choose: Callable[[Table], Columns], formats: TableFormat | None = None
) -> Rows:
    """`choose` names the columns, given a sample of the whole input."""
    if is_matrix(source):
        return _of_matrix(source)
    return _of_tables(batches(source, formats=formats), choose)


def _of_matrix(matrix: Any) -> Rows:
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise LikelyError("The matrix must hold real numbers, in users x items.")
    cells = matrix.tocoo()
    if not (np.abs(cells.data) <= LARGEST_VALUE).all():
        raise LikelyError("The matrix holds NaN, infinite or huge values. Remove those entries.")

    def numbered(count: int, places: Ints) -> Coded:
        order = pl.int_range(count, eager=True).cast(pl.String).arg_sort().cast(pl.Int64)
        return Coded(order, order.arg_sort().to_numpy().astype(np.int32)[places])

    users, items = map(numbered, matrix.shape, cells.coords)
    columns = Columns("user", "item", "value", "", "", "", "")
    return Rows({"user": users, "item": items}, cells.data.astype(np.float32), None, columns)


def _values(table: Table, column: str) -> Floats:
    def remedy(column: str) -> str:
        return f"Correct it, or name another column with {option('rating')}."

    values = table.numbers([column], remedy=remedy)[:, 0]
    if len(huge := np.flatnonzero(np.abs(values) > LARGEST_VALUE)):
        raise LikelyError(
            f"{table.place(huge[0])}: {values[huge[0]]:g} in column {column} is past the limit "
            f"of {LARGEST_VALUE:g} for a rating or a count. Correct it."
        )
    return values.astype(np.float32)


def times_in(table: Table, column: str) -> Ints:
    """Microseconds since 1970. The number of a day or of a step counts as that many seconds."""
    try:
        instants = table.times(column).to_physical()
    except LikelyError:
        if table.kinds([column])[column] != "number":
            raise
        steps = table.numbers([column])[:, 0] * SECOND
        instants = pl.Series(steps).cast(pl.Int64, strict=False)
    return (instants.fill_null(UNDATED) if instants.has_nulls() else instants).to_numpy()


def _kinds(table: Table, column: str) -> pl.Series:
    """A flag gives its own word to the rows that it marks."""
    cells = as_text(ids_in(table, column))
    if not is_flag(column):
        return cells
    word = next(filter(speaks_against, words_of(column)))
    unmarked = pl.first().str.to_lowercase().is_in(_UNMARKED)
    # An export marks a cancelled order on one of its lines, but each returned line for itself.
    unmarked = unmarked if word.startswith("cancel") else unmarked.fill_null(True)
    kinds = pl.when(unmarked).then(pl.lit(PURCHASE)).when(~unmarked).then(pl.lit(word))
    return cells.to_frame().select(kinds).to_series()


def _cells(table: Table, columns: Columns) -> dict[str, pl.Series]:
    cells = {}
    for role in CODED_ROLES:
        if column := getattr(columns, role):
            read = {"event": _kinds, "title": Table.texts}.get(role, ids_in)
            cells[role] = read(table, column)
    return cells


class Coder:
    """Collects a column batch by batch."""

    def __init__(self) -> None:
        self._first: pl.Series | None = None
        self._ids: IdColumn | None = None
        self._filled: list[Flags | int] = []  # for each batch; its height, where none is blank

    def add(self, cells: pl.Series) -> None:
        if len(cells) == 1 and not self._filled:  # a server's update: there is nothing to sort
            self._first, self._filled = cells, [1]
            return
        if self._ids is None:
            self._ids = IdColumn()
        if (first := self._first) is not None:
            self._first, self._filled = None, [0]
            self.add(first)
        self._ids.add(cells.drop_nulls())
        self._filled.append(cells.is_not_null().to_numpy() if cells.has_nulls() else len(cells))

    def coded(self) -> Coded:
        if (only := self._first) is not None:
            is_blank = only.has_nulls()
            return Coded(only.clear() if is_blank else only, np.array([-is_blank], np.int32))
        assert self._ids is not None
        ids, numbers = self._ids.numbered()
        if all(isinstance(part, int) for part in self._filled):
            return Coded(ids, numbers)
        masks = [np.ones(part, bool) if isinstance(part, int) else part for part in self._filled]
        codes = np.full(sum(map(len, masks)), -1, np.int32)
        codes[np.concatenate(masks)] = numbers
        return Coded(ids, codes)


def _joined(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _of_tables(tables: Iterable[Table], choose: Callable[[Table], Columns]) -> Rows:
    coders, values, times = dict[str, Coder](), list[Floats](), list[Ints]()
    notes, first_blanks = dict[str, None](), dict[str, str]()
    for number, table in enumerate(tables):
        if number == 0:
            columns, name = choose(table.sample), table.name
            unused = [column for column in table.columns if column not in columns]
        cells = _cells(table, columns)
        if "title" in cells and (cells["item"].is_null() & cells["title"].is_not_null()).any():
            cells["item"] = as_text(cells["item"]).fill_null(as_text(cells["title"]))
            notes[f"Where {columns.item} is blank, {columns.title} stands for the item."] = None
        for role, ids in cells.items():
            coders.setdefault(role, Coder()).add(ids)
            if role not in first_blanks and ids.has_nulls():
                first_blanks[role] = table.place(int(ids.is_null().arg_max() or 0))
        if columns.rating:
            values.append(_values(table, columns.rating))
            if "rating" not in first_blanks and (blank := np.isnan(values[-1])).any():
                first_blanks["rating"] = table.place(int(blank.argmax()))
        else:
            values.append(np.ones(table.height, np.float32))
        if columns.time:
            times.append(times_in(table, columns.time))
        notes |= dict.fromkeys(table.notes)
    return Rows(
        coded={role: coder.coded() for role, coder in coders.items()},
        values=_joined(values),
        times=_joined(times) if times else None,
        columns=columns,
        name=name,
        kind=frame_kind(table),
        formats=table.formats,
        notes=list(notes),
        unused=unused,
        first_blanks=first_blanks,
    )
