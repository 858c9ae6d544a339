"""The one row solver: a small penalised least-squares problem for each sparse row.

With d the design row of each of the row's entries, its solution x minimises

    sum of w (t - d . x)^2  +  x' base x  -  2 prior . x

For ratings, t is the entry less its partner's offset, and w is the row's weight times the
partner's. With `confidence`, an entry c instead adds (1 + c) (1 - d . x)^2 - (d . x)^2, which is
implicit ALS once `base` holds the Gram matrix of the whole design.
"""

from typing import Any, NamedTuple

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.alignment import aligned_zeros, padded
from likely._kernels.factors.cholesky import back_substitute, empty_systems, factorise, row_start
from likely._kernels.factors.sparse import Rows, arrays_of, over_shares
from likely._kernels.jit import ordered_kernel
from likely._kernels.lanes import lane_count, load, prefetch, spread, store, total, zeros

_FAR_AHEAD = np.uint64(32)  # entries, whose design rows are fetched from memory meanwhile
_GATHERED = 64  # design rows held at a time, so that they stay in the first-level cache


class Problem(NamedTuple):
    """What all rows share. The design's type, float32 or float64, is the type of the work."""

    design: Floats  # a row for each partner; columns past the size of `base` are not used
    base: Floats
    weights: Floats | None = None  # for each partner
    offsets: Floats | None = None
    confidence: bool = False

    def ready(self) -> "Problem":
        """In the kernel's layout. Worth keeping, where one problem is solved many times."""
        design = padded(self.design)
        partners, dtype = len(design), design.dtype
        weights = np.ones(partners, dtype) if self.weights is None else self.weights
        offsets = np.zeros(partners, dtype) if self.offsets is None else self.offsets
        arrays = (np.ascontiguousarray(array, dtype) for array in (self.base, weights, offsets))
        return Problem(design, next(arrays), next(arrays), next(arrays), self.confidence)


class Solution(NamedTuple):
    means: Floats  # the solutions
    draws: Floats  # with `noise`, a sample from Normal(solution, inv(system)); else the solutions
    errors: Floats  # the sum over each row's entries at its draw, without the row's weight


