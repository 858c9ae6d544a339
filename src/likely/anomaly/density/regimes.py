"""Groups of rows that lie apart from the rest: a fault that lasted, or a normal regime."""

import numpy as np

from likely._arrays import Flags, Floats
from likely._model.records import record, require
from likely.anomaly.density.mixture_fit import WIDE
from likely.anomaly.stats.quantiles import column_quantiles

_MOST_GROUPS = 3
_LARGEST_SHARE = 0.1
_LEAST_ROWS = 100
# In robust deviations from the median: even steps at first, then growing ones.
_EDGES = np.concatenate([np.arange(2.25, 6, 0.75), 6 * 1.25 ** np.arange(40)])


@record("anomaly.regime_rule")
class RegimeRule:
    """The rows where (row - centre) @ direction passes `cut`, mostly owing to `column`."""

    column: int
    centre: Floats
    direction: Floats
    cut: float

    def holds(self, rows: Floats) -> Flags:
        used = np.flatnonzero(self.direction)
        offsets = rows[:, used] - self.centre[used]
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where(np.isnan(offsets), 0, offsets) @ self.direction[used] > self.cut

    def check(self) -> None:
        require(0 <= self.column < len(self.centre) == len(self.direction), "a group's column")


def _deviations(values: Floats) -> Floats:
    """Robust, and never so small that neighbouring values of a coarse column look apart."""
    low, high = column_quantiles(values, [0.12, 0.88])
    steps = np.diff(np.sort(values[:2000], axis=0), axis=0)
    resolution = np.where(steps > 0, steps, np.inf).min(axis=0, initial=np.inf)
    return np.maximum((high - low) / 2.35, resolution / 0.74)


def _valleys(z: Floats) -> tuple[Floats, Floats]:
    """For each column: the first dip that a clear peak follows, and how clear that peak is."""
    row, column = np.nonzero(z > _EDGES[0])
    bins = _EDGES.searchsorted(z[row, column]) - 1
    counts = np.bincount(column * len(_EDGES) + bins, minlength=z.shape[1] * len(_EDGES))
    counts = counts.reshape(z.shape[1], -1)
    peak = np.maximum.accumulate(counts[:, ::-1], axis=1)[:, ::-1]
    beyond = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]
    clarity = (peak - counts) / np.sqrt(peak + counts + 1)
    clarity[(peak < 3 * counts) | (beyond > _LARGEST_SHARE * len(z)) | (beyond < len(z) / 500)] = 0
    best = clarity.argmax(axis=1)
    return _EDGES[best] + 0.375, clarity.max(axis=1)


def _widest_gap(values: Floats, near: float) -> float:
    ends = [0.75 * near, 1.25 * near]
    inside = np.sort(np.append(values[(values > ends[0]) & (values < ends[1])], ends))
    widest = np.diff(inside).argmax()
    return float(inside[widest : widest + 2].mean())


def find_regimes(rows: Floats, width: int) -> list[RegimeRule]:
    """Look along each of the first `width` columns, alone and given the others."""
    if len(rows) < _LEAST_ROWS or not width:
        return []
    centre, deviation = column_quantiles(rows, [0.5])[0], _deviations(rows)
    z = ((rows - centre) / deviation)[:, :width]
    core = z[(np.abs(z) < 3).all(axis=1)]
    directions = np.eye(width)
    if 1 < width <= WIDE and len(core) > 10 * width:
        precision = np.linalg.inv(np.cov(core.T) + 1e-3 * np.eye(width))
        given = z @ precision
        spread = _deviations(given)
        directions, z = np.hstack([directions, precision / spread]), np.hstack([z, given / spread])
    sides = [_valleys(z), _valleys(-z)]
    cuts, clarity = (np.concatenate(part) for part in zip(*sides, strict=True))
    # A group that one column shows is easier to describe, so those come first.
    relative = np.arange(len(cuts)) % z.shape[1] >= width
    found: list[RegimeRule] = []
    taken = np.zeros(len(rows), bool)
    for k in np.lexsort([-clarity, relative]):
        if clarity[k] < 2.5 or len(found) == _MOST_GROUPS:
            continue
        j, direction = k % z.shape[1], np.zeros(rows.shape[1])
        direction[:width] = directions[:, j] / deviation[:width] * (1 if k == j else -1)
        cut = _widest_gap(z[:, j] if k == j else -z[:, j], cuts[k])
        group = RegimeRule(int(j % width), centre, direction, cut)
        members = group.holds(rows)
        if (members & ~taken).sum() > members.sum() / 2:
            found.append(group)
            taken |= members
    return found
