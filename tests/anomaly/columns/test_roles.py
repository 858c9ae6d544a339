"""What each column is taken for, from the whole history, and how it is read from then on."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likely
from likely import AnomalyDetector

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def with_check_digit(number):
    doubled = [sum(divmod(int(d) * (2 - k % 2), 10)) for k, d in enumerate(str(number)[::-1])]
    return number * 10 + -sum(doubled) % 10


def test_personal_numbers_are_carried_along_and_are_not_in_the_model_file(random, tmp_path):
    def numbers(low, distinct=400):
        return random.choice(random.integers(low, 2 * low, distinct), 400)

    personal = {
        "contact": [f"+49{number}" for number in numbers(10**9)],
        "ssn": numbers(10**8),
        "Account No": numbers(10**7, distinct=20),
        "mobilePhone": [f"(555) {number}" for number in numbers(10**6, distinct=20)],
        "token": [with_check_digit(int(number)) for number in numbers(10**13)],
    }
    measured = {"account_balance": numbers(10**7), "bytes": numbers(10**14), "cards": numbers(9)}
    rows = pl.DataFrame(personal | measured | {"card": ["visa", "amex"] * 200, "who": "Ann Lee"})
    rows.write_csv(tmp_path / "rows.csv")
    detector = AnomalyDetector(ignore="who").fit(tmp_path / "rows.csv")
    assert set(detector.feature_names_in_) == {*measured, "card"}
    detector.save(tmp_path / "model.likely")
    content = (tmp_path / "model.likely").read_bytes()
    assert np.float64(rows["bytes"][0]).tobytes() in content
    for cell in rows.select(*personal, "who").row(0):
        assert str(cell).encode() not in content
        assert isinstance(cell, str) or np.float64(cell).tobytes() not in content


def test_a_textbook_model_keeps_no_level_of_the_categories_that_it_carries(random, tmp_path):
    rows = {"x": random.normal(size=100), "customer": ["Ann Lee", "Bo Chen"] * 50}
    AnomalyDetector("independent").fit(rows).save(tmp_path / "model.likely")
    assert b"Ann Lee" not in (tmp_path / "model.likely").read_bytes()


def test_a_measurement_is_not_a_date_for_its_size_and_a_part_of_its_name(random):
    dates = ["created_at", "timestamp", "startTime", "birthdate"]
    measured = ["response_time_ns", "update_bytes", "response_time", "time_ms"]
    rows = {name: random.normal(1.7e9, 5e7, 100).astype(int) for name in dates + measured}
    with pytest.warns(likely.LikelyWarning, match="Took startTime for times since 1970"):
        assert list(AnomalyDetector("independent").fit(rows).feature_names_in_) == measured


def test_roles_come_from_every_batch_and_file(random, tmp_path, monkeypatch):
    monkeypatch.setattr("likely.data.batches.BATCH_BYTES", 20_000)
    rows = pl.DataFrame({name: random.normal(10, 1, 1000) for name in ("a", "late", "queue")})
    early = rows.drop("late").with_columns(queue=pl.lit("warming up"))
    for suffix, write in (("csv", pl.DataFrame.write_csv), ("jsonl", pl.DataFrame.write_ndjson)):
        (folder := tmp_path / suffix).mkdir()
        write(pl.concat([early] * 3), folder / f"1.{suffix}")
        write(rows, folder / f"2.{suffix}")
        detector = AnomalyDetector("independent").fit(folder)
        means = dict(zip(detector.feature_names_in_, detector.mean_, strict=True))
        assert means == pytest.approx(rows.mean().row(0, named=True))


def daily_load(random, zone, start="2025-03-20", days=20):
    times = pd.date_range(start, periods=48 * days, freq="30min", tz=zone)
    load = 40 + 30 * ((times.hour >= 9) & (times.hour < 17)) + random.normal(size=len(times))
    return pd.DataFrame({"t": times, "load": load})


def test_time_zone_takes_times_without_an_offset_for_utc(random):
    rows = daily_load(random, "Europe/Berlin")  # the clocks change in the middle
    bare = rows.assign(t=rows.t.dt.tz_convert(None))
    with pytest.warns(likely.LikelyWarning, match="taken as UTC"):
        detector = AnomalyDetector(time="t", time_zone="Europe/Berlin").fit(bare)
    zoned = AnomalyDetector(time="t").fit(rows)
    np.testing.assert_allclose(detector.anomaly_score(bare), zoned.anomaly_score(rows))


def test_an_index_of_times_without_a_name_serves_as_the_time_column(random, tmp_path):
    rows = daily_load(random, "+05:30", days=6)
    indexed = rows.set_index("t").rename_axis(None)
    expected = AnomalyDetector(time="t").fit(rows).anomaly_score(rows)
    assert "time='index'" in AnomalyDetector().fit(indexed).summary()
    detector = AnomalyDetector(time="index").fit(indexed)
    indexed.to_parquet(tmp_path / "rows.parquet")
    bare = indexed.tz_localize(None)
    for later in (indexed, bare, tmp_path / "rows.parquet"):
        np.testing.assert_allclose(detector.anomaly_score(later), expected)
    assert detector.annotate(indexed).index.equals(indexed.index)


def test_a_feature_reads_its_inputs_as_at_fit(random):
    rows = daily_load(random, "America/New_York", days=4).assign(shift=["N", "D", "1"] * 64)
    features = {"hour": "extract(hour from t)", "night": "case when shift = 'N' then 1 else 0 end"}
    detector = AnomalyDetector("independent", features=features).fit(rows)
    assert detector.mean_[1:] == pytest.approx([11.5, 1 / 3])
    expected = detector.score_samples(rows[:3])
    for row, score in zip(rows[:3].to_dict("records"), expected, strict=True):
        row |= {"t": row["t"].tz_convert("UTC").isoformat()}
        row |= {"shift": 1} if row["shift"] == "1" else {}
        assert detector.score_samples(row)[0] == pytest.approx(score)


@pytest.mark.parametrize("zone", ["+05:30", "Europe/Berlin", None])
def test_incidents_are_in_the_clock_of_the_data(zone, random):
    rows = daily_load(random, zone, days=14)
    rows = rows.assign(t=[time.isoformat() for time in rows.t])
    detector = AnomalyDetector(time="t").fit(rows[:-48])
    later = rows[-48:].assign(load=rows.load[-48:] + 50 * (np.arange(48) == 7))
    start = detector.incidents(later).sort_values("peak").start.iloc[-1]
    assert start.isoformat() == later.t.iloc[7]
