"""Densities of Gaussians and their mixtures: one kernel for every model and batch size.

A squared Mahalanobis distance is a sum of squared outputs, each linear in a span of the row's
cells. `tiles[t]` holds, for each output, a vector of biases and then a vector of weights for each
cell of `spans[output]`. A lane is a component of a mixture; for a lone Gaussian, the lanes share
out its outputs instead.
"""

import math

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.jit import kernel, ordered_kernel
from likely._kernels.lanes import load, multiply_add, spread, store, zeros

BLOCK = 32  # rows that meet a tile while it is in the fastest cache
_NEGLIGIBLE = np.float32(32)  # a component this many nats behind the best adds nothing


@ordered_kernel
def _bend(
    rows: Floats, knots: Floats, lines: Floats, tiled: Floats, limit: float, out: Floats
) -> None:
    """Put each cell through its column's broken line, and compress what lies beyond `limit`.

    `lines[:, piece, column]` is an origin, a slope and a height. Where every column has a single
    piece, `tiled` holds those for a block of rows. Blanks stay NaN.
    """
    count, width = rows.shape
    pieces = lines.shape[1]
    if count * width <= tiled.shape[1]:  # one long loop vectorises where short rows do not
        cells, bent, far = rows.reshape(-1), out.reshape(-1), 0
        for k in range(count * width):
            z = (cells[k] - tiled[0, k]) * tiled[1, k] + tiled[2, k]
            far += abs(z) > limit
            bent[k] = z
        if not far:
            return
    for row in range(count):
        for j in range(width):
            x, piece = rows[row, j], 0
            for k in range(pieces - 1):
                piece += x > knots[j, k]
            slope, z = lines[1, piece, j], lines[2, piece, j]
            if slope != 0 or x != x:
                z += (x - lines[0, piece, j]) * slope
            if abs(z) > limit:  # a logarithm keeps the order, and squares stay finite
                z = math.copysign(limit * (1 + math.log(min(abs(z), 1e308) / limit)), z)
            out[row, j] = z


@ordered_kernel
def bend_rows(
    rows: Floats, knots: Floats, lines: Floats, tiled: Floats, limit: float, out: Floats
) -> None:
    for first in range(0, len(rows), BLOCK):
        _bend(rows[first : first + BLOCK], knots, lines, tiled, limit, out[first : first + BLOCK])


@ordered_kernel
def _block_distances(z: Floats, count: int, tiles: Floats, spans: Ints, out: Floats) -> None:
    """Distances of the first `count` rows of a block, four rows at a time, into out[row, lane]."""
    width, lanes, stride = z.shape[1], tiles.shape[2], out.shape[1]
    for tile in range(tiles.shape[0]):
        for row in range(0, count, 4):
            at = tile * tiles.shape[1] * lanes
            d0 = d1 = d2 = d3 = zeros(tiles)
            for output in range(spans.shape[0]):
                y0 = y1 = y2 = y3 = load(tiles, at)
                at += lanes
                for cell in range(row * width + spans[output, 0], row * width + spans[output, 1]):
                    weight = load(tiles, at)
                    at += lanes
                    y0 = multiply_add(weight, spread(z, cell), y0)
                    y1 = multiply_add(weight, spread(z, cell + width), y1)
                    y2 = multiply_add(weight, spread(z, cell + 2 * width), y2)
                    y3 = multiply_add(weight, spread(z, cell + 3 * width), y3)
                d0, d1 = multiply_add(y0, y0, d0), multiply_add(y1, y1, d1)
                d2, d3 = multiply_add(y2, y2, d2), multiply_add(y3, y3, d3)
            place = row * stride + tile * lanes
            store(out, place, d0)
            store(out, place + stride, d1)
            store(out, place + 2 * stride, d2)
            store(out, place + 3 * stride, d3)


