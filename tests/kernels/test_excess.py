import numpy as np

from likely._kernels.density.excess import add_log_excess
from likely._kernels.jit import read_only


def test_log_excess_equals_the_plain_sum():
    rng = np.random.default_rng(0)
    rows, slopes = rng.normal(size=(200, 11)) * 2, rng.random((2, 11))
    rows[rng.random(rows.shape) < 0.1] = np.nan
    bounds = np.stack([rng.uniform(-5, -2, 11), np.append(rng.uniform(2, 5, 10), np.inf)])
    excess = np.fmax(bounds[0] - rows, 0) * slopes[0] + np.fmax(rows - bounds[1], 0) * slopes[1]
    out = np.ones(200)
    add_log_excess(read_only(rows, np.float64), bounds, slopes, 2.5, out)
    np.testing.assert_allclose(out, 1 + 2.5 * np.log1p(excess).sum(axis=1))
