import numpy as np
import pytest

from likely.anomaly.density.fences import fit_fences, wild_rows
from likely.anomaly.density.mixture_fit import fit_mixture
from likely.anomaly.density.scalers import z_scores


def normal(seed=0):
    return np.random.default_rng(seed).normal(size=(4000, 3))


def fences_of(rows):
    gaussian = fit_mixture(rows, z_scores(rows), 1, 0.01)
    return fit_fences(rows, gaussian, gaussian.scores(rows))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_fence_stands_in_the_gap_before_a_few_far_rows(sign):
    rows = normal()
    rows[:5, 1] += sign * 12
    fences = fences_of(rows)
    assert 4 < sign * (fences.high if sign > 0 else fences.low)[1] < 9
    assert np.flatnonzero(fences.crossed(rows)).tolist() == [0, 1, 2, 3, 4]


def test_rows_that_break_a_relation_are_fenced_though_no_column_shows_them():
    rows = normal()
    rows[:, 1] = rows[:, 0] + 0.1 * rows[:, 1]
    rows[:4, :2] = [1, -1]
    assert np.flatnonzero(fences_of(rows).crossed(rows)).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("seed", range(3))
def test_a_bell_has_no_fence(seed):
    assert fences_of(normal(seed)) is None


def test_a_placeholder_is_wild_and_a_heavy_tail_is_not_misplaced():
    rows = normal()
    rows[:, 0] = np.exp(3 * rows[:, 0])
    assert not wild_rows(rows)[1].any()
    rows[7, 2] = 1e12
    wild, misplaced = wild_rows(rows)
    assert wild[7] and np.flatnonzero(misplaced).tolist() == [7]
