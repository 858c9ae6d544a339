"""Rows far from all others in the history: wild values, and the few that lie beyond a gap.

With the highest values x_1 > x_2 > ... of a column, the top k lie beyond a fence where

    x_k - x_(k+1) > max(1/2, 2/k) * (x_(k+1) - median)

They are likely past faults, so they set neither the threshold nor the columns' ranges.
"""

import numpy as np

from likely._arrays import Flags, Floats
from likely.anomaly.density.scalers import ROUNDING
from likely.anomaly.stats.quantiles import column_quantiles

_MOST_FENCED = 10  # rows beyond one fence; more are a group apart
_ROWS_FOR_ONE_FENCED = 200  # all fences together hold back no more than one in so many
_MOST_TRIED = 100  # fences, the clearest first
_WILD_REACH = 100  # times the range of the middle rows: no skew goes that far
_MIDDLE = [0.03, 0.97]
_MOST_WILD = 0.04  # of the rows; with more, such values are the nature of the table
_WILD_GAP = 10  # times as far as the next row


def wild_rows(rows: Floats) -> tuple[Flags, Flags]:
    """Rows with a value so far beyond its column's middle that it would flatten the scale.

    Second come those of them that lie beyond a gap as well: they are no heavy tail.
    """
    low, high = column_quantiles(rows, _MIDDLE)
    width = np.where(high > low, high - low, np.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        farthest = np.fmax(np.fmax.reduce(rows) - high, low - np.fmin.reduce(rows))
        if not len(far := np.flatnonzero(farthest > _WILD_REACH * width)):
            return np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        reach = np.fmax(rows[:, far] - high[far], low[far] - rows[:, far]) / width[far]
    reach = np.minimum(np.fmax.reduce(reach, axis=1, initial=1), 1e300)
    ordered = np.sort(reach)
    limit = max(_WILD_REACH, ordered[int((1 - _MOST_WILD) * (len(rows) - 1))])
    after_gap = ordered[1:][(ordered[1:] > limit) & (ordered[1:] > _WILD_GAP * ordered[:-1])]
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


def fenced_rows(rows: Floats, scores: Floats) -> tuple[Flags, bool]:
    """The rows beyond a fence in a column or in their `scores`, and whether only those show some.

    Where far more rows lie beyond gaps than may be held back, gaps are usual, and none is fenced.
    """
    allowed, width = len(rows) // _ROWS_FOR_ONE_FENCED, rows.shape[1]
    held = np.zeros(len(rows), bool)
    if not (most := min(_MOST_FENCED, allowed)):
        return held, False
    median = np.append(column_quantiles(rows, [0.5])[0], np.median(scores))
    columns = np.vstack([rows.T, scores])
    np.copyto(columns, median[:, None], where=np.isnan(columns))
    columns.sort()
    lower = _upper_fences(-columns[:width, : most + 1].T, -median[:width])
    upper = _upper_fences(columns[:, : -most - 2 : -1].T, median)
    places, beyond, clarity = np.hstack([lower, upper])
    fences = np.flatnonzero(beyond)
    fences = fences[np.argsort(-clarity[fences], kind="stable")][:_MOST_TRIED]

    def crossing(k: int) -> Flags:
        cells = -rows[:, k] if k < width else rows[:, k - width] if k < 2 * width else scores
        return cells > places[k]

    crossings, in_a_column = [*map(crossing, fences.tolist())], held.copy()
    if not crossings or np.any(crossings, axis=0).sum() > 2 * allowed:
        return held, False
    for k, crossed in zip(fences, crossings, strict=True):
        if (held | crossed).sum() <= allowed:
            held |= crossed
            in_a_column |= crossed & (k < 2 * width)
    return held, bool((held & ~in_a_column).any())
