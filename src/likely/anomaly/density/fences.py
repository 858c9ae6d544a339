"""Rows far from all others in the history: wild values, and the few that lie beyond a gap.

A fine mixture learns a fault from a handful of rows. A fence in the gap keeps it an anomaly.
"""

from functools import cached_property

import numpy as np

from likely._arrays import Flags, Floats
from likely._model.records import record, require, require_array
from likely.anomaly.density.mixture import Mixture
from likely.anomaly.density.scalers import ROUNDING
from likely.anomaly.stats.quantiles import column_quantiles

_MOST_FENCED = 10  # rows beyond one fence
_MOST_TRIED = 100
_WILD_REACH = 100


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
    """From each column's highest values, falling: the middle of the lowest wide gap.

    Then the number of rows beyond it, and the gap's width beside the spread of the rest.
    """
    rank, columns = np.arange(1, len(highest))[:, None], np.arange(highest.shape[1])
    gaps, spread = highest[:-1] - highest[1:], highest[1:] - median
    wide = gaps > np.maximum(np.maximum(0.5, 2 / rank) * spread, 4 * ROUNDING * abs(median))
    last = (wide * rank).argmax(axis=0), columns
    place = np.where(wide[last], highest[1:][last] + gaps[last] / 2, np.inf)
    # Where nothing else varies, a few other values are more likely a sparse column than faults.
    clarity = gaps[last] / np.where(spread[last] > 0, spread[last], np.inf)
    return np.stack([place, wide[last] * (last[0] + 1), clarity])


@record("anomaly.fences")
class Fences:
    low: Floats
    high: Floats
    gaussian: Mixture | None  # with `limit`, a fence around the columns together
    limit: float

    @cached_property
    def _fenced(self) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high))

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


def fit_fences(rows: Floats, gaussian: Mixture, scores: Floats) -> Fences | None:
    """`scores` are the rows' own under `gaussian`.

    New normal rows cross fences about as often as the history's do, so together they may hold
    back one row in 200. Where far more lie beyond gaps, gaps are usual, and none is fenced.
    """
    allowed, width = len(rows) // 200, rows.shape[1]
    if not (most := min(_MOST_FENCED, allowed)):
        return None
    median = np.append(column_quantiles(rows, [0.5])[0], np.median(scores))
    columns = np.vstack([rows.T, scores])
    np.copyto(columns, median[:, None], where=np.isnan(columns))
    columns.sort()
    lower = _upper_fences(-columns[:width, : most + 1].T, -median[:width])
    upper = _upper_fences(columns[:, : -most - 2 : -1].T, median)
    places, beyond, clarity = np.hstack([lower, upper])
    held, standing = np.zeros(len(rows), bool), np.full(len(places), np.inf)
    fenced = np.flatnonzero(beyond)
    fenced = fenced[np.argsort(-clarity[fenced], kind="stable")]
    crossings = [
        -rows[:, k] > places[k]
        if k < width
        else (rows[:, k - width] if k < 2 * width else scores) > places[k]
        for k in fenced[:_MOST_TRIED]
    ]
    if not crossings or np.any(crossings, axis=0).sum() > 2 * allowed:
        return None
    for k, crossed in zip(fenced, crossings, strict=False):
        if (held | crossed).sum() <= allowed:
            held, standing[k] = held | crossed, places[k]
    limit = float(standing[-1])
    return Fences(
        -standing[:width], standing[width:-1], gaussian if limit < np.inf else None, limit
    )
