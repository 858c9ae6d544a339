"""The textbook's anomaly formulas on plain arrays."""

import numpy as np
from numpy.typing import ArrayLike

from likely._arrays import Floats
from likely.anomaly.density.ensemble import lone_gaussian
from likely.anomaly.density.gaussian import gaussian_of
from likely.anomaly.stats.metrics import best_cut, f1_score
from likely.anomaly.stats.moments import moments_of
from likely.errors import LikelyError


def _matrix(X: ArrayLike) -> Floats:
    rows = np.asarray(X, float)
    if rows.ndim not in (1, 2) or not rows.size:
        raise LikelyError(f"X has the shape {rows.shape}. Give a matrix of rows x columns.")
    return rows.reshape(len(rows), -1)


def estimate_gaussian(X: ArrayLike, full: bool = False) -> tuple[Floats, Floats]:
    """The mean of each column, and the variances or, with `full`, the covariance. Divides by m."""
    moments = moments_of(_matrix(X), full, None)
    if not np.isfinite(moments.mean).all():
        column = np.flatnonzero(~np.isfinite(moments.mean))[0]
        raise LikelyError(f"Column {column} of X has a blank or an infinity. Drop those rows.")
    return moments.mean, np.atleast_2d(moments.covariance) if full else moments.variances


def multivariate_gaussian(X: ArrayLike, mu: ArrayLike, var: ArrayLike, log: bool = False) -> Floats:
    """p(x) for each row, or its logarithm. `var` is a vector of variances, or a covariance."""
    mean, covariance = np.atleast_1d(np.asarray(mu, float)), np.atleast_1d(np.asarray(var, float))
    rows = _matrix(np.atleast_2d(X) if len(mean) > 1 else X)
    width = rows.shape[1]
    if mean.shape != (width,) or covariance.shape not in [(width,), (width, width)]:
        raise LikelyError(
            f"X has {width} columns, but mu has the shape {mean.shape} and var "
            f"{covariance.shape}. Give what estimate_gaussian returns."
        )
    lowest = covariance.min() if covariance.ndim == 1 else np.linalg.eigvalsh(covariance)[0]
    if not lowest >= -1e-9 * np.abs(covariance).max():
        raise LikelyError("var is no variance or covariance: it is negative in some direction.")
    log_p = -lone_gaussian(gaussian_of(mean, covariance)).scores(rows, None, None)
    return log_p if log else np.exp(log_p)


def select_threshold(y: ArrayLike, p: ArrayLike, steps: int | None = None) -> tuple[float, float]:
    """The epsilon for which flagging p < epsilon gives the best F1, and that F1.

    `y` is 1 for an anomaly, and `p` holds densities or their logarithms. Every distinct value is
    tried; with `steps`, only that many evenly spaced ones, as in the course.
    """
    labels, values = np.ravel(y) == 1, np.ravel(np.asarray(p, float))
    if len(labels) != len(values) or not labels.any() or np.isnan(values).any():
        raise LikelyError("Give one label for each value of p, at least one of them 1, and no NaN.")
    if steps is None:
        # Between two densities, the middle is that of their logarithms.
        in_logs = bool((values > 0).all())
        cut = -best_cut(-np.log(values) if in_logs else -values, labels)
        grid = np.array([np.exp(cut) if in_logs else cut])
    elif steps < 1:
        raise LikelyError(f"steps={steps} tries no threshold. Give 1 or more.")
    else:
        grid = values.min() + np.arange(steps) * (np.ptp(values) / steps)
    caught, flagged = np.sort(values[labels]).searchsorted(grid), np.sort(values).searchsorted(grid)
    f1 = f1_score(caught, flagged - caught, labels.sum() - caught)
    return float(grid[f1.argmax()]), float(f1.max())
