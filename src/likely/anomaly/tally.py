"""For each group and column a count, a mean and a scatter. They merge."""

import numpy as np
import polars as pl

from likely._kernels.jit import Flags, Floats, Ints, read_only
from likely._kernels.levels import add_by_group, tally_by_group
from likely._model.records import record, require_array
from likely.anomaly.readings import Readings
from likely.data.ids import Ids


def numbered(cells: pl.Series) -> tuple[Ids, Ints]:
    """The distinct names in order, and each row's place among them; -1 for a blank."""
    distinct = cells.drop_nulls().unique().sort()
    names = Ids(distinct, len(distinct))
    return names, names.find(cells)


def group_codes(readings: Readings) -> Ints:
    """Without groups, all rows are one."""
    return np.zeros(len(readings), int) if readings.groups is None else numbered(readings.groups)[1]


def sums_by(codes: Ints, groups: int, values: Floats | Flags) -> Floats:
    """Groups x columns. Rows with the code -1 count for nothing."""
    sums = np.zeros((groups, values.shape[1]))
    add_by_group(read_only(codes, np.int64), read_only(values, np.float64), sums)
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

    def check(self) -> None:
        for array in (self.count, self.mean, self.scatter):
            require_array(array, np.float64, len(self.names), self.count.shape[1])


def tally_of(names: Ids, codes: Ints, values: Floats, weights: Floats | Flags) -> Tally:
    """A cell with no weight may hold anything."""
    out = np.zeros((3, len(names), values.shape[1]))
    cells = read_only(values, np.float64), read_only(weights, np.float64)
    tally_by_group(read_only(codes, np.int64), *cells, out)
    return Tally(names, *out)
