"""Results come to the driver, through a Java heap that may be much smaller than they are."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import Any

from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from likely._spark.shipping import opened

# Spark makes several copies of a result, in a heap of 1 GB by default.
_BYTES_AT_ONCE, _BYTES_IN_TURN = 2**26, 2**24


@contextmanager
def kept(frame: DataFrame, level: StorageLevel) -> Iterator[DataFrame]:
    """Persisted. Where that is forbidden, as on serverless clusters, each use works it out anew."""
    try:
        frame, is_kept = frame.persist(level), True
    except PySparkException:
        is_kept = False
    try:
        yield frame
    finally:
        if is_kept:
            frame.unpersist()


def in_order(parcels: DataFrame, size: int) -> Iterator[tuple[int, Any]]:
    """The numbers and values, by number. `size` is a guess at the bytes of all."""
    if size <= _BYTES_AT_ONCE:
        # `collect` makes more copies, and ends early without a word if the driver's heap is full.
        yield from sorted(opened(parcels.toArrow().to_batches()), key=itemgetter(0))
        return
    with kept(parcels, StorageLevel.DISK_ONLY) as parcels:  # they are read once to find the ranges
        turns = parcels.repartitionByRange(-(-size // _BYTES_IN_TURN), "number")
        turns = turns.sortWithinPartitions("number")
        # A frame's own iterator leaves every result in the driver's heap for good; an RDD's not.
        with suppress(PySparkException):  # Spark Connect has no RDD
            turns = turns.rdd
        for row in turns.toLocalIterator(prefetchPartitions=True):
            yield row.number, pickle.loads(row.content)


def collected(parcels: DataFrame, size: int = 0) -> list[Any]:
    return [value for _, value in in_order(parcels, size)]
