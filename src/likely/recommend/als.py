"""Alternating least squares: the users' rows from the items', then the reverse, and again."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from likely._kernels.conjugate_gradient import refine_rows
from likely._kernels.jit import Floats
from likely._kernels.least_squares import Problem, Solution, solve_rows
from likely._progress import progress
from likely.recommend.dense import cross
from likely.recommend.factors import CONFIDENCE, Factors, Side
from likely.recommend.rows import Sparse
from likely.recommend.training import Training

_GROWTH = 0.5
_STEPS = 2
_LEAST_PENALTY = 1e-4


def problem_of(partners: Floats, base: Floats, weights: Floats | None = None) -> Problem:
    """Solving for factors and a bias, given partners' rows that end in their own bias."""
    design = partners.copy()
    design[:, -1] = 1
    return Problem(design, base, weights, partners[:, -1])


class HalfStep(NamedTuple):
    """Solves any of one side's rows, given all rows of the other side."""

    partners: Floats
    base: Floats
    implicit: bool

    def solve(self, rows: Sparse, start: Floats, n_jobs: int | None = 1) -> Solution:
        """`rows` holds standardised ratings, or confidences. `start` is the last solution."""
        if self.implicit:
            return refine_rows(rows, self.partners, self.base, start, _STEPS, n_jobs)
        problem = problem_of(self.partners, self.base)
        return solve_rows(rows, problem, row_weights=rows.lengths() ** -_GROWTH, n_jobs=n_jobs)


# Given a half step, the side to solve (0 for users) and its last rows: its new rows and errors.
Solver = Callable[[HalfStep, int, Floats], Solution]


def entries_of(data: Training) -> Sparse:
    """The users' rows, as `HalfStep.solve` takes them."""
    values = data.pairs.strengths * CONFIDENCE if data.scale.implicit else data.standard_ratings()
    return data.pairs.rated.holding(values)


def _local_solver(data: Training) -> Solver:
    by_user = entries_of(data)
    sides = by_user, by_user.transposed(data.items)
    return lambda step, side, start: step.solve(sides[side], start, data.n_jobs)


def fit_als(data: Training, solver: Solver | None = None) -> tuple[Factors, list[float]]:
    """The model, and the cost after each sweep. `solver` may run the half steps elsewhere."""
    settings, implicit, n_jobs = data.settings, data.scale.implicit, data.n_jobs
    solver = solver or _local_solver(data)
    size = settings.factors or (64 if implicit else 15)
    width, sweeps = size + (not implicit), settings.iterations or (12 if implicit else 10)
    penalty = max(settings.penalty(_default_penalty(data)), _LEAST_PENALTY)
    ridge = penalty * np.eye(width)
    if not implicit:
        ridge[-1, -1] *= _BIAS_SHARE

    def base_for(partners: Floats) -> Floats:
        return ridge + cross(partners, partners, n_jobs) if implicit else ridge

    counts = data.user_counts, data.item_counts
    start = data.rng(0).random((data.items, width), np.float32)
    sides = [np.zeros((data.users, width), np.float32), (start - np.float32(0.5)) * np.float32(0.1)]
    costs = []
    with progress("Learning", sweeps) as advance:
        for _ in range(sweeps):
            for side in (0, 1):
                step = HalfStep(sides[1 - side], base_for(sides[1 - side]), implicit)
                solution = solver(step, side, sides[side])
                sides[side] = np.ascontiguousarray(solution.means)
            costs.append(_cost(step, sides, counts, solution.errors, ridge))
            advance(1)

    def summary(side: int, traits: Floats) -> Side:
        rows = np.pad(sides[side], ((0, 0), (0, 1))) if implicit else sides[side]
        return Side.of(rows, base_for(sides[1 - side]), counts[side], traits, n_jobs)

    users, items = summary(0, data.user_traits), summary(1, data.item_traits)
    if implicit:
        return Factors(0.0, 1.0, users, items, confidence=True), costs
    costs = [cost * data.spread**2 for cost in costs]
    return Factors(data.scale.mean, data.spread, users, items, growth=_GROWTH), costs


_BIAS_SHARE = 0.5


def _default_penalty(data: Training) -> float:
    return 30.0 if data.scale.implicit else 1.6


def _cost(
    step: HalfStep, sides: list[Floats], counts: tuple[Floats, ...], errors: Floats, ridge: Floats
) -> float:
    """Half the sum of the weighted squared errors and the penalties, after the items' half step."""
    if step.implicit:  # the base holds the items' penalty, and the error of every pair as a zero
        items = np.sum(step.base * cross(sides[1], sides[1], 1))
        return float(errors.sum() + items + ridge[0, 0] * np.trace(step.base - ridge)) / 2
    sizes = (n**_GROWTH @ (rows**2 @ np.diag(ridge)) for rows, n in zip(sides, counts, strict=True))
    return float(errors.sum() + sum(sizes)) / 2
