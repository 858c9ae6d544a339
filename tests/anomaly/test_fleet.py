"""Groups, cycles, incidents, long exports and updates."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars import col

import likely
from likely import AnomalyDetector, LikelyError, LikelyWarning


def fitted(history, **options):
    return AnomalyDetector(by="host", time="timestamp", **options).fit(history)


def changed(table, host, start, end, **changes):
    """With these columns changed on one host, between two hours of the table's first day."""
    hours = (col("timestamp") - col("timestamp").min()).dt.total_minutes() / 60
    inside = (col("host") == host) & hours.is_between(start, end, closed="left")
    return table.with_columns(
        pl.when(inside).then(e).otherwise(n).alias(n) for n, e in changes.items()
    )


@pytest.fixture
def detector(fleet):
    return fitted(fleet(0))


def test_summary_says_what_the_history_shows(detector):
    summary = detector.summary()
    assert "6 groups by host, with a daily cycle" in summary
    assert "log scale: cpu and traffic" in summary and "as counts: errors" in summary


def test_no_cycle_is_made_up(fleet):
    assert "shows no daily or weekly cycle" in fitted(fleet(0).drop("cpu", "traffic")).summary()


def test_noon_load_at_night_and_another_hosts_load_are_anomalies(detector, fleet):
    today = fleet(1, 14, 1)
    noon = today.filter(col("timestamp").dt.hour() == 12)
    assert not detector.is_anomaly(noon).any()
    assert detector.is_anomaly(noon.with_columns(col("timestamp").dt.offset_by("15h"))).all()
    assert detector.is_anomaly(noon.filter(host="db-1").with_columns(host=pl.lit("web-1"))).all()


def test_weekends_and_a_hosts_own_nightly_job_are_learned(fleet):
    def scheduled(table):
        weekend = pl.when(col("timestamp").dt.weekday() > 5).then(0.4).otherwise(1)
        backup = (col("host") == "db-2") & (col("timestamp").dt.hour() == 2)
        return table.with_columns(col("cpu", "traffic") * weekend, col("memory") + 15 * backup)

    detector, week = fitted(scheduled(fleet(0))), fleet(1, 14, 7)
    assert "daily and weekly" in detector.summary()
    assert detector.is_anomaly(scheduled(week)).mean() < 0.004
    busy_weekend = week.filter(col("timestamp").dt.weekday() > 5)
    no_backup = week.filter(col("host") == "db-2", col("timestamp").dt.hour() == 2)
    assert detector.is_anomaly(busy_weekend).mean() > 0.95 and detector.is_anomaly(no_backup).all()


def test_one_error_is_usual_and_a_burst_is_not(detector, fleet):
    row = fleet(1, 14, 1).filter(~col("errors").cast(bool))[:50]
    assert detector.is_anomaly(row.with_columns(errors=1)).mean() < 0.1
    reasons = detector.annotate(row.with_columns(errors=9))["reason"]
    assert reasons.str.starts_with("errors 9, expected 0 to 1").all()


@pytest.mark.parametrize(("budget", "a_day"), [("1/day", 1), ("7/week", 1), ("0.25/hour", 6)])
def test_budget_is_for_the_whole_fleet(fleet, budget, a_day):
    flags = fitted(fleet(0), false_alarms=budget).is_anomaly(fleet(1, 14, 100))
    assert 0.3 * a_day < flags.sum() / 100 < 1.7 * a_day


def test_spelling_and_order_of_times_change_nothing(detector, fleet):
    history, today = fleet(0), changed(fleet(1, 14, 1), "web-2", 3, 4, cpu=col("cpu") * 3)
    expected = detector.anomaly_score(today)
    shuffled = history.sample(fraction=1, shuffle=True, seed=0)
    for spelled in (
        col("timestamp").dt.epoch("s"),
        col("timestamp").dt.epoch("ms"),
        col("timestamp").dt.strftime("%FT%TZ"),
    ):
        assert np.array_equal(fitted(shuffled.with_columns(spelled)).anomaly_score(today), expected)
        assert np.array_equal(detector.anomaly_score(today.with_columns(spelled)), expected)


def test_cycle_follows_the_local_clock_across_a_clock_change(fleet):
    def in_berlin(table):
        zoned = col("timestamp").dt.replace_time_zone("Europe/Berlin", non_existent="null")
        return table.with_columns(zoned).drop_nulls()

    history, summer = in_berlin(fleet(0)), in_berlin(fleet(1, 27, 3))
    as_utc = col("timestamp").dt.convert_time_zone("UTC")
    with_offset = col("timestamp").dt.strftime("%FT%T%:z")
    assert fitted(history).is_anomaly(summer.with_columns(as_utc)).mean() < 0.004
    assert (
        fitted(history.with_columns(with_offset))
        .is_anomaly(summer.with_columns(with_offset))
        .mean()
        < 0.004
    )
    from_epochs = fitted(
        history.with_columns(col("timestamp").dt.epoch("s")), time_zone="Europe/Berlin"
    )
    assert (
        from_epochs.is_anomaly(summer.with_columns(col("timestamp").dt.epoch("s"))).mean() < 0.004
    )


