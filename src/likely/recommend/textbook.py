"""The textbook's recommending formulas on arrays. Y and R are items x users."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from likely._arrays import Flags, Floats, Ints
from likely._kernels.factors.least_squares import Problem, solve_rows
from likely.errors import LikelyError
from likely.recommend.csr import Csr, starts_of
from likely.recommend.linalg import distances_from
from likely.recommend.models.factors import with_intercept
from likely.recommend.models.gradient import Cost
from likely.recommend.settings import whole_number


def _matrix(name: str, values: Any, rows: int | None = None, columns: int | None = None) -> Floats:
    try:
        matrix = np.asarray(values.toarray() if hasattr(values, "toarray") else values, np.float64)
    except (TypeError, ValueError):
        raise LikelyError(f"{name} must hold numbers, in rows of equal length.") from None
    wanted = (rows, columns)
    if matrix.ndim != 2 or any(
        n not in (None, m) for n, m in zip(wanted, matrix.shape, strict=True)
    ):
        shape = " x ".join("any" if n is None else str(n) for n in wanted)
        raise LikelyError(
            f"{name} has shape {matrix.shape}, but must be a matrix of {shape}. X is items x "
            "features, Theta is users x features, and Y and R are items x users."
        )
    if name != "Y" and not np.isfinite(matrix).all():
        raise LikelyError(f"{name} holds NaN or an infinite value. Give finite numbers.")
    return matrix


def _ratings(Y: ArrayLike, R: ArrayLike) -> tuple[Floats, Flags]:
    y = _matrix("Y", Y)
    rated = _matrix("R", R, *y.shape) != 0
    if not np.isfinite(y[rated]).all():
        raise LikelyError("Y is NaN or infinite where R marks a rating. Set R to 0 there.")
    return y, rated


def _rows(y: Floats, rated: Flags) -> Csr:
    return Csr(starts_of(rated.sum(axis=1)), rated.nonzero()[1].astype(np.int32), y[rated])


def _penalty(regularization: float) -> float:
    if not 0 <= regularization < np.inf:
        raise LikelyError(f"regularization={regularization!r} is no penalty. Give 0 or more.")
    return float(regularization)


def collaborative_cost(
    X: ArrayLike, Theta: ArrayLike, Y: ArrayLike, R: ArrayLike, regularization: float = 0.0
) -> tuple[float, Floats, Floats]:
    """J, dJ/dX and dJ/dTheta, where

    J = sum(R * (X @ Theta.T - Y)**2) / 2 + regularization * (sum(X**2) + sum(Theta**2)) / 2
    """
    y, rated = _ratings(Y, R)
    x = _matrix("X", X, len(y))
    theta = _matrix("Theta", Theta, y.shape[1], x.shape[1])
    return Cost(_rows(y.T, rated.T), len(y), _penalty(regularization))(x, theta)


def normalize_ratings(Y: ArrayLike, R: ArrayLike) -> tuple[Floats, Floats]:
    """Y less each item's mean rating, and the means. Both are 0 where there is no rating."""
    y, rated = _ratings(Y, R)
    means = y.sum(axis=1, where=rated) / np.maximum(rated.sum(axis=1), 1)
    return np.where(rated, y - means[:, None], 0), means


def fit_user_parameters(
    X: ArrayLike, Y: ArrayLike, R: ArrayLike, regularization: float = 0.0
) -> Floats:
    """Theta: each user's ridge regression on the features X. Column 0 is a free intercept.

    If the first column of X is all ones, that is the intercept's; otherwise one is put before X.
    """
    y, rated = _ratings(Y, R)
    x = _matrix("X", X, len(y))
    design = x if x.shape[1] and (x[:, 0] == 1).all() else with_intercept(x)
    base = np.diag([0.0] + [_penalty(regularization)] * (design.shape[1] - 1))
    return solve_rows(_rows(y.T, rated.T), Problem(design, base)).means.copy()


def fit_item_features(
    Theta: ArrayLike, Y: ArrayLike, R: ArrayLike, regularization: float = 0.0
) -> Floats:
    """X: each item's ridge regression on the parameters of the users who rated it."""
    y, rated = _ratings(Y, R)
    theta = _matrix("Theta", Theta, y.shape[1])
    base = _penalty(regularization) * np.eye(theta.shape[1])
    return solve_rows(_rows(y, rated), Problem(theta, base)).means.copy()


def related_items(X: ArrayLike, item: int, n: int = 5) -> Ints:
    """The row numbers of the `n` other items whose features are nearest, the nearest first."""
    x = _matrix("X", X)
    item, n = whole_number("item", item, 0, len(x) - 1), whole_number("n", n, 0)
    order = np.argsort(distances_from(x, item), kind="stable")
    return order[order != item][:n]
