"""Products of tall matrices on the thread pool, and leading singular vectors of sparse ones."""

import numpy as np

from likely._arrays import Floats
from likely._kernels.alignment import aligned_zeros
from likely._kernels.factors.sparse import multiply
from likely._kernels.threads import over_ranges
from likely.recommend.csr import Csr

_ROWS = 4096
_SPARE_COLUMNS = 16


def cross(left: Floats, right: Floats, n_jobs: int | None, *, exact: bool = False) -> Floats:
    """`left.T @ right` in float64. Unless `exact`, each run of rows is summed in their own type."""

    def work(a: int, b: int) -> Floats:
        part = left[a:b].astype(np.float64) if exact else left[a:b]
        return part.T @ (part if right is left else right[a:b])

    return np.sum(over_ranges(work, len(left), _ROWS, n_jobs), axis=0, dtype=np.float64)


def product(tall: Floats, small: Floats, n_jobs: int | None) -> Floats:
    """`tall @ small`, in the type of `tall`."""
    out, small = aligned_zeros((len(tall), small.shape[1]), tall.dtype), small.astype(tall.dtype)
    over_ranges(lambda a, b: np.matmul(tall[a:b], small, out=out[a:b]), len(tall), _ROWS, n_jobs)
    return out


def principal_axes(gram: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """Eigenvalues, largest first, and their vectors, without those that are mere rounding."""
    values, vectors = np.linalg.eigh(gram)
    real = np.flatnonzero(values > tolerance * values.max(initial=0))[::-1]
    return values[real], vectors[:, real]


def unit_rows(rows: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return (rows / np.where(lengths > 0, lengths, 1)).astype(np.float32, copy=False)


def right_vectors(
    rows: Csr, width: int, rank: int, passes: int, rng: np.random.Generator, n_jobs: int | None
) -> Floats:
    """Up to `rank` leading right singular vectors, as columns, by randomized SVD."""
    columns = rows.transposed(width)
    basis = rng.standard_normal((width, min(rank + _SPARE_COLUMNS, width)), np.float32)
    for _ in range(passes):
        image = multiply(columns, multiply(rows, basis, n_jobs), n_jobs)
        values, vectors = principal_axes(cross(image, image, n_jobs, exact=True), 1e-10)
        basis = product(image, vectors / np.sqrt(values), n_jobs)
    image, size = multiply(rows, basis, n_jobs), basis.shape[1]
    vectors = principal_axes(cross(image, image, n_jobs)[:size, :size], 1e-7)[1]
    return product(basis, vectors[:, :rank], n_jobs)


def distances_from(rows: Floats, row: int) -> Floats:
    offsets = rows - rows[row]
    return np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
