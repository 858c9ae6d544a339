"""A penalty for each cell in a far tail of its own column, which no cluster of faults can lift.

    penalty(x) = w sqrt(10 / max(d, 5)) * sum over columns of log(1 + max(|z_j| - 3.3, 0))

z are the normal scores of the core rows, and d is the number of columns. A mixture learns faults
that the history holds; these bounds rest on quantiles, and do not.
"""

import numpy as np

from likely._arrays import Floats
from likely._kernels.density.excess import add_log_excess
from likely._model.records import record, require, require_array
from likely.anomaly.density.scalers import Scaler

_TAIL = 3.3  # normal scores; from 3 to 3.6 is about as good on ADBench
_NARROWEST = 5  # a larger weight would lift the threshold over rows that lie between clusters
_LARGEST_TAIL = 0.03  # of the rows; where more lie out there, that is normal
_ROWS_COUNTED = 8000  # give that share to a fifth of a percent
_USUAL_WIDTH = 10  # chance adds sqrt(d) to the sum, so the weight is that of this many columns


@record("anomaly.tail_penalty")
class TailPenalty:
    bounds: Floats  # 2 x columns: low and high
    slopes: Floats  # of the normal scores beyond them
    weight: float

    def add(self, rows: Floats, scores: Floats) -> None:
        require(rows.shape == (len(scores), self.bounds.shape[1]), "the shape of the rows")
        add_log_excess(rows, self.bounds, self.slopes, float(self.weight), scores)

    def check(self) -> None:
        require_array(self.bounds, np.float64, 2, None)
        require_array(self.slopes, np.float64, *self.bounds.shape)


def fit_tail_penalty(normal_scores: Scaler, rows: Floats, weight: float) -> TailPenalty:
    """`rows` are all that the core was taken from, shuffled."""
    width = len(normal_scores.knots)
    points = np.tile([-_TAIL, _TAIL, -_TAIL - 1, _TAIL + 1], (width, 1))
    bounds, further = np.vsplit(normal_scores.inverse(points, np.arange(width)).T, 2)
    steps = np.abs(further - bounds)  # 0 in a constant column, which has no tail
    rows = rows[:_ROWS_COUNTED]
    shares = np.stack([(rows < bounds[0]).mean(axis=0), (rows > bounds[1]).mean(axis=0)])
    is_tail = (steps > 0) & (shares < _LARGEST_TAIL)
    return TailPenalty(
        np.ascontiguousarray(np.where(is_tail, bounds, [[-np.inf], [np.inf]])),
        np.ascontiguousarray(1 / np.where(steps > 0, steps, 1)),
        weight * (_USUAL_WIDTH / max(width, _NARROWEST)) ** 0.5,
    )
