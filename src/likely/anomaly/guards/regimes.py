"""Groups of rows that lie apart from the rest: a fault that repeats, or a normal regime.

A group is a dip followed by a peak in the histogram of a column's robust standard scores, alone
or given the other columns. With the counts of the two bins, it must have

    (peak - dip) / sqrt(peak + dip + 1) >= 2.5      and      peak >= 3 dip
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require
from likely.anomaly.density.mixture_fit import WIDE
from likely.anomaly.stats.moments import ROWS_FOR_A_COLUMN
from likely.anomaly.stats.quantiles import column_quantiles, column_resolutions

_MOST_GROUPS = 12
_SMALLEST_SHARE, _LARGEST_SHARE = 0.001, 0.1  # fewer rows are within the budget; more, the bulk
_LEAST_ROWS = 100  # for a histogram
_CORE, _RIDGE = 3, 1e-3  # the rows within so many deviations give that covariance
# In robust deviations from the median: even steps at first, then growing ones.
_STEP, _GROWTH = 0.75, 1.25
_EDGES = np.concatenate([np.arange(3 * _STEP, 8 * _STEP, _STEP), 6 * _GROWTH ** np.arange(40)])
_LEAST_CLARITY, _LEAST_PEAK = 2.5, 3
_MIDDLE, _DEVIATIONS_IN_THE_MIDDLE = [0.12, 0.88], 2.35  # clear of the largest group
_COARSE_STEP = 0.74  # deviations at most between neighbouring values, so that no bin is skipped

_LARGEST_FAULT = 0.03  # of the rows, for a group that differs in one column
_LARGEST_BROAD_FAULT = 0.0125  # a larger group that differs in several is mostly a regime
_DIFFERENT = 1.5  # deviations between a group's median and that of the other rows
_LEAST_DISTANCE = 6  # deviations to its median; nearer, its rows blend into the tail of a bell
_MOST_IN_A_VALLEY, _STRAGGLERS = 0.1, 2  # just under the cut: this share of the group, and so many
_WIDE_VALLEY = 3  # far out, where a heavy tail is sparse anyway, it must span this ratio
_CUT_IN_THE_GAP = 0.75  # nearer to the group, since normal rows will go further than they have
_MOST_STATES = 12  # a column with no more values has states, of which some are rare
_MOSTLY, _NEARLY_ALL = 0.5, 0.8


@record("anomaly.regime_rule")
class RegimeRule:
    """The rows where (row - centre) @ direction passes `cut`, mostly owing to `column`."""

    column: int
    centre: Floats
    direction: Floats
    cut: float

    def distances(self, rows: Floats) -> Floats:
        """NaN for a row that lacks a cell that counts."""
        used = np.flatnonzero(self.direction)
        with np.errstate(invalid="ignore", over="ignore"):
            return ((rows[:, used] - self.centre[used]) * self.direction[used]).sum(axis=1)

    def holds(self, rows: Floats) -> Flags:
        return self.distances(rows) > self.cut

    def check(self) -> None:
        require(0 <= self.column < len(self.centre) == len(self.direction), "a group's column")


@record("anomaly.regime")
class Regime:
    """A group of rows that lies apart, with the range of its telling column in the user's units."""

    rule: RegimeRule
    column: str
    rows: int
    low: float
    high: float
    usual_low: float
    usual_high: float
    is_fault: bool = False  # so rows like it are flagged
    farthest: float = math.inf  # of its rows' distances

    def has_the_like_of(self, rows: Floats, values: Floats) -> Flags:
        """Other rows beyond the cut are flagged with the group, but are something else.

        `values` are those of its column, in the user's units.
        """
        distances = self.rule.distances(rows)
        margin = max(self.high - self.low, (self.usual_high - self.usual_low) / 2)
        is_near = (values >= self.low - margin) & (values <= self.high + margin)
        return is_near & (distances > self.rule.cut) & (distances <= _GROWTH * self.farthest)

    def check(self) -> None:
        require(self.rows >= 0 and self.low <= self.high, "a group apart")


def _deviations(values: Floats) -> Floats:
    """Robust, and never so small that neighbouring values of a coarse column look apart."""
    low, high = column_quantiles(values, _MIDDLE)
    deviations = np.maximum(
        (high - low) / _DEVIATIONS_IN_THE_MIDDLE, column_resolutions(values) / _COARSE_STEP
    )
    return np.where(deviations > 0, deviations, np.inf)


