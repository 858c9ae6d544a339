"""The half steps of ALS on the executors, each of which keeps some users' and some items' rows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from pyspark.sql import SparkSession

from likely._arrays import Floats
from likely._kernels.factors.least_squares import Solution
from likely._kernels.threads import single_threaded_blas
from likely._spark.blocks import placed, task_slots
from likely._spark.shipping import task_threads
from likely.recommend.csr import Csr
from likely.recommend.models.als import HalfStep, entries_of, fit_als
from likely.recommend.models.factors import Factors
from likely.recommend.models.training_set import Training

_FEWEST_ENTRIES, _MOST_ENTRIES = 10_000, 4_000_000  # in a block
_ROW_COST = 10  # of solving a row's system, in entries
_MOST_LEVELS = 256  # distinct values, such as stars, that a byte can tell apart


class Block(NamedTuple):
    """Some rows in as few bytes as will do, since each half step copies them from Java."""

    first: int  # the number of its first row
    narrow: Csr
    levels: Floats | None  # the values, if `narrow` holds only their places

    def rows(self) -> Csr:
        indptr, indices, data = self.narrow
        values = data if self.levels is None else self.levels.take(data)
        return Csr(indptr, indices.astype(np.int32, copy=False), values)


def _coded(rows: Csr) -> tuple[Csr, Floats | None]:
    if len(levels := np.unique(rows.data)) > _MOST_LEVELS:
        return rows, None
    return rows.holding(levels.searchsorted(rows.data).astype(np.uint8)), levels


def _blocks(rows: Csr, width: int, levels: Floats | None, slots: int) -> Iterator[Block]:
    """Runs of rows that take about equally long, as many for each of the cluster's slots."""
    work = rows.indptr + _ROW_COST * np.arange(rows.height + 1)
    count = min(slots * -(-work[-1] // (slots * _MOST_ENTRIES)), work[-1] // _FEWEST_ENTRIES + 1)
    indices = rows.indices.astype(np.uint16) if width <= 2**16 else rows.indices
    for start, stop in pairwise(np.unique(work.searchsorted(np.linspace(0, work[-1], count + 1)))):
        first, last = rows.indptr[[start, stop]]
        indptr = rows.indptr[start : stop + 1] - first
        yield Block(int(start), Csr(indptr, indices[first:last], rows.data[first:last]), levels)


def fit_als_on_spark(session: SparkSession, data: Training) -> tuple[Factors, list[float]]:
    (by_user, levels), slots = _coded(entries_of(data)), task_slots(session)
    with (
        placed(session, _blocks(by_user, data.items, levels, slots)) as users,
        placed(
            session, _blocks(by_user.transposed(data.items), data.users, levels, slots)
        ) as items,
    ):

        def solver(step: HalfStep, side: int, last: Floats) -> Solution:
            start = last if step.implicit else last[:0]  # ratings are solved from nothing

            def solve(block: Block) -> tuple[Floats, Floats]:
                rows = block.rows()
                with single_threaded_blas():
                    own = start[block.first : block.first + rows.height]
                    found = step.solve(rows, own, task_threads())
                return found.means, found.errors

            parts = (users, items)[side].map(solve, last.nbytes)
            means, errors = map(np.concatenate, zip(*parts, strict=True))
            return Solution(means, means, errors)

        return fit_als(data, solver)
