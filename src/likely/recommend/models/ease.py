"""Sparse item-to-item weights: EASE, solved on each item's nearest items.

With X the strengths, G = X' diag(user weights) X, and N the neighbours of item j:

    W[N, j] = inv(G[N, N] + diag(penalty + G[n, n] for n in N)) G[N, j]
"""

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.ranker.neighbours import nearest_items, regress_on_nearest
from likely._model.records import record, require, require_array
from likely.recommend.csr import Csr, no_entries, starts_of
from likely.recommend.models.spreading import Spread, on_threads

NEIGHBOURS = 100
PENALTY = 30.0
MOST_PER_USER = 3000  # a longer history is thinned out, since its cost is its length squared
SLIGHT = 0.02  # of an item's largest weight; those under it are half the work of a list
# A rare item's further neighbours are there mostly by chance, so a large catalogue goes without.
_FOR_A_USER, _FEWEST_NEIGHBOURS, _LINKS_TO_SPARE = 2, 32, 1_600_000
_ITEMS_AT_A_TIME = 256


@record("recommend.links")
class Links:
    """For each target, its neighbours (-1 past the last) and their weights."""

    targets: Ints  # in rising order
    near: Ints
    weights: Floats

    def check(self) -> None:
        require_array(self.targets, np.int32, None, below=2**31)
        require_array(self.near, np.int32, len(self.targets), NEIGHBOURS)
        require_array(self.weights, np.float32, *self.near.shape)
        require(self.near.min(initial=0) >= -1 and (np.diff(self.targets) > 0).all(), "a link")

    @classmethod
    def none(cls) -> "Links":
        near = np.zeros((0, NEIGHBOURS), np.int32)
        return cls(np.zeros(0, np.int32), near, near.astype(np.float32))

    def by_target(self) -> Csr:
        """Without a copy, and so with the -1s."""
        indptr = starts_of(np.bincount(self.targets) * NEIGHBOURS)
        return Csr(indptr, self.near.reshape(-1), self.weights.reshape(-1))

    def by_source(self, items: int) -> Csr:
        if not len(self.targets):
            return no_entries()
        real = (self.near >= 0) & (self.weights != 0)
        rows = Csr(starts_of(real.sum(axis=1)), self.near[real], self.weights[real])
        rows = rows.transposed(items)
        return rows._replace(indices=self.targets[rows.indices])

    def into(self, item: int) -> tuple[Ints, Floats]:
        row = self.targets.searchsorted(item)
        if row == len(self.targets) or self.targets[row] != item:
            return np.zeros(0, np.int32), np.zeros(0, np.float32)
        return self.near[row][self.near[row] >= 0], self.weights[row][self.near[row] >= 0]

    def keeping(self, kept: Flags) -> "Links":
        """Among these items, numbered anew. A link from another one becomes a gap."""
        numbers = np.append(np.where(kept, kept.cumsum() - 1, -1), -1).astype(np.int32)
        rows = kept[self.targets]
        near = numbers[self.near[rows]]
        return Links(numbers[self.targets[rows]], near, self.weights[rows] * (near >= 0))

    def stay_among(self, items: int) -> bool:
        return bool(max(self.near.max(initial=0), self.targets.max(initial=0)) < items)


