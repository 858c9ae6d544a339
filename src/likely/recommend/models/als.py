"""Alternating least squares: the users' rows from the items', then the reverse, and again."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from likely._arrays import Floats
from likely._kernels.factors.conjugate_gradient import refine_rows
from likely._kernels.factors.least_squares import Solution, solve_rows
from likely._progress import progress
from likely.recommend.csr import Csr
from likely.recommend.linalg import cross
from likely.recommend.models.factors import CONFIDENCE, Factors, Side, problem_of
from likely.recommend.models.training_set import Training

_GROWTH = 0.5
_STEPS = 2
_RATINGS_PENALTY, _COUNTS_PENALTY, _LEAST_PENALTY = 1.4, 30.0, 1e-3


class HalfStep(NamedTuple):
    """Solves any of one side's rows, given all rows of the other side."""

    partners: Floats
    base: Floats
    implicit: bool

    def solve(self, rows: Csr, start: Floats, n_jobs: int | None = 1) -> Solution:
        """`rows` holds standardised ratings, or confidences. `start` is the last solution."""
        if self.implicit:
            return refine_rows(rows, self.partners, self.base, start, _STEPS, n_jobs)
        problem = problem_of(self.partners, self.base)
        return solve_rows(rows, problem, row_weights=rows.lengths() ** -_GROWTH, n_jobs=n_jobs)


# Given a half step, the side to solve (0 for users) and its last rows: its new rows and errors.
Solver = Callable[[HalfStep, int, Floats], Solution]


def entries_of(data: Training) -> Csr:
    """The users' rows, as `HalfStep.solve` takes them."""
    values = data.pairs.strengths * CONFIDENCE if data.scale.implicit else data.standard_ratings()
    return data.pairs.rated.holding(values)


def _local_solver(data: Training) -> Solver:
    by_user = entries_of(data)
    sides = by_user, by_user.transposed(data.items)
    return lambda step, side, start: step.solve(sides[side], start, data.n_jobs)


def _bias_penalties(data: Training) -> list[float]:
    """For each side, the noise over the variance of its biases, by the method of moments.

    Whether users or items differ more varies so much that no fixed pair suits all data.
    """
    rest, penalties = data.standard_ratings().astype(np.float64), [0.0, 0.0]
    owners = data.pairs.rated.owners(), data.pairs.items
    counts = (data.user_counts, data.item_counts)
    biases = [np.zeros(data.users), np.zeros(data.items)]
    for side in (1, 0, 1):
        n = counts[side]
        sums = np.bincount(owners[side], rest) + n * biases[side]
        squares = rest @ rest + 2 * sums @ biases[side] - n @ biases[side] ** 2
        between = sums @ (sums / n)
        noise = (squares - between + 1) / (len(rest) - len(n) + 1)
        ratio = np.clip(noise * len(rest) / np.maximum(between - len(n) * noise, 1e-9), 0.5, 50)
        rest += (biases[side] - sums / (n + ratio))[owners[side]]
        biases[side], penalties[side] = sums / (n + ratio), float(ratio / np.median(n) ** _GROWTH)
    return penalties


def _ridges(data: Training, size: int) -> list[Floats]:
    """The penalty of each coefficient, for the users and for the items."""
    if data.scale.implicit:  # on little data, the full penalty would leave only zeros
        default = min(_COUNTS_PENALTY, np.sqrt(len(data.pairs.items)) / 4)
        return [np.full(size, max(data.settings.penalty(default), _LEAST_PENALTY))] * 2
    penalty = max(data.settings.penalty(_RATINGS_PENALTY), _LEAST_PENALTY)
    return [np.append(np.full(size, penalty), bias) for bias in _bias_penalties(data)]


def fit_als(data: Training, solver: Solver | None = None) -> tuple[Factors, list[float]]:
    """The model, and the cost after each sweep. `solver` may run the half steps elsewhere."""
    settings, implicit, n_jobs = data.settings, data.scale.implicit, data.n_jobs
    solver, sweeps = solver or _local_solver(data), settings.iterations or (20 if implicit else 10)
    ridges = _ridges(data, settings.factors or (64 if implicit else 15))
    counts, width = (data.user_counts, data.item_counts), len(ridges[0])
    start = data.settings.rng(0).random((data.items, width), np.float32)
    sides = [np.zeros((data.users, width), np.float32), (start - np.float32(0.5)) * np.float32(0.1)]

    def base(side: int) -> Floats:
        partners = sides[1 - side]
        return np.diag(ridges[side]) + (cross(partners, partners, n_jobs) if implicit else 0)

    def penalties(step: HalfStep) -> float:
        if implicit:  # the base holds the items' penalty, and the error of every pair as a zero
            items = np.sum(step.base * cross(sides[1], sides[1], n_jobs))
            return float(items + ridges[0] @ (np.diag(step.base) - ridges[1]))
        weights = ((n**_GROWTH).astype(np.float32) for n in counts)
        return sum(float(w @ x**2 @ r) for w, x, r in zip(weights, sides, ridges, strict=True))

    costs = []
    with progress("Learning", sweeps) as advance:
        for _ in range(sweeps):
            for side in (0, 1):
                step = HalfStep(sides[1 - side], base(side), implicit)
                solution = solver(step, side, sides[side])
                sides[side] = np.ascontiguousarray(solution.means)
            costs.append((float(solution.errors.sum()) + penalties(step)) / 2)
            advance(1)

    def summary(side: int, features: Floats) -> Side:
        rows = np.pad(sides[side], ((0, 0), (0, 1))) if implicit else sides[side]
        return Side.of(rows, base(side), counts[side], features, n_jobs)

    users, items = summary(0, data.user_features), summary(1, data.item_features)
    if implicit:
        return Factors(0.0, 1.0, users, items, confidence=True), costs
    costs = [cost * data.spread**2 for cost in costs]
    return Factors(data.scale.mean, data.spread, users, items, growth=_GROWTH), costs
