"""Sparse rows as three plain arrays. Unlike SciPy's, they keep zeros and cost nothing to make."""

from typing import Any, NamedTuple

import numpy as np

from likely._arrays import Flags, Floats, Ints


class Csr(NamedTuple):
    indptr: Ints  # int64
    indices: Ints  # int32
    data: Any

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    def lengths(self) -> Ints:
        return self.indptr[1:] - self.indptr[:-1]

    def owners(self) -> Ints:
        """The row of each entry."""
        return np.repeat(np.arange(self.height, dtype=np.int32), self.lengths())

    def keys(self) -> Ints:
        """Each entry's row and column as one number."""
        return pair_keys(self.owners(), self.indices)

    def holding(self, data: Any) -> "Csr":
        return Csr(self.indptr, self.indices, data)

    def where(self, kept: Flags) -> "Csr":
        """The same rows, with only these entries."""
        at = np.flatnonzero(kept)
        return Csr(at.searchsorted(self.indptr), self.indices[at], self.data[at])

    def take(self, rows: Ints) -> "Csr":
        indptr, at = spans(self.indptr, rows)
        return Csr(indptr, self.indices[at], self.data[at])

    def scaled(self, by_row: Floats, by_column: Floats) -> "Csr":
        data = np.repeat(by_row.astype(np.float32), self.lengths())
        data *= self.data
        data *= by_column.astype(np.float32)[self.indices]
        return self.holding(data)

    def to_scipy(self, width: int) -> Any:
        from scipy import sparse

        narrow = self.indptr.astype(np.int32) if len(self.indices) < 2**31 else self.indptr
        return sparse.csr_array((self.data, self.indices, narrow), (self.height, width))

    def transposed(self, width: int) -> "Csr":
        """A counting sort: repeats stay, and each new row is in the order of the old rows."""
        return from_scipy(self.to_scipy(width).tocsc())


def some(flags: Flags) -> bool:
    """`flags.any()` at a fifth of the cost, which tells in a call for one user."""
    return bool(np.count_nonzero(flags))


def every(flags: Flags) -> bool:
    return bool(np.count_nonzero(flags) == flags.size)


def pair_keys(rows: Ints, columns: Ints) -> Ints:
    return rows.astype(np.int64) << 32 | columns


def among(keys: Ints, rising: Ints) -> Flags:
    if not len(rising):
        return np.zeros(keys.shape, bool)
    return rising.take(rising.searchsorted(keys), mode="clip") == keys


def from_scipy(matrix: Any) -> Csr:
    return Csr(matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32), matrix.data)


def no_entries(height: int = 0) -> Csr:
    return Csr(np.zeros(height + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))


def starts_of(lengths: Ints) -> Ints:
    indptr = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=indptr[1:])
    return indptr


def spans(indptr: Ints, rows: Ints) -> tuple[Ints, Ints | slice]:
    """Where these rows start once put together, and where their entries are now.

    A row that does not exist, such as -1, is empty.
    """
    if len(rows) == 1 and 0 <= rows[0] < len(indptr) - 1:
        first, last = indptr[rows[0]], indptr[rows[0] + 1]
        return np.array([0, last - first]), slice(first, last)
    first = indptr.take(rows, mode="clip")
    lengths = indptr.take(rows + 1, mode="clip") - first
    starts = starts_of(lengths)
    return starts, np.repeat(first - starts[:-1], lengths) + np.arange(starts[-1])


def sorted_pairs(rows: Ints, columns: Ints, height: int, width: int) -> Csr:
    """The pairs by row, then column, then place. Each entry holds the place that it had."""
    by_column = Csr(np.arange(len(rows) + 1), columns, rows).transposed(width)
    return Csr(by_column.indptr, by_column.data, by_column.indices).transposed(height)
