"""The order of the history's rows, and which of them each trial fit leaves out."""

from enum import Enum, auto
from itertools import pairwise

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely.anomaly.columns.observations import Observations
from likely.anomaly.stats.quantiles import column_quantiles

Fold = tuple[Flags, Flags]  # the rows to learn from, and the rows to score

_FOLDS = 5  # a fit on four fifths scores about as the whole does
_RUNS = 50  # stretches: long enough to part neighbours, and each fold still has some of every era
_PAIRS, _COLUMNS_TRIED = 2000, 15  # give the median rank correlation to about 0.02
_FOLLOWING = 0.5  # past this correlation, a row's neighbours vouch for it in random folds
_FEW_CROSSINGS, _CROSSING_SHARE = 300, 0.1  # independent rows cross their median every other row
_TIME_EDGES = np.linspace(0.4, 1, 5)  # the first fit has two fifths of the history to learn from
_TIME_EDGES_OF_MANY = np.linspace(0.6, 1, 3)  # fewer fits, where they still score enough rows
_MORE_IN_TIME, _MORE_IN_RUNS = 3, 2  # rows that go together say less, so more are scored


class Arrangement(Enum):
    """What the order of a history's rows means."""

    INDEPENDENT = auto()
    RUNS = auto()  # there are no times, but each row is like the one before it
    TIME = auto()


def rows_follow_each_other(numbers: Floats) -> bool:
    """Whether the median column has a high rank correlation with the row before."""
    if len(numbers) < 2 * _RUNS or not numbers.size:
        return False
    first = np.arange(0, len(numbers) - 1, max(1, len(numbers) // _PAIRS))
    correlations = []
    for column in numbers.T[:: -(-numbers.shape[1] // _COLUMNS_TRIED)]:
        pairs = np.stack([column[first], column[first + 1]])
        pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
        ranks = np.sort(pairs[0]).searchsorted(pairs)
        if ranks.size and np.ptp(ranks, axis=1).all():
            correlations.append(np.corrcoef(*ranks)[0, 1])
    return bool(correlations) and bool(np.median(correlations) > _FOLLOWING)


def is_near_random_walk(rows: Floats) -> bool:
    """Whether the median column drifts so slowly that it has crossed its quartiles only seldom."""
    crossings = np.zeros(rows.shape[1])
    for level in column_quantiles(rows, [0.25, 0.5, 0.75]):
        signs = np.sign(rows - level)
        crossings = np.maximum(crossings, np.count_nonzero(signs[1:] != signs[:-1], axis=0))
    moving = crossings[crossings > 0]
    return bool(
        len(moving) and np.median(moving) < min(_FEW_CROSSINGS, _CROSSING_SHARE * len(rows))
    )


def settled_order(observations: Observations, columns: Ints) -> Ints:
    """By time, then by content, so that the order in which rows came changes nothing.

    `columns` is the order in which measurements break ties.
    """
    keys = [] if observations.times is None else [pl.Series(observations.times[:, 0])]
    keys += [] if observations.groups is None else [observations.groups]
    if not keys and len(columns):
        order = np.argsort(first := observations.numbers[:, columns[0]])
        if (np.diff(first[order]) > 0).all():
            return order
    keys += [pl.Series(observations.numbers[:, j]) for j in columns] + observations.categories
    frame = pl.DataFrame([cells.alias(str(k)) for k, cells in enumerate(keys)])
    return frame.select(pl.arg_sort_by(frame.columns)).to_series().to_numpy().astype(np.int64)


def held_out_folds(place: Ints, arrangement: Arrangement, most: int) -> list[Fold]:
    """Folds that score about `most` rows in all, or every row.

    `place` is each shuffled row's position in its settled order. Rows in time are scored by
    the past alone, rows in runs are left out 2% at a stretch, and others one by one.
    """
    count, shuffled = len(place), np.arange(len(place))
    if arrangement is Arrangement.TIME and count >= 2 * _RUNS:
        edges = _TIME_EDGES if count < _FOLDS * most else _TIME_EDGES_OF_MANY
        share = place / count
        chosen = shuffled < _MORE_IN_TIME * most / (1 - edges[0])
        return [
            (share < start, (share >= start) & (share < stop) & chosen)
            for start, stop in pairwise(edges)
        ]
    folds = min(_FOLDS, count)
    if arrangement is Arrangement.RUNS:
        fold = place * _RUNS // count % folds
        return [(fold != k, (fold == k) & (shuffled < _MORE_IN_RUNS * most)) for k in range(folds)]
    size = min(count / folds, most)
    fold = (shuffled // size).astype(int)
    return [(fold != k, fold == k) for k in range(min(folds, int(np.ceil(most / size))))]
