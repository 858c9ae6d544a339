"""Means and centred sums of products, and the whitening of a covariance."""

import math

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.jit import kernel, ordered_kernel
from likely._kernels.lanes import load, multiply_add, spread, store

_BLOCK = 64
_LANES = 8


@ordered_kernel
def group_moments(rows: Floats, order: Ints, starts: Ints, means: Floats, scatters: Floats) -> None:
    """The mean and the scatter about it of rows order[starts[g]:starts[g + 1]], for each g.

    An empty `order` means the rows as they stand. A scatter with one row gets the diagonal only.
    """
    width, full = rows.shape[1], scatters.shape[1] > 1
    padded = -(-width // _LANES) * _LANES
    block = np.zeros((_BLOCK, padded), np.float64)
    sums = np.zeros((padded if full else 1, padded), np.float64)
    centres = np.zeros((2, width), np.float64)
    for group in range(len(starts) - 1):
        begin, end = starts[group], starts[group + 1]
        for j in range(width):  # offsets from one of the rows stay exact at a huge common offset
            centres[0, j], centres[1, j] = rows[order[begin] if len(order) else begin, j], 0.0
        for place in range(begin, end):
            row = order[place] if len(order) else place
            for j in range(width):
                centres[1, j] += rows[row, j] - centres[0, j]
        for j in range(width):
            centres[1, j] /= end - begin
            means[group, j] = centres[0, j] + centres[1, j]
        for first in range(begin, end, _BLOCK):
            count = min(_BLOCK, end - first)
            for r in range(count):
                row = order[first + r] if len(order) else first + r
                for j in range(width):
                    block[r, j] = (rows[row, j] - centres[0, j]) - centres[1, j]
            for j in range(0, 0 if full else width, _LANES):
                total = load(sums, j)
                for at in range(0, count * padded, padded):
                    total = multiply_add(load(block, at + j), load(block, at + j), total)
                store(sums, j, total)
            for i in range(0, width if full else 0, 4):
                for j in range(0, i + 1, _LANES):
                    to = i * padded + j
                    s0, s1 = load(sums, to), load(sums, to + padded)
                    s2, s3 = load(sums, to + 2 * padded), load(sums, to + 3 * padded)
                    for at in range(0, count * padded, padded):
                        cells = load(block, at + j)
                        s0 = multiply_add(cells, spread(block, at + i), s0)
                        s1 = multiply_add(cells, spread(block, at + i + 1), s1)
                        s2 = multiply_add(cells, spread(block, at + i + 2), s2)
                        s3 = multiply_add(cells, spread(block, at + i + 3), s3)
                    store(sums, to, s0)
                    store(sums, to + padded, s1)
                    store(sums, to + 2 * padded, s2)
                    store(sums, to + 3 * padded, s3)
        for i in range(scatters.shape[1]):
            for j in range(width):
                scatters[group, i, j] = sums[max(i, j), min(i, j)] if full else sums[0, j]
        for i in range(len(sums)):
            for j in range(padded):
                sums[i, j] = 0.0


@kernel
def whiten(covariances: Floats, floor: float, out: Floats) -> None:
    """The inverse of each Cholesky factor, its lower triangle row by row.

    The variance of a column given those before it is at least `floor`, so none is singular.
    """
    width = covariances.shape[1]
    root, inverse = np.zeros((width, width), np.float64), np.zeros((width, width), np.float64)
    for k in range(len(covariances)):
        at = 0
        for i in range(width):
            for j in range(i + 1):
                rest = covariances[k, i, j]
                for m in range(j):
                    rest -= root[i, m] * root[j, m]
                root[i, j] = rest * inverse[j, j] if j < i else math.sqrt(max(rest, floor))
                inverse[i, j] = 0.0
            inverse[i, i] = 1 / root[i, i]
            for m in range(i):
                factor = root[i, m] * inverse[i, i]
                for j in range(m + 1):
                    inverse[i, j] -= factor * inverse[m, j]
            for j in range(i + 1):
                out[k, at + j] = inverse[i, j]
            at += i + 1
