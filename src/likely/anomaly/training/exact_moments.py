"""A textbook model's moments of every row, the same however the rows are ordered or split."""

from collections.abc import Callable
from functools import partial

import numpy as np

from likely._arrays import Floats
from likely.anomaly.density.gaussian import textbook_moments
from likely.anomaly.stats.moments import Moments, moments_of, moments_of_present_cells
from likely.data.partitions import Parts
from likely.data.table import Table

_ROUNDS_FROM_COMPLETE_ROWS, _ROUNDS_FROM_VARIANCES = 2, 9


def merged_moments(first: Moments | None, second: Moments | None) -> Moments | None:
    return first.merged(second) if first and second else first or second


def moments_of_every_row(
    parts: Parts, cells: Callable[[Table], Floats], rows: int, full: bool, n_jobs: int | None
) -> Moments | None:
    """Blanks are filled by expectation-maximisation, from a start that no sample has a part in."""

    def total(statistic: Callable[[Floats], Moments | None]) -> Moments | None:
        def work(table: Table, _: int) -> Moments | None:
            return statistic(z) if len(z := cells(table)) else None

        return parts.fold(work, merged_moments)

    def of_complete_rows(z: Floats) -> Moments | None:
        complete = np.isfinite(z).all(axis=1)
        return moments_of(z[complete], True, n_jobs) if complete.any() else None

    if not full:
        return total(partial(textbook_moments, full=False, n_jobs=n_jobs))
    moments, rounds = total(of_complete_rows), _ROUNDS_FROM_COMPLETE_ROWS
    if moments and moments.count[0] >= rows:
        return moments
    if not moments or moments.count[0] < max(rows / 2, 10 * len(moments.mean)):
        if not (marginal := total(moments_of_present_cells)):
            return None
        count, rounds = np.full(len(marginal.mean), float(rows)), _ROUNDS_FROM_VARIANCES
        moments = Moments(count, marginal.mean, np.diag(marginal.variances * count))
    for _ in range(rounds):
        moments = total(partial(textbook_moments, full=True, n_jobs=n_jobs, pilot=moments))
    return moments