@kernel
def _lowest(bits: Ints) -> int:
    """The place of the smallest of some non-negative floats, viewed as integers."""
    low = bits[0]
    for k in range(len(bits)):  # integers, because a minimum of floats does not vectorise
        low = min(low, bits[k])
    place = 0
    while bits[place] != low:
        place += 1
    return place


@kernel
def _log(x: np.float32) -> np.float32:
    """The logarithm of x >= 1 from its exponent and a series: unlike math.log, it vectorises."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    t = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    s = t * t
    series = np.float32(2) + s * (np.float32(2 / 3) + s * (np.float32(0.4) + s * np.float32(2 / 7)))
    return np.float32(exponent) * np.float32(0.6931471805599453) + t * series


@kernel
def mix(distances: Floats, costs: Floats, dof: float, width: int, scratch: Floats) -> float:
    """-log of the sum of exp(-cost - distance / 2), or of its Student t form if `dof` is set.

    Costs are not negative. `scratch` is float32, one cell for each component.
    """
    count = len(costs)
    if count == 1 and not dof:
        return costs[0] + 0.5 * distances[0]
    if dof:
        power, scale = np.float32(0.5 * (dof + width)), np.float32(1 / dof)
        for k in range(count):
            scratch[k] = costs[k] + power * _log(np.float32(1) + np.float32(distances[k]) * scale)
    else:
        for k in range(count):
            scratch[k] = costs[k] + np.float32(0.5) * distances[k]
    best = scratch[_lowest(scratch.view(np.int32))]
    total = np.float32(0)
    for k in range(count):  # exp(-gap) as a series in gap / 64, squared six times: it vectorises
        x = min(scratch[k] - best, _NEGLIGIBLE) * np.float32(-1 / 64)
        term = np.float32(1 / 24) + x * np.float32(1 / 120)
        term = np.float32(1) + x * (
            np.float32(1) + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * term))
        )
        for _ in range(6):
            term *= term
        total += term
    return best - math.log(total)


@ordered_kernel
def score_rows(
    rows: Floats,
    knots: Floats,
    lines: Floats,
    tiled: Floats,
    limit: float,
    tiles: Floats,
    spans: Ints,
    costs: Floats,
    dof: float,
    constant: float,
    out: Floats,
) -> int:
    """Each row's negative log density, or NaN if it has a blank. Returns the number of those."""
    width, lanes = rows.shape[1], tiles.shape[2]
    z = np.zeros((BLOCK, width), tiles.dtype)
    distances = np.empty((BLOCK, tiles.shape[0] * lanes), tiles.dtype)
    scratch, blanks = np.empty(len(costs), np.float32), 0
    for first in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - first)
        _bend(rows[first : first + count], knots, lines, tiled, limit, z)
        _block_distances(z, count, tiles, spans, distances)
        for row in range(count):
            score = 0.0
            if len(costs) == 1:
                for lane in range(lanes):
                    score += distances[row, lane]
                distances[row, 0] = score
            if distances[row, 0] != distances[row, 0]:
                score, blanks = np.nan, blanks + 1
            elif len(costs) == 1 and not dof:
                score *= 0.5
            else:
                score = mix(distances[row], costs, dof, width, scratch)
            out[first + row] = score + constant
    return blanks


@ordered_kernel
def nearest_components(z: Floats, tiles: Floats, spans: Ints, components: int, out: Ints) -> None:
    """For each float32 row, the component at the smallest distance."""
    block = np.zeros((BLOCK, z.shape[1]), np.float32)
    distances = np.empty((BLOCK, tiles.shape[0] * tiles.shape[2]), np.float32)
    for first in range(0, len(z), BLOCK):
        count = min(BLOCK, len(z) - first)
        for row in range(count):
            for j in range(z.shape[1]):
                block[row, j] = z[first + row, j]
        _block_distances(block, count, tiles, spans, distances)
        for row in range(count):
            own = distances[row, :components]
            out[first + row] = _lowest(own.view(np.int32))