def _valleys(z: Floats) -> tuple[Floats, Floats]:
    """For each column: the first dip that a clear peak follows, and how clear that peak is."""
    row, column = np.nonzero(z > _EDGES[0])
    bins = _EDGES.searchsorted(z[row, column]) - 1
    counts = np.bincount(column * len(_EDGES) + bins, minlength=z.shape[1] * len(_EDGES))
    counts = counts.reshape(z.shape[1], -1)
    # A small group may straddle two bins, so pairs of bins are compared too.
    pairs = counts + np.pad(counts[:, 1:], ((0, 0), (0, 1)))
    beyond, clarity = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1], np.zeros(counts.shape)
    for dip in (counts, pairs):
        peak = np.maximum.accumulate(dip[:, ::-1], axis=1)[:, ::-1]
        own = (peak - dip) / np.sqrt(peak + dip + 1)
        clarity = np.maximum(clarity, own * (peak >= _LEAST_PEAK * dip))
    clarity[(beyond > _LARGEST_SHARE * len(z)) | (beyond < _SMALLEST_SHARE * len(z))] = 0
    return _EDGES[clarity.argmax(axis=1)], clarity.max(axis=1)


def _widest_gap(values: Floats, dip: float) -> float:
    """A place in the widest gap, in ratio, between the dip and the bulk of the group."""
    last = np.quantile(values[values > dip], 0.25, method="higher")
    inside = np.sort(np.append(values[(values > dip / _GROWTH) & (values <= last)], dip / _GROWTH))
    widest = np.diff(np.log(inside)).argmax()
    return float(inside[widest] * (inside[widest + 1] / inside[widest]) ** _CUT_IN_THE_GAP)


def find_regimes(rows: Floats, width: int) -> list[RegimeRule]:
    """Look along each of the first `width` columns, alone and given the others."""
    if len(rows) < _LEAST_ROWS or not width:
        return []
    centre, deviation = column_quantiles(rows, [0.5])[0], _deviations(rows)
    z = ((rows - centre) / deviation)[:, :width]
    core = z[(np.abs(z) < _CORE).all(axis=1)]
    directions = np.eye(width)
    if 1 < width <= WIDE and len(core) > ROWS_FOR_A_COLUMN * width:
        precision = np.linalg.inv(np.cov(core.T) + _RIDGE * np.eye(width))
        given = z @ precision
        spread = _deviations(given)
        directions, z = np.hstack([directions, precision / spread]), np.hstack([z, given / spread])
    sides = [_valleys(z), _valleys(-z)]
    dips, clarity = (np.concatenate(part) for part in zip(*sides, strict=True))
    # A group that one column shows is easier to describe, so those come first.
    relative = np.arange(len(dips)) % z.shape[1] >= width
    found: list[RegimeRule] = []
    taken = np.zeros(len(rows), bool)
    for k in np.lexsort([-clarity, relative]):
        if clarity[k] < _LEAST_CLARITY or len(found) == _MOST_GROUPS:
            continue
        j, direction = k % z.shape[1], np.zeros(rows.shape[1])
        sign = 1 if k == j else -1
        direction[:width] = sign * directions[:, j] / deviation[:width]
        cut = _widest_gap(sign * z[:, j], dips[k])
        members = sign * z[:, j] > cut
        if (members & ~taken).sum() > members.sum() / 2:
            found.append(RegimeRule(int(j % width), centre, direction, cut))
            taken |= members
    return found


def has_states(values: Floats) -> bool:
    return len(np.unique(values)) <= _MOST_STATES


@dataclass
class Candidate:
    """A group apart among some rows without blanks."""

    rule: RegimeRule
    distances: Floats

    @property
    def members(self) -> Flags:
        return self.distances > self.rule.cut

    def is_small(self, rows: Floats) -> bool:
        members = self.members
        if not _LARGEST_BROAD_FAULT < members.mean() <= _LARGEST_FAULT:
            return bool(members.mean() <= _LARGEST_FAULT)
        offsets = np.abs(np.median(rows[members], axis=0) - self.rule.centre)
        return bool((offsets > _DIFFERENT * rows[~members].std(axis=0)).sum() <= 1)

    @property
    def is_far(self) -> bool:
        own, cut = self.distances[self.members], self.rule.cut
        start = min(cut / _GROWTH, max(cut / _WIDE_VALLEY, _LEAST_DISTANCE))
        in_valley = ((self.distances > start) & (self.distances <= cut)).sum()
        return bool(
            np.median(own) >= _LEAST_DISTANCE
            and in_valley <= _MOST_IN_A_VALLEY * len(own) + _STRAGGLERS
        )

    def is_explained_by(self, circumstances: Iterable[Ints]) -> bool:
        """Whether nearly all members come under levels of one code that are mostly members."""
        members = self.members
        return any(self._explained_share(codes + 1, members) for codes in circumstances)

    @staticmethod
    def _explained_share(codes: Ints, members: Flags) -> bool:
        rows = np.bincount(codes)
        own = np.bincount(codes[members], minlength=len(rows))
        telling = (own > _MOSTLY * rows) & (own > 1)
        return bool(own[telling].sum() >= _NEARLY_ALL * members.sum())


def state_codes(numbers: Floats, skipped: int) -> Iterator[Ints]:
    """Of each column but one that has only a few values."""
    for j in range(numbers.shape[1]):
        if j != skipped and has_states(numbers[:_LEAST_ROWS, j]) and has_states(numbers[:, j]):
            yield np.unique(numbers[:, j], return_inverse=True)[1]
