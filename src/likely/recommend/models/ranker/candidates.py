"""The candidates of many users with their features, a few users at a time."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.alignment import LANES, aligned_zeros
from likely._kernels.ranker.candidates import GIVEN_ONLY, Space, describe
from likely._kernels.ranker.network import FEATURES
from likely._kernels.ranker.profiles import Profiles
from likely._kernels.ranker.selection import BINS
from likely.recommend.csr import Csr, no_entries
from likely.recommend.models.ranker.associations import Associations
from likely.recommend.models.ranker.sales import Sales
from likely.recommend.models.scoring import Liking

LINKED, OWN, LEADING = 128, 96, 32  # candidates of each sort, unless the list itself is longer
_ROWS_AT_A_TIME = 8192  # of room for features; what fills it stays in the cache until it is scored
_scratch = threading.local()


class Pool(NamedTuple):
    """Where candidates may come from."""

    allowed: Flags
    leading: Ints  # allowed items, from the best seller down
    repeats: int  # NEW_ONLY, WITH_OWN, OWN_ONLY or GIVEN_ONLY
    quotas: tuple[int, int, int] = (LINKED, OWN, LEADING)
    given: Csr | None = None  # more for each user, none of which is among `leading`


def space_for(items: int) -> Space:
    """This thread's, which the kernels leave as they found it."""
    space: Space | None = getattr(_scratch, "space", None)
    if space is None or len(space.slots) < items + 2:
        size = items + items // 8 + 2  # updates add items one by one
        space = _scratch.space = Space(
            slots=np.zeros(size, np.int32),
            met=np.zeros(size, np.int32),
            sums=aligned_zeros((size, LANES)),
            evidence=np.zeros(size, np.float32),
            keys=np.zeros(size, np.float32),
            chosen=np.zeros(size, np.int32),
            bins=np.zeros(BINS, np.int32),
            inputs=np.zeros(2 * LANES, np.float32),
            best=np.zeros(LANES, np.float32),
            common=np.zeros(FEATURES, np.float32),
        )
    return space


def _rows_for(count: int) -> Floats:
    if count > _ROWS_AT_A_TIME:
        return aligned_zeros((count, FEATURES))
    if not hasattr(_scratch, "rows"):
        _scratch.rows = aligned_zeros((_ROWS_AT_A_TIME, FEATURES))
    return _scratch.rows


class Candidates:
    """`starts` and `items` are sparse rows, which fill as `features` is run through."""

    def __init__(self, profiles: Profiles, pool: Pool) -> None:
        self._profiles, self._pool, users = profiles, pool, len(profiles.users)
        self._given = pool.given or no_entries(users)
        longest = 0 if pool.given is None else int(self._given.lengths().max(initial=0))
        chosen = 0 if pool.repeats == GIVEN_ONLY else min(sum(pool.quotas), len(pool.allowed))
        self._most = max(chosen + longest, 1)
        self.starts = np.zeros(users + 1, np.int64)
        self.items = np.empty(users * chosen + len(self._given.indices), np.int32)

    def features(
        self, associations: Associations, sales: Sales, span: float, directions: Floats,
        liking: Liking,
    ) -> Iterator[tuple[range, Floats]]:  # fmt: skip
        """Runs of users and the rows of their candidates, each of which the next overwrites."""
        pool, starts, users = self._pool, self.starts, len(self.starts) - 1
        together = max(_ROWS_AT_A_TIME // self._most, 1)
        rows, space = _rows_for(together * self._most), space_for(len(pool.allowed))
        vectors = associations.aligned_vectors
        mine, alike = (np.empty((3, each.shape[1]), np.float32) for each in (vectors, directions))
        for first in range(0, users, together):
            last = min(first + together, users)
            describe(
                self._profiles, first, last, associations.fitted.arrays, associations.later.arrays,
                vectors, associations.scales, associations.facts, directions,
                sales.sums, sales.totals, sales.ages, span, sales.breadth, *liking,
                pool.allowed, pool.leading, self._given.indptr, self._given.indices, pool.repeats,
                pool.quotas, space, mine, alike, starts, self.items, rows,
            )  # fmt: skip
            yield range(first, last), rows[: starts[last] - starts[first]]
