"""A Spark frame as parts that the executors reduce to statistics."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, functions

from likely._spark.fetching import collected, in_order
from likely._spark.shipping import (
    PARCELS,
    Batches,
    arrow_only,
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

PARTITION_STEP = 2**40  # more than a partition's rows, so that places in two cannot meet
_FAN_IN = 4  # results that an executor merges at a time
_ON_THE_DRIVER = 2  # results; its heap is small, and a sample may be large
_RARE_ROWS = 1000
_HEAD_ROWS = 10_000
_SAMPLE_NAME = f"a sample of {NAME}"


class _Folded(NamedTuple):
    """A user's error comes back as a value: Spark would retry it, and bury it in a trace."""

    heights: dict[int, int]  # of the partitions
    result: Any
    error: str = ""


class SparkParts:
    def __init__(self, frame: DataFrame, formats: TableFormat | None = None, seed: int = 0):
        if frame.isStreaming:
            raise LikelyError(
                "This needs every row, and a stream has no end. Give a frame from spark.read, or "
                "call update from foreachBatch."
            )
        self.maker, self._seed = TableMaker.of(frame, formats), seed
        self.frame, self._has_folded = in_arrow_types(frame), False

    @cached_property
    def _heights(self) -> dict[int, int]:
        """Of the partitions that have rows."""
        counts = self.frame.select(functions.spark_partition_id().alias("number"))
        return dict(map(tuple, counts.groupBy("number").count().collect()))

    @property
    def height(self) -> int:
        return sum(self._heights.values())

    @cached_property
    def sample(self) -> Table:
        """Rows from the whole frame, and some for each column that is blank in all of those."""
        most = sample_rows(len(self.frame.columns))
        if self.height <= most:
            return self.maker.table(self.frame.toArrow())
        share = most / self.height
        rows = self.frame.sample(fraction=share, seed=self._seed % 2**63).toArrow()
        kinds = self.maker.table(rows).kinds()
        if blank := [name for name, kind in kinds.items() if kind == "empty"]:
            counts = self.frame.select(*(functions.count(column(c)) for c in blank)).collect()[0]
            for name in (name for name, count in zip(blank, counts, strict=True) if count):
                filled = self.frame.where(column(name).isNotNull()).limit(_RARE_ROWS)
                rows = pa.concat_tables([rows, filled.toArrow()])
        table = self.maker.table(rows, _SAMPLE_NAME)
        table.is_sample, table.share = True, share
        return table

    def head(self) -> Table:
        """The first rows, which cost no pass over the frame."""
        return self.maker.table(self.frame.limit(_HEAD_ROWS).toArrow())

    def read_as(self, formats: TableFormat) -> Self:
        parts = copy.copy(self)
        parts.maker = TableMaker(self.maker.names, self.maker.zone, formats)
        vars(parts).pop("sample", None)
        return parts

    def _folded(self, work: Callable[[Table, int], Any], merge: Callable[..., Any]) -> _Folded:
        maker, heights = self.maker, self._heights

        def merged(a: _Folded, b: _Folded) -> _Folded:
            if a.error or b.error:
                return a if a.error else b
            return _Folded(a.heights | b.heights, merge(a.result, b.result))

        def results(batches: Batches) -> Iterator[_Folded]:
            own = partition_number()
            start = sum(height for number, height in heights.items() if number < own)
            try:
                for rows, table, first in maker.tables(batches):
                    yield _Folded({own: first + len(rows)}, work(table, start + first))
            except LikelyError as error:
                yield _Folded({}, None, str(error))

        def task(batches: Batches) -> Batches:
            found = results(batches)
            for first in found:  # an empty partition has none
                yield parcel(partition_number(), reduce(merged, found, first))

        def merge_group(group: pa.Table) -> pa.Table:
            values = (value for _, value in opened(group.sort_by("number").to_batches()))
            number = group["number"][0].as_py() // _FAN_IN
            return pa.Table.from_batches([parcel(number, reduce(merged, values))])

        parcels, numbers = mapped(self.frame, task, PARCELS), set(heights)
        while len(numbers) > _ON_THE_DRIVER:
            groups = parcels.groupBy(functions.expr(f"number div {_FAN_IN}"))
            with arrow_only():
                parcels = groups.applyInArrow(merge_group, PARCELS)
            numbers = {number // _FAN_IN for number in numbers}
        if not (found := collected(parcels)):
            return _Folded({}, work(maker.without_rows(self.frame), 0))
        if (folded := reduce(merged, found)).error:
            raise LikelyError(folded.error)
        return folded

    def fold(
        self, work: Callable[[Table, int], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Merges in a tree on the executors, and always in the order of the partitions.

        Rows have the positions that they would have on one machine, and so give the same sample.
        """
        folded = self._folded(work, merge)
        # After a shuffle, Spark may cut a frame in one way to count it and in another to read it.
        if folded.heights != self._heights and not self._has_folded:
            self._heights = folded.heights
            folded = self._folded(work, merge)
        self._has_folded = True
        return folded.result

    def each(self, work: Callable[[Table], Result], size: int) -> Iterator[Result]:
        """The result for each run of rows, in order. All of them take about `size` bytes."""
        maker = self.maker

        def task(batches: Batches) -> Batches:
            start = partition_number() * PARTITION_STEP
            try:
                for _, table, first in maker.tables(batches):
                    yield parcel(start + first, work(table))
            except LikelyError as error:
                yield parcel(start - 2**62, str(error))  # so that it comes first

        for number, result in in_order(mapped(self.frame, task, PARCELS), size):
            if number < 0:
                raise LikelyError(result)
            yield result