def test_gaps_and_irregular_times_are_no_obstacle(fleet):
    history = (
        fleet(0, days=21).sample(fraction=0.5, seed=0).filter(col("timestamp").dt.day() % 7 != 3)
    )
    jitter = pl.duration(
        seconds=pl.Series(np.random.default_rng(0).integers(-200, 200, len(history)))
    )
    detector = fitted(history.with_columns(col("timestamp") + jitter))
    assert "daily cycle" in detector.summary()
    assert detector.is_anomaly(fleet(1, 21, 3)).mean() < 0.004


def test_small_and_new_hosts_borrow_from_their_family(fleet):
    detector = fitted(pl.concat([fleet(0), fleet(2, 13, 1, ["db-4"])[-12:]]))
    today = fleet(1, 14, 2, ["db-4", "db-0"])
    answer = detector.annotate(today)
    assert answer["is_anomaly"].mean() < 0.01
    assert (answer["note"].is_not_null() == (today["host"] == "db-0")).all()
    assert detector.is_anomaly(today.with_columns(memory=12.0)).all()


def test_many_small_accounts_each_have_their_own_normal():
    rng = np.random.default_rng(0)
    usual = rng.normal(3, 1.5, 20_000)

    def payments(rows):
        account = rng.integers(20_000, size=rows)
        return pl.DataFrame(
            {"bank": account % 3, "account": account, "amount": rng.lognormal(usual[account], 0.3)}
        )

    detector, later = (
        AnomalyDetector(by=["bank", "account"]).fit(payments(240_000)),
        payments(20_000),
    )
    assert 0.0003 < detector.is_anomaly(later).mean() < 0.003
    assert detector.is_anomaly(later.with_columns(col("amount") * 10)).mean() > 0.97


def test_past_incidents_are_not_learned(fleet):
    history = fleet(0)
    for day in range(12):
        history = changed(history, "web-1", 25 * day, 25 * day + 1, cpu=col("cpu") * 2)
    detector = fitted(history)
    assert "rows that look like past incidents" in detector.summary()
    assert detector.is_anomaly(fleet(1, 14, 1, ["web-1"]).with_columns(col("cpu") * 2)).all()


def test_a_run_of_flagged_rows_is_one_incident(fleet):
    detector = fitted(fleet(0), false_alarms="0.1/week")
    today = changed(fleet(1, 14, 1), "db-2", 3, 4, cpu=col("cpu") * 3)
    today = changed(today, "web-1", 9, 9.5, errors=pl.lit(30))
    found = detector.incidents(today.sample(fraction=1, shuffle=True, seed=0))
    assert found.columns == ["group", "start", "end", "rows", "peak", "reason", "kind"]
    assert found["group", "start", "end", "rows"].rows() == [
        ("db-2", datetime(2025, 3, 17, 3), datetime(2025, 3, 17, 3, 50), 6),
        ("web-1", datetime(2025, 3, 17, 9), datetime(2025, 3, 17, 9, 20), 3),
    ]
    assert [reason.split()[0] for reason in found["reason"]] == ["cpu", "errors"]
    assert found["peak"].max() == detector.anomaly_score(today).max()


def test_a_small_shift_that_lasts_is_an_incident_though_its_rows_are_not(fleet):
    detector = fitted(fleet(0), false_alarms="1/week")
    days = changed(fleet(1, 14, 3), "db-3", 24, 48, memory=col("memory") + 1.2)
    found = detector.incidents(days).filter(col("rows") > 3)
    assert detector.is_anomaly(days).sum() <= 3
    assert (
        set(found["group"]) == {"db-3"}
        and found["reason"].str.starts_with("memory stayed high").all()
    )
    ((start, end),) = found["start", "end"].rows()  # it starts when it is noticed
    assert datetime(2025, 3, 18) < start < datetime(2025, 3, 18, 14)
    assert datetime(2025, 3, 18, 18) < end < datetime(2025, 3, 19, 8)
    assert detector.incidents(fleet(2, 14, 28)).height <= 10


def test_long_export_gives_the_model_and_answers_of_the_wide_one(detector, fleet):
    def long(table):
        lines = table.unpivot(index=["timestamp", "host"], variable_name="name")
        return lines.sample(fraction=1, shuffle=True, seed=0)

    from_long, today = fitted(long(fleet(0)), metric="name"), fleet(1, 14, 1)
    expected = detector.anomaly_score(today)
    assert np.array_equal(from_long.annotate(long(today))["anomaly_score"], expected)
    assert np.array_equal(from_long.anomaly_score(today), expected)
    assert from_long.annotate(long(today.drop("cpu")))["note"].str.starts_with("lacks cpu").all()
    with pytest.raises(LikelyError, match=r"several values at one time.*host"):
        AnomalyDetector(time="timestamp", metric="name").fit(long(fleet(0)))


