"""Steps, switches, rates and calm hours, through the detector."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars import col

from likely import AnomalyDetector

DAYS = 22
IS_PAST = col("day") < DAYS - 1


def series(seed=0, hosts=2):
    step = np.repeat(np.arange(DAYS * 48), hosts)
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "t": np.datetime64("2025-05-05", "ms") + step * np.timedelta64(30, "m"),
            "day": step / 48,
            "host": [f"api-{k}" for k in np.arange(len(step)) % hosts],
            "cpu": rng.normal(40, 3, len(step)),
            "noise": rng.normal(size=len(step)),
        }
    )


def fitted(table):
    """The detector, and the day after its history."""
    detector = AnomalyDetector(by="host", time="t", ignore=["day", "noise"])
    return detector.fit(table.filter(IS_PAST)), table.filter(~IS_PAST)


def test_after_a_step_the_latest_level_is_the_normal_one():
    moved = (col("host") == "api-0") & (col("day") >= 14.4)
    table = series().with_columns(ms=200 + 5 * col("noise") - 70 * moved)
    detector, today = fitted(table)
    assert "ms in 1 group (on 2025-05-19)" in detector.summary()
    assert detector.is_anomaly(table).mean() < 0.003
    for model in detector, fitted(table)[0].update(today, half_life="30d"):
        old_level = model.annotate(today.with_columns(ms=200.0))
        assert old_level["is_anomaly"].equals(today["host"] == "api-0")
        assert model.is_anomaly(today.with_columns(col("ms") + 40)).all()


@pytest.mark.parametrize(
    "change",
    [col("day") > 20, col("day") // 4 % 2 == 1, col("day") / 40],
    ids=["an incident at the end", "states that keep returning", "a slow drift"],
)
def test_these_are_no_steps(change):
    detector, _ = fitted(series().with_columns(ms=200 + 5 * col("noise") - 70 * change))
    assert "new level" not in detector.summary()


def test_a_fault_in_calm_hours_is_judged_by_their_spread():
    is_night = col("day") % 1 < 0.3
    load = 100 + col("noise") * pl.when(is_night).then(20).otherwise(1)
    detector, today = fitted(series().with_columns(load=load))
    assert not detector.is_anomaly(today).any()
    midday = today.filter((col("day") % 1).is_between(0.4, 0.9))
    assert detector.is_anomaly(midday.with_columns(load=110.0)).all()


@pytest.mark.parametrize("closed", [True, 3])
def test_a_switch_or_a_code_explains_a_measurement(closed):
    is_closed = col("day").floor().is_in([3.0, 12, DAYS - 1]) & (col("day") % 1 < 0.25)
    state = is_closed if closed is True else 1 + 2 * is_closed
    table = series().with_columns(state=state, sales=(500 + 30 * col("noise")) * ~is_closed)
    detector, today = fitted(table)
    assert detector.is_anomaly(today).mean() < 0.05
    outage = detector.annotate(today.filter(~is_closed).with_columns(sales=0.0))
    assert outage["reason"].str.contains(r"^sales 0, expected 4\d\d to 5\d\d .*state").all()


@pytest.mark.parametrize(("whole", "decimals"), [(1, 12), (100, 1)])
@pytest.mark.parametrize("options", [{}, {"time": "t"}])
def test_a_rate_is_judged_with_its_count(options, whole, decimals):
    rng, table = np.random.default_rng(0), series(hosts=1)
    requests = 1 + rng.poisson(np.where(table["day"] % 1 < 0.3, 2, 2000))
    rate = (whole * rng.binomial(requests, 0.02) / requests).round(decimals)
    table = table.select("t", requests=pl.Series(requests), failed=pl.Series(rate))
    detector = AnomalyDetector(**options).fit(table)
    later = {"t": [datetime(2025, 6, 1, hour) for hour in (2, 12)], "requests": [3, 2000]}
    found = detector.annotate(pl.DataFrame(later | {"failed": [whole / 3, whole * 0.06]}))
    assert found["is_anomaly"].to_list() == [False, True]
    assert found["reason"][1].endswith("for so many requests")


def test_a_share_that_is_not_of_that_count_is_no_rate():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"visits": rng.geometric(0.02, 2000), "load": rng.beta(2, 20, 2000)})
    assert "share of" not in AnomalyDetector().fit(table).summary()


def test_a_fit_that_would_flag_its_own_rows_recovers():
    """The time's level leaves each row's own price out; then the product explains all but that."""
    rng, table = np.random.default_rng(0), series(hosts=1)
    product = rng.integers(10, size=len(table))
    prices = {"product": [f"p{k}" for k in product], "price": rng.lognormal(3, 1, 10)[product]}
    detector, today = fitted(table.hstack(pl.DataFrame(prices)))
    assert not detector.is_anomaly(today).any()
    assert detector.is_anomaly(today.with_columns(col("price") * 1.2)).all()


@pytest.mark.parametrize("wrong", [1, 96])
def test_wrong_dates_in_an_update_do_not_erase_the_history(wrong):
    detector, today = fitted(series())
    mistyped = pl.when(pl.int_range(len(today)) < wrong).then(col("t").dt.offset_by("1y"))
    summary = detector.update(
        today.with_columns(mistyped.otherwise("t")), half_life="30d"
    ).summary()
    assert f"count for {98 if wrong == 1 else 50}%" in summary
