"""For each group and column a count, a mean and a scatter. They merge."""

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._kernels.density.levels import add_by_group, welford_by_group
from likely._kernels.jit import read_only
from likely._model.records import record, require_array
from likely.data.ids import Ids


def sums_by(codes: Ints, groups: int, values: Floats | Flags) -> Floats:
    """Groups x columns. Rows with the code -1 count for nothing."""
    sums = np.zeros((groups, values.shape[1]))
    add_by_group(read_only(codes, np.int64), read_only(values, np.float64), sums)
    return sums


def padded(by_group: np.ndarray, value: float = 0) -> np.ndarray:
    """With one more row, which the code -1 of an unknown group finds."""
    return np.concatenate([by_group, np.full((1, *by_group.shape[1:]), value, by_group.dtype)])


@record("anomaly.group_moments")
class GroupMoments:
    names: Ids
    count: Floats
    mean: Floats
    scatter: Floats

    def merged(self, other: "GroupMoments") -> "GroupMoments":
        names, codes = Ids.factorize(pl.concat([self.names.values, other.names.values]))
        count, mean, scatter = (
            np.concatenate([getattr(self, part), getattr(other, part)])
            for part in ("count", "mean", "scatter")
        )
        pooled = moments_by_group(names, codes, mean, count)
        within = sums_by(codes, len(names), scatter)
        return GroupMoments(names, pooled.count, pooled.mean, pooled.scatter + within)

    def faded(self, weight: float) -> "GroupMoments":
        return GroupMoments(self.names, self.count * weight, self.mean, self.scatter * weight)

    def check(self) -> None:
        for array in (self.count, self.mean, self.scatter):
            require_array(array, np.float64, len(self.names), self.count.shape[1])


def moments_by_group(
    names: Ids, codes: Ints, values: Floats, weights: Floats | Flags
) -> GroupMoments:
    """A cell with no weight may hold anything."""
    out = np.zeros((3, len(names), values.shape[1]))
    cells = read_only(values, np.float64), read_only(weights, np.float64)
    welford_by_group(read_only(codes, np.int64), *cells, out)
    return GroupMoments(names, *out)
