"""Counts, means and scatter matrices that merge, so that parts of a table can be fitted apart.

S = S_a + S_b + n_a n_b / (n_a + n_b) * (mean_b - mean_a)(mean_b - mean_a)'
"""

from functools import reduce
from typing import Self

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.density.moments import group_moments
from likely._kernels.jit import read_only
from likely._kernels.threads import over_ranges
from likely._model.records import record, require, require_array

ROWS_FOR_A_COLUMN = 10  # the usual rule of thumb for a covariance
_AS_THEY_STAND = np.zeros(0, np.int64)
_CELLS_IN_A_PART = 1 << 17  # both passes over a part find it in the cache


@record("anomaly.moments")
class Moments:
    count: Floats  # for each column; they differ only in a diagonal scatter
    mean: Floats
    scatter: Floats  # centred sums of products: a matrix, or a single row for the diagonal

    @property
    def variances(self) -> Floats:
        diagonal = self.scatter[0] if len(self.scatter) == 1 else self.scatter.diagonal()
        return diagonal / np.maximum(self.count, 1e-300)

    @property
    def covariance(self) -> Floats:
        """A matrix, or the variances alone for a diagonal scatter. It divides by m."""
        return self.variances if len(self.scatter) == 1 else self.scatter / self.count

    def merged(self, other: Self) -> "Moments":
        count, step = self.count + other.count, other.mean - self.mean
        share = other.count / np.maximum(count, 1e-300)
        between = step**2 if len(self.scatter) == 1 else np.outer(step, step)
        scatter = self.scatter + other.scatter + between * (self.count * share)
        return Moments(count, self.mean + step * share, scatter)

    def faded(self, weight: float) -> "Moments":
        return Moments(self.count * weight, self.mean, self.scatter * weight)

    def check(self) -> None:
        width = len(self.mean)
        require_array(self.count, np.float64, width)
        require_array(self.scatter, np.float64, None, width)
        require(len(self.scatter) in (1, width), "a scatter matrix")


def moments_by_group(rows: Floats, order: Ints, starts: Ints, full: bool) -> tuple[Floats, Floats]:
    """Means and scatters of the groups `order[starts[g]:starts[g + 1]]`; none may be empty."""
    groups, width = len(starts) - 1, rows.shape[1]
    means, scatters = np.empty((groups, width)), np.empty((groups, width if full else 1, width))
    group_moments(read_only(rows, np.float64), order, starts, means, scatters)
    return means, scatters


def moments_of(rows: Floats, full: bool, n_jobs: int | None = 1) -> Moments:
    """The moments of one row or more. A cell that is not finite spoils its column."""
    width = rows.shape[1]

    def part(start: int, stop: int) -> Moments:
        means, scatters = moments_by_group(
            rows[start:stop], _AS_THEY_STAND, np.array([0, stop - start]), full
        )
        return Moments(np.full(width, float(stop - start)), means[0], scatters[0])

    size = max(_CELLS_IN_A_PART // width, 32 * width if full else 1)
    with np.errstate(invalid="ignore", over="ignore"):
        return reduce(Moments.merged, over_ranges(part, len(rows), size, n_jobs))


def moments_of_present_cells(rows: Floats) -> Moments:
    """Diagonal moments in which each column counts only its own finite cells."""
    present = np.isfinite(rows)
    count = present.sum(axis=0).astype(float)
    origin = np.where(count > 0, rows[present.argmax(axis=0), np.arange(rows.shape[1])], 0)
    offsets = np.where(present, rows - origin, 0)
    mean = offsets.sum(axis=0) / np.maximum(count, 1)
    return Moments(count, origin + mean, (((offsets - mean) * present) ** 2).sum(axis=0)[None])
