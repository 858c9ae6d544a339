"""A Spark frame of interactions as compact arrays. The executors read and number the rows."""

import dataclasses
from collections.abc import Callable

import numpy as np
import polars as pl
from pyspark.sql import DataFrame

from likely._spark.parts import SparkParts
from likely._spark.tables import NAME, column
from likely.data.cells.formats import TableFormat
from likely.data.ids import IdColumn
from likely.data.table import Table
from likely.errors import LikelyError, listed, option
from likely.recommend.inputs.header.columns import Columns
from likely.recommend.inputs.interactions import merge_repeats
from likely.recommend.inputs.reading import Coded, Rows, read_rows

MOST_PAIRS = 200_000_000
_CELL_BYTES = 4  # of a value, or of the place of an id


class SparkEvents:
    def __init__(
        self,
        frame: DataFrame,
        choose: Callable[[Table], Columns],
        formats: TableFormat | None = None,
    ) -> None:
        self._parts = SparkParts(frame, formats)
        table = self._parts.head()
        columns = choose(table)
        if any(table.cells(name).dtype == pl.String for name in columns if name):
            table = self._parts.sample  # the first rows may not show how text is written
            columns = choose(table)
        self.sample = read_rows(table, lambda _: columns)
        self._formats = table.formats

    def gathered(self, are_counts: bool) -> Rows:
        """Every event; or, where they are too many to keep, counts added up by user and item."""
        columns, height = self.sample.columns, self._parts.height
        add_up = height > MOST_PAIRS and are_counts and not (columns.order or columns.event)
        names = list(dict.fromkeys(name for name in columns if name))
        frame = self._parts.frame.select(*map(column, names))
        if height > MOST_PAIRS:
            frame = _with_repeats_together(frame, names[:2], height, add_up)

        def work(table: Table) -> Rows:
            rows = read_rows(table, lambda _: columns)
            return _added_up(rows) if add_up else rows

        size = min(height, MOST_PAIRS) * (_CELL_BYTES * len(names) + 8 * bool(columns.time))
        runs = list(SparkParts(frame, self._formats).each(work, size)) or [self.sample]
        notes = list(dict.fromkeys(note for run in (self.sample, *runs) for note in run.notes))
        if add_up:
            notes.append(
                f"With over {MOST_PAIRS:,} rows, the events of each user and item were added up, "
                "so habits and trend are known only roughly."
            )
        return Rows(
            coded={role: _renumbered([run.coded[role] for run in runs]) for role in runs[0].coded},
            values=np.concatenate([run.values for run in runs]),
            times=np.concatenate([run.times for run in runs]) if columns.time else None,
            columns=columns,
            name=NAME,
            formats=self._formats,
            notes=notes,
            unused=self.sample.unused,
            added_up=sum(run.added_up for run in runs),
        )


def _with_repeats_together(
    frame: DataFrame, names: list[str], height: int, add_up: bool
) -> DataFrame:
    """More events than the limit may still be few enough pairs, once they are added up."""
    pair = [column(name) for name in names]
    pairs = frame.select(*pair).distinct().count() if add_up else height
    if pairs > MOST_PAIRS:
        what = "pairs of a user and an item" if add_up else "rows"
        plain = listed([option("implicit", True), option("order", ""), option("event", "")])
        raise LikelyError(
            f"The Spark frame has {pairs:,} {what}, and the limit is {MOST_PAIRS:,}, since a "
            "model holds who has what. Keep the recent events, or a sample of the users."
            + ("" if add_up else f" In a fit with {plain}, repeats count once.")
        )
    return frame.repartition(pair[0]).sortWithinPartitions(*pair)


def _added_up(rows: Rows) -> Rows:
    """A return stays apart, since what it takes back may lie in another partition; a blank too."""
    (user_ids, users), (item_ids, items) = rows.coded["user"], rows.coded["item"]
    values, times = rows.values, rows.times
    real, shape = (values > 0) & (users >= 0) & (items >= 0), (len(user_ids), len(item_ids))
    dates = None if times is None else times[real]
    pairs, dates, repeats, _ = merge_repeats(
        users[real], items[real], values[real], dates, shape, True
    )
    coded = {
        "user": Coded(user_ids, np.append(pairs.owners(), users[~real])),
        "item": Coded(item_ids, np.append(pairs.indices, items[~real])),
    }
    if "title" in rows.coded:
        texts, codes = rows.coded["title"]
        of_item = np.full(len(item_ids) + 1, -1, np.int32)
        of_item[items[codes >= 0]] = codes[codes >= 0]
        coded["title"] = Coded(texts, of_item[coded["item"].codes])
    return dataclasses.replace(
        rows,
        coded=coded,
        values=np.append(pairs.data, values[~real]),
        times=None if times is None or dates is None else np.append(dates, times[~real]),
        added_up=repeats,
    )


def _renumbered(runs: list[Coded]) -> Coded:
    """From each run's own ids and places among them, to the ids of all."""
    collected = IdColumn()
    for run in runs:
        collected.add(run.ids)
    distinct, numbers = collected.numbered()
    lookups = np.split(numbers, np.cumsum([len(run.ids) for run in runs])[:-1])
    codes = [np.append(to, np.int32(-1))[run.codes] for to, run in zip(lookups, runs, strict=True)]
    return Coded(distinct, np.concatenate(codes))
