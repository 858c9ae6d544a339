"""Functions and their results as bytes, between the driver and the executors."""

import dataclasses
import gc
import io
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from pyspark import TaskContext, cloudpickle
from pyspark.sql import DataFrame
from pyspark.sql.types import BinaryType, LongType, StructType

# The schema of a frame of Python objects.
PARCELS = StructType().add("number", LongType()).add("content", BinaryType())

Batches = Iterator[pa.RecordBatch]

_BYTES_TO_A_COLLECTION = 2**25  # a small part of a default heap, and slower to send than to collect


class _Pickler(cloudpickle.CloudPickler):
    def reducer_override(self, value: Any) -> Any:
        """A record travels without what it has cached, which can be larger than itself."""
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return type(value), tuple(getattr(value, f.name) for f in dataclasses.fields(value))
        return super().reducer_override(value)


def packed(value: object) -> bytes:
    _Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


def parcel_of_bytes(number: int, content: bytes) -> pa.RecordBatch:
    columns = [pa.array([number], pa.int64()), pa.array([content], pa.binary())]
    return pa.record_batch(columns, ["number", "content"])


def parcel(number: int, value: object) -> pa.RecordBatch:
    return parcel_of_bytes(number, packed(value))


def opened(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        for number, content in zip(*batch.columns, strict=True):
            yield number.as_py(), pickle.loads(content.as_buffer())


class _Handed:
    size = 0  # bytes given to Java since garbage was last collected


def make_room(size: int) -> None:
    """Before so many bytes go into the driver's Java heap, let it drop those that are done with.

    PySpark's frames and functions lie in cycles of references, and keep their data in Java alive.
    They are small in Python, which so sees no need to collect them until Java's heap is full.
    """
    _Handed.size += size
    if _Handed.size > _BYTES_TO_A_COLLECTION:
        _Handed.size = 0
        gc.collect()


def mapped(frame: DataFrame, task: Callable[[Batches], Batches], schema: Any) -> DataFrame:
    """`task` runs once for each partition. Spark broadcasts it if it holds much."""
    make_room(len(code := packed(task)))

    def run(batches: Batches) -> Batches:
        try:
            import likely  # noqa: F401
        except ImportError as error:
            raise ImportError(
                "This executor's Python has no likely. Install it there, or send a packed "
                "environment with spark.archives."
            ) from error
        import pickle

        return pickle.loads(code)(batches)

    if frame.schema != PARCELS:  # Spark would read a dot in a name as a field of a struct
        frame = frame.toDF(*numbered_names(len(frame.columns)))
    with arrow_only():
        return frame.mapInArrow(run, schema)


@contextmanager
def arrow_only() -> Iterator[None]:
    """PySpark warns of the version of pandas at each function, even one that has no use for it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet .* pandas", FutureWarning)
        yield


def numbered_names(count: int) -> list[str]:
    return [f"c{number}" for number in range(count)]


def partition_number() -> int:
    context = TaskContext.get()
    return context.partitionId() if context else 0


def task_threads() -> int:
    """The cores that Spark has set aside for this task."""
    context = TaskContext.get()
    return max(1, int(context.cpus())) if context else 1
