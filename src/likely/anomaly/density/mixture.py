"""A mixture of Gaussians or Student t's on one scale. A textbook model is a mixture of one.

    p(x) = sum over k of  w_k det(W_k) c (1 + |W_k (s(x) - mean_k)|^2 / dof) ^ -((dof + d) / 2)

s is the scaler, and W_k the inverse of the Cholesky factor of a component's covariance. With
dof = 0 the last factor is the Gaussian's exp(-|.|^2 / 2).
"""

from functools import cache, cached_property

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.alignment import aligned_zeros
from likely._kernels.density.gaussian import score_rows
from likely._kernels.density.marginals import marginal_rows, mixture_quantiles
from likely._kernels.jit import read_only
from likely._kernels.lanes import LANE_BYTES
from likely._model.records import record, require, require_array
from likely.anomaly.density.scalers import Scaler

_RANGE = np.array([0.005, 0.5, 0.995])  # the range of a reason holds 99% of normal values
_COMPONENTS_IN_A_RANGE = 12  # the likeliest, given the other cells; the rest weigh next to nothing
_NOTHING_ASKED = np.zeros(0, np.int64), np.zeros((0, 3, 0))


@cache
def _layout(width: int, diagonal: bool) -> tuple[Ints, Ints, Ints]:
    """Each output's span, and the row and column of each cell of a whitening matrix."""
    outputs = np.arange(width)
    spans = np.column_stack([outputs if diagonal else 0 * outputs, outputs + 1])
    return (spans, outputs, outputs) if diagonal else (spans, *np.tril_indices(width))


def component_tiles(means: Floats, whitening: Floats) -> tuple[Floats, Ints]:
    """The kernel's tiles and spans, with a component in each lane."""
    (count, width), lanes = means.shape, LANE_BYTES // whitening.itemsize
    spans, row, column = _layout(width, whitening.shape[1] == width)
    firsts = np.searchsorted(row, np.arange(width))
    tiles = aligned_zeros((-(-count // lanes), len(row) + width, lanes), whitening.dtype)
    cells = np.empty((len(tiles) * lanes, len(row) + width), whitening.dtype)
    cells[:count, np.arange(len(row)) + row + 1] = whitening
    biases = -np.add.reduceat(whitening * means[:, column], firsts, axis=1)
    cells[:count, firsts + np.arange(width)] = biases
    cells[count:] = cells[0]
    tiles[:] = cells.reshape(len(tiles), lanes, -1).transpose(0, 2, 1)
    return tiles, spans


def _lone_tiles(mean: Floats, whitening: Floats) -> tuple[Floats, Ints]:
    """The tiles and spans of a single Gaussian, whose outputs are shared among the lanes."""
    width, lanes = len(mean), LANE_BYTES // whitening.itemsize
    diagonal = len(whitening) == width
    _, row, column = _layout(width, diagonal)
    starts = np.arange(0, width, lanes)
    spans = np.column_stack([starts if diagonal else 0 * starts, np.minimum(starts + lanes, width)])
    ends = np.cumsum(spans[:, 1] - spans[:, 0] + 1)
    firsts = np.concatenate([[0], ends[:-1]])
    tiles = aligned_zeros((1, ends[-1], lanes), whitening.dtype)
    tiles[0, (firsts + 1 - spans[:, 0])[row // lanes] + column, row % lanes] = whitening
    outputs = np.arange(width)
    tiles[0, firsts[outputs // lanes], outputs % lanes] = -np.bincount(
        row, whitening * mean[column]
    )
    return tiles, spans


@record("anomaly.mixture")
class Mixture:
    scaler: Scaler
    weights: Floats
    means: Floats  # components x columns, on its scale
    whitening: Floats  # for each component, the lower triangle of inv(L), or only its diagonal
    dof: float  # Student t's degrees of freedom; 0 for Gaussians
    constant: float = 0.0  # added to every score

    @property
    def width(self) -> int:
        return self.means.shape[1]

    @cached_property
    def precision(self) -> Floats | None:
        """The inverse covariance of the first component, on its scale; None if it is diagonal."""
        if self.whitening.shape == self.means.shape:
            return None
        inverse = np.zeros((self.width, self.width))
        inverse[np.tril_indices(self.width)] = self.whitening[0]
        return inverse.T @ inverse

    @cached_property
    def _costs(self) -> tuple[Floats, float]:
        """Each component's -log(weight x determinant) above the lowest, and that lowest."""
        _, row, column = _layout(self.means.shape[1], self.whitening.shape == self.means.shape)
        diagonals = self.whitening[:, row == column].astype(float)
        costs = -np.log(self.weights) - np.log(diagonals).sum(axis=1)
        return (costs - costs.min()).astype(self.whitening.dtype), costs.min() + self.constant

    @cached_property
    def _component_tiles(self) -> tuple[Floats, Ints]:
        return component_tiles(self.means, self.whitening)

    @cached_property
    def _arguments(
        self,
    ) -> tuple[Floats, Floats, Floats, float, Floats, Ints, Floats, float, float]:
        lone = len(self.means) == 1
        tiles = _lone_tiles(self.means[0], self.whitening[0]) if lone else self._component_tiles
        costs, constant = self._costs
        scaler = self.scaler.arguments(self.whitening.dtype)
        return *scaler, *tiles, costs, float(self.dof), float(constant)

    def scores(self, rows: Floats, out: Floats | None = None) -> Floats:
        """The negative log density of each row, on the cells that it has."""
        rows, scores = read_only(rows, np.float64), np.empty(len(rows)) if out is None else out
        require(rows.shape == (len(scores), self.width), "the shape of the rows")
        if score_rows(rows, *self._arguments, scores):
            blank = np.isnan(scores)
            scores[blank] = self._marginals(rows[blank], *_NOTHING_ASKED) + self._costs[1]
        return scores

    def _marginals(self, rows: Floats, asked: Ints, details: Floats) -> Floats:
        z, scores = self.scaler(rows, self.whitening.dtype.type), np.empty(len(rows))
        tiles, spans = self._component_tiles
        marginal_rows(z, asked, tiles, spans, self._costs[0], float(self.dof), scores, details)
        return scores

    def expected(self, rows: Floats, columns: Ints) -> Floats:
        """The low, middle and high value of one column in each row, given its other cells."""
        details = np.empty((len(rows), 3, len(self.means)))
        self._marginals(rows, np.array(columns, np.int64), details)
        distances, means, precisions = details.transpose(1, 0, 2)
        energies = self._costs[0] + 0.5 * (distances + np.log(precisions))
        best = np.argsort(energies, axis=1)[:, : _COMPONENTS_IN_A_RANGE if self.width > 1 else None]
        energies, means, precisions = (
            np.take_along_axis(part, best, 1) for part in (energies, means, precisions)
        )
        weights = np.exp(energies[:, :1] - energies)
        weights /= weights.sum(axis=1, keepdims=True)
        z = np.empty((len(rows), len(_RANGE)))
        mixture_quantiles(weights, means, precisions**-0.5, _RANGE, z)
        return self.scaler.inverse(z, columns)

    def check(self) -> None:
        count, width = len(self.weights), len(self.scaler.knots)
        require(count > 0 and width > 0, "a mixture")
        require_array(self.means, np.float64, count, width)
        require(self.whitening.dtype in (np.float32, np.float64), "a whitening")
        shapes = [(count, width), (count, width * (width + 1) // 2)]
        require(self.whitening.shape in shapes, "a whitening's size")
        require(np.isfinite(self._costs[0]).all(), "a mixture's weight")
