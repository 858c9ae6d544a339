"""A textbook model's moments of every row, the same however the rows are ordered or split."""

from collections.abc import Callable
from functools import partial

from likely._arrays import Floats
from likely.anomaly.density.gaussian import textbook_moments
from likely.anomaly.density.imputation import moments_of_complete_rows, start_of_em
from likely.anomaly.stats.moments import Moments, moments_of_present_cells
from likely.data.partitions import Parts
from likely.data.table import Table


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

    def marginal() -> Moments:
        found = total(moments_of_present_cells)
        assert found, "a fit has rows"
        return found

    if not full:
        return total(partial(textbook_moments, full=False, n_jobs=n_jobs))
    moments = total(partial(moments_of_complete_rows, n_jobs=n_jobs))
    if moments and moments.count[0] >= rows:
        return moments
    moments, rounds = start_of_em(moments, marginal, rows)
    for _ in range(rounds + 1):  # the last one gives the moments themselves, not a pilot
        moments = total(partial(textbook_moments, full=True, n_jobs=n_jobs, pilot=moments))
    return moments