def test_update_learns_a_new_host_and_not_an_ongoing_incident(detector, fleet, tmp_path):
    detector.save(tmp_path / "m.likely")
    leaking = changed(fleet(1, 14, 4), "web-1", 20, 99, memory=col("memory") + 12)
    with pytest.warns(LikelyWarning, match="mostly for memory.*refit"):
        detector = likely.load(tmp_path / "m.likely").update(
            pl.concat([leaking, fleet(2, 14, 4, ["cache-9"])])
        )
    assert "look like incidents" in detector.summary()
    assert detector.is_anomaly(fleet(3, 18, 1, ["web-1"]).with_columns(col("memory") + 12)).all()
    answer = detector.annotate(fleet(3, 18, 2, ["cache-9", "db-1"]))
    assert answer["is_anomaly"].mean() < 0.01 and not answer["note"].count()


@pytest.mark.parametrize("rows", [500, 60_000])
def test_textbook_update_equals_a_fit_on_all_rows(normal_table, rows):
    old, new = normal_table(0, rows), normal_table(1, 700)
    updated, whole = (
        AnomalyDetector("multivariate").fit(old).update(new),
        pl.concat([old, new]).to_numpy(),
    )
    np.testing.assert_allclose(updated.covariance_, np.cov(whole.T, bias=True), atol=1e-12)


def test_repeated_updates_keep_the_alarm_rate(normal_table):
    detector = AnomalyDetector(false_alarms=0.01).fit(normal_table(0))
    for seed in range(1, 9):
        detector.update(normal_table(seed), half_life=2000)
    assert 0.005 < detector.is_anomaly(normal_table(99, 20_000)).mean() < 0.018


@pytest.mark.filterwarnings("ignore::likely.LikelyWarning")
def test_half_life_forgets_the_past(fleet):
    forgetful, steady = fitted(fleet(0)), fitted(fleet(0))
    for step in range(1, 7):
        week = fleet(step, 7 + 7 * step, 7).with_columns(col("memory") + step)
        forgetful.update(week, half_life="2d")
        steady.update(week)
    past = fleet(9, 56, 1)
    assert forgetful.is_anomaly(past).mean() > 0.5 > 0.05 > steady.is_anomaly(past).mean()
    assert forgetful.is_anomaly(past.with_columns(col("memory") + 6)).mean() < 0.01


def test_update_keeps_what_labels_chose(normal_table):
    odd = np.arange(2000) % 100 == 0
    detector = AnomalyDetector("supervised").fit(
        normal_table(0).with_columns(col("x1") + 5 * odd), odd
    )
    fresh = normal_table(2).with_columns(col("x1") + 5 * odd)
    before = detector.is_anomaly(fresh)
    assert (detector.update(normal_table(1)).is_anomaly(fresh) != before).sum() <= 4


def test_example_is_a_normal_row_and_none_of_the_history(detector, fleet):
    example = detector.example()
    assert list(example) == fleet(0).columns and example["cpu"] not in fleet(0)["cpu"]
    assert detector.anomaly_score([example])[0] < 0.5


def test_new_host_is_quiet_where_each_host_has_its_own_peak_hour(fleet):
    def zoned(table):
        return table.with_columns(
            col("timestamp") + pl.duration(hours=col("host").str.slice(-1).cast(int) * 4)
        )

    detector = fitted(zoned(fleet(0, hosts=[f"web-{k}" for k in range(1, 6)])))
    assert detector.is_anomaly(zoned(fleet(1, 15, 2, ["web-0", "web-3"]))).mean() < 0.01
    assert detector.is_anomaly(fleet(1, 15, 2, ["web-3"])).mean() > 0.8


def test_letter_case_of_a_host_changes_nothing_and_na_is_a_name(detector, fleet):
    today = fleet(1, 14, 1)
    with pytest.warns(LikelyWarning, match='"DB-1" as "db-1"'):
        shouted = detector.anomaly_score(today.with_columns(col("host").str.to_uppercase()))
    assert np.array_equal(shouted, detector.anomaly_score(today))
    odd_names = col("host").replace({"web-1": "NA", "web-2": "007", "web-3": "7"})
    assert "6 groups" in fitted(fleet(0).with_columns(odd_names)).summary()


def test_daily_rows_show_a_weekly_cycle():
    days = pl.date_range(datetime(2024, 1, 1), datetime(2024, 6, 30), eager=True)
    sales = np.where(days.dt.weekday() == 3, 300, 100) + np.random.default_rng(0).normal(
        0, 8, len(days)
    )
    detector = AnomalyDetector(time="day").fit(pl.DataFrame({"day": days, "sales": sales}))
    answer = detector.annotate([{"day": f"2024-07-0{day}", "sales": 300} for day in (3, 4)])
    assert (
        answer["is_anomaly"].to_list() == [False, True] and "on this weekday" in answer["reason"][1]
    )


def test_the_hour_can_be_a_feature(fleet):
    by_day = fleet(0).filter(col("timestamp").dt.hour().is_between(8, 18)).drop("cpu", "traffic")
    detector = fitted(by_day, features={"hour": "extract(hour from timestamp)"})
    at_night = fleet(1, 14, 1).filter(col("timestamp").dt.hour() == 2)
    assert set(detector.annotate(at_night)["reason_column"]) == {"hour"}
