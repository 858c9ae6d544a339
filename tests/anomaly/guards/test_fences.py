import numpy as np
import pytest

from likely.anomaly.density.mixture_fit import fit_mixture
from likely.anomaly.density.scalers import z_scores
from likely.anomaly.guards.fences import fenced_rows, wild_rows


def normal(seed=0):
    return np.random.default_rng(seed).normal(size=(4000, 3))


def fenced(rows):
    """Their numbers, and whether it took the score of all columns together to show them."""
    found, together = fenced_rows(rows, fit_mixture(rows, z_scores(rows), 1, 0.01).scores(rows))
    return np.flatnonzero(found).tolist(), together


@pytest.mark.parametrize("sign", [1, -1])
def test_a_few_rows_beyond_a_gap_are_fenced(sign):
    rows = normal()
    rows[:5, 1] += sign * 12
    assert fenced(rows) == ([0, 1, 2, 3, 4], False)


def test_rows_that_break_a_relation_are_fenced_though_no_column_shows_them():
    rows = normal()
    rows[:, 1] = rows[:, 0] + 0.1 * rows[:, 1]
    rows[:4, :2] = [1, -1]
    assert fenced(rows) == ([0, 1, 2, 3], True)


@pytest.mark.parametrize("seed", range(3))
def test_a_bell_has_no_fence(seed):
    assert fenced(normal(seed)) == ([], False)


def test_a_placeholder_is_wild_and_a_heavy_tail_is_not_misplaced():
    rows = normal()
    rows[:, 0] = np.exp(3 * rows[:, 0])
    assert not wild_rows(rows)[1].any()
    rows[7, 2] = 1e12
    wild, misplaced = wild_rows(rows)
    assert wild[7] and np.flatnonzero(misplaced).tolist() == [7]
