"""A first pass over a frame of timed rows: when they are, and when each group begins."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from likely._arrays import Floats
from likely._spark.parts import SparkParts
from likely.anomaly.columns.observations import Observations, joined
from likely.anomaly.columns.schema import Schema
from likely.anomaly.watch.rows import count_untimed, in_order, instants, observed
from likely.data.table import Table

ROWS_TO_A_MARK = 256  # fine enough to cut slices by, and a billion rows leave 32 MB of marks


def timed_rows(rows: Observations, first: int, since: float) -> Observations:
    """In order, with their positions in the frame."""
    positions: Any = np.arange(first, first + len(rows))  # whole numbers, too large for floats
    return in_order(dataclasses.replace(rows, positions=positions), since)


def in_one_order(parts: list[Observations]) -> Observations:
    rows = joined(parts)
    assert rows.positions is not None
    return rows.take(np.lexsort([rows.positions, instants(rows)]))


def _first_of_each_group(rows: Observations) -> Observations:
    return rows.take(np.sort(np.unique(rows.group_codes(), return_index=True)[1]))


class Timeline(NamedTuple):
    marks: Floats  # the times of some rows, which stand for all
    firsts: Observations  # each group's first row, in order
    untimed: int
    notes: list[str]

    def merged(self, other: "Timeline") -> "Timeline":
        return Timeline(
            np.concatenate([self.marks, other.marks]),
            _first_of_each_group(in_one_order([self.firsts, other.firsts])),
            self.untimed + other.untimed,
            list(dict.fromkeys(self.notes + other.notes)),
        )


def timeline_of(schema: Schema, parts: SparkParts, since: float) -> Timeline:
    """Every cell is read, so that a bad one is a plain error."""

    def work(table: Table, first: int) -> Timeline:
        every = observed(schema, table)
        rows = timed_rows(every, first, since)
        marks = instants(rows)[::ROWS_TO_A_MARK].copy()
        return Timeline(marks, _first_of_each_group(rows), count_untimed(every), list(table.notes))

    found = parts.fold(work, Timeline.merged)
    return found._replace(marks=np.sort(found.marks))
