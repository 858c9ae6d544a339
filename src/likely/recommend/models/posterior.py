"""The mean of many draws of a factorisation, kept at a fixed rank as they arrive."""

import numpy as np

from likely._arrays import Floats
from likely.recommend.linalg import cross, principal_axes, product

_DRAWS_BETWEEN_CUTS = 2


class _Draws:
    """One side's columns of the running sum, and how each draw maps into them."""

    def __init__(self, count: int, size: int, rank: int) -> None:
        self.columns = np.zeros((count, rank + _DRAWS_BETWEEN_CUTS * size), np.float32)
        self.biases, self.size, self.rank = np.zeros(count), size, rank
        self.covariances: list[Floats] = []
        self.maps = np.zeros((0, size, rank))
        self.waiting = 0

    def add(self, rows: Floats, n_jobs: int | None) -> None:
        first = self.rank + self.waiting * self.size
        self.columns[:, first : first + self.size] = rows[:, :-1]
        self.biases += rows[:, -1]
        mean = np.ones(len(rows), np.float32) @ rows / len(rows)
        self.covariances.append(cross(rows, rows, n_jobs) / len(rows) - np.outer(mean, mean))
        self.waiting += 1

    def root(self, n_jobs: int | None) -> Floats:
        used = self.columns[:, : self.rank + self.waiting * self.size]
        values, vectors = principal_axes(cross(used, used, n_jobs), 1e-9)
        return vectors * np.sqrt(values)

    def turn(self, turn: Floats, n_jobs: int | None) -> None:
        turn = np.pad(turn, ((0, 0), (0, self.rank - turn.shape[1])))
        self.columns[:, : self.rank] = product(self.columns[:, : len(turn)], turn, n_jobs)
        newest = turn[self.rank :].reshape(self.waiting, self.size, self.rank)
        self.maps, self.waiting = np.concatenate([self.maps @ turn[: self.rank], newest]), 0

    def summary(self) -> tuple[Floats, Floats]:
        draws = len(self.maps)
        factors = self.columns[:, : self.rank] / np.float32(np.sqrt(draws))
        rows = np.column_stack([factors, (self.biases / draws).astype(np.float32)])
        maps = np.zeros((draws, self.size + 1, self.rank + 1))
        maps[:, :-1, :-1], maps[:, -1, -1] = self.maps * np.sqrt(draws), 1
        return rows, (maps.transpose(0, 2, 1) @ np.array(self.covariances) @ maps).mean(axis=0)


class RunningMean:
    """Holds the sum of users @ items.T as A @ B.T, so that memory does not grow with the draws."""

    def __init__(self, users: int, items: int, size: int, rank: int, n_jobs: int | None) -> None:
        self._sides = _Draws(users, size, rank), _Draws(items, size, rank)
        self._rank, self._n_jobs = rank, n_jobs

    def add(self, users: Floats, items: Floats) -> None:
        """Each row ends in its bias."""
        for side, rows in zip(self._sides, (users, items), strict=True):
            side.add(rows, self._n_jobs)
        if self._sides[0].waiting == _DRAWS_BETWEEN_CUTS:
            self._cut()

    def _cut(self) -> None:
        """The SVD of A @ B.T follows from the roots of the two small Gram matrices."""
        users, items = (side.root(self._n_jobs) for side in self._sides)
        left, values, right = np.linalg.svd(users.T @ items, full_matrices=False)
        kept = np.flatnonzero(values[: self._rank] > 1e-6 * values.max(initial=0))
        scale = values[kept] ** -0.5
        self._sides[0].turn(items @ right[kept].T * scale, self._n_jobs)
        self._sides[1].turn(users @ left[:, kept] * scale, self._n_jobs)

    def summaries(self) -> list[tuple[Floats, Floats]]:
        """For the users, then the items: the mean rows, and the covariance of the draws."""
        if self._sides[0].waiting:
            self._cut()
        return [side.summary() for side in self._sides]
