import math

import numpy as np
import polars as pl
import pytest
from polars import col
from polars.testing import assert_frame_equal

import likely
from likely import AnomalyDetector, LikelyError, LikelyWarning
from tests.anomaly.watch.rows import at, changed, during

OPTIONS = {"by": "host", "time": "timestamp", "false_alarms": "2/week"}


@pytest.fixture(scope="module")
def troubled(fleet):
    """Three days with a fault of each kind, and one that all hosts share."""
    rows = fleet(1, 14, 3).filter(~during(30, 36, "db-2"))
    rows = changed(rows, during(3, 3.5, "web-1"), cpu=col("cpu") * 6)
    rows = changed(rows, during(10, 72, "db-1"), memory=col("memory") + 25)
    rows = changed(rows, during(20, 26, "web-3"), traffic=pl.lit(77.0))
    return changed(rows, during(50, 51), traffic=col("traffic") * 8)


@pytest.fixture
def no_rows_on_the_driver(monkeypatch):
    from likely.anomaly.watch.watcher import Watcher

    return lambda: monkeypatch.setattr(Watcher, "_judge", None)


def test_groups_are_judged_on_the_executors_and_paged_as_one_fleet(
    on_spark, brought, fleet, troubled, no_rows_on_the_driver, monkeypatch
):
    detector = AnomalyDetector(**OPTIONS).fit(fleet(0)).mute(at(19), at(21), "web-2")
    rows = pl.concat([troubled, troubled[:5]]).sample(fraction=1, shuffle=True, seed=0)
    rows = changed(rows, during(20, 20.5, "web-2"), cpu=col("cpu") * 6)
    expected = detector.incidents(rows)
    assert {"spike", "level", "frozen", "silent"} <= set(expected["kind"])
    assert expected["group"].null_count() == 1
    no_rows_on_the_driver()
    monkeypatch.setattr("likely.anomaly.spark.rounds._SLICE_BYTES", 1)
    frame = on_spark(rows, 1)
    assert_frame_equal(brought(detector.incidents(frame)), expected, check_exact=True)
    assert detector.watched_until_ < at(0).astimezone(detector.watched_until_.tzinfo)


def test_latecomers_inherit_and_a_replaced_host_comes_back(on_spark, brought, fleet):
    detector = AnomalyDetector(**OPTIONS).fit(fleet(0))
    rows = fleet(1, 14, 12, ("web-1", "web-2", "db-1", "db-2", "web-4", "db-9"))
    absent = during(0, 240, "web-2") | during(0, 200, "web-4") | during(0, 201, "db-9")
    rows = changed(rows.filter(~absent), during(203, 204, "web-4"), cpu=col("cpu") * 8)
    rows = changed(rows, during(243, 244, "web-2"), cpu=col("cpu") * 8)
    expected = detector.incidents(rows)
    assert {"web-2", "web-4"} <= set(expected.filter(kind="spike")["group"])
    assert_frame_equal(brought(detector.incidents(on_spark(rows))), expected, check_exact=True)


def test_a_backtest_equals_one_machines(on_spark, brought, fleet, troubled):
    rows = pl.concat([fleet(0), troubled])
    rows = rows.with_columns(release=pl.when(during(60, 61, "db-3")).then(pl.lit("beta")))
    rows = rows.with_columns(col("release").fill_null(col("host").str.head(2)))
    rows = changed(rows, during(1, 1.1, "db-3"), timestamp=None)
    frame = on_spark(rows, 3)
    with pytest.warns(LikelyWarning, match="1 row without a time"):
        found = brought(likely.scan(frame, incidents=True, **OPTIONS))
    with pytest.warns(LikelyWarning, match="1 row without a time"):
        expected = likely.scan(brought(frame), incidents=True, **OPTIONS)
    assert expected.height >= 5
    assert_frame_equal(found, expected)


@pytest.mark.filterwarnings("ignore:Took .* for a counter")
def test_a_fit_and_an_update_leave_the_watcher_of_one_machine(on_spark, fleet, troubled):
    rows = pl.concat([fleet(0), troubled]).select(
        "timestamp", "host", "cpu", sent_total=col("traffic").cum_sum().over("host")
    )
    history, news, today = (rows.filter(during(a, b)) for a, b in ((-999, 0), (0, 24), (24, 72)))
    fitted = AnomalyDetector(**OPTIONS).fit(on_spark(history, 1)).update(on_spark(news, 1))
    expected = AnomalyDetector(**OPTIONS).fit(history).update(news).watch(today)
    assert "sent_total" in expected["column"]
    assert_frame_equal(fitted.watch(today), expected)


def test_events_without_groups_and_a_frame_without_rows(on_spark, brought):
    rng = np.random.default_rng(0)
    times = np.datetime64("2025-01-01", "us") + np.sort(rng.integers(0, 900, 3000)) * 10**9
    rows = pl.DataFrame({"at": times, "amount": rng.lognormal(size=3000)})
    detector = AnomalyDetector(time="at").fit(rows[:2000])
    rows = changed(rows[2000:], pl.int_range(1000) % 300 == 7, amount=pl.lit(1e5))
    frame = on_spark(rows, 1)
    expected = detector.incidents(rows)
    assert expected.height >= 4
    assert_frame_equal(brought(detector.incidents(frame)), expected, check_exact=True)
    assert_frame_equal(brought(detector.incidents(frame.where("false"))), expected.clear())
    with pytest.raises(LikelyError, match="no fixed order"):
        AnomalyDetector().fit(rows.select("amount")).incidents(frame)


def test_only_a_long_stretch_without_latecomers_is_a_round_on_the_executors():
    pytest.importorskip("pyspark")
    from likely.anomaly.spark.rounds import next_round

    marks = np.arange(100.0)
    assert next_round(0, np.zeros(0), marks) == (0, math.inf, math.inf)
    assert next_round(0, np.array([40.0, 42, 45, 70]), marks) == (0, 40, np.nextafter(45, 46))
    assert next_round(0, np.arange(1.0, 100, 2), marks) == (0, 0, math.inf)
