"""Sparse rows: how they are shared out among threads, and their products with dense rows."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Protocol, TypeVar

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.alignment import aligned_zeros, padded
from likely._kernels.jit import ordered_kernel
from likely._kernels.lanes import lane_count, load, prefetch, store, total, zeros
from likely._kernels.threads import in_parallel, over_ranges

Result = TypeVar("Result")

AHEAD = np.uint64(12)  # entries; rows of a large matrix come from memory, and take this long
_ROW_COST = 30  # in entries
_SMALLEST_SHARE = 30_000
_USUAL_SHARE = 200_000


class Rows(Protocol):
    """Compressed sparse rows, as in SciPy's `csr_array`."""

    @property
    def indptr(self) -> Any: ...
    @property
    def indices(self) -> Any: ...
    @property
    def data(self) -> Any: ...


def arrays_of(rows: Rows) -> tuple[Ints, Ints, Floats]:
    """The three arrays, in the index types for which kernels are compiled."""
    return np.asarray(rows.indptr, np.int64), np.asarray(rows.indices, np.int32), rows.data


def shares(indptr: Ints) -> list[tuple[int, int]]:
    """Runs of rows with about equal work. They depend on the rows alone, not on the threads."""
    rows = len(indptr) - 1
    work = int(indptr[-1] - indptr[0]) + _ROW_COST * rows
    count = max(min(work // (2 * _SMALLEST_SHARE), 2), work // (2 * _USUAL_SHARE)) * 2
    if count == 0:
        return [(0, rows)]
    done = indptr - indptr[0] + _ROW_COST * np.arange(rows + 1)
    return list(pairwise(np.unique(done.searchsorted(np.linspace(0, work, count + 1))).tolist()))


def over_shares(
    work: Callable[[int, int], Result], indptr: Ints, n_jobs: int | None
) -> list[Result]:
    if len(indptr) == 2:
        return [work(0, 1)]
    return in_parallel(lambda share: work(*share), shares(indptr), n_jobs)


@ordered_kernel
def _multiply(indptr: Ints, indices: Ints, data: Floats, dense: Floats, out: Floats) -> None:
    width, last = dense.shape[1], np.uint64(len(indices) - 1)
    for row in range(len(out)):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            source, value = indices[entry] * width, data[entry]
            coming = indices[min(entry + AHEAD, last)] * width
            for k in range(0, width, lane_count(out)):
                prefetch(dense, coming + k)
                at = row * width + k
                store(out, at, load(out, at) + value * load(dense, source + k))


def multiply(rows: Rows, dense: Floats, n_jobs: int | None = 1) -> Floats:
    """`rows @ dense`, widened with zeros to whole lanes."""
    indptr, indices, data = arrays_of(rows)
    dense = padded(dense, data.dtype)
    out = aligned_zeros((len(indptr) - 1, dense.shape[1]), data.dtype)
    over_shares(lambda a, b: _multiply(indptr[a:], indices, data, dense, out[a:b]), indptr, n_jobs)
    return out


@ordered_kernel
def _pair_products(left: Floats, right: Floats, rows: Ints, columns: Ints, out: Floats) -> None:
    width = left.shape[1]
    for pair in range(len(out)):
        a, b, product = rows[pair] * width, columns[pair] * width, zeros(left)
        for k in range(0, width, lane_count(left)):
            product += load(left, a + k) * load(right, b + k)
        out[pair] = total(product)


def pair_products(
    left: Floats, right: Floats, rows: Ints, columns: Ints, n_jobs: int | None = 1
) -> Floats:
    """`left[rows[n]] @ right[columns[n]]` for each n."""
    left, right = padded(left), padded(right, left.dtype)
    rows, columns = (
        np.require(rows, np.int32, ["C", "W"]),
        np.require(columns, np.int32, ["C", "W"]),
    )
    out = np.empty(len(rows), left.dtype)

    def work(a: int, b: int) -> None:
        _pair_products(left, right, rows[a:b], columns[a:b], out[a:b])

    over_ranges(work, len(out), _USUAL_SHARE, n_jobs)
    return out
