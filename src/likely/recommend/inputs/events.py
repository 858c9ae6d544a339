"""A table of interactions, read in batches into compact arrays with one entry for each row."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely.data.batches import batches
from likely.data.ids import IdColumn, ids_in
from likely.data.table import Table, frame_kind
from likely.errors import LikelyError, counted, option
from likely.recommend.inputs.columns import Columns

UNDATED = np.iinfo(np.int64).min
LARGEST_VALUE = 1e15


@dataclasses.dataclass
class Events:
    """`users` and `items` are places among the ids, which are in the order of their text."""

    user_ids: pl.Series
    item_ids: pl.Series
    users: Ints
    items: Ints
    values: Floats
    times: Ints | None
    columns: Columns
    name: str = "the matrix"
    kind: str = "polars"
    spellings: dict[str, str] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)  # of what was skipped or guessed
    unused: list[str] = dataclasses.field(default_factory=list)  # columns
    complete: Flags | None = None  # for each row of the table, whether it has an entry


def is_matrix(source: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(source)


def read_events(
    source: Any,
    choose: Callable[[Table], Columns],
    learned: Mapping[str, str] | None = None,
) -> Events:
    """`choose` names the columns, given the first batch."""
    if is_matrix(source):
        return _of_matrix(source)
    return _of_tables(batches(source, learned=learned), choose)


def _of_matrix(matrix: Any) -> Events:
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise LikelyError("The matrix must hold real numbers, in users x items.")
    cells = matrix.tocoo()
    if not (np.abs(cells.data) <= LARGEST_VALUE).all():
        raise LikelyError("The matrix holds NaN, infinite or huge values. Remove those entries.")

    def numbered(count: int, places: Ints) -> tuple[pl.Series, Ints]:
        order = pl.int_range(count, eager=True).cast(pl.String).arg_sort().cast(pl.Int64)
        return order, order.arg_sort().to_numpy().astype(np.int32)[places]

    (user_ids, users), (item_ids, items) = map(numbered, matrix.shape, cells.coords)
    columns = Columns("user", "item", "value", "")
    return Events(user_ids, item_ids, users, items, cells.data.astype(np.float32), None, columns)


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


def _times(table: Table, column: str) -> Ints:
    """Only their order matters, so that a day's or a step's number serves too."""
    try:
        instants = table.times(column).cast(pl.Int64)
    except LikelyError:
        if table.kinds([column])[column] != "number":
            raise
        instants = pl.Series(table.numbers([column])[:, 0] * 1e6).cast(pl.Int64, strict=False)
    return instants.fill_null(UNDATED).to_numpy()


def _of_tables(tables: Iterable[Table], choose: Callable[[Table], Columns]) -> Events:
    users, items = IdColumn(), IdColumn()
    values, times, complete = list[Floats](), list[Ints](), list[Flags]()
    notes, blanks = dict[str, None](), dict[str, tuple[str, int]]()
    for number, table in enumerate(tables):
        if number == 0:
            columns, name = choose(table), table.name
            user, item, rating, time = (column or "" for column in columns)
            unused = [column for column in table.columns if column not in columns]
        notes |= dict.fromkeys(table.notes)
        cells = {user: ids_in(table, user), item: ids_in(table, item)}
        missing = {n: ids.is_null().to_numpy() for n, ids in cells.items() if ids.has_nulls()}
        amounts = _values(table, rating) if rating else np.ones(table.height, np.float32)
        kept = np.ones(table.height, bool)
        for column, blank in (missing | {rating: np.isnan(amounts)}).items():
            if len(rows := np.flatnonzero(blank & kept)):
                place, count = blanks.get(column, (table.place(rows[0]), 0))
                blanks[column], kept[rows] = (place, count + len(rows)), False
        whole = kept.all()
        for collected, ids in zip((users, items), cells.values(), strict=True):
            collected.add(ids if whole else ids.filter(kept))
        values.append(amounts if whole else amounts[kept])
        times += [_times(table, time)[kept]] if time else []
        complete.append(kept)
    said = [*notes][:5] + [
        f"Set aside {counted(count, 'row')} with a blank {column} (the first: {place})."
        for column, (place, count) in blanks.items()
    ]
    (user_ids, user_codes), (item_ids, item_codes) = users.numbered(), items.numbered()
    return Events(
        *(user_ids, item_ids, user_codes, item_codes, np.concatenate(values)),
        *(np.concatenate(times) if time else None, columns, name, frame_kind(table)),
        *(dict(table.spellings), said, unused, np.concatenate(complete)),
    )
