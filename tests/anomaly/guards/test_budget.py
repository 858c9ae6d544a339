"""The budget covers all that can flag, and a guard's score says how rare the row is."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from likely import AnomalyDetector
from likely.anomaly.guards.ranges import BUDGET_SHARE, fit_ranges


def long_tails(rng, rows):
    levels = {f"c{j}": pl.Series(rng.zipf(2.6, rows)).cast(pl.String) for j in range(3)}
    return pl.DataFrame({"x": rng.normal(size=rows), **{c: "v" + v for c, v in levels.items()}})


def heavy_tails(rng, rows):
    return rng.lognormal(size=(rows, 3))


@pytest.mark.parametrize("make", [long_tails, heavy_tails])
@pytest.mark.parametrize("seed", range(2))
def test_fresh_rows_are_flagged_within_the_budget(make, seed):
    rng = np.random.default_rng(seed)
    history, fresh = make(rng, 6000), make(rng, 60_000)
    if make is heavy_tails:  # a value beyond the history by about its range is always flagged
        fresh = fresh[(fresh < 1.9 * history.max(axis=0)).all(axis=1)]
    for budget in (1e-3, 1e-5):
        flagged = AnomalyDetector(false_alarms=budget).fit(history).is_anomaly(fresh).sum()
        assert flagged <= 2 * budget * len(fresh) + 3


def test_an_unseen_level_scores_by_its_rarity_and_not_by_the_budget():
    def score(rows, budget):
        rng = np.random.default_rng(0)
        history = pl.DataFrame({"x": rng.normal(size=rows), "kind": rng.choice(["a", "b"], rows)})
        detector = AnomalyDetector(false_alarms=budget).fit(history)
        return detector.anomaly_score([{"x": 0.0, "kind": "c"}])[0]

    assert score(200, 0.01) == pytest.approx(score(200, 0.001))
    assert 3 < score(200, 0.001) < score(5000, 0.001)


@pytest.mark.parametrize("truth", [stats.norm(), stats.expon(), stats.lognorm(1), stats.t(3)])
def test_a_range_overstates_the_chance_of_passing_it(truth):
    rng, chance, ratios = np.random.default_rng(0), 1e-5, []
    for _ in range(20):
        rows = truth.rvs((2000, 1), random_state=rng)
        _, _, rarity = fit_ranges(rows, rows, 2000, None).passed(np.array([[truth.isf(chance)]]))
        ratios += (10**-rarity * BUDGET_SHARE / 2 / chance).tolist()
    assert 1 < np.median(ratios) < 30


def test_level_counts_are_of_every_row_and_outlast_an_update(monkeypatch):
    monkeypatch.setattr("likely.anomaly.training.sampling._FOR_A_DENSITY", (0, 1000, 1000))
    rng, rare = np.random.default_rng(0), [f"r{k}" for k in range(20)]
    kinds = np.append(rng.choice(["a", "b"], 9940), rare * 3)
    history = pl.DataFrame({"x": rng.normal(size=10_000), "kind": rng.permutation(kinds)})
    detector = AnomalyDetector().fit(history).update(history[:5].with_columns(kind=pl.lit("new")))
    found = detector.annotate(pl.DataFrame({"x": 30.0, "kind": [*rare, "new", "other"]}))
    assert found["reason"].str.contains("never seen").to_list() == [False] * 21 + [True]


def test_labels_on_one_column_do_not_deafen_another(normal_table):
    labelled = normal_table(1, 300).to_numpy().copy()
    labelled[:12, 0] += 10
    labelled[12:18, 1] += 30
    is_real = (np.arange(300) >= 12) & (np.arange(300) < 18)
    detector = AnomalyDetector().fit(normal_table(0).to_numpy()).tune(labelled, is_real)
    later = np.array([[9.0, 0, 0, 0, 0], [0, 8, 0, 0, 0], [0, 0, 8, 0, 0]])
    assert detector.is_anomaly(later).tolist() == [False, True, True]
