"""The density kernels against plain NumPy and SciPy twins."""

import numpy as np
import pytest
from scipy import special, stats

from likely.anomaly.baseline.scales import surprise_of_counts, usual_counts
from likely.anomaly.density.mixture_fit import fit_mixture, nearest
from likely.anomaly.density.scalers import normal_scores, z_scores
from likely.anomaly.stats.moments import moments_of, moments_of_present_cells


def clustered(seed, rows, width):
    rng = np.random.default_rng(seed)
    centres = 3 * rng.normal(size=(4, width))
    return centres[rng.integers(4, size=rows)] + rng.normal(size=(rows, width)) @ rng.normal(
        size=(width, width)
    )


def covariances(mixture):
    width, found = mixture.width, []
    for packed in mixture.whitening.astype(float):
        inverse = np.diag(packed) if len(packed) == width else np.zeros((width, width))
        if len(packed) > width:
            inverse[np.tril_indices(width)] = packed
        found.append(np.linalg.inv(inverse.T @ inverse))
    return found


@pytest.mark.parametrize("width", [1, 3, 17])
@pytest.mark.parametrize("components", [1, 5, 40])
@pytest.mark.parametrize(("tails", "diagonal"), [(0, False), (20, False), (0, True)])
def test_mixture_scores_equal_scipys(width, components, tails, diagonal):
    rows, fresh = np.split(clustered(width, 1037, width), [1000])
    mixture = fit_mixture(rows, z_scores(rows), components, 1e-2, tails, diagonal)
    z = (fresh - rows.mean(axis=0)) / rows.std(axis=0)
    parts = [
        (stats.multivariate_t(m, c, df=tails) if tails else stats.multivariate_normal(m, c)).logpdf(
            z
        )
        for m, c in zip(mixture.means, covariances(mixture), strict=True)
    ]
    expected = -special.logsumexp(parts, axis=0, b=mixture.weights[:, None])
    np.testing.assert_allclose(mixture.scores(fresh), expected, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize("diagonal", [False, True])
def test_blank_cells_take_the_marginal_distance_plus_one_each(diagonal):
    rows, fresh = np.split(clustered(0, 620, 6), [600])
    mixture = fit_mixture(rows, z_scores(rows), 7, 1e-2, diagonal=diagonal)
    z, kept = (fresh - rows.mean(axis=0)) / rows.std(axis=0), [0, 2, 3, 5]
    parts = []
    for weight, mean, covariance in zip(
        mixture.weights, mixture.means, covariances(mixture), strict=True
    ):
        offsets = (z - mean)[:, kept]
        distance = (offsets @ np.linalg.inv(covariance[np.ix_(kept, kept)]) * offsets).sum(axis=1)
        parts.append(
            np.log(weight) - (distance + 2 + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
        )
    fresh[:, [1, 4]] = np.nan
    np.testing.assert_allclose(mixture.scores(fresh), -special.logsumexp(parts, axis=0), rtol=2e-4)


def test_expected_range_of_one_gaussian_is_the_regression_on_the_other_columns():
    rows = clustered(1, 800, 4)
    mixture = fit_mixture(rows, z_scores(rows), 1, 1e-9)
    design = np.column_stack([rows[:, 1:], np.ones(800)])
    fitted = design @ np.linalg.lstsq(design, rows[:, 0])[0]
    reach = stats.norm.ppf([0.005, 0.5, 0.995]) * (rows[:, 0] - fitted).std()
    found = mixture.expected(rows[:9], np.zeros(9, int))
    np.testing.assert_allclose(found, fitted[:9, None] + reach, atol=2e-3)


def test_nearest_centre_is_the_one_at_the_smallest_distance():
    z, centres = np.split(clustered(2, 337, 5), [300])
    expected = ((z[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    assert np.array_equal(nearest(z.astype(np.float32), centres), expected)


@pytest.mark.parametrize("width", [1, 7, 33])
def test_merged_moments_equal_the_moments_of_all_rows_at_a_huge_offset(width):
    small = np.round(clustered(3, 1000, width), 3)
    rows = small + 1e9
    merged = moments_of(rows[:137], full=True).merged(moments_of(rows[137:], full=True))
    np.testing.assert_allclose(merged.mean, 1e9 + (rows - 1e9).mean(axis=0), rtol=1e-15)
    np.testing.assert_allclose(merged.covariance, np.cov((rows - 1e9).T, bias=True), atol=1e-5)


def test_moments_of_present_cells_equal_numpys():
    rows = clustered(4, 200, 3)
    rows[np.random.default_rng(0).random(rows.shape) < 0.2] = np.nan
    moments = moments_of_present_cells(rows)
    np.testing.assert_allclose(moments.mean, np.nanmean(rows, axis=0))
    np.testing.assert_allclose(moments.variances, np.nanvar(rows, axis=0))


def test_normal_scores_undo_skew_keep_the_order_and_can_be_undone():
    rows = np.sort(np.random.default_rng(5).lognormal(size=(3000, 1)), axis=0)
    view = normal_scores(rows)
    z = view(rows, np.float64)
    assert (np.diff(z[:, 0]) > 0).all() and abs(stats.skew(z[90:-90, 0])) < 0.05
    np.testing.assert_allclose(view.inverse(z, np.zeros(3000, int)), rows)


@pytest.mark.parametrize(("mean", "dispersion"), [(0.05, 1.5), (3.3, 1.001), (40, 6)])
def test_count_surprises_equal_scipys(mean, dispersion):
    counts = np.arange(200.0)
    log_p = stats.nbinom(mean / (dispersion - 1), 1 / dispersion).logpmf(counts)
    found = surprise_of_counts(counts, np.full(200, mean), np.full(200, dispersion))
    np.testing.assert_allclose(found, log_p.max() - log_p, atol=1e-6)
    low, _, high = usual_counts(np.array([mean]), np.array([dispersion]))[0]
    assert [low, high] == counts[found < 5.3][[0, -1]].tolist()
