"""Mixtures on rows with blank cells, and what a blank cell is expected to hold.

The tiles are those of `gaussian`, with a component in each lane. A marginal distance is the
smallest distance over all values of the blanks, so their directions are projected out.
"""

import math

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.density.gaussian import mix
from likely._kernels.jit import ordered_kernel
from likely._kernels.lanes import load, multiply_add, spread, store, zeros


@ordered_kernel
def _project_out(basis: Floats, source: int, target: int, shift: Floats, size: Floats) -> None:
    """Take from basis[target] its part along basis[source]; note that multiple and |source|^2."""
    lanes = basis.shape[2]
    cells = basis.shape[1] * lanes
    product = norm = zeros(basis)
    for at in range(0, cells, lanes):
        along = load(basis, source * cells + at)
        product = multiply_add(along, load(basis, target * cells + at), product)
        norm = multiply_add(along, along, norm)
    step = zeros(basis) - product / norm
    for at in range(0, cells, lanes):
        moved = multiply_add(
            step, load(basis, source * cells + at), load(basis, target * cells + at)
        )
        store(basis, target * cells + at, moved)
    store(shift, 0, step)
    store(size, 0, norm)


@ordered_kernel
def marginal_rows(
    z: Floats,
    asked: Ints,
    tiles: Floats,
    spans: Ints,
    costs: Floats,
    dof: float,
    scores: Floats,
    details: Floats,
) -> None:
    """Score each row on the cells it has. A blank adds 1, its expected share of the distance.

    If `details` has rows, column `asked[row]` counts as blank too, and details[row] gets each
    component's distance, and its mean and precision for that column given the other cells.
    """
    width, lanes = z.shape[1], tiles.shape[2]
    diagonal, most = spans[width - 1, 0] > 0, 0
    for row in range(len(z)):
        count = 1
        for j in range(width):
            count += z[row, j] != z[row, j]
        most = max(most, count)
    basis = np.zeros((2 if diagonal else most + 1, width, lanes), tiles.dtype)
    found = np.zeros((3, tiles.shape[0] * lanes), tiles.dtype)
    filled, blank = np.zeros((2, width), tiles.dtype), np.zeros(width, np.int64)
    scratch = np.empty(len(costs), np.float32)
    for row in range(len(z)):
        last, blanks, count = asked[row] if len(details) else -1, 0, 0
        for j in range(width):
            missing = z[row, j] != z[row, j]
            blanks += missing or j == last
            filled[0, j] = 0 if missing or j == last else z[row, j]
            # With a diagonal covariance, a blank simply drops its own output.
            filled[1, j] = not (diagonal and missing and j != last)
            if missing and j != last and not diagonal:
                blank[count] = j
                count += 1
        if last >= 0:
            blank[count] = last
            count += 1
        for tile in range(tiles.shape[0]):
            at = tile * tiles.shape[1] * lanes
            for output in range(width):
                start, stop = spans[output, 0], spans[output, 1]
                for b in range(count):
                    inside = start <= blank[b] < stop
                    place = at + (1 + blank[b] - start) * lanes
                    weight = load(tiles, place) if inside else zeros(tiles)
                    store(basis, (b * width + output) * lanes, weight)
                y = load(tiles, at)
                at += lanes
                for cell in range(start, stop):
                    y = multiply_add(load(tiles, at), spread(filled, cell), y)
                    at += lanes
                y = multiply_add(y, spread(filled, width + output), zeros(tiles))
                store(basis, (count * width + output) * lanes, y)
            shift, size = found[1, tile * lanes :], found[2, tile * lanes :]
            for source in range(count):
                for target in range(source + 1, count + 1):
                    _project_out(basis, source, target, shift, size)
            distance = zeros(tiles)
            for output in range(width):
                y = load(basis, (count * width + output) * lanes)
                distance = multiply_add(y, y, distance)
            store(found, tile * lanes, distance)
        for k in range(len(costs)):
            found[0, k] += blanks
            for part in range(3 if last >= 0 else 0):
                details[row, part, k] = found[part, k]
        scores[row] = mix(found[0], costs, dof, width, scratch)


@ordered_kernel
def mixture_quantiles(
    weights: Floats, means: Floats, deviations: Floats, shares: Floats, out: Floats
) -> None:
    """Quantiles of one mixture of one-dimensional Gaussians for each row, by bisection."""
    for row in range(len(weights)):
        for q in range(len(shares)):
            low, high = np.inf, -np.inf
            for k in range(weights.shape[1]):
                low = min(low, means[row, k] - 4 * deviations[row, k])
                high = max(high, means[row, k] + 4 * deviations[row, k])
            for _ in range(26):
                middle, below = 0.5 * (low + high), 0.0
                for k in range(weights.shape[1]):
                    reach = (means[row, k] - middle) / (deviations[row, k] * math.sqrt(2.0))
                    below += 0.5 * weights[row, k] * math.erfc(reach)
                low, high = (middle, high) if below < shares[q] else (low, middle)
            out[row, q] = 0.5 * (low + high)
