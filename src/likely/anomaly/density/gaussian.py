"""The textbook densities, exact, from moments; and why a covariance is singular.

-log p(x) = ((x - mean)' inv(C) (x - mean) + log det C + d log 2 pi) / 2
"""

import math

import numpy as np

from likely._arrays import Floats
from likely.anomaly.density.imputation import expected_moments, pilot_moments
from likely.anomaly.density.mixture import Mixture
from likely.anomaly.density.mixture_fit import whitening_of
from likely.anomaly.density.scalers import ROUNDING, linear_scaler
from likely.anomaly.stats.moments import Moments, moments_of, moments_of_present_cells
from likely.errors import counted, listed, option

_LEAST_VARIANCE = 1e-12  # of a standardised column, given those before it
_RIDGE_FOR_FEW_ROWS = 0.01  # with no more rows than columns, C has no inverse without it
_REDUNDANT = 1e-4  # of a column's variance is left, given those before it
_NEGLIGIBLE = 0.01  # of the largest term of an equation
_MOST_TERMS = 8  # fit on a line
_CONSTANT_DEVIATION = 1e-6  # of its value: any other value of a constant column is far out


def textbook_moments(
    rows: Floats, full: bool, n_jobs: int | None = 1, pilot: Moments | None = None
) -> Moments:
    """Of every finite cell. `pilot` says what the blanks may hold, where columns go together."""
    moments = moments_of(rows, full, n_jobs)
    if np.isfinite(moments.mean).all():
        return moments
    if not full or rows.shape[1] == 1:
        return moments_of_present_cells(rows)
    return expected_moments(rows, pilot or pilot_moments(rows))


def _constant_columns(moments: Moments) -> np.ndarray:
    return ~(np.sqrt(moments.variances) > ROUNDING * np.abs(moments.mean))


def gaussian_of(mean: Floats, covariance: Floats, ridge: float = 0.0) -> Mixture:
    """Its scores are -log p(x). `covariance` is a matrix, or the variances alone."""
    width = len(mean)
    deviation = np.sqrt(covariance if covariance.ndim == 1 else covariance.diagonal())
    constant = ~(deviation > ROUNDING * np.abs(mean))
    deviation = np.where(
        constant, _CONSTANT_DEVIATION * np.where(mean == 0, 1, np.abs(mean)), deviation
    )
    whitening: Floats = np.ones((1, width))
    if covariance.ndim == 2:
        correlation = covariance / np.outer(deviation, deviation) * np.outer(~constant, ~constant)
        np.fill_diagonal(correlation, 1 + ridge)
        whitening = whitening_of(correlation[None], _LEAST_VARIANCE)
    normaliser = float(np.log(deviation).sum()) + width / 2 * math.log(2 * math.pi)
    scaler = linear_scaler(mean, deviation)
    return Mixture(scaler, np.ones(1), np.zeros((1, width)), whitening, 0.0, normaliser)


def fit_gaussian(moments: Moments) -> Mixture:
    few_rows = moments.count[0] <= len(moments.mean)
    return gaussian_of(moments.mean, moments.covariance, _RIDGE_FOR_FEW_ROWS * few_rows)


def _equation(weights: Floats, moments: Moments, names: list[str], exact: bool) -> str:
    """`x3 = x4 + x5`, from weights on standard scores whose sum is zero."""
    terms = np.flatnonzero(np.abs(weights) > _NEGLIGIBLE * np.abs(weights).max())
    signs, deviation = np.sign(weights[terms]), np.sqrt(moments.variances[terms])
    lone = [i for i, sign in enumerate(signs) if (signs == sign).sum() == 1]
    left = lone[0] if lone else len(terms) - 1
    factors = -weights[terms] / deviation / (weights[terms[left]] / deviation[left])
    parts = [
        f"{factor:+.3g} {names[j]}".replace("+1 ", "+").replace("-1 ", "-")
        for j, factor in zip(terms, factors, strict=True)
        if j != terms[left]
    ]
    if abs(offset := -factors @ moments.mean[terms]) > _NEGLIGIBLE * deviation[left]:
        parts.append(f"{offset:+.4g}")
    right = " ".join(f"{part[0]} {part[1:]}" for part in parts[:_MOST_TERMS]).removeprefix("+ ")
    right += " + ..." if len(parts) > _MOST_TERMS else ""
    return f"{names[terms[left]]} {'=' if exact else 'is nearly equal to'} {right}"


def redundancies(moments: Moments, names: list[str]) -> dict[str, str]:
    """For each column that those before it determine, the relation in the user's units."""
    width = len(names)
    if len(moments.scatter) == 1 or moments.count[0] <= width + 1:
        return {}
    inverse = np.zeros((width, width))
    inverse[np.tril_indices(width)] = fit_gaussian(moments).whitening[0]
    left = inverse.diagonal() ** -2.0
    return {
        names[j]: _equation(inverse[j], moments, names, left[j] < 1e-9)
        for j in np.flatnonzero(left < _REDUNDANT)
    }


def singular_causes(moments: Moments, names: list[str]) -> list[str]:
    """Why the covariance has no inverse, and what stands in for it."""
    causes, rows, width = [], int(moments.count.max()), len(names)
    if constant := [names[j] for j in np.flatnonzero(_constant_columns(moments))]:
        causes.append(f"No variance in {listed(constant)}: any other value is an anomaly.")
    if len(moments.scatter) > 1 and rows <= width:
        fewer = "fewer rows than" if rows < width else "as many rows as"
        causes.append(
            f"The covariance is singular: there are {fewer} "
            f"columns ({counted(rows, 'row')}, {width:,} columns). Each variance was raised by 1%. "
            f"Add rows, or use {option('model', 'independent')}."
        )
    if redundant := redundancies(moments, names):
        causes.append(
            f"The covariance is singular or nearly so, as columns are redundant: "
            f"{listed(redundant.values(), 5)}. A row that breaks such a relation is an anomaly; "
            f"if that is not wanted, pass {option('ignore', list(redundant)[:_MOST_TERMS])}."
        )
    return causes
