"""Long exports (time, host, metric, value) as one row for each time and group."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from likely._arrays import Ints
from likely.anomaly.columns.inference import MOST_COLUMNS
from likely.anomaly.columns.schema import group_cells
from likely.data.ids import Ids
from likely.data.table import Table, as_table
from likely.errors import LikelyError, listed, option

# So many lines may have been sent twice. More repeats mean that a key column is missing.
_RESENT_SHARE, _RESENT_LINES = 0.01, 10


def find_long_columns(table: Table, metric: str, others: Sequence[str]) -> tuple[str, str]:
    """The columns with each line's metric and its value. `others` have a use already."""
    name, *taken = table.require([metric, *others])
    kinds = table.kinds([column for column in table.columns if column not in (name, *taken)])
    numbers = [column for column, kind in kinds.items() if kind == "number"]
    named = [column for column in numbers if column.strip("_ ").casefold() == "value"]
    if len(found := named or numbers) != 1:
        raise LikelyError(
            f"With {option('metric', name)}, one column must hold the values, but the columns of "
            f"numbers are {listed(numbers) or 'none'}. Drop the others with {option('ignore')}."
        )
    return name, found[0]


def row_of_each_line(table: Table, keys: Sequence[str]) -> Ints:
    """Lines that agree in the time, the first key, and in the others share a row."""
    parts = [table.times(keys[0]), *(group_cells(table, key) for key in keys[1:])]
    frame = pl.DataFrame([cells.alias(str(k)) for k, cells in enumerate(parts)])
    return frame.select(pl.struct(pl.all()).rank("dense") - 1).to_series().to_numpy().astype(int)


def widened(
    table: Table, columns: tuple[str, str], keys: Sequence[str], expected: Sequence[str] = ()
) -> Table:
    """In the order of time and group. `expected` metrics that no line has come as blanks."""
    name, value, *keys = table.require([*columns, *keys])
    metrics, column = Ids.factorize(table.labels(name))
    if len(metrics) > MOST_COLUMNS:
        raise LikelyError(f"{name} has {len(metrics):,} values. Is it the column of metric names?")
    row, values = row_of_each_line(table, keys), table.numbers([value])[:, 0]
    cells = np.full((row.max(initial=-1) + 1, len(metrics)), np.nan)
    lines = np.flatnonzero(column >= 0)
    cells[row[lines], column[lines]] = values[lines]
    clashes = lines[np.abs(cells[row[lines], column[lines]] - values[lines]) > 0]
    if len(clashes) > _RESENT_SHARE * len(lines) + _RESENT_LINES:
        spare = [c for c in table.columns if c not in (name, value, *keys)]
        raise LikelyError(
            f"{table.place(clashes[0])}: {metrics.values[int(column[clashes[0]])]} has several "
            f"values at one time. Name the column that tells them apart with {option('by')}"
            + (f", such as {listed(spare, 4, 'or')}." if spare else ".")
        )
    if len(clashes):
        table.notes.append(f"Of {len(clashes):,} repeated values of a metric, kept the last.")
    if blank := table.height - len(lines):
        table.notes.append(f"Skipped {blank:,} lines whose {name} is blank.")
    first = np.unique(row, return_index=True)[1]
    time = table.shown_times(keys[0])
    frame = [time.gather(first), *(group_cells(table, key).gather(first) for key in keys[1:])]
    names = metrics.values.to_list()
    if clash := set(names) & set(keys):
        raise LikelyError(f"A metric has the name of the column {listed(clash)}. Rename one.")
    frame += [pl.Series(metric, cells[:, j], nan_to_null=True) for j, metric in enumerate(names)]
    absent = [metric for metric in expected if metric not in (*names, *keys)]
    frame += [pl.Series(metric, np.full(len(first), np.nan), nan_to_null=True) for metric in absent]
    wide = as_table(table.like(pl.DataFrame(frame)), formats=table.formats)
    wide.notes = table.notes
    return wide
