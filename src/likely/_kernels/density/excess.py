"""How far the cells of a row lie beyond their columns' bounds."""

import math

from likely._arrays import Floats
from likely._kernels.jit import ordered_kernel


@ordered_kernel
def add_log_excess(
    rows: Floats, bounds: Floats, slopes: Floats, weight: float, out: Floats
) -> None:
    """Adds weight x the sum of log(1 + slope x excess) to `out`. A blank has no excess.

    `bounds` and `slopes` are 2 x columns: the low side, then the high one.
    """
    for row in range(len(rows)):
        outside = 0
        for j in range(rows.shape[1]):  # without a branch it vectorises, and most rows end here
            outside += (rows[row, j] < bounds[0, j]) | (rows[row, j] > bounds[1, j])
        for j in range(rows.shape[1] if outside else 0):
            x = rows[row, j]
            if x < bounds[0, j] or x > bounds[1, j]:
                side = int(x > bounds[1, j])
                out[row] += weight * math.log1p(
                    min(abs(x - bounds[side, j]) * slopes[side, j], 1e308)
                )
