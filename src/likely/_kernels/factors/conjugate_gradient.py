"""A shortcut towards the row solver's `confidence` solutions, for the sweeps of implicit ALS."""

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.alignment import LANES, aligned_zeros, padded
from likely._kernels.factors.least_squares import Solution
from likely._kernels.factors.sparse import AHEAD, Rows, arrays_of, over_shares
from likely._kernels.jit import ordered_kernel
from likely._kernels.lanes import load, prefetch, store, total, zeros
from likely._kernels.threads import over_ranges

_PRODUCT_ROWS = 2048


@ordered_kernel
def _refine(
    indptr: Ints, indices: Ints, values: Floats, design: Floats,
    solutions: Floats, errors: Floats, steps: int, work: Floats,
) -> None:  # fmt: skip
    """Conjugate-gradient steps on rows whose base is the identity."""
    width, final = design.shape[1], np.uint64(len(indices) - 1)
    residual, direction, image = 0, width, 2 * width  # the rows of `work`
    for row in range(len(solutions)):
        first, last, x = np.uint64(indptr[row]), np.uint64(indptr[row + 1]), row * width
        for k in range(0, width, LANES):
            store(work, direction + k, load(solutions, x + k))
        cost, length = 0.0, np.float32(0)
        for step in range(steps + 1):  # the first pass finds the residual
            for k in range(0, width, LANES):
                store(work, image + k, load(work, direction + k))
            for entry in range(first, last, np.uint64(2)):
                other = min(entry + np.uint64(1), last - np.uint64(1))
                a, b = indices[entry] * width, indices[other] * width
                for ahead in range(0 if step else 2):
                    coming = indices[min(entry + AHEAD + np.uint64(ahead), final)] * width
                    for k in range(0, width, LANES):
                        prefetch(design, coming + k)
                dot_a = dot_b = zeros(design)
                for k in range(0, width, LANES):
                    along = load(work, direction + k)
                    dot_a += along * load(design, a + k)
                    dot_b += along * load(design, b + k)
                fit_a, fit_b = total(dot_a), total(dot_b)
                pull_a, pull_b = values[entry] * fit_a, values[other] * fit_b
                if step == 0:
                    sure_a, sure_b = values[entry] + np.float32(1), values[other] + np.float32(1)
                    pull_a -= sure_a
                    pull_b -= sure_b
                    cost += fit_a * (pull_a - sure_a) + sure_a
                    cost += fit_b * (pull_b - sure_b) + sure_b if other != entry else 0
                if other == entry:
                    pull_b = np.float32(0)
                for k in range(0, width, LANES):
                    added = pull_a * load(design, a + k) + pull_b * load(design, b + k)
                    store(work, image + k, load(work, image + k) + added)

            curve = squares = zeros(design)
            for k in range(0, width, LANES):
                along = load(work, direction + k)
                curve += along * (load(work, image + k) if step else along)
            stride = length / total(curve) if step else np.float32(1)
            cost += float(-stride * length if step else total(curve))
            for k in range(0, width, LANES):
                rest = load(work, residual + k) if step else zeros(design)
                rest -= stride * load(work, image + k)
                store(work, residual + k, rest)
                squares += rest * rest
                if step:
                    moved = load(solutions, x + k) + stride * load(work, direction + k)
                    store(solutions, x + k, moved)
            keep = total(squares) / length if step else np.float32(0)
            length = total(squares)
            if length < 1e-20:
                break
            for k in range(0, width, LANES):
                turned = load(work, residual + k) + keep * load(work, direction + k)
                store(work, direction + k, turned)
        squares = zeros(design)
        for k in range(0, width, LANES):
            squares += load(solutions, x + k) * load(solutions, x + k)
        errors[row] = cost - total(squares)


def refine_rows(
    rows: Rows, design: Floats, base: Floats, start: Floats, steps: int, n_jobs: int | None = 1
) -> Solution:
    """Take `steps` from `start`. Arrays are float32.

    The steps are taken in coordinates where `base` is the identity, which makes each one
    cheaper and worth more.
    """
    indptr, indices, values = arrays_of(rows)
    root = np.linalg.cholesky(base.astype(np.float64))
    inverse = np.linalg.inv(root)
    into, partners_into = padded(root, np.float32), padded(inverse.T, np.float32)
    back = inverse.astype(np.float32)
    white = aligned_zeros((len(design), into.shape[1]))
    means, errors = np.empty_like(start), np.empty(len(start))

    def whiten(a: int, b: int) -> None:
        np.matmul(design[a:b], partners_into, out=white[a:b])

    def work(a: int, b: int) -> None:
        solutions, space = start[a:b] @ into, aligned_zeros((3, white.shape[1]))
        _refine(indptr[a:], indices, values, white, solutions, errors[a:b], steps, space)
        np.matmul(solutions[:, : len(base)], back, out=means[a:b])

    over_ranges(whiten, len(design), _PRODUCT_ROWS, n_jobs)
    over_shares(work, indptr, n_jobs)
    return Solution(means, means, errors)
