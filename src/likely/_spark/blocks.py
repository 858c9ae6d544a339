"""Values that stay on the executors, so that many rounds of work move only what changes."""

import gc
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import groupby
from typing import Any, Generic, TypeVar

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession, functions

from likely._spark.fetching import collected, kept
from likely._spark.shipping import (
    PARCELS,
    Batches,
    make_room,
    mapped,
    packed,
    parcel,
    parcel_of_bytes,
)

Block = TypeVar("Block")
Result = TypeVar("Result")

# The driver copies a task several times over to send it. Whole blocks would fill its heap.
_PIECE_BYTES, _MOST_PIECES = 2**22, 2**10
_IN_THE_PLAN = "spark.sql.execution.arrow.localRelationThreshold"
_CONNECT_MESSAGE = 120 * 2**20  # bytes; a whole plan must fit in 128 MB
_LARGEST_ARRAY = 2**31 - 2**20  # bytes, in Java
_HEAP_SHARE = 0.25  # of the driver's, which keeps a broadcast until its job is over


@cache
def _spare_loaded_modules() -> None:
    """PySpark collects garbage after each task, and walking Numba takes longer than the task."""
    gc.collect()
    gc.freeze()


class Blocks(Generic[Block]):
    def __init__(self, pieces: DataFrame) -> None:
        self._pieces = pieces

    def map(self, work: Callable[[Block], Result], size: int) -> list[Result]:
        """All results take about `size` bytes."""

        def task(batches: Batches) -> Batches:
            pieces = (row for batch in batches for row in zip(*batch.columns, strict=True))
            for number, own in groupby(pieces, lambda row: row[0].as_py() // _MOST_PIECES):
                block = pickle.loads(b"".join(content.as_buffer() for _, content in own))
                yield parcel(number, work(block))
            _spare_loaded_modules()

        return collected(mapped(self._pieces, task, PARCELS), size)


def _pieces(contents: list[bytes]) -> Batches:
    """As many of each, so that Spark's ranges of equal counts are the blocks."""
    count = -(-max(map(len, contents)) // _PIECE_BYTES)
    for number, content in enumerate(contents):
        size = -(-len(content) // count)
        for k in range(count):
            yield parcel_of_bytes(number * _MOST_PIECES + k, content[k * size : (k + 1) * size])


@contextmanager
def _a_task_for_each_batch(session: SparkSession) -> Iterator[None]:
    """Or Spark would keep up to 48 MB in the plan itself, and send them in a few large tasks."""
    with ExitStack() as stack:
        with suppress(PySparkException):  # a serverless cluster has no such setting
            before = session.conf.get(_IN_THE_PLAN)
            session.conf.set(_IN_THE_PLAN, "0")
            stack.callback(session.conf.set, _IN_THE_PLAN, before)
        yield


@contextmanager
def placed(session: SparkSession, blocks: Iterable[Any]) -> Iterator[Blocks[Any]]:
    """Each block in a partition of its own. Spark sends a lost one again."""
    contents = [packed(block) for block in blocks]
    make_room(sum(map(len, contents)))
    with _a_task_for_each_batch(session):
        pieces = session.createDataFrame(pa.Table.from_batches(_pieces(contents)), PARCELS)
    # Without a shuffle, every task would carry its piece from the driver once more.
    pieces = pieces.repartitionByRange(len(contents), functions.expr(f"number div {_MOST_PIECES}"))
    del contents
    with kept(pieces.sortWithinPartitions("number"), StorageLevel.MEMORY_AND_DISK) as pieces:
        yield Blocks(pieces)


def task_slots(session: SparkSession) -> int:
    """How many tasks run at once. Spark Connect does not say, but a range is split that way."""
    with suppress(PySparkException):
        return session.sparkContext.defaultParallelism
    return session.range(2**16).selectExpr("spark_partition_id()").distinct().count()


def largest_function(session: SparkSession) -> int:
    """The bytes that a task's function may hold."""
    try:
        heap = session.sparkContext.getConf().get("spark.driver.memory", "1g")
    except PySparkException:
        return _CONNECT_MESSAGE
    number, unit = re.findall(r"(\d+)([kmgt]?)", heap.lower())[0]
    size = int(number) * 1024 ** (1 + "kmgt".index(unit or "m"))
    return min(int(_HEAP_SHARE * size), _LARGEST_ARRAY)
