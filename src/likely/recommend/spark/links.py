"""The item-to-item tables on the executors. Each gets the whole matrix, and links some items."""

import pickle
import threading
from typing import Any

from pyspark.sql import SparkSession

from likely._kernels.threads import in_parallel
from likely._spark.blocks import largest_function, task_slots
from likely._spark.fetching import collected
from likely._spark.shipping import (
    PARCELS,
    Batches,
    mapped,
    packed,
    parcel,
    partition_number,
    task_threads,
)
from likely.errors import warn
from likely.recommend.models.ease import NEIGHBOURS
from likely.recommend.models.spreading import Work, on_threads

_ITEM_BYTES = 8 * NEIGHBOURS  # of a result, at most


class OnExecutors:
    """A `Spread`. Its runs of items are those of one machine, and so are its results."""

    def __init__(self, session: SparkSession) -> None:
        self._session, self._slots = session, task_slots(session)
        self._one_job = threading.Lock()  # so that the driver's heap holds one matrix at a time
        self._too_large = 0

    def __call__(self, work: Work, total: int, size: int, n_jobs: int | None) -> list[Any]:
        with self._one_job:
            if len(code := packed(work)) <= largest_function(self._session):
                return self._run(code, total, size)
            self._too_large = max(self._too_large, len(code))
        del code
        return on_threads(work, total, size, n_jobs)

    def _run(self, code: bytes, total: int, size: int) -> list[Any]:
        starts = range(0, max(total, 1), size)
        tasks = min(self._slots, len(starts))

        def task(batches: Batches) -> Batches:
            for _ in batches:  # Spark reuses only a worker that has read its input
                pass
            # Popular items come first and cost most, so the runs are dealt out in turn.
            work, own = pickle.loads(code), starts[partition_number() :: tasks]
            found = in_parallel(lambda a: work(a, min(a + size, total)), own, task_threads())
            yield from map(parcel, own, found)

        numbers = self._session.range(tasks, numPartitions=tasks)
        return collected(mapped(numbers, task, PARCELS), total * _ITEM_BYTES)

    def say_what_stayed(self) -> None:
        if self._too_large:
            warn(
                f"Some tables of items were made on the driver, since their matrix of "
                f"{self._too_large / 2**20:,.0f} MB is too large to send. A quarter of "
                "spark.driver.memory can be sent, up to 2 GB; with Spark Connect, 120 MB."
            )
