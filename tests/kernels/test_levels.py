"""The kernels of group levels, against plain NumPy."""

import numpy as np
import pytest

from likely._kernels.density import levels


@pytest.fixture
def cells():
    rng = np.random.default_rng(0)
    codes = rng.choice([-1, 0, 1, 2, 3], 300, p=[0.05, 0.6, 0.3, 0.04, 0.01])
    return codes, rng.normal(codes[:, None] * 3.0, 1 + codes[:, None] % 2 * 4, (300, 2))


def summed(codes, values, weights):
    out = np.zeros((3, 4, values.shape[1]))
    levels.welford_by_group(codes, values, weights, out)
    return out


def test_sums_skip_rows_without_a_group(cells):
    codes, values = cells
    sums = np.zeros((4, 2))
    levels.add_by_group(codes, values, sums)
    np.testing.assert_allclose(sums, [values[codes == g].sum(axis=0) for g in range(4)])


def test_weighted_moments_equal_those_of_two_passes(cells):
    codes, values = cells
    weights = np.random.default_rng(1).choice([0.0, 1, 2.5], values.shape, p=[0.1, 0.6, 0.3])
    count, mean, scatter = summed(codes, np.where(weights > 0, values, np.nan), weights)
    for g in range(3):
        x, w = values[codes == g], weights[codes == g]
        np.testing.assert_allclose(count[g], w.sum(axis=0))
        np.testing.assert_allclose(mean[g], np.average(x, 0, w))
        np.testing.assert_allclose(scatter[g], (w * (x - mean[g]) ** 2).sum(axis=0))


def plain_level(x, centre, between, within, spread, correlation, inflation, rows_a_day):
    """From the cells themselves, with the precisions that the textbooks add up."""
    design_effect = 1 + correlation * min(max(len(x) - 1, 0), rows_a_day)
    rows, dof = len(x) / design_effect, max(len(x) - 1, 0) / design_effect
    mean, shown = x.mean() if len(x) else centre, x.var(ddof=1) if len(x) > 1 else 0.0
    if dof:
        log_ratio = np.log(shown / within)
        spread = max(spread, log_ratio**2 / 4 - 8 / dof)
    prior_dof = max(2, 2 / spread) / (1 + dof / 30) ** 2
    variance = np.average([within, shown], weights=[prior_dof, dof]) * (1 + 3 / (prior_dof + dof))
    between = max(between, (mean - centre) ** 2 / 4, variance / 20)
    precisions = [1 / between, rows / variance]
    doubt = (1 if len(x) else inflation) / sum(precisions)
    return np.average([centre, mean], weights=precisions), np.sqrt(variance + doubt), len(x)


@pytest.mark.parametrize("without_own", [False, True])
def test_shrunk_levels_equal_the_posterior_of_the_cells(cells, without_own):
    codes, values = cells
    prior = np.array([[[1.0, 2]], [[4, 0.1]], [[2, 9]]])
    traits = np.array([[0.3, 0.01], [0, 0.2], [1.5, 1]])
    own, out = values if without_own else values * np.nan, np.empty((3, *values.shape))
    moments = summed(codes, values, np.ones_like(values))
    levels.shrunk_levels(codes, 0 * codes, own, moments, prior, traits, 24.0, out)
    for row, j in np.ndindex(values.shape):
        others = (codes == codes[row]) & (codes >= 0)
        others[row] &= not without_own
        expected = plain_level(values[others, j], *prior[:, 0, j], *traits[:, j], 24)
        np.testing.assert_allclose(out[:, row, j], expected, rtol=1e-6)
