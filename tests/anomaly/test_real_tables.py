"""Categories, ids, alarm rates, scans, and answers that must not change."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars import col

import likely
from likely import AnomalyDetector, LikelyError


def bent(seed, rows=3000):
    """Two clusters, a curve, skew and a count: nothing that one Gaussian fits."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows) + 8 * rng.integers(2, size=rows)
    columns = {
        "x": x,
        "y": np.sin(x) + 0.1 * rng.normal(size=rows),
        "skewed": rng.lognormal(size=rows),
    }
    return pl.DataFrame(columns | {"count": rng.poisson(2, rows)})


def lines(seed, rows=4000):
    """On line A the length grows with the width, and on line B it shrinks."""
    rng = np.random.default_rng(seed)
    is_a, width = rng.random(rows) < 0.6, rng.normal(size=rows)
    length = np.where(is_a, width, -width) + 0.2 * rng.normal(size=rows)
    mass = 50 + 10 * is_a + rng.normal(size=rows)
    return pl.DataFrame(
        {"line": np.where(is_a, "A", "B"), "width": width, "length": length, "mass": mass}
    )


@pytest.mark.parametrize("model", ["auto", "independent", "multivariate"])
@pytest.mark.parametrize("budget", [0.05, 0.01, 0.002])
def test_alarm_rate_holds_on_fresh_rows(model, budget):
    detector = AnomalyDetector(model, false_alarms=budget).fit(bent(0, 8000))
    fresh = bent(1, 40_000)
    assert 0.55 * budget < detector.is_anomaly(fresh).mean() < 1.6 * budget
    assert np.array_equal(
        detector.is_anomaly(fresh), detector.anomaly_score(fresh) > -np.log10(budget)
    )


def test_sparse_columns_do_not_break_the_alarm_rate():
    rng = np.random.default_rng(0)
    rows = 1.0 * (rng.random((5000, 300)) < rng.choice([0.0003, 0.05], 300))
    assert AnomalyDetector(false_alarms=0.01).fit(rows[:3000]).is_anomaly(rows[3000:]).mean() < 0.03


def test_scores_never_tie_in_the_tail():
    detector, far = AnomalyDetector().fit(bent(0)), 10.0 ** np.array([2, 3, 6, 12, 50, 300, np.inf])
    scores = detector.anomaly_score(pl.DataFrame({"x": far, "y": 0.0, "skewed": 1.0, "count": 2}))
    assert np.isfinite(scores).all() and (np.diff(scores) > 0).all()


def test_rows_off_a_curve_or_between_clusters_are_flagged_also_in_a_sorted_file():
    for history in (table := bent(0)["x", "y"]), table.sort(col("x") > 4, maintain_order=True):
        rows = pl.DataFrame(
            {"x": [4.0, 1.57, 1.57], "y": [0.8, -0.5, 1.0], "skewed": 1.0, "count": 2}
        )
        assert AnomalyDetector().fit(history).is_anomaly(rows).tolist() == [True, True, False]


@pytest.mark.parametrize("options", [{}, {"by": "line"}])
def test_numbers_depend_on_the_category(options):
    detector = AnomalyDetector(**options).fit(lines(0))
    later = pl.DataFrame(
        {
            "line": list("AABB"),
            "width": 1.2,
            "length": [1.2, -1.2, -1.2, -1.2],
            "mass": [60, 60, 50, 60],
        }
    )
    answer = detector.annotate(later)
    assert answer["is_anomaly"].to_list() == [False, True, False, True]
    assert (
        answer["reason_column"][1] in ("width", "length") and answer["reason_column"][3] == "mass"
    )
    assert "for this line" in answer["reason"][3]
    assert detector.is_anomaly(lines(1)).mean() < 0.003


def test_blank_category_is_guessed_from_the_numbers():
    blank = lines(1).with_columns(line=pl.lit(None, pl.String))
    detector = AnomalyDetector().fit(lines(0))
    assert detector.is_anomaly(blank).mean() < 0.005
    assert detector.is_anomaly(blank.with_columns(col("mass") + 25)).all()


def test_skewed_amounts_are_judged_within_many_categories():
    def payments(seed):
        rng = np.random.default_rng(seed)
        shop = rng.integers(40, size=8000)
        return pl.DataFrame(
            {"shop": [f"s{k}" for k in shop], "amount": rng.lognormal(shop / 6, 0.3)}
        )

    detector = AnomalyDetector().fit(payments(0))
    assert detector.is_anomaly(pl.DataFrame({"shop": ["s0", "s30"], "amount": 150.0})).tolist() == [
        True,
        False,
    ]
    assert detector.is_anomaly(payments(1)).mean() < 0.003


def test_a_table_of_categories_alone_flags_a_pair_that_never_occurs():
    country = np.random.default_rng(0).choice(["de", "us", "jp", "fr"], 3000)
    currency = pl.Series(country).replace({"de": "eur", "fr": "eur", "us": "usd", "jp": "yen"})
    detector = AnomalyDetector().fit(pl.DataFrame({"country": country, "currency": currency}))
    answer = detector.annotate(pl.DataFrame({"country": ["de", "DE"], "currency": ["usd", "EUR"]}))
    assert answer["reason"].to_list() == ['currency "usd" is rare for this country', None]


