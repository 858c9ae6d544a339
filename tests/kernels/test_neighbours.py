import numpy as np
import pytest
from scipy import sparse

from likely._kernels.ranker.neighbours import nearest_items, regress_on_nearest


def scaled_columns(users, items, density):
    rng = np.random.default_rng(items)
    x = rng.uniform(0.5, 1, (users, items)) * (rng.random((users, items)) < density)
    return (x / np.sqrt(5 + 2 * (x**2).sum(axis=0))).astype(np.float32)


@pytest.mark.parametrize(("items", "density"), [(45, 0.3), (900, 0.004)])
def test_nearest_items_hold_the_largest_gram_entries(items, density):
    x = scaled_columns(300, items, density)
    near, sizes = nearest_items(sparse.csr_array(x.T), sparse.csr_array(x), 0, items, 8)
    gram = x.T @ x
    np.fill_diagonal(gram, 0)
    np.testing.assert_allclose(sizes, -np.sort(-gram)[:, :8], atol=1e-6)
    found = np.take_along_axis(gram, near, axis=1) * (near >= 0)
    np.testing.assert_allclose(found, sizes, atol=1e-6)


def test_with_every_item_as_a_neighbour_the_weights_are_exact_ridge_regressions():
    x = scaled_columns(60, 37, 0.15)
    near, sizes = nearest_items(sparse.csr_array(x.T), sparse.csr_array(x), 0, 37, 40)
    weights = regress_on_nearest(near, sizes, 0, 37)
    gram = x.T @ x
    np.fill_diagonal(gram, 1)
    for item in range(37):
        used = near[item][near[item] >= 0]
        exact = np.linalg.solve(gram[np.ix_(used, used)], gram[used, item])
        np.testing.assert_allclose(weights[item, : len(used)], exact, atol=1e-5)


def test_an_indefinite_system_is_lifted_until_its_weights_are_small():
    near = np.array([[1, 2, 3], [2, 0, -1], [1, 3, 0], [2, 0, -1]], np.int32)
    sizes = np.array([[0.5, 0.1, 0.1], [0.9, 0.5, 0], [0.9, 0.9, 0.1], [0.9, 0.1, 0]], np.float32)
    weights = regress_on_nearest(near, sizes, 0, 1)[0]
    assert weights[0] > 0
    assert weights @ sizes[0] >= 0.4 * weights @ weights
