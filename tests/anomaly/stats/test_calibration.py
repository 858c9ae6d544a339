import numpy as np
import pytest
from scipy import stats

from likely.anomaly.stats.calibration import calibrate, outlier_limit, tail_limit


def gaussian_scores(seed, rows=20_000, columns=4):
    return np.random.default_rng(seed).chisquare(columns, rows) / 2


@pytest.mark.parametrize("share", [0.5, 0.05, 1e-3, 1e-4, 1e-5])
def test_rarity_is_that_of_the_true_distribution_also_past_the_rows(share):
    score = stats.chi2(4).isf(share) / 2
    rarity = calibrate(gaussian_scores(0)).rarity(np.array(score))
    assert rarity == pytest.approx(-np.log10(share), rel=0.06)


def test_score_at_is_the_inverse_of_rarity():
    calibration = calibrate(gaussian_scores(1))
    for rarity in (0.1, 2, 3.3, 9, 40):
        assert calibration.rarity(np.array(calibration.score_at(rarity))) == pytest.approx(rarity)


def test_tied_scores_share_the_rarity_of_all_who_score_as_high():
    calibration = calibrate(np.repeat([1.0, 2, 7], [800, 150, 50]))
    np.testing.assert_allclose(10 ** -calibration.rarity(np.array([1.0, 2, 7])), [1, 0.2, 0.05])


@pytest.mark.parametrize("limit", [lambda scores: tail_limit(scores, 0.02), outlier_limit])
def test_a_limit_parts_faults_from_the_tail(limit):
    normal = gaussian_scores(2, 5000)
    found = limit(np.append(normal, np.linspace(40, 60, 50)))
    assert found < 40 and (normal > found).mean() < 0.002


def test_a_heavy_tail_is_not_taken_for_faults():
    scores = np.random.default_rng(3).pareto(2, 5000)
    assert (scores > tail_limit(scores, 0.02)).mean() < 0.001
