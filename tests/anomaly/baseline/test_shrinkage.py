import numpy as np
import polars as pl
import pytest

from likely.anomaly.baseline.shrinkage import Levels, families_of, find_families, fit_prior
from likely.anomaly.stats.group_moments import moments_by_group
from likely.data.ids import Ids

GROUPS, CENTRE, BETWEEN, WITHIN = 2000, 50, 4.0, 9.0


def moments_of(keys, values):
    return moments_by_group(*Ids.factorize(pl.Series(keys)), values, np.ones_like(values))


@pytest.fixture(scope="module")
def fitted():
    """Groups of 1 to 8 rows, their true levels, and what is learned of them."""
    rng = np.random.default_rng(0)
    truth = rng.normal(CENTRE, BETWEEN**0.5, GROUPS)
    codes = np.repeat(np.arange(GROUPS), rng.integers(1, 9, GROUPS))
    values = rng.normal(truth[codes], WITHIN**0.5)[:, None]
    moments = moments_of([f"g{code:04}" for code in codes], values)
    prior = fit_prior(moments, np.zeros(GROUPS, int), 1, np.zeros(1))
    return truth, Levels(moments, find_families(moments.names.values), prior)


def test_the_prior_is_that_of_the_population(fitted):
    prior = fitted[1].prior
    found = [part.item() for part in (prior.centre, prior.between, prior.within)]
    assert found == pytest.approx([CENTRE, BETWEEN, WITHIN], rel=0.1)


def test_shrunk_levels_are_nearly_as_good_as_those_of_the_true_prior(fitted):
    truth, levels = fitted
    count, mean = levels.moments.count[:, 0], levels.moments.mean[:, 0]
    best = CENTRE + (mean - CENTRE) * BETWEEN / (BETWEEN + WITHIN / count)
    errors = [np.mean((x - truth) ** 2) for x in (best, levels.posterior[0, :GROUPS, 0], mean)]
    assert errors[1] < 1.1 * errors[0] < 0.7 * errors[2]


def test_new_cells_have_the_deviation_that_is_predicted(fitted):
    truth, levels = fitted
    centre, deviation, _ = levels.posterior[:, :GROUPS, 0]
    later = np.random.default_rng(1).normal(truth, WITHIN**0.5, (5, GROUPS))
    assert np.std((later - centre) / deviation) == pytest.approx(1, abs=0.06)


def test_merged_group_moments_equal_those_of_all_rows():
    rng = np.random.default_rng(2)
    keys, values = np.sort(rng.choice(list("abcde"), 200)), rng.normal(1e6, 1, (200, 2))
    merged = moments_of(keys[:90], values[:90]).merged(moments_of(keys[90:], values[90:]))
    for code, name in enumerate(merged.names.values):
        own = values[keys == name]
        np.testing.assert_allclose(merged.mean[code], own.mean(axis=0))
        np.testing.assert_allclose(merged.scatter[code], own.var(axis=0) * len(own), rtol=1e-6)


def test_a_family_is_the_names_that_agree_up_to_the_first_digit():
    families = find_families(pl.Series(["web-01", "WEB-02", "db-1", "db-2a", "cache"]))
    web, other_web, db, alone = families_of(families, pl.Series(["web-9", "Web-10", "db-7", "x1"]))
    assert web == other_web != db and alone == 0 and 0 not in (web, db)
