"""A watcher takes a Spark frame: its groups on the executors, and the fleet's step on the driver.

A group's rows are judged by its own past alone, but a latecomer inherits the state that another
group has at that moment. So the work goes in rounds. In each, the executors judge the rows up to
the next latecomer, and hand back their groups' states. The driver then takes the rows themselves,
until a long stretch without latecomers begins.
"""

import dataclasses
import math
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, types

from likely._arrays import Floats, Ints
from likely._spark.blocks import task_slots
from likely._spark.fetching import in_order
from likely._spark.parts import PARTITION_STEP, SparkParts
from likely._spark.shipping import (
    PARCELS,
    Batches,
    mapped,
    numbered_names,
    parcel,
    partition_number,
    task_threads,
)
from likely._spark.tables import in_spark_types, runs_of
from likely.anomaly.columns.observations import Observations
from likely.anomaly.columns.schema import Schema
from likely.anomaly.model import AnomalyModel
from likely.anomaly.spark.digests import digest_of, take_digests
from likely.anomaly.spark.timeline import (
    ROWS_TO_A_MARK,
    Timeline,
    in_one_order,
    timed_rows,
    timeline_of,
)
from likely.anomaly.watch.rows import as_frame, from_frame, instants, observed
from likely.anomaly.watch.watcher import OnRows, Watcher

_MOST_ROUNDS = 16  # each reads the frame, so a shorter stretch than this share is not worth one
_SLICE_BYTES = 2**24  # of the rows that the driver merges at a time
_DIGEST_BYTES = 100  # for a row, roughly
_OF_A_GROUP = ("groups", "series", "tables", "links")  # the states that its own rows change


class Round(NamedTuple):
    """The executors judge from `start` until `middle`, and the driver from there until `stop`."""

    start: float
    middle: float
    stop: float


def next_round(start: float, arrivals: Floats, marks: Floats) -> Round:
    """`arrivals` are the rising times, from `start` on, at which unknown groups begin."""
    starts = np.append(start, np.nextafter(arrivals, math.inf))
    stops = np.append(arrivals, math.inf)
    is_long = marks.searchsorted(stops) - marks.searchsorted(starts) > len(marks) / _MOST_ROUNDS
    later = starts[1:][is_long[1:]]
    return Round(start, stops[0] if is_long[0] else start, later.min(initial=math.inf))


def _by_group(schema: Schema, parts: SparkParts, start: float, stop: float) -> DataFrame:
    """The rows of these times as they are read. Those of a group lie in one partition, in order."""
    maker, numbers = parts.maker, 2 + len(schema.measurements)
    texts = len(schema.categories) + bool(schema.by)
    kinds = [types.DoubleType()] * numbers + [types.StringType()] * texts + [types.LongType()]
    names = numbered_names(len(kinds))

    def task(batches: Batches) -> Batches:
        offset = partition_number() * PARTITION_STEP
        for _, table, first in maker.tables(batches):
            rows = timed_rows(observed(schema, table), offset + first, start)
            frame = as_frame(rows).with_columns(position=pl.Series(rows.positions))
            frame = frame.with_columns(pl.col(frame.columns[numbers:-1]).cast(pl.String))
            frame = frame.head(int(instants(rows).searchsorted(stop)))
            yield from in_spark_types(frame).rename_columns(names).to_batches()

    rows = mapped(parts.frame, task, types.StructType(list(map(types.StructField, names, kinds))))
    slots = task_slots(rows.sparkSession)
    rows = rows.repartition(slots, names[-2]) if schema.by else rows.repartition(1)
    return rows.sortWithinPartitions(names[0], names[-1])


def _slices(schema: Schema, run: pa.Table, cuts: Floats) -> Iterator[tuple[int, Observations]]:
    frame = pl.DataFrame(run)
    times = frame[:, 0].to_numpy()
    for number, (a, b) in enumerate(pairwise([0, *times.searchsorted(cuts), len(times)])):
        if a < b:
            rows, positions = from_frame(frame[a:b, :-1], schema), frame[a:b, -1].to_numpy()
            yield number, dataclasses.replace(rows, positions=positions)


def light(model: AnomalyModel) -> AnomalyModel:
    """Scoring has no use for the rows that the model keeps for `update`, which are most of it."""
    return dataclasses.replace(model, memory=model.memory.cut(1))


class Feed(NamedTuple):
    """Passes a frame through a watcher, to the same end as `Watcher.take` of all its rows."""

    model: AnomalyModel
    parts: SparkParts
    n_jobs: int | None
    learn_only: bool = False

    def _parcels(self, watcher: Watcher, times: Round, cuts: Floats, handover: int) -> DataFrame:
        """Slice n has the number 2 n. The groups' states lie between them, at `handover`."""
        model, learn_only = light(self.model), self.learn_only

        def task(batches: Batches) -> Batches:
            own: Ints = np.zeros(0, np.int32)
            for run in runs_of(batches):
                for number, rows in _slices(model.schema, run, cuts):
                    if 2 * number > handover:
                        yield parcel(2 * number, rows)
                        continue
                    digest = digest_of(watcher, model, rows, task_threads(), learn_only)
                    own = np.union1d(own, digest.numbers)
                    yield parcel(2 * number, digest)
            if learn_only or times.middle < math.inf:  # else nobody will ask for them
                states = {name: getattr(watcher.states, name)[own] for name in _OF_A_GROUP}
                yield parcel(handover, (own, states))

        return mapped(_by_group(model.schema, self.parts, times.start, times.stop), task, PARCELS)

    def _round(self, watcher: Watcher, times: Round, marks: Floats, on_rows: OnRows | None) -> None:
        marks = marks[(marks >= times.start) & (marks < times.stop)]
        mark_bytes = ROWS_TO_A_MARK * (_DIGEST_BYTES + 8 * len(self.model.schema.needed))
        cuts = np.union1d(marks[:: max(_SLICE_BYTES // mark_bytes, 1)][1:], [times.middle])
        handover = 2 * int(cuts.searchsorted(times.middle)) + 1
        size = len(marks) * mark_bytes + watcher.states.tables.nbytes
        parcels = in_order(self._parcels(watcher, times, cuts, handover), size)
        for number, alike in groupby(parcels, itemgetter(0)):
            found: list[Any] = [value for _, value in alike]
            if number < handover:
                take_digests(watcher, self.model, found, on_rows)
            elif number > handover:
                rows = in_one_order(found)
                watcher.take(self.model, rows, self.n_jobs, on_rows, self.learn_only)
            else:
                for own, states in found:
                    for name, cells in states.items():
                        getattr(watcher.states, name)[own] = cells
            watcher.pager.events.clear()

    def run(self, watcher: Watcher, timeline: Timeline, on_rows: OnRows | None = None) -> None:
        if not len(firsts := timeline.firsts):
            return
        watcher.admit_early(self.model, firsts)
        start = float(instants(firsts)[0])
        while start < math.inf and len(firsts):
            arrivals = instants(firsts)[watcher.numbers_of(firsts) < 0]
            times = next_round(start, arrivals, timeline.marks)
            self._round(watcher, times, timeline.marks, on_rows)
            start = times.stop
            # A group whose place a latecomer has taken is a latecomer itself, if it comes back.
            is_replaced = (watcher.numbers_of(firsts) < 0) & (instants(firsts) < start)
            if is_replaced.any() and start < math.inf:
                firsts = timeline_of(self.model.schema, self.parts, start).firsts
