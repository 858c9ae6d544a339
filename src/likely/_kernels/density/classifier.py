"""The parts of the classifier that a row passes through: trees, a logistic model, and inputs."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from likely._arrays import Floats, Ints
from likely._kernels.jit import ordered_kernel

LEAVES = 16  # of a tree at most: one bit each
ALL_LEAVES = (1 << LEAVES) - 1
NORMAL_SCORE_LIMIT = 4.0  # beyond it a column says no more, and the density's score takes over

Masks = NDArray[np.uint16]


@ordered_kernel
def add_leaves(
    rows: Floats, columns: Ints, starts: Ints, edges: Floats, masks: Masks, leaves: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """Add to `out` the value of each row's leaf in every tree.

    Column k's sorted thresholds are `edges[starts[k]:starts[k + 1]]`. It has a line of `masks` for
    each bin between them and one for a blank: the leaves of every tree that such a value can reach.
    So no tree is walked, and the inner loop has no branch and vectorises.
    """
    reachable = np.empty(len(leaves), np.uint16)
    for row in range(len(rows)):
        reachable[:] = ALL_LEAVES
        for k in range(len(columns)):
            value, place, count = rows[row, columns[k]], starts[k], starts[k + 1] - starts[k]
            if math.isnan(value):
                place += count + 1
            else:
                while count > 1:
                    half = count >> 1
                    place += half * (edges[place + half - 1] < value)
                    count -= half
                place += edges[place] < value
            line = masks[place + 2 * k]
            for tree in range(len(reachable)):
                reachable[tree] &= line[tree]
        total = 0.0
        for tree in range(len(reachable)):
            total += leaves[tree, trailing_zeros(reachable[tree])]
        out[row] += total


@ordered_kernel
def logistic_log_odds(
    scores: Floats, normal_scores: Floats, centre: Floats, spread: Floats, coefficients: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """The coefficients are those of the scores, the normal scores, their sizes, and a constant."""
    count = len(centre)
    width = (len(coefficients) - count - 1) // 2
    for row in range(len(out)):
        total = coefficients[-1]
        for m in range(count):
            total += coefficients[m] * math.asinh((scores[row, m] - centre[m]) / spread[m])
        for j in range(min(width, normal_scores.shape[1])):
            if not math.isnan(normal_scores[row, j]):
                z = min(max(normal_scores[row, j], -NORMAL_SCORE_LIMIT), NORMAL_SCORE_LIMIT)
                total += coefficients[count + j] * z + coefficients[count + width + j] * abs(z)
        out[row] = total


@ordered_kernel
def partial_residuals(z: Floats, mean: Floats, precision: Floats, out: Floats) -> None:
    """How many deviations each cell lies from what a Gaussian expects of it, given the others."""
    for row in range(len(z)):
        for j in range(out.shape[1]):
            total = 0.0
            for k in range(len(mean)):
                if not math.isnan(z[row, k]):
                    total += precision[j, k] * (z[row, k] - mean[k])
            out[row, j] = math.nan if math.isnan(z[row, j]) else total / math.sqrt(precision[j, j])
