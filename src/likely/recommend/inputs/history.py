"""Who has what, as a model keeps it."""

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.sparse import over_shares
from likely._model.records import record, require, require_array
from likely.recommend.csr import Csr, among, pair_keys, spans

LIKED, NOT_LIKED = np.float32(1), np.float32(0.5)


@record("recommend.scale")
class Scale:
    """What the values are. A rating of `mean` or more is a like."""

    implicit: bool
    mean: float
    lowest: float
    highest: float
    again: float  # of counts: the share over 1, which stands for the chance of another purchase

    @classmethod
    def of(cls, values: Floats, implicit: bool) -> "Scale":
        lowest, highest = (float(str(end)) for end in (values.min(), values.max()))
        again = float(np.mean(values > 1)) if implicit else 0.0
        return cls(implicit, float(values.mean(dtype=np.float64)), lowest, highest, again)

    def likes(self, values: Floats) -> Flags:
        return np.ones(len(values), bool) if self.implicit else values >= np.float32(self.mean)

    def strengths(self, rows: Csr, n_jobs: int | None = 1) -> Floats:
        """1 for a like, 0.5 for another rating. Counts get 0.5 to 1.5, by rank within the user."""
        if not self.implicit:
            return np.where(self.likes(rows.data), LIKED, NOT_LIKED)
        out = np.ones(len(rows.data), np.float32)

        def rank(a: int, b: int) -> None:
            first, last = rows.indptr[a], rows.indptr[b]
            part = Csr(rows.indptr[a : b + 1] - first, rows.indices, rows.data[first:last])
            owners = part.owners()
            keys = pair_keys(owners, part.data.view(np.int32))  # counts are positive
            order = keys.argsort()
            runs = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
            middles = np.repeat((runs[:-1] + runs[1:]) / 2, np.diff(runs))
            out[first:last][order] = 0.5 + (middles - part.indptr[owners]) / part.lengths()[owners]

        if len(out) and rows.data.min() < rows.data.max():
            over_shares(rank, rows.indptr, n_jobs)
        return out


@record("recommend.pairs")
class Pairs:
    """A row for each user, with their items in rising order."""

    indptr: Ints
    items: Ints
    values: Floats
    strengths: Floats
    times: Ints | None  # of ratings, so that an update can tell which is the latest

    def check(self) -> None:
        require_array(self.indptr, np.int64, None)
        require(self.indptr[0] == 0 and (np.diff(self.indptr) >= 0).all(), "a row's start")
        count = int(self.indptr[-1])
        require_array(self.items, np.int32, count)
        require_array(self.values, np.float32, count)
        require_array(self.strengths, np.float32, count)
        require(not count or (self.strengths.min() > 0 and self.strengths.max() < 2), "a strength")
        if self.times is not None:
            require_array(self.times, np.int64, count)

    @classmethod
    def of(cls, rows: Csr, times: Ints | None, scale: Scale, n_jobs: int | None = 1) -> "Pairs":
        return cls(*rows, scale.strengths(rows, n_jobs), None if scale.implicit else times)

    @property
    def rated(self) -> Csr:
        return Csr(self.indptr, self.items, self.values)

    @property
    def weighted(self) -> Csr:
        return Csr(self.indptr, self.items, self.strengths)

    def take(self, rows: Ints) -> "Pairs":
        indptr, at = spans(self.indptr, rows)
        times = None if self.times is None else self.times[at]
        return Pairs(indptr, self.items[at], self.values[at], self.strengths[at], times)

    def then(self, more: "Pairs") -> "Pairs":
        both = [times for times in (self.times, more.times) if times is not None]
        return Pairs(
            np.concatenate([self.indptr, more.indptr[1:] + self.indptr[-1]]),
            np.concatenate([self.items, more.items]),
            np.concatenate([self.values, more.values]),
            np.concatenate([self.strengths, more.strengths]),
            np.concatenate(both) if both else None,
        )


@record("recommend.history")
class History:
    """The rows of the fit, and apart from them those that updates have changed since."""

    fitted: Pairs
    changed_users: Ints  # in rising order
    changed: Pairs

    def check(self) -> None:
        require_array(self.changed_users, np.int32, len(self.changed.indptr) - 1)
        require((self.fitted.times is None) == (self.changed.times is None), "the times")

    @classmethod
    def of(cls, pairs: Pairs) -> "History":
        nobody = np.zeros(0, np.int32)
        return cls(pairs, nobody, pairs.take(nobody))

    def is_changed(self, users: Ints) -> Flags:
        return among(users, self.changed_users)

    def take(self, users: Ints) -> Pairs:
        if not len(self.changed_users) or not (changed := self.is_changed(users)).any():
            return self.fitted.take(users)
        newer = self.changed.take(self.changed_users.searchsorted(users[changed]))
        if changed.all():
            return newer
        both = self.fitted.take(users[~changed]).then(newer)
        return both.take(np.argsort(np.argsort(changed, kind="stable")))

    def has_entries(self, users: Ints) -> Flags:
        found = (users >= 0) & (users < len(self.fitted.indptr) - 1)
        changed = self.is_changed(users)
        found[changed] = np.diff(self.take(users[changed]).indptr) > 0
        return found

    def replacing(self, users: Ints, rows: Pairs) -> "History":
        """With these rows in the place of those that `users` had."""
        everyone, first = np.unique(np.concatenate([users, self.changed_users]), return_index=True)
        return History(self.fitted, everyone.astype(np.int32), rows.then(self.changed).take(first))
