import numpy as np
import pytest
from scipy import sparse

from likely._kernels.factors.conjugate_gradient import refine_rows
from likely._kernels.factors.least_squares import Problem, solve_rows
from likely._kernels.factors.sparse import multiply, pair_products


def random_rows(rng, rows, partners, density, dtype=np.float32):
    values = rng.uniform(1, 5, (rows, partners)) * (rng.random((rows, partners)) < density)
    values[0] = 0  # a row with no entries
    return sparse.csr_array(values.astype(dtype))


def entries(matrix):
    for row in range(matrix.shape[0]):
        span = slice(*matrix.indptr[row : row + 2])
        yield row, matrix.indices[span], matrix.data[span].astype(float)


@pytest.mark.parametrize("size", [1, 5, 16, 35])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-4), (np.float64, 1e-10)])
def test_solutions_draws_and_errors_equal_the_normal_equations(size, dtype, tolerance):
    rng = np.random.default_rng(size)
    rows = random_rows(rng, 37, 400, 0.4, dtype)
    design = rng.normal(size=(400, size)).astype(dtype)
    root = rng.normal(size=(size, size))
    base = root @ root.T + np.eye(size)
    weights, offsets = rng.uniform(0.5, 2, 400), rng.normal(size=400)
    row_weights, (prior, noise) = rng.uniform(0.5, 2, 37), rng.normal(size=(2, 37, size))
    problem = Problem(design, base, weights, offsets)
    found = solve_rows(rows, problem, row_weights=row_weights, prior=prior, noise=noise)
    for row, partners, values in entries(rows):
        d, w, t = design[partners].astype(float), weights[partners], values - offsets[partners]
        system = base + row_weights[row] * (d.T * w) @ d
        mean = np.linalg.solve(system, prior[row] + row_weights[row] * (w * t) @ d)
        draw = mean + np.linalg.solve(np.linalg.cholesky(system).T, noise[row])
        np.testing.assert_allclose(found.means[row], mean, atol=tolerance)
        np.testing.assert_allclose(found.draws[row], draw, atol=tolerance)
        np.testing.assert_allclose(found.errors[row], w @ (t - d @ draw) ** 2, rtol=tolerance)


@pytest.mark.parametrize("size", [3, 32, 50])
def test_confidence_rows_equal_dense_weighted_least_squares_and_steps_approach_them(size):
    rng = np.random.default_rng(size)
    rows = random_rows(rng, 21, 300, 0.1)
    design = (rng.normal(size=(300, size)) / 10).astype(np.float32)
    base = design.T @ design + np.eye(size)
    exact = solve_rows(rows, Problem(design, base, confidence=True))
    for row, confidence in enumerate(rows.toarray()):
        system = (design.T * (1 + confidence)) @ design + np.eye(size)
        mean = np.linalg.solve(system, ((1 + confidence) * (confidence > 0)) @ design)
        np.testing.assert_allclose(exact.means[row], mean, atol=1e-4)
    stepped = refine_rows(rows, design, base, rng.random((21, size), np.float32), steps=12)
    np.testing.assert_allclose(stepped.means, exact.means, atol=1e-3)
    np.testing.assert_allclose(stepped.errors, exact.errors, rtol=1e-3, atol=1e-3)


def test_singular_system_still_fits_its_entries():
    design = np.array([[1.0, 1.0, 2.0], [2.0, 2.0, 4.0]])
    found = solve_rows(sparse.csr_array([[3.0, 6.0]]), Problem(design, np.zeros((3, 3))))
    np.testing.assert_allclose(design @ found.means[0], [3, 6])


def test_threads_and_batches_change_no_digit():
    rng = np.random.default_rng(0)
    rows = random_rows(rng, 3000, 200, 0.2)
    problem = Problem(rng.normal(size=(200, 9)).astype(np.float32), np.eye(9))
    whole = solve_rows(rows, problem, n_jobs=2).means
    np.testing.assert_array_equal(whole, solve_rows(rows, problem, n_jobs=1).means)
    np.testing.assert_array_equal(whole[[1234]], solve_rows(rows[[1234]], problem).means)


def test_sparse_products_equal_scipys():
    rng = np.random.default_rng(0)
    rows, dense = random_rows(rng, 50, 40, 0.3), rng.normal(size=(40, 21)).astype(np.float32)
    np.testing.assert_allclose(multiply(rows, dense)[:, :21], rows @ dense, atol=1e-4)
    a, b = rng.integers(40, size=(2, 99))
    np.testing.assert_allclose(
        pair_products(dense, dense, a, b), (dense @ dense.T)[a, b], atol=1e-4
    )
