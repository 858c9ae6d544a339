"""A network with one hidden layer that scores rows of features, and its training on lists.

    score(x) = output . max(x @ weights, floor)

Hidden unit 0 has no floor and an output of 1, so it is the linear term; the others have a floor
of 0. Every sum has one fixed order, so a row's score does not depend on its neighbours.
"""

import math

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.alignment import LANES
from likely._kernels.jit import ordered_kernel, uncounted_kernel
from likely._kernels.lanes import load, maximum, spread, store, total, zeros

FEATURES, HIDDEN = 4 * LANES, 2 * LANES
_FLOORS = np.array([-np.inf] + [0] * (HIDDEN - 1), np.float32)
_MOMENTUM, _MEMORY = 0.9, 0.99  # Adam's two rates of forgetting
_CALIBRATION = 0.02  # draws the sum of exp(score) over a list towards 1, so that scores are chances


@uncounted_kernel
def score_rows(
    rows: Floats, weights: Floats, output: Floats, scores: Floats, units: Floats
) -> None:
    """`units` gets the hidden layer, four rows at a time; with only four rows it is mere space."""
    last, keeps = len(rows) - 1, len(units) > 4
    low, high = load(_FLOORS, 0), load(_FLOORS, LANES)
    for first in range(0, len(rows), 4):
        p, q = first * FEATURES, min(first + 1, last) * FEATURES
        r, s = min(first + 2, last) * FEATURES, min(first + 3, last) * FEATURES
        a = b = c = d = e = f = g = h = zeros(rows)
        for k in range(FEATURES):
            left, right = load(weights, k * HIDDEN), load(weights, k * HIDDEN + LANES)
            x, y = spread(rows, p + k), spread(rows, q + k)
            a, b, c, d = a + left * x, b + right * x, c + left * y, d + right * y
            x, y = spread(rows, r + k), spread(rows, s + k)
            e, f, g, h = e + left * x, f + right * x, g + left * y, h + right * y
        at = first * HIDDEN * keeps
        for one, other in ((a, b), (c, d), (e, f), (g, h)):
            store(units, at, maximum(one, low))
            store(units, at + LANES, maximum(other, high))
            at += HIDDEN
        for row in range(first, min(first + 4, len(rows))):
            at = (row - first + first * keeps) * HIDDEN
            both = load(units, at) * load(output, 0) + load(units, at + LANES) * load(output, LANES)
            scores[row] = total(both)


@uncounted_kernel
def _add_softmax_errors(
    scores: Floats, boosts: Floats, wanted: Flags, skipped: Flags, skips: bool, errors: Floats
) -> None:
    """The slope of the cross-entropy of one list. Row n stands for `boosts[n]` rows like it."""
    hits, top = 0, np.float32(-np.inf)
    for row in range(len(wanted)):
        if not (skips and skipped[row]):
            hits, top = hits + wanted[row], max(top, scores[row])
    if not hits:
        return
    odds, whole = errors[len(wanted) :], 0.0
    for row in range(len(wanted)):
        odds[row] = 0 if skips and skipped[row] else boosts[row] * math.exp(scores[row] - top)
        whole += odds[row]
    pull = 1.0 if skips else 1 + _CALIBRATION * (math.log(whole) + top)
    for row in range(len(wanted)):
        if not (skips and skipped[row]):
            errors[row] += pull * odds[row] / whole - wanted[row] / hits


@uncounted_kernel
def _add_slopes(
    rows: Floats, errors: Floats, units: Floats, output: Floats, slopes: Floats
) -> None:
    """Backpropagation. The last row of `slopes` is the output's, and `units` is used up."""
    for row in range(len(rows)):
        for unit in range(HIDDEN):
            active = units[row, unit]
            slopes[FEATURES, unit] += errors[row] * active
            units[row, unit] = errors[row] * output[unit] if active > _FLOORS[unit] else 0
    for k in range(0, FEATURES, 4):
        a = b = c = d = e = f = g = h = zeros(rows)
        for row in range(len(rows)):
            left, right = load(units, row * HIDDEN), load(units, row * HIDDEN + LANES)
            x, y = spread(rows, row * FEATURES + k), spread(rows, row * FEATURES + k + 1)
            a, b, c, d = a + left * x, b + right * x, c + left * y, d + right * y
            x, y = spread(rows, row * FEATURES + k + 2), spread(rows, row * FEATURES + k + 3)
            e, f, g, h = e + left * x, f + right * x, g + left * y, h + right * y
        at = k * HIDDEN
        for part in (a, b, c, d, e, f, g, h):
            store(slopes, at, load(slopes, at) + part)
            at += LANES


@uncounted_kernel
def add_list_slopes(
    rows: Floats, boosts: Floats, wanted: Flags, owned: Flags, parameters: Floats,
    slopes: Floats, units: Floats, space: Floats,
) -> None:  # fmt: skip
    """Of two losses: to tell the wanted rows from all others, and from those not `owned`.

    `parameters` is the weights with the output as a last row. `space` has 3 cells for each row.
    """
    scores, errors = space[: len(rows)], space[len(rows) :]
    score_rows(rows, parameters, parameters[FEATURES], scores, units)
    errors[: len(rows)] = 0
    for skips in (False, True):
        _add_softmax_errors(scores, boosts, wanted, owned, skips, errors)
    _add_slopes(rows, errors, units, parameters[FEATURES], slopes)


@ordered_kernel
def train(
    indptr: Ints, rows: Floats, boosts: Floats, wanted: Flags, owned: Flags, batches: Ints,
    parameters: Floats, anchor: Floats, decay: Floats, rate: float,
) -> None:  # fmt: skip
    """Adam over `batches` of lists, at a falling rate. `decay` draws each parameter to `anchor`."""
    longest = 4
    for query in range(len(indptr) - 1):
        longest = max(longest, indptr[query + 1] - indptr[query])
    units, space = np.zeros((longest + 4, HIDDEN), np.float32), np.zeros(3 * longest, np.float32)
    slopes = np.zeros_like(parameters)
    mean, square = np.zeros_like(parameters), np.zeros_like(parameters)
    for step in range(len(batches)):
        for query in batches[step]:
            at = slice(indptr[query], indptr[query + 1])
            add_list_slopes(
                rows[at], boosts[at], wanted[at], owned[at], parameters, slopes, units, space
            )
        pace = rate * (1 - step / len(batches)) * math.sqrt(1 - _MEMORY ** (step + 1))
        pace /= 1 - _MOMENTUM ** (step + 1)
        for k in range(FEATURES + 1):
            for unit in range(HIDDEN):
                offset = parameters[k, unit] - anchor[k, unit]
                slope = slopes[k, unit] / batches.shape[1] + decay[k, unit] * offset
                mean[k, unit] += (1 - _MOMENTUM) * (slope - mean[k, unit])
                square[k, unit] += (1 - _MEMORY) * (slope * slope + 1e-16 - square[k, unit])
                parameters[k, unit] -= pace * mean[k, unit] / math.sqrt(square[k, unit])
                slopes[k, unit] = 0
        parameters[FEATURES, 0] = 1