@ordered_kernel
def _solve(
    indptr: Ints, indices: Ints, values: Floats,
    design: Floats, base: Floats, weights: Floats, offsets: Floats, confidence: bool,
    row_weights: Floats, prior: Floats, noise: Floats,
    means: Floats, draws: Floats, errors: Floats,
    systems: Floats, vector: Floats, gram: Floats, plain: Floats, scaled: Floats, tolerance: float,
) -> None:  # fmt: skip
    """Builds each row's system in a lane of its own, then solves all lanes at once."""
    size, width, step = len(base), design.shape[1], lane_count(design)
    side = width * width  # the last row of `gram` collects the right-hand side
    last = np.uint64(len(indices) - 1)
    for group in range(0, len(means), step):
        lanes = min(step, len(means) - group)
        for lane in range(lanes):
            row = group + lane
            for k in range(0, side + width, step):
                store(gram, k, zeros(gram))
            for first in range(indptr[row], indptr[row + 1], _GATHERED):
                count = min(_GATHERED, indptr[row + 1] - first)
                for k in range(0, width, step):
                    pulls = load(gram, side + k)
                    for n in range(count):
                        entry = np.uint64(first + n)
                        partner, value = np.uint32(indices[entry]), values[entry]
                        coming = np.uint32(indices[min(entry + _FAR_AHEAD, last)])
                        prefetch(design, coming * width + k)
                        prefetch(weights, coming)
                        prefetch(offsets, coming)
                        d = load(design, partner * width + k)
                        if confidence:
                            weighted = d * value
                            pulls += weighted + d
                        else:
                            weighted = d * weights[partner]
                            pulls += weighted * (value - offsets[partner])
                        store(plain, n * width + k, d)
                        store(scaled, n * width + k, weighted)
                    store(gram, side + k, pulls)
                for i in range(0, size, 4):
                    for k in range(0, i + 1, step):
                        at = i * width + k
                        a, b = load(gram, at), load(gram, at + width)
                        c, e = load(gram, at + 2 * width), load(gram, at + 3 * width)
                        for n in range(count):
                            d = load(scaled, n * width + k)
                            a += d * spread(plain, n * width + i)
                            b += d * spread(plain, n * width + i + 1)
                            c += d * spread(plain, n * width + i + 2)
                            e += d * spread(plain, n * width + i + 3)
                        store(gram, at, a)
                        store(gram, at + width, b)
                        store(gram, at + 2 * width, c)
                        store(gram, at + 3 * width, e)
            at = 0
            for i in range(size):
                for j in range(i + 1):
                    systems[np.uint64(at + j), lane] = gram[i, j]
                at += i + 1
            for j in range(size):
                systems[at + j, lane] = row_weights[row] * gram[width, j] + prior[row, j]
            vector[0, lane] = row_weights[row]
        for i in range(size):
            for j in range(i + 1):
                at = (row_start(i) + j) * step
                store(systems, at, load(systems, at) * load(vector, 0) + base[i, j])

        factorise(systems, size, tolerance)
        for drawing in range(2 if len(noise) else 1):
            out = draws if drawing else means
            for j in range(size):
                for lane in range(lanes):
                    vector[j, lane] = noise[group + lane, j] if drawing else 0
            back_substitute(systems, size, vector)
            for lane in range(lanes):
                for j in range(size):
                    out[group + lane, j] = vector[j, lane]

        for row in range(group, group + lanes):
            error = 0.0
            for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                partner, value, product = np.uint32(indices[cell]), values[cell], zeros(design)
                coming = np.uint32(indices[min(cell + _FAR_AHEAD, last)])
                for k in range(0, width, step):
                    prefetch(design, coming * width + k)
                    product += load(draws, row * width + k) * load(design, partner * width + k)
                fit = total(product)
                if confidence:
                    error += (1 + value) * (1 - fit) * (1 - fit) - fit * fit
                else:
                    miss = value - offsets[partner] - fit
                    error += weights[partner] * miss * miss
            errors[row] = error


def solve_rows(
    rows: Rows,
    problem: Problem,
    *,
    row_weights: Floats | None = None,
    prior: Floats | None = None,
    noise: Floats | None = None,
    n_jobs: int | None = 1,
) -> Solution:
    """Solve every row exactly. `prior` and the standard normal `noise` have a row for each."""
    indptr, indices, values = arrays_of(rows)
    problem = problem.ready()
    dtype, count = problem.design.dtype, len(indptr) - 1
    size, width = len(problem.base), problem.design.shape[1]
    values = np.asarray(values, dtype)
    row_weights = np.ones(count, dtype) if row_weights is None else np.asarray(row_weights, dtype)
    prior = np.zeros((count, size), dtype) if prior is None else np.ascontiguousarray(prior, dtype)
    means, errors = np.zeros((count, width), dtype), np.empty(count)
    draws = means if noise is None else np.zeros_like(means)
    normal = np.empty((0, size), dtype) if noise is None else np.ascontiguousarray(noise, dtype)
    tolerance = 1e-6 if dtype == np.float32 else 1e-13

    def work(a: int, b: int) -> None:
        space = aligned_zeros((width + 1 + 2 * _GATHERED, width), dtype)
        arguments: tuple[Any, ...] = (
            *(indptr[a:], indices, values, *problem, row_weights[a:b], prior[a:b], normal[a:b]),
            *(means[a:b], draws[a:b], errors[a:b], *empty_systems(size, dtype)),
            *(space[: width + 1], space[width + 1 : -_GATHERED], space[-_GATHERED:], tolerance),
        )
        _solve(*arguments)

    over_shares(work, indptr, n_jobs)
    return Solution(means[:, :size], draws[:, :size], errors)
