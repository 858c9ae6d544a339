"""Values that stay on the executors, so that many rounds of work move only what changes."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Generic, TypeVar

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from likely._spark.shipping import PARCELS, Batches, collected, mapped, opened, parcel

Block = TypeVar("Block")
Result = TypeVar("Result")


@cache
def _spare_loaded_modules() -> None:
    """PySpark collects garbage after each task, and walking Numba takes longer than the task."""
    gc.collect()
    gc.freeze()


class Blocks(Generic[Block]):
    def __init__(self, parcels: DataFrame) -> None:
        self._parcels = parcels

    def map(self, work: Callable[[Block], Result]) -> list[Result]:
        def task(batches: Batches) -> Batches:
            yield from (parcel(number, work(block)) for number, block in opened(batches))
            _spare_loaded_modules()

        return collected(mapped(self._parcels, task, PARCELS))


@contextmanager
def placed(session: SparkSession, blocks: Iterable[Any]) -> Iterator[Blocks[Any]]:
    """Each block in a partition of its own. Spark sends a lost one again."""
    rows = pa.Table.from_batches([parcel(*numbered) for numbered in enumerate(blocks)])
    # Without a shuffle, every task would carry its block from the driver once more.
    parcels = session.createDataFrame(rows, PARCELS).repartitionByRange(len(rows), "number")
    del rows
    try:
        yield Blocks(parcels.persist(StorageLevel.MEMORY_AND_DISK))
    finally:
        parcels.unpersist()


def task_slots(session: SparkSession) -> int:
    """How many tasks run at once. Spark Connect does not say, but a range is split that way."""
    with suppress(PySparkException):
        return session.sparkContext.defaultParallelism
    return session.range(2**16).selectExpr("spark_partition_id()").distinct().count()
