"""Learning from rows with blank cells."""

import numpy as np

from likely._arrays import Flags, Floats
from likely.anomaly.density.mixture_fit import WIDE, nearest
from likely.anomaly.stats.moments import Moments, moments_of, moments_of_present_cells

_RIDGE = 1e-6
_CELLS_AT_ONCE = 1 << 21
_ROWS_FOR_A_PILOT = 5000
_DONORS = 512


def _standardised(moments: Moments) -> tuple[Floats, Floats]:
    """Each column's deviation, and the precision matrix of the standard scores."""
    deviation = np.sqrt(moments.variances)
    deviation[deviation == 0] = 1
    correlation = np.atleast_2d(moments.covariance) / np.outer(deviation, deviation)
    ridge = max(_RIDGE, min(0.5, (len(deviation) / moments.count[0]) ** 2))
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


def pilot_moments(rows: Floats, rounds: int = 8) -> Moments:
    """Full moments of a few of the rows, which may have blanks."""
    marginal, rows = moments_of_present_cells(rows), rows[:: -(-len(rows) // _ROWS_FOR_A_PILOT)]
    complete = rows[np.isfinite(rows).all(axis=1)]
    if len(complete) >= max(len(rows) / 2, 10 * rows.shape[1]):
        pilot, rounds = moments_of(complete, full=True), 1
    else:
        count = np.full(rows.shape[1], float(len(rows)))
        pilot = Moments(count, marginal.mean, np.diag(marginal.variances * count))
    for _ in range(rounds):
        pilot = expected_moments(rows, pilot)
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
    for j in np.flatnonzero(blank.any(axis=0) & ~blank.all(axis=0) & (pilot.variances > 0)):
        needy, donors = np.flatnonzero(blank[:, j]), np.flatnonzero(~blank[:, j])[:_DONORS]
        if precision is None:
            filled[needy, j] = rows[donors[np.arange(len(needy)) % len(donors)], j]
            continue
        others = np.delete(z[donors], j, 1).astype(float)
        chosen = nearest(np.delete(z[needy], j, 1), others)
        filled[needy, j] += (z[donors] @ precision[j] / precision[j, j] * deviation[j])[chosen]
    return filled
