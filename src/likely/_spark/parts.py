"""A Spark frame as parts that the executors reduce to statistics."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, reduce
from typing import Any, Self, TypeVar

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, functions

from likely._spark.shipping import (
    PARCELS,
    Batches,
    arrow_only,
    collected,
    mapped,
    opened,
    parcel,
    partition_number,
)
from likely._spark.tables import NAME, TableMaker, column, in_arrow_types
from likely.data.cells.formats import TableFormat
from likely.data.sample import sample_rows
from likely.data.table import Table
from likely.errors import LikelyError

Result = TypeVar("Result")

PARTITION_STEP = 2**40  # between the positions of the first rows of two partitions
_FAN_IN = 4  # results that one process holds at a time
_RARE_ROWS = 1000
_SMALL_BYTES = 2**23  # of larger results the driver, whose heap is small, takes only one
_HEAD_ROWS = 10_000
_FAILED = -(2**62)  # added to the number of a parcel that holds an error
_SAMPLE_NAME = f"a sample of {NAME}"


class SparkParts:
    def __init__(self, frame: DataFrame, formats: TableFormat | None = None, seed: int = 0):
        if frame.isStreaming:
            raise LikelyError(
                "Cannot learn from a stream, which has no end. Give a frame from spark.read, or "
                "call update from foreachBatch."
            )
        self._maker, self._seed = TableMaker.of(frame, formats), seed
        self.frame = in_arrow_types(frame)

    @cached_property
    def height(self) -> int:
        return self.frame.count()

    @cached_property
    def sample(self) -> Table:
        """Rows from the whole frame, and some for each column that is blank in all of those."""
        most = sample_rows(len(self.frame.columns))
        if self.height <= most:
            return self._maker.table(self.frame.toArrow())
        share = most / self.height
        rows = self.frame.sample(fraction=share, seed=self._seed % 2**63).toArrow()
        kinds = self._maker.table(rows).kinds()
        if blank := [name for name, kind in kinds.items() if kind == "empty"]:
            counts = self.frame.select(*(functions.count(column(c)) for c in blank)).collect()[0]
            for name in (name for name, count in zip(blank, counts, strict=True) if count):
                filled = self.frame.where(column(name).isNotNull()).limit(_RARE_ROWS)
                rows = pa.concat_tables([rows, filled.toArrow()])
        table = self._maker.table(rows, _SAMPLE_NAME)
        table.is_sample, table.share = True, share
        return table

    def head(self) -> Table:
        """The first rows, which cost no pass over the frame."""
        return self._maker.table(self.frame.limit(_HEAD_ROWS).toArrow())

    def read_as(self, formats: TableFormat) -> Self:
        return type(self)(self.frame, formats, self._seed)

    def fold(
        self, work: Callable[[Table, int], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Merges in a tree on the executors, and always in the order of the partitions."""
        maker = self._maker

        def results(batches: Batches) -> Iterator[Result]:
            start = partition_number() * PARTITION_STEP
            for _, table, first in maker.tables(batches):
                yield work(table, start + first)

        def task(batches: Batches) -> Batches:
            found = results(batches)
            for first in found:  # an empty partition has none
                yield parcel(partition_number(), reduce(merge, found, first))

        def merge_group(group: pa.Table) -> pa.Table:
            values = (value for _, value in opened(group.sort_by("number").to_batches()))
            number = group["number"][0].as_py() // _FAN_IN
            return pa.Table.from_batches([parcel(number, reduce(merge, values))])

        with _worked_out(self.frame, task) as (parcels, count, last, size):
            if not count:
                return work(maker.without_rows(self.frame), 0)
            while min(count, last + 1) > (_FAN_IN if size <= _SMALL_BYTES else 1):
                groups = parcels.groupBy(functions.expr(f"number div {_FAN_IN}"))
                with arrow_only():
                    parcels, last = groups.applyInArrow(merge_group, PARCELS), last // _FAN_IN
            return reduce(merge, collected(parcels))

    def each(self, work: Callable[[Table], Result]) -> Iterator[Result]:
        """The result for each run of rows, in order. The driver holds a partition's at a time."""
        maker = self._maker

        def task(batches: Batches) -> Batches:
            for _, table, _ in maker.tables(batches):
                yield parcel(partition_number(), work(table))

        with _worked_out(self.frame, task) as (parcels, *_):
            for row in parcels.toLocalIterator(prefetchPartitions=True):
                yield pickle.loads(row.content)


@contextmanager
def _worked_out(
    frame: DataFrame, task: Callable[[Batches], Batches]
) -> Iterator[tuple[DataFrame, int, Any, Any]]:
    """The task's parcels, kept on the executors, with their count, top number and largest size.

    An error of the user's comes back as a value: Spark would retry it, and bury it in a trace.
    """

    def guarded(batches: Batches) -> Batches:
        try:
            yield from task(batches)
        except LikelyError as error:
            yield parcel(_FAILED + partition_number(), str(error))

    parcels = mapped(frame, guarded, PARCELS).persist(StorageLevel.DISK_ONLY)
    try:
        totals = parcels.selectExpr(
            "count(*)", "min(number)", "max(number)", "max(length(content))"
        )
        count, first, last, size = totals.collect()[0]
        if count and first < 0:
            raise LikelyError(collected(parcels.where(f"number = {first}"))[0])
        yield parcels, count, last, size
    finally:
        parcels.unpersist()
