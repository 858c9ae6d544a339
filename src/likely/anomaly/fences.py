"""Rows far from all others in the history: wild values, and the few that lie beyond a gap.

A fine mixture learns a fault from a handful of rows. A fence in the gap keeps it an anomaly.
"""

from functools import cached_property

import numpy as np

from likely._kernels.jit import Flags, Floats
from likely._model.records import record, require, require_array
from likely.anomaly.mixture import Mixture
from likely.anomaly.views import ROUNDING

_MOST_FENCED = 10
_WILD_REACH = 100
_ROWS_FOR_QUANTILES = 8000


def column_quantiles(rows: Floats, shares: list[float]) -> Floats:
    """Shares x columns, of the cells present in a few thousand of the rows."""
    ordered = np.sort(rows[:: -(-len(rows) // _ROWS_FOR_QUANTILES)].T.copy())
    last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
    places = np.rint(np.outer(last, shares)).astype(int)
    return np.take_along_axis(ordered, places, 1).T


def wild_rows(rows: Floats) -> tuple[Flags, Flags]:
    """Rows with a value 100 ranges beyond its column's middle 94%, which would flatten its scale.

    Second come those of them that reach ten times as far as the next: they are no heavy tail.
    """
    low, high = column_quantiles(rows, [0.03, 0.97])
    width = np.where(high > low, high - low, np.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        farthest = np.fmax(np.fmax.reduce(rows) - high, low - np.fmin.reduce(rows))
        if not len(far := np.flatnonzero(farthest > _WILD_REACH * width)):
            return np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        reach = np.fmax(rows[:, far] - high[far], low[far] - rows[:, far]) / width[far]
    reach = np.minimum(np.fmax.reduce(reach, axis=1, initial=1), 1e300)
    ordered = np.sort(reach)
    limit = max(_WILD_REACH, ordered[int(0.96 * (len(rows) - 1))])
    after_gap = ordered[1:][(ordered[1:] > limit) & (ordered[1:] > 10 * ordered[:-1])]
    return reach > limit, reach >= after_gap.min(initial=np.inf)


def _upper_fences(highest: Floats, median: Floats) -> Floats:
    """For each column of its highest values, falling: the middle of the lowest wide gap."""
    rank = np.arange(1, len(highest))[:, None]
    gaps = highest[:-1] - highest[1:]
    least = np.maximum(
        np.maximum(0.5, 2 / rank) * (highest[1:] - median), ROUNDING * 4 * abs(median)
    )
    return np.where(gaps > least, highest[1:] + gaps / 2, np.inf).min(axis=0, initial=np.inf)


@record
class Fences:
    low: Floats
    high: Floats
    gaussian: Mixture | None  # with `limit`, a fence around the columns together
    limit: float

    @cached_property
    def _fenced(self) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high))

    @cached_property
    def any(self) -> bool:
        return bool(len(self._fenced) or self.gaussian)

    def of_constants(self) -> "Fences":
        """Without the fences that stand in gaps."""
        constant = np.isfinite(self.low) & (
            self.high - self.low <= 16 * ROUNDING * np.abs(self.high)
        )
        low, high = np.where(constant, self.low, -np.inf), np.where(constant, self.high, np.inf)
        return Fences(low, high, None, np.inf)

    def crossed_cells(self, rows: Floats) -> Flags:
        return (rows < self.low) | (rows > self.high)

    def crossed(self, rows: Floats) -> Flags:
        crossed = np.zeros(len(rows), bool)
        if len(fenced := self._fenced):
            cells = rows[:, fenced]
            crossed = ((cells < self.low[fenced]) | (cells > self.high[fenced])).any(axis=1)
        return crossed | (self.gaussian.scores(rows) > self.limit) if self.gaussian else crossed

    def check(self) -> None:
        require_array(self.high, np.float64, len(self.low))
        require(not self.gaussian or self.gaussian.width == len(self.low), "a fence's width")


def fit_fences(rows: Floats, gaussian: Mixture, scores: Floats) -> Fences:
    """`scores` are the rows' own under `gaussian`. A constant column is fenced in at its value."""
    most, median = min(_MOST_FENCED, len(rows) // 200), column_quantiles(rows, [0.5])[0]
    columns = (
        np.where(np.isnan(rows), median, rows).T.copy() if np.isnan(rows.sum()) else rows.T.copy()
    )
    columns.sort()
    low = -_upper_fences(-columns[:, : most + 1].T, -median)
    high = _upper_fences(columns[:, : -most - 2 : -1].T, median)
    margin = 4 * ROUNDING * np.abs(median)
    constant = columns[:, -1] - columns[:, 0] <= margin
    low, high = np.where(constant, median - margin, low), np.where(constant, median + margin, high)
    ordered = np.sort(scores)[::-1, None]
    limit = float(_upper_fences(ordered[: most + 1], ordered[len(ordered) // 2])[0])
    return Fences(low, high, gaussian if np.isfinite(limit) else None, limit)