def test_new_levels_are_usual_where_the_history_kept_showing_them():
    def visits(seed):
        rng = np.random.default_rng(seed)
        return pl.DataFrame(
            {"page": [f"p{k}" for k in rng.zipf(1.5, 5000)], "ms": rng.normal(size=5000)}
        )

    assert AnomalyDetector().fit(visits(0)).is_anomaly(visits(1)).mean() < 0.003


def test_ids_text_and_dates_are_carried_along():
    count = np.arange(3000)
    extra = {
        "serial": [f"{k:07d}" for k in count],
        "position": count + 500,
        "comment": [f"seen by shift {k} today" for k in count],
        "made": np.datetime64("2025-01-01", "ms") + count * np.timedelta64(1, "h"),
        "created_at": 1_700_000_000 + 60 * count,
    }
    table = bent(0).hstack(pl.DataFrame(extra))
    detector = AnomalyDetector().fit(table)
    taken = "serial (id), position (id), comment (free text), made (date) and created_at (date)"
    assert taken in detector.summary()
    assert detector.annotate(table).select(table.columns).equals(table)
    assert np.array_equal(
        detector.score_samples(bent(1)), AnomalyDetector().fit(bent(0)).score_samples(bent(1))
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("make", [bent, lines])
def test_order_threads_frame_library_and_saving_change_no_answer(make, seed, tmp_path):
    history, fresh = make(seed, 1500), make(seed + 10, 500).with_columns(col(pl.Float64) * 1.05)
    expected = AnomalyDetector(n_jobs=1).fit(history).annotate(fresh)
    shuffled = history.sample(fraction=1, shuffle=True, seed=seed)[history.columns[::-1]]
    AnomalyDetector(n_jobs=2).fit(shuffled.to_pandas()).save(tmp_path / "m.likely")
    detector = likely.load(tmp_path / "m.likely")
    assert detector.annotate(fresh).equals(expected)
    assert pl.concat([detector.annotate(part) for part in fresh.iter_slices(37)]).equals(expected)


def test_results_come_in_the_callers_kind_of_frame():
    detector, table = AnomalyDetector().fit(bent(0)), bent(1, 5).with_columns(x=40)
    frame = table.to_pandas().set_index(pd.Index(list("vwxyz")))
    assert list(detector.annotate(frame).index) == list("vwxyz")
    assert isinstance(detector.explain(frame), pd.DataFrame)
    assert type(detector.annotate(table.to_arrow())).__name__ == "Table"
    assert np.array_equal(detector.score_samples(table.to_numpy()), detector.score_samples(table))
    assert detector.annotate(table[:0]).height == detector.explain(table[:0]).height == 0


def test_two_faults_in_one_row_are_both_explained(normal_table):
    detector = AnomalyDetector().fit(normal_table(0, columns=20))
    row = (normal_table(1, 1, 20) * 0).with_columns(x4=-9.0, x17=14.0)
    found = detector.explain(row)
    assert found["row", "column", "value"].rows() == [(0, "x17", 14), (0, "x4", -9)]
    np.testing.assert_allclose(found["low", "expected", "high"], [[-2.6, 0, 2.6]] * 2, atol=0.3)


@pytest.mark.parametrize("faults", [0, 5, 150])
def test_scan_finds_the_outliers_within_a_table(normal_table, faults):
    table = normal_table(0, 3000).with_columns(
        col("x3") + 9 * (pl.int_range(3000) % 20 == 0) * (pl.int_range(3000) < 20 * faults)
    )
    found, planted = likely.scan(table), (table["x3"] != normal_table(0, 3000)["x3"])
    assert found.select(table.columns).equals(table)
    assert found.filter(planted)["reason_column"].to_list() == ["x3"] * faults
    assert found.filter(~planted)["is_anomaly"].mean() < 0.005


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "forest"}, "model='forest' is unknown"),
        ({"false_alarms": 0}, "not a budget"),
        ({"false_alarms": "1/day"}, "needs a time column"),
        ({"epsilon": 0.1}, "textbook density"),
        ({"by": "hots"}, "no column hots"),
        ({"ignore": ["x", "y", "skewed", "count"]}, "no column to learn from"),
        ({"features": {"r": "x ^ 2"}}, "power"),
        ({"features": {"x": "y * 2"}}, "name of a column"),
        ({"transforms": {"x": "cube"}}, "'cube' of x is unknown"),
        ({"leave_out": 9}, "no group 9"),
        ({"time": "x", "time_zone": "Mars"}, "Europe/Berlin"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(LikelyError, match=message):
        AnomalyDetector(**options).fit(bent(0, 300))


@pytest.mark.parametrize("name", ["*", "^x$"])
def test_a_column_named_like_a_pattern_is_refused(name):
    with pytest.raises(LikelyError, match="Rename it"):
        AnomalyDetector().fit(bent(0, 300).rename({"x": name}))
