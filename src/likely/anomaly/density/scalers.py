"""Scalers: a rising piecewise linear map for each column, from its own units to a common scale.

standard scores:  (x - mean) / deviation
normal scores:    inverse Phi(F(x)) at a few quantiles of the column, linear between and beyond
"""

from functools import cached_property
from statistics import NormalDist

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.density.gaussian import BLOCK, bend_rows
from likely._kernels.jit import read_only
from likely._model.records import record, require, require_array
from likely.anomaly.stats.moments import moments_of

ROUNDING = 2e-15  # values that differ by this share of their size are the same value
# Beyond these a score is compressed, so that its square stays finite.
_LIMITS = {np.dtype(np.float32): 1e4, np.dtype(np.float64): 1e60}
_ROWS_FOR_KNOTS = 16_000  # places the outermost knots to a tenth of a percent
_UNBENT_TAIL = 0.03  # faults in the history, if they are fewer, cannot bend the scale towards them
_ROWS_FOR_A_KNOT, _FEWEST_KNOTS, _MOST_KNOTS = 10, 3, 17  # more knots would follow the noise


@record("anomaly.scaler")
class Scaler:
    knots: Floats  # columns x (pieces - 1): where each piece ends; infinite for unused pieces
    lines: Floats  # 3 x pieces x columns: each piece's origin, slope and height

    def arguments(self, dtype: np.dtype) -> tuple[Floats, Floats, Floats, float]:
        return self.knots, self.lines, self._tiled, _LIMITS[dtype]

    @cached_property
    def _tiled(self) -> Floats:
        return np.tile(self.lines[:, 0], BLOCK if self.lines.shape[1] == 1 else 0)

    def __call__(self, rows: Floats, dtype: type = np.float32) -> Floats:
        require(rows.shape[1] == len(self.knots), "the width of the rows")
        z: Floats = np.empty(rows.shape, dtype)
        bend_rows(read_only(rows, np.float64), *self.arguments(z.dtype), z)
        return z

    def inverse(self, z: Floats, columns: Ints) -> Floats:
        """The values behind `z`, whose row r belongs to column `columns[r]`."""
        origin, slope, height = (part[:, columns].T for part in self.lines)
        used = np.isfinite(self.knots[columns])
        # Every piece but the first starts at its origin.
        piece = ((z[:, :, None] > height[:, None, 1:]) & used[:, None]).sum(axis=2)
        origin, slope, height = (np.take_along_axis(a, piece, 1) for a in (origin, slope, height))
        return origin + np.divide(z - height, slope, out=np.zeros_like(z), where=slope > 0)

    def check(self) -> None:
        require_array(self.lines, np.float64, 3, None, None)
        require(self.lines.shape[1] > 0, "a scaler")
        require_array(self.knots, np.float64, self.lines.shape[2], self.lines.shape[1] - 1)


def linear_scaler(centre: Floats, scale: Floats) -> Scaler:
    return Scaler(np.zeros((len(centre), 0)), np.stack([centre, 1 / scale, 0 * centre])[:, None])


def _standardised(scaler: Scaler, rows: Floats) -> Scaler:
    """Rescale to unit variance. In a constant column, any change counts as 1."""
    moments = moments_of(rows, full=False)
    constant = np.sqrt(moments.variances) <= ROUNDING * np.abs(moments.mean)
    centre = moments.mean
    if scaler.knots.size:
        moments = moments_of(scaler(rows, np.float64), full=False)
    deviation = np.where(constant, 1, np.sqrt(moments.variances))
    origin, slope, height = scaler.lines
    if not scaler.knots.size:
        origin, height = centre[None], height + centre
    knots = scaler.knots
    lines = np.stack([origin, slope / deviation, (height - moments.mean) / deviation])
    if not constant.any():
        return Scaler(knots, lines)
    spare = max(0, 3 - lines.shape[1])
    knots = np.pad(knots, ((0, 0), (0, spare)), constant_values=np.inf)
    lines = np.pad(lines, ((0, 0), (0, spare), (0, 0)))
    value, margin = centre[constant], 4 * ROUNDING * np.abs(centre[constant]) + 1e-300
    knots[constant] = np.inf
    knots[constant, :2] = np.column_stack([value - margin, value + margin])
    lines[0][:, constant], lines[1][:, constant] = value, 0
    lines[2][:3, constant] = [[-1], [0], [1]]
    return Scaler(knots, lines)


def z_scores(rows: Floats) -> Scaler:
    """Standard scores, which keep distances."""
    return _standardised(linear_scaler(np.zeros(rows.shape[1]), np.ones(rows.shape[1])), rows)


def normal_scores(rows: Floats) -> Scaler:
    """Bend the middle 94% of each column to a bell; the rarest values cannot bend the scale."""
    ordered = np.sort(rows[:: -(-len(rows) // _ROWS_FOR_KNOTS)].T.copy())
    width, count = ordered.shape
    knot_count = np.clip(count // _ROWS_FOR_A_KNOT, _FEWEST_KNOTS, _MOST_KNOTS)
    shares = np.linspace(_UNBENT_TAIL, 1 - _UNBENT_TAIL, knot_count)
    places = np.round(shares * (count - 1)).astype(int)
    knots = np.full((width, len(places) - 2), np.inf)
    lines = np.zeros((3, len(places) - 1, width))
    lines[0], lines[1] = ordered[:, count // 2], 1
    probit = np.frompyfunc(NormalDist().inv_cdf, 1, 1)
    for j in np.flatnonzero((np.diff(ordered) > 0).sum(axis=1) > 1):  # two values make no bell
        column = ordered[j]
        x = _distinct(column[places])
        x = x if len(x) > 1 else _distinct(column[[0, count // 2, -1]])
        y = probit((column.searchsorted(x) + column.searchsorted(x, "right")) / (2 * count))
        y, pieces = y.astype(float), len(x) - 1
        if pieces:
            knots[j, : pieces - 1] = x[1:-1]
            lines[:, :pieces, j] = x[:-1], (y[1:] - y[:-1]) / (x[1:] - x[:-1]), y[:-1]
    return _standardised(Scaler(knots, lines), rows)


def _distinct(ordered: Floats) -> Floats:
    """Values that differ by rounding alone would make a piece of enormous slope."""
    steps = ordered[1:] - ordered[:-1]
    return ordered[np.concatenate([[True], steps > 1e-9 * (ordered[-1] - ordered[0])])]
