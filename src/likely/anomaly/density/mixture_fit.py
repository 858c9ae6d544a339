"""Learn a mixture: k-means, then a Gaussian for each cluster, shrunk towards the pooled one.

    C_k = (S_k + d/2 * pooled) / (n_k + d/2) + ridge * I

S_k is the cluster's scatter matrix and d the number of columns. EM after k-means gains nothing.
"""

import math

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.density.gaussian import nearest_components
from likely._kernels.density.moments import whiten
from likely._kernels.jit import read_only
from likely.anomaly.density.mixture import Mixture, component_tiles
from likely.anomaly.density.scalers import Scaler
from likely.anomaly.stats.moments import moments_by_group

WIDE = 200  # past this many columns, components share one diagonal covariance
_ROWS_FOR_CENTRES = 4000  # some 15 for each centre; more move the accuracy by less than a seed does
_ROUNDS = 8  # the centres need only cover the rows, not converge
_ROWS_IN_A_COMPONENT = 20  # with fewer, a component's covariance is mostly the pooled one


def nearest(z: Floats, centres: Floats) -> Ints:
    tiles, spans = component_tiles(centres, np.ones(centres.shape, np.float32))
    found = np.empty(len(z), np.int16)
    nearest_components(read_only(z, np.float32), tiles, spans, len(centres), found)
    return found


def _grouped(labels: Ints) -> tuple[Ints, Ints]:
    counts = np.bincount(labels)
    return np.argsort(labels, kind="stable"), np.concatenate([[0], counts[counts > 0].cumsum()])


def k_means(z: Floats, count: int) -> Ints:
    """Each row's group, of `count` at most. The rows must come in random order."""
    if count == 1:
        return np.zeros(len(z), np.int16)
    sample = z[:_ROWS_FOR_CENTRES].astype(float)
    centres = sample[:count]
    for _ in range(_ROUNDS):
        labels = nearest(z[:_ROWS_FOR_CENTRES], centres)
        centres = moments_by_group(sample, *_grouped(labels), full=False)[0]
    return nearest(z, centres)


def whitening_of(covariances: Floats, floor: float) -> Floats:
    width = covariances.shape[1]
    packed = np.empty((len(covariances), width * (width + 1) // 2))
    whiten(np.ascontiguousarray(covariances), floor, packed)
    return packed


def fit_mixture(
    rows: Floats,
    scaler: Scaler,
    components: int,
    ridge: float,
    dof: float = 0.0,
    diagonal: bool = False,
) -> Mixture:
    """Fit to shuffled rows without blanks."""
    return fit_scaled(scaler(rows), scaler, components, ridge, dof, diagonal)


def fit_scaled(
    z: Floats,
    scaler: Scaler,
    components: int,
    ridge: float,
    dof: float = 0.0,
    diagonal: bool = False,
) -> Mixture:
    """The same for rows that have been through the scaler, which several fits may share."""
    count, width = z.shape
    order, starts = _grouped(k_means(z, max(1, min(components, count // _ROWS_IN_A_COMPONENT))))
    sizes, full = np.diff(starts), not diagonal and 1 < width <= WIDE
    means, scatters = moments_by_group(z, order, starts, full)
    pooled = scatters.sum(axis=0) / count
    if full or width == 1:
        scatters += width / 2 * pooled
        scatters /= (sizes + width / 2)[:, None, None]
        scatters += ridge * np.eye(width)
        whitening = whitening_of(scatters, ridge / 2)
    else:
        whitening = np.repeat((pooled + ridge) ** -0.5, len(sizes), axis=0)
    normaliser = width / 2 * math.log((dof or 2) * math.pi)
    if dof:
        normaliser += math.lgamma(dof / 2) - math.lgamma((dof + width) / 2)
    return Mixture(scaler, sizes / count, means, whitening.astype(np.float32), dof, normaliser)
