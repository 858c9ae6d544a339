"""Sort groups into a few clusters by how their columns go together, where that differs.

It is k-means on the groups' scatter matrices S_g, with the Gaussian negative log likelihood

    cost(g, k) = (trace(S_g inv(C_k)) + n_g log det C_k) / 2

as the distance to a cluster's pooled covariance C_k. A further cluster must pay for its parameters.
"""

from functools import cached_property

import numpy as np
import polars as pl

from likely._arrays import Floats, Ints
from likely._model.records import record, require
from likely.anomaly.stats.group_moments import padded
from likely.anomaly.stats.moments import moments_by_group
from likely.data.ids import Ids

_MOST_KINDS = 6  # each is a column of the density
_LEAST_SHARE = 0.05  # the core mixture would take a smaller kind for outliers
_LEAST_GAIN = 0.03  # in nats a row
_WIDEST, _MOST_CELLS = 64, 4_000_000  # bound the time and the memory of the scatter matrices
_LEAST_ROWS = 30  # in the largest group, to show any covariance
_WINSOR = 4  # deviations: a past fault must not make a cluster
_RIDGE = 0.02  # keeps the determinant of a small group above 0
_ROUNDS = 4  # groups are few, and settle at once


@record("anomaly.covariance_cluster")
class CovarianceClusters:
    column: int  # among the groups, if there are any, and then the categories
    names: Ids
    kinds: Ints

    @cached_property
    def _marks(self) -> Floats:
        marks = 1.0 * (self.kinds[:, None] == np.arange(self.kinds.max() + 1))
        return padded(np.where(self.kinds[:, None] < 0, np.nan, marks), np.nan)

    def marks(self, cells: pl.Series) -> Floats:
        """A 0/1 column for each cluster, so that a mixture can tell them apart."""
        return self._marks[self.names.find(cells)]

    def check(self) -> None:
        is_few = 0 <= self.kinds.max() < _MOST_KINDS
        require(len(self.kinds) == len(self.names) and is_few, "a cluster")


def cluster_covariances(z: Floats, codes: Ints, groups: int) -> Ints | None:
    """Each group's kind, by k-means on covariances with the Gaussian likelihood as the distance."""
    width, sizes = z.shape[1], np.bincount(codes + 1, minlength=groups + 1)
    if (
        not 1 < width <= _WIDEST
        or groups * width**2 > _MOST_CELLS
        or sizes[1:].max(initial=0) < _LEAST_ROWS
    ):
        return None
    order, present = np.argsort(codes, kind="stable")[sizes[0] :], sizes[1:] > 0
    sizes = sizes[1:][present]
    z = np.clip(np.nan_to_num(z), -_WINSOR, _WINSOR)
    scatters = moments_by_group(z, order, np.append(0, sizes.cumsum()), full=True)[1]
    scatters += _RIDGE * np.eye(width) * sizes[:, None, None]

    def costs_under(members: np.ndarray) -> Floats:
        """Groups x kinds, for kinds made of the groups that each row of `members` marks."""
        pooled = np.tensordot(members, scatters, 1) / (members @ sizes)[:, None, None]
        traces = np.tensordot(scatters, np.linalg.inv(pooled), ([1, 2], [1, 2]))
        return (traces + np.outer(sizes, np.linalg.slogdet(pooled)[1])) / 2

    own = sizes * (width + np.linalg.slogdet(scatters / sizes[:, None, None])[1]) / 2
    kinds, chance = np.zeros(len(sizes), np.int64), width * (width + 1)
    costs = costs_under(np.ones((1, len(sizes))))[:, 0]
    for count in range(2, min(_MOST_KINDS, len(sizes)) + 1):
        trial = kinds.copy()
        trial[np.argmax(costs - own)] = count - 1
        for _ in range(_ROUNDS):
            if len(np.unique(trial)) < count:
                break
            options = costs_under(1.0 * (trial == np.arange(count)[:, None]))
            trial = options.argmin(axis=1)
        if np.bincount(trial, sizes, count).min() < _LEAST_SHARE * sizes.sum():
            break
        gain = costs.sum() - options.min(axis=1).sum()
        if gain < _LEAST_GAIN * sizes.sum() + chance + 2 * len(sizes):
            break
        kinds, costs = trial, options.min(axis=1)
    found = np.full(groups, -1)
    found[present] = kinds
    return found if kinds.any() else None
