"""For each group and column a count, a mean and a scatter. They merge, and can leave a row out."""

import numpy as np
import polars as pl

from likely._kernels.jit import Floats, Ints
from likely._model.records import record, require_array
from likely.data.ids import Ids


def numbered(cells: pl.Series) -> tuple[Ids, Ints]:
    """The distinct names in order, and each row's place among them; -1 for a blank."""
    distinct = cells.drop_nulls().unique().sort()
    names = Ids(distinct, len(distinct))
    return names, names.find(cells)


def sums_by(codes: Ints, groups: int, values: Floats) -> Floats:
    """Groups x columns. Rows with the code -1 count for nothing."""
    shifted, sums = codes.astype(np.intp) + 1, np.empty((groups, values.shape[1]))
    for j, column in enumerate(values.T):
        sums[:, j] = np.bincount(shifted, column, groups + 1)[1:]
    return sums


def padded(by_group: np.ndarray, value: float = 0) -> np.ndarray:
    """With one more row, which the code -1 of an unknown group finds."""
    return np.concatenate([by_group, np.full((1, *by_group.shape[1:]), value, by_group.dtype)])


@record
class Tally:
    names: Ids
    count: Floats
    mean: Floats
    scatter: Floats

    def merged(self, other: "Tally") -> "Tally":
        names, codes = numbered(pl.concat([self.names.values, other.names.values]))
        count, mean, scatter = (
            np.concatenate([getattr(self, part), getattr(other, part)])
            for part in ("count", "mean", "scatter")
        )
        pooled = tally_of(names, codes, mean, count)
        within = sums_by(codes, len(names), scatter)
        return Tally(names, pooled.count, pooled.mean, pooled.scatter + within)

    def faded(self, weight: float) -> "Tally":
        return Tally(self.names, self.count * weight, self.mean, self.scatter * weight)

    def without_own(self, codes: Ints, values: Floats, counted: Floats) -> tuple[Floats, ...]:
        """For each cell, the count, mean and scatter of the other rows of its group."""
        count, mean = padded(self.count)[codes], padded(self.mean)[codes]
        counted = counted * (count > 0)
        offsets = np.where(counted > 0, values - mean, 0)
        steps = offsets / np.maximum(count - counted, 1)
        scatter = np.maximum(padded(self.scatter)[codes] - offsets * steps * count, 0)
        return count - counted, mean - steps, scatter

    def check(self) -> None:
        for array in (self.count, self.mean, self.scatter):
            require_array(array, np.float64, len(self.names), self.count.shape[1])


def tally_of(names: Ids, codes: Ints, values: Floats, weights: Floats) -> Tally:
    """A cell with no weight may hold anything."""
    values = np.where(weights > 0, values, 0)
    count = sums_by(codes, len(names), weights)
    mean = sums_by(codes, len(names), weights * values) / np.maximum(count, 1e-300)
    scatter = sums_by(codes, len(names), weights * (values - padded(mean)[codes]) ** 2)
    return Tally(names, count, mean, scatter)
