"""What opens an incident, what does not, and what is learned."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars import col

import likely
from likely import AnomalyDetector, LikelyWarning
from tests.anomaly.watch.rows import (
    TODAY,
    at,
    changed,
    during,
    one_series,
    opened,
    watch_after_history,
)


def test_a_spike_opens_at_its_first_row_and_resolves_under_the_same_id(watching, fleet):
    rows = changed(fleet(1, 14, 1), during(3, 4, "db-2"), memory=col("memory") + 20)
    detector = watching()
    first = detector.watch(rows.filter(during(0, 3.5)))
    assert first.columns == ["event", "incident", "group", "time", "kind", "column", "reason"]
    assert first.drop("incident", "reason").rows() == [("open", "db-2", at(3), "spike", "memory")]
    assert detector.open_incidents().equals(first)
    low, high = map(float, first["reason"][0].partition("expected ")[2].split(" to "))
    assert 55 < low < 59 and 61 < high < 65  # its memory is 60, give or take 1
    second = detector.watch(rows.filter(during(3.5, 24)))
    assert second["event", "incident"].rows() == [("resolve", first["incident"][0])]
    assert at(4) <= second["time"][0] <= at(4.5) and detector.open_incidents().is_empty()


def test_a_new_level_is_one_incident_and_then_the_normal():
    rows = changed(one_series(24), during(10, 999), latency=col("latency") + 40)
    events = watch_after_history(changed(rows, during(150, 150.5), latency=col("latency") + 40))
    assert opened(events, "time") == [(at(10),), (at(150),)]
    level = events.row(1, named=True)
    before, after = map(float, level["reason"].removeprefix("latency moved from ").split(" to "))
    assert level["kind"] == "level" and (before, after) == pytest.approx((100, 140), abs=3)


def test_the_way_back_from_a_long_outage_is_no_second_incident():
    rows = changed(one_series(20), during(10, 20), latency=col("latency") + 40)
    assert opened(watch_after_history(rows), "time") == [(at(10),)]


def test_a_short_incident_is_not_learned_and_has_no_echo(watching, fleet):
    rows = changed(fleet(1, 14, 16), during(12, 13, "web-1"), cpu=col("cpu") * 3000)
    rows = changed(rows, during(60, 60.5, "web-1"), cpu=col("cpu") * 2)
    events = watching().watch(rows).filter(group="web-1")
    assert opened(events, "time", "column") == [(at(12), "cpu"), (at(60), "cpu")]


def test_growth_is_followed():
    rows = one_series(100, minutes=30)
    rows = rows.with_columns(col("latency") * 1.0003 ** pl.int_range(pl.len()))  # fourfold
    assert len(opened(watch_after_history(rows))) <= 2


def test_a_shift_too_small_for_any_row_is_found_as_it_goes_on(watching, fleet):
    rows = changed(fleet(1, 14, 3), during(24, 48, "db-3"), memory=col("memory") + 1.5)
    ((group, time, kind, reason),) = opened(
        watching().watch(rows), "group", "time", "kind", "reason"
    )
    assert (group, kind) == ("db-3", "drift") and at(24) < time < at(36)
    assert reason.startswith("memory stayed high")


def test_metrics_that_part_ways_are_an_incident_though_each_is_in_its_range():
    rng, rows = np.random.default_rng(0), one_series(15)
    load = rng.normal(0, 5, rows.height)
    rows = rows.with_columns(latency=100 + load, queue=50 + load + rng.normal(0, 0.4, rows.height))
    rows = changed(rows, during(5, 5.1), latency=pl.lit(106.0), queue=pl.lit(44.0))
    ((time, reason),) = opened(watch_after_history(rows), "time", "reason")
    assert time == at(5) and "latency" in reason and "queue" in reason


@pytest.mark.parametrize("noise", ["normal", "lognormal", "standard_cauchy"])
def test_false_incidents_stay_within_the_budget_of_the_whole_fleet(noise):
    rng, times = np.random.default_rng(0), one_series(42, minutes=15)["timestamp"]
    rows = pl.DataFrame({"host": [f"h{k}" for k in range(12)]}).join(times.to_frame(), how="cross")
    rows = rows.with_columns(load=getattr(rng, noise)(size=rows.height))
    assert 1 <= len(opened(watch_after_history(rows, by="host", false_alarms="1/day"))) <= 28


def test_a_fault_on_every_host_is_one_page_and_another_fault_is_its_own():
    rng, times = np.random.default_rng(0), one_series(3, first=-2)["timestamp"]
    rows = pl.DataFrame({"host": [f"h{k}" for k in range(60)]}).join(times.to_frame(), how="cross")
    rows = rows.with_columns(cpu=rng.normal(40, 2, rows.height), disk=rng.normal(9, 1, rows.height))
    rows = changed(rows, during(5, 6) & (col("host") != "h7"), cpu=col("cpu") + 40)
    rows = changed(rows, during(5, 6, "h7"), disk=col("disk") + 40)
    events = watch_after_history(rows, by="host")
    assert opened(events) == [(None, at(5), "cpu"), ("h7", at(5), "disk")]
    assert events["reason"][0].startswith("59 groups") and events.height == 4


def test_a_counter_is_watched_as_its_rate_across_a_reset():
    rows = changed(one_series(15), during(9, 10), latency=col("latency") * 3)
    rows = rows.select("timestamp", sent=(600 * col("latency")).cum_sum())
    restart = rows.filter(col("timestamp") == at(3))["sent"][0]
    rows = changed(rows, during(3, 24), sent=col("sent") - restart)
    with pytest.warns(LikelyWarning, match="sent for a counter"):
        ((time, reason),) = opened(watch_after_history(rows), "time", "reason")
    rate = float(reason.removeprefix("sent per second ").partition(",")[0])
    assert time == at(9) and rate == pytest.approx(300, rel=0.1)


def days(first_year, last_year, size):
    dates = pl.date_range(date(first_year, 1, 1), date(last_year, 12, 31), eager=True)
    noise = np.random.default_rng(0).normal(1, 0.03, len(dates))
    return (
        dates.cast(pl.Datetime).to_frame("timestamp").with_columns(orders=size * pl.Series(noise))
    )


@pytest.mark.parametrize(
    ("is_busy", "missed"),
    [
        (col("timestamp").dt.day() == 1, datetime(2025, 9, 1)),
        (col("timestamp").dt.strftime("%m-%d") == "11-11", datetime(2026, 11, 11)),
    ],
    ids=["monthly", "yearly"],
)
def test_a_busy_day_that_always_comes_is_expected_and_missed_when_it_fails(is_busy, missed):
    rows = days(
        2021, 2026, pl.when(is_busy & (col("timestamp") != missed)).then(4000).otherwise(1000)
    )
    events = watch_after_history(rows.filter(col("timestamp") <= missed), false_alarms="0.02/week")
    assert events.filter(col("reason").str.contains(r"^orders [34]\d{3}")).is_empty()
    assert opened(events, "time")[-1] == (missed,)


def test_rows_of_a_billing_day_are_scored_by_its_own_normal():
    rows = days(2022, 2023, pl.when(col("timestamp").dt.day() == 1).then(4000).otherwise(1000))
    detector = AnomalyDetector(time="timestamp").fit(rows)
    dates = [datetime(2024, 5, day) for day in (1, 1, 17, 17)]
    later = pl.DataFrame({"timestamp": dates, "orders": [4000, 1000, 4000, 1000]})
    assert detector.is_anomaly(later).tolist() == [False, True, True, False]
    assert "monthly cycle" in detector.summary()


def test_a_holiday_is_quiet_only_where_the_country_keeps_it():
    rows, when = one_series(150, minutes=60, first=-70), col("timestamp").dt
    is_free = (when.weekday() > 5) | (when.date() == date(2025, 5, 26))  # Memorial Day
    rows = changed(rows, ~is_free & when.hour().is_between(8, 17), latency=col("latency") * 3)
    for place, expected in (("US", False), ("JP", True)):
        found = opened(watch_after_history(rows, holidays=place), "time")
        assert any(time.date() == date(2025, 5, 26) for (time,) in found) == expected


def test_a_category_never_seen_is_an_incident():
    rows = one_series(15).with_columns(
        mode=pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.lit("a")).otherwise(pl.lit("b"))
    )
    events = watch_after_history(
        changed(rows, during(2, 3), mode=pl.lit("panic")), false_alarms="1/week"
    )
    assert opened(events, "time", "column") == [(at(2), "mode")]


def test_a_backtest_finds_what_a_watch_from_the_first_row_would(fleet):
    rows = changed(fleet(0, 7, 10), during(-100, -99, "web-2"), memory=col("memory") + 15)
    found = likely.scan(rows, by="host", time="timestamp", false_alarms="0.2/week", incidents=True)
    assert found["group", "start", "rows", "kind"].rows() == [("web-2", at(-100), 6, "spike")]


def test_events_at_shared_times_are_judged_row_by_row():
    rng = np.random.default_rng(0)
    times = one_series(15, minutes=60)["timestamp"].sample(4000, with_replacement=True, seed=0)
    rows = pl.DataFrame({"timestamp": times.sort(), "amount": rng.normal(50, 5, 4000)})
    rows[3900, "amount"] = 500
    assert rows["timestamp"][3899] == rows["timestamp"][3900] > TODAY
    assert opened(watch_after_history(rows), "time") == [(rows["timestamp"][3900],)]
