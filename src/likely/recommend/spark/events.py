"""A Spark frame of interactions as compact arrays. The executors read and number the rows."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import polars as pl
from pyspark.sql import DataFrame

from likely._arrays import Ints
from likely._spark.parts import SparkParts
from likely._spark.tables import NAME, column
from likely.data.ids import IdColumn
from likely.data.table import Table
from likely.errors import LikelyError, counted, listed, option
from likely.recommend.inputs.columns import Columns
from likely.recommend.inputs.events import Events, read_events
from likely.recommend.inputs.interactions import merge_repeats

MOST_PAIRS = 200_000_000


class SparkEvents:
    def __init__(
        self,
        frame: DataFrame,
        choose: Callable[[Table], Columns],
        learned: Mapping[str, str] | None = None,
    ) -> None:
        self._parts = SparkParts(frame, learned)
        table = self._parts.head()
        columns = choose(table)
        if any(table.cells(name).dtype == pl.String for name in columns[2:] if name):
            table = self._parts.sample  # the first dates may not show if the day comes first
        self.sample = read_events(table, lambda _: columns)
        self._learned = {**table.learned, **table.spellings}

    def gathered(self, add_up: bool) -> tuple[Events, int]:
        """And how many repeats of a pair the executors have added up, if they were to."""
        columns, height = self.sample.columns, self._parts.height
        names = [name for name in columns if name]
        frame = self._parts.frame.select(*map(column, names))
        if height > MOST_PAIRS:
            frame = _with_repeats_together(frame, names[:2], height, add_up)

        def work(table: Table) -> tuple[Events, int, int]:
            events = dataclasses.replace(read_events(table, lambda _: columns), complete=None)
            compact = _added_up(events) if add_up else events
            read = len(events.values)
            return compact, table.height - read, read - len(compact.values)

        results = list(SparkParts(frame, self._learned).each(work)) or [(self.sample, 0, 0)]
        runs, blanks, repeats = zip(*results, strict=True)
        notes = []
        if blank := sum(blanks):
            needed = listed(filter(None, columns[:3]), last="or")
            notes.append(f"Set aside {counted(blank, 'row')} with a blank {needed}.")
        user_ids, users = _renumbered((run.user_ids, run.users) for run in runs)
        item_ids, items = _renumbered((run.item_ids, run.items) for run in runs)
        events = Events(
            *(user_ids, item_ids, users, items, np.concatenate([run.values for run in runs])),
            np.concatenate([run.times for run in runs]) if columns.time else None,
            columns,
            name=NAME,
            spellings=self._learned,
            notes=notes,
            unused=self.sample.unused,
        )
        return events, sum(repeats)


def _with_repeats_together(
    frame: DataFrame, names: list[str], height: int, add_up: bool
) -> DataFrame:
    """More events than the limit may still be few enough pairs, once they are added up."""
    pair = [column(name) for name in names]
    pairs = frame.select(*pair).distinct().count() if add_up else height
    if pairs > MOST_PAIRS:
        what = "pairs of a user and an item" if add_up else "rows"
        raise LikelyError(
            f"The Spark frame has {pairs:,} {what}, and the limit is {MOST_PAIRS:,}, since a "
            "model holds who has what. Keep the recent events, or a sample of the users."
            + ("" if add_up else f" In a fit with {option('implicit', True)}, repeats count once.")
        )
    return frame.repartition(pair[0]).sortWithinPartitions(*pair)


def _added_up(events: Events) -> Events:
    """A return stays apart: what it takes back may lie in another partition."""
    users, items, values, times = events.users, events.items, events.values, events.times
    real, shape = values > 0, (len(events.user_ids), len(events.item_ids))
    dates = None if times is None else times[real]
    rows, dates, *_ = merge_repeats(users[real], items[real], values[real], dates, shape, True)
    return dataclasses.replace(
        events,
        users=np.append(rows.owners(), users[~real]),
        items=np.append(rows.indices, items[~real]),
        values=np.append(rows.data, values[~real]),
        times=None if times is None or dates is None else np.append(dates, times[~real]),
    )


def _renumbered(runs: Iterable[tuple[pl.Series, Ints]]) -> tuple[pl.Series, Ints]:
    """From each run's own ids and places among them, to the ids of all."""
    own_ids, places = zip(*runs, strict=True)
    collected = IdColumn()
    for ids in own_ids:
        collected.add(ids)
    distinct, numbers = collected.numbered()
    lookups = np.split(numbers, np.cumsum([len(ids) for ids in own_ids])[:-1])
    return distinct, np.concatenate([to[own] for to, own in zip(lookups, places, strict=True)])
