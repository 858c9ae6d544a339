"""Learning from rows with blank cells, by expectation-maximisation for one Gaussian.

With the precision matrix P of the standard scores z, a row's blanks b given its other cells o have

    mean = -inv(P_bb) P_bo z_o        covariance = inv(P_bb)
"""

from collections.abc import Callable

import numpy as np

from likely._arrays import Flags, Floats
from likely.anomaly.density.mixture_fit import WIDE, nearest
from likely.anomaly.stats.moments import (
    ROWS_FOR_A_COLUMN,
    Moments,
    moments_of,
    moments_of_present_cells,
)

_RIDGE = 1e-6  # keeps exact relations between columns, and still gives an inverse
_MOST_RIDGE = 0.5  # for about as many columns as rows
_CELLS_AT_ONCE = 1 << 21  # bounds the memory
_ROWS_FOR_A_PILOT = 5000  # give correlations to about 0.015
_DONORS, _DONOR_CELLS = 512, 1 << 15  # the search costs this much for each blank
_ROUNDS_FROM_COMPLETE_ROWS, _ROUNDS_FROM_VARIANCES = 1, 8  # until the moments hardly move


def _standardised(moments: Moments) -> tuple[Floats, Floats]:
    """Each column's deviation, and the precision matrix of the standard scores."""
    deviation = np.sqrt(moments.variances)
    deviation[deviation == 0] = 1
    correlation = np.atleast_2d(moments.covariance) / np.outer(deviation, deviation)
    ridge = max(_RIDGE, min(_MOST_RIDGE, (len(deviation) / moments.count[0]) ** 2))
    return deviation, np.linalg.inv(correlation + ridge * np.eye(len(deviation)))


def _expected_cells(rows: Floats, blank: Flags, pilot: Moments) -> tuple[Floats, Floats]:
    """The rows with each blank at its conditional mean, and the scatter that this takes away."""
    deviation, precision = _standardised(pilot)
    filled, lost = np.array(rows, order="C"), np.zeros(precision.size)
    counts, width = blank.sum(axis=1), rows.shape[1]
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for part in np.array_split(alike, 1 + len(alike) * count * width // _CELLS_AT_ONCE):
            columns = np.nonzero(blank[part])[1].reshape(len(part), count)
            cells = columns[:, :, None] * width + columns[:, None, :]
            covariances = np.linalg.inv(precision.ravel()[cells])
            z = np.where(blank[part], 0, (rows[part] - pilot.mean) / deviation)
            pull = np.take_along_axis(z @ precision, columns, 1)
            guess = -(covariances @ pull[:, :, None])[:, :, 0]
            filled[part[:, None], columns] = pilot.mean[columns] + guess * deviation[columns]
            lost += np.bincount(cells.ravel(), covariances.ravel(), len(lost))
    varies = np.sqrt(pilot.variances)
    return filled, lost.reshape(width, width) * np.outer(varies, varies)


def expected_moments(rows: Floats, pilot: Moments) -> Moments:
    """Full moments of rows with blanks: one step of expectation-maximisation from `pilot`."""
    filled, lost = _expected_cells(rows, ~np.isfinite(rows), pilot)
    moments = moments_of(filled, full=True)
    return Moments(moments.count, moments.mean, moments.scatter + lost)


def start_of_em(
    complete: Moments | None, marginal: Callable[[], Moments], rows: int
) -> tuple[Moments, int]:
    """Where to start, and for how many rounds: the complete rows if they are most, or variances."""
    if complete and complete.count[0] >= max(rows / 2, ROWS_FOR_A_COLUMN * len(complete.mean)):
        return complete, _ROUNDS_FROM_COMPLETE_ROWS
    own = marginal()
    count = np.full(len(own.mean), float(rows))
    return Moments(count, own.mean, np.diag(own.variances * count)), _ROUNDS_FROM_VARIANCES


def moments_of_complete_rows(rows: Floats, n_jobs: int | None = 1) -> Moments | None:
    complete = np.isfinite(rows).all(axis=1)
    return moments_of(rows[complete], True, n_jobs) if complete.any() else None


def pilot_moments(rows: Floats) -> Moments:
    """Full moments of a few of the rows, which may have blanks."""
    few = rows[:: -(-len(rows) // _ROWS_FOR_A_PILOT)]
    complete = moments_of_complete_rows(few)
    pilot, rounds = start_of_em(complete, lambda: moments_of_present_cells(rows), len(few))
    for _ in range(rounds):
        pilot = expected_moments(few, pilot)
    return pilot


def fill_blanks(rows: Floats) -> Floats:
    """Likely values for the blanks of shuffled rows, to learn a mixture from.

    Each is its conditional mean, which keeps linear relations, plus what the nearest row that has
    the cell differs by from its own, which keeps the spread and the clusters.
    """
    blank = np.isnan(rows)
    if not blank.any():
        return rows
    if 1 < rows.shape[1] <= WIDE:
        pilot = pilot_moments(rows)
        filled = _expected_cells(rows, blank, pilot)[0]
        deviation, precision = _standardised(pilot)
    else:
        pilot = moments_of_present_cells(rows)
        filled = np.where(blank, pilot.mean, rows)
        deviation, precision = np.sqrt(pilot.variances) + (pilot.variances == 0), None
    z = ((filled - pilot.mean) / deviation).astype(np.float32)
    most = min(_DONORS, _DONOR_CELLS // rows.shape[1]) if precision is not None else _DONORS
    for j in np.flatnonzero(blank.any(axis=0) & ~blank.all(axis=0) & (pilot.variances > 0)):
        needy, donors = np.flatnonzero(blank[:, j]), np.flatnonzero(~blank[:, j])[:most]
        if precision is None:
            filled[needy, j] = rows[donors[np.arange(len(needy)) % len(donors)], j]
            continue
        others = np.delete(z[donors], j, 1).astype(float)
        chosen = nearest(np.delete(z[needy], j, 1), others)
        filled[needy, j] += (z[donors] @ precision[j] / precision[j, j] * deviation[j])[chosen]
    return filled