def thinned(rows: Csr) -> Csr:
    lengths = rows.lengths()
    if lengths.max(initial=0) <= MOST_PER_USER:
        return rows
    strides = np.repeat((-(-lengths // MOST_PER_USER)).astype(np.int32), lengths)
    return rows.where((rows.indices + rows.owners()) % strides == 0)


def _nearest(
    rows: Csr, user_scale: Floats, scale: Floats, first: int, n_jobs: int | None,
    spread: Spread = on_threads,
) -> tuple[Ints, Floats]:  # fmt: skip
    """The largest Gram entries of the items from `first` on."""
    by_user = thinned(rows).scaled(user_scale, scale)
    by_item, count = by_user.transposed(len(scale)), len(scale) - first

    def work(a: int, b: int) -> tuple[Ints, Floats]:
        return nearest_items(by_item, by_user, first + a, first + b, NEIGHBOURS)

    parts = spread(work, count, _ITEMS_AT_A_TIME, n_jobs)
    near, gram = map(np.concatenate, zip(*parts, strict=True))
    return near, gram


def _regressed(
    near: Ints, gram: Floats, scale: Floats, first: int, counts: Ints, n_jobs: int | None,
    spread: Spread = on_threads,
) -> Floats:  # fmt: skip
    """For the items from `first` on, which have `counts` users."""
    fewest = max(_FEWEST_NEIGHBOURS, _LINKS_TO_SPARE // max(len(counts), 1))
    sizes = np.maximum(_FOR_A_USER * counts, fewest)

    def work(a: int, b: int) -> Floats:
        rows = slice(first + a, first + b)
        found = regress_on_nearest(near, gram, rows.start, rows.stop, sizes[a:b])
        found *= scale[near[rows]] / scale[rows, None]
        heights = np.abs(found)
        return found * (heights >= SLIGHT * heights.max(axis=1, keepdims=True))

    return np.concatenate(spread(work, len(near) - first, _ITEMS_AT_A_TIME, n_jobs))


def _scales(rows: Csr, items: int, usual: float, penalty: float) -> tuple[Floats, Floats]:
    """For users, the root of their weight. For items, what gives the system a unit diagonal."""
    weights = np.maximum(rows.lengths(), 1) ** -0.5 / usual
    squares = np.repeat(weights.astype(np.float32), rows.lengths()) * rows.data**2
    diagonal = penalty + 2 * np.bincount(rows.indices, squares, items)
    return np.sqrt(weights), (np.maximum(diagonal, 1e-6) ** -0.5).astype(np.float32)


@record("recommend.neighbours")
class Neighbours:
    """The links, and what it takes to link a later item in the same way."""

    links: Links
    gram: Floats
    scale: Floats
    usual_weight: float
    penalty: float

    def check(self) -> None:
        require_array(self.scale, np.float32, len(self.links.near))
        require_array(self.gram, np.float32, *self.links.near.shape)
        require(self.links.stay_among(self.count), "a neighbour")
        require(self.gram.min() >= 0 and self.gram.max() <= 1, "a Gram entry")

    @classmethod
    def of(
        cls, rows: Csr, items: int, penalty: float, n_jobs: int | None, spread: Spread = on_threads
    ) -> "Neighbours":
        counts = rows.lengths()
        usual = (
            float(np.sqrt(counts).sum() / max(counts.sum(), 1)) or 1.0
        )  # the mean weight over entries
        user_scale, scale = _scales(rows, items, usual, penalty)
        near, gram = _nearest(rows, user_scale, scale, 0, n_jobs, spread)
        targets = np.arange(items, dtype=np.int32)
        users = np.bincount(rows.indices, minlength=items)
        links = Links(targets, near, _regressed(near, gram, scale, 0, users, n_jobs, spread))
        return cls(links, gram, scale, usual, penalty)

    @property
    def count(self) -> int:
        return len(self.scale)

    def keeping(self, kept: Flags) -> "Neighbours":
        links, rows = self.links.keeping(kept), kept[: self.count]
        order = np.argsort(links.near < 0, axis=1, kind="stable")  # a row's gaps must be at its end
        at = np.arange(len(order))[:, None], order
        gram = (self.gram[rows] * (links.near >= 0))[at]
        links = Links(links.targets, links.near[at], links.weights[at])
        return Neighbours(links, gram, self.scale[rows], self.usual_weight, self.penalty)

    def later(self, rows: Csr, n_jobs: int | None) -> Links:
        """Links into the items past the fit's, given the rows of all users who have one of them."""
        numbers = np.union1d(np.arange(self.count, dtype=np.int32), rows.indices)
        rows = rows._replace(indices=numbers.searchsorted(rows.indices).astype(np.int32))
        items = len(numbers)
        user_scale, scale = _scales(rows, items, self.usual_weight, self.penalty)
        scale[: self.count] = self.scale
        near, gram = _nearest(rows, user_scale, scale, self.count, n_jobs)
        # Only the neighbours' own lists matter, so the work is done among those alone.
        old = np.unique(near[(near >= 0) & (near < self.count)])
        used = np.concatenate([old, np.arange(self.count, items)])
        places = np.full(items + 1, -1, np.int32)
        places[used] = np.arange(len(used))
        lists = places[np.vstack([self.links.near[old], near])]
        sizes = np.vstack([self.gram[old], gram])
        users = np.bincount(rows.indices, minlength=items)[self.count :]
        weights = _regressed(lists, sizes, scale[used], len(old), users, n_jobs)
        return Links(numbers[self.count :], np.where(near < 0, near, numbers[near]), weights)
