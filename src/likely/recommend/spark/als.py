"""The half steps of ALS on the executors, each of which keeps some users' and some items' rows."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from pyspark.sql import SparkSession

from likely._arrays import Floats
from likely._kernels.least_squares import Solution
from likely._kernels.threads import single_threaded_blas
from likely._spark.blocks import placed, task_slots
from likely._spark.shipping import task_threads
from likely.recommend.csr import Csr
from likely.recommend.models.als import HalfStep, entries_of, fit_als
from likely.recommend.models.factors import Factors
from likely.recommend.models.training_set import Training

_FEWEST_ENTRIES, _MOST_ENTRIES = 10_000, 4_000_000  # in a block; Spark's messages end at 128 MB
_ROW_COST = 10  # of solving a row's system, in entries

Block = tuple[int, Csr]  # the number of its first row, and its rows


def _blocks(rows: Csr, slots: int) -> Iterator[Block]:
    """Runs of rows that take about equally long, as many for each of the cluster's slots."""
    work = rows.indptr + _ROW_COST * np.arange(rows.height + 1)
    count = min(slots * -(-work[-1] // (slots * _MOST_ENTRIES)), work[-1] // _FEWEST_ENTRIES + 1)
    for start, stop in pairwise(np.unique(work.searchsorted(np.linspace(0, work[-1], count + 1)))):
        first, last = rows.indptr[[start, stop]]
        indptr = rows.indptr[start : stop + 1] - first
        yield int(start), Csr(indptr, rows.indices[first:last], rows.data[first:last])


def fit_als_on_spark(session: SparkSession, data: Training) -> tuple[Factors, list[float]]:
    by_user, slots = entries_of(data), task_slots(session)
    with (
        placed(session, _blocks(by_user, slots)) as users,
        placed(session, _blocks(by_user.transposed(data.items), slots)) as items,
    ):

        def solver(step: HalfStep, side: int, last: Floats) -> Solution:
            start = last if step.implicit else last[:0]  # ratings are solved from nothing

            def solve(block: Block) -> tuple[Floats, Floats]:
                first, rows = block
                with single_threaded_blas():
                    found = step.solve(rows, start[first : first + rows.height], task_threads())
                return found.means, found.errors

            means, errors = map(np.concatenate, zip(*(users, items)[side].map(solve), strict=True))
            return Solution(means, means, errors)

        return fit_als(data, solver)
