"""The same rows give the same events, however they arrive."""

import warnings
from datetime import UTC, datetime
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars import col

import likely
from likely import AnomalyDetector, LikelyError, LikelyWarning
from likely.data.batches import batches
from tests.anomaly.watch.rows import at, changed, during, one_series, opened


@pytest.fixture(scope="module")
def eventful(fleet):
    """Two days with every kind of incident, a fault of the whole fleet and a renamed host."""
    rows = changed(fleet(1, 14, 2), during(3, 4, "db-2"), cpu=col("cpu") * 4)
    rows = changed(rows, during(9, 48, "web-1"), memory=col("memory") + 15)
    rows = changed(rows, during(15, 19, "db-1"), memory=pl.lit(55.5))
    rows = changed(rows, during(21, 23, "db-3"), traffic=None)
    rows = changed(rows, during(28, 29), errors=col("errors") + 50)
    rows = changed(rows, during(34, 48, "web-3"), host=pl.lit("web-4"))
    return rows.filter(~during(38, 42, "web-2")).sort("timestamp", maintain_order=True)


@pytest.mark.parametrize("seed", range(6))
def test_any_cut_with_saves_and_repeats_gives_the_same_events(watching, eventful, tmp_path, seed):
    whole = watching().watch(eventful)
    assert (
        set(whole["kind"]) >= {"spike", "level", "frozen", "silent"} and whole["group"].has_nulls()
    )
    rng, detector, found, repeated = np.random.default_rng(seed), watching(), [], 0
    times = eventful["timestamp"]
    # Most cuts fall inside the very steps in which something happens.
    near = times.search_sorted(whole["time"]).to_numpy() + rng.integers(0, 6, whole.height)
    cuts = np.unique([0, *near, *rng.integers(1, len(times), 5), len(times)])
    for start, stop in zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True):
        way, rows = rng.integers(6), eventful[start:stop]
        if way == 0:
            found += map(detector.watch, rows.iter_rows(named=True))
        elif way == 1 and start:
            again = eventful[:start].sample(20, with_replacement=True, seed=seed)
            with pytest.warns(LikelyWarning, match="Skipped 20 rows"):
                found.append(
                    detector.watch(pl.concat([rows, again.with_columns(cpu=col("cpu") * 9)]))
                )
            repeated += 20
        else:
            found.append(detector.watch(rows))
        if way == 2:
            detector.save(tmp_path / "m.likely")
            detector = likely.load(tmp_path / "m.likely")
    assert pl.concat(found).rows() == whole.rows()
    assert detector.skipped_ == repeated and detector.watched_until_ == times[-1].replace(
        tzinfo=UTC
    )


def test_incidents_are_what_watch_finds_and_change_nothing(watching, eventful):
    detector = watching()
    lines = detector.incidents(eventful)
    events = detector.watch(eventful)
    assert events.equals(watching().watch(eventful))
    last = events.filter(event="resolve")
    assert sorted(lines["group", "kind"].rows(), key=str) == sorted(
        last["group", "kind"].rows(), key=str
    )
    assert detector.incidents(eventful).equals(lines)  # also once they have been watched


def test_a_file_in_batches_and_out_of_order_is_watched_as_one(
    watching, eventful, tmp_path, monkeypatch
):
    rows = eventful.sort("host", "timestamp", descending=True)
    rows.write_csv(path := tmp_path / "rows.csv")
    monkeypatch.setattr("likely.anomaly.inputs.batches", partial(batches, size=20_000))
    monkeypatch.setattr("likely.anomaly.watch.rows._ROWS_TO_A_MARK", 50)
    monkeypatch.setattr("likely.anomaly.watch.rows._CELLS_AT_ONCE", 2000)
    expected, detector = watching().watch(rows), watching()
    path.with_name("bad.csv").write_text(path.read_text() + "2025-03-19 00:00:00,db-1,1,1,1x7,0\n")
    with pytest.raises(LikelyError, match="1x7"):
        detector.watch(path.with_name("bad.csv"))
    assert detector.watch(path).equals(expected)


def test_a_row_from_the_far_future_does_not_make_all_others_late(watching, eventful):
    detector = watching()
    with pytest.warns(LikelyWarning, match="from the future"):
        detector.watch(eventful.row(0, named=True) | {"timestamp": datetime(2205, 3, 17)})
    assert detector.watch(eventful).equals(watching().watch(eventful))


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin"])
def test_one_row_as_text_is_read_as_its_table_is(zone):
    rows = changed(one_series(16), during(5, 6), latency=col("latency") + 50)
    rows = rows.with_columns(col("timestamp").dt.replace_time_zone(zone))
    found = []
    for by_row in (False, True):
        detector = AnomalyDetector(time="timestamp", false_alarms="0.2/week").fit(rows[:-288])
        texts = [r | {"timestamp": r["timestamp"].isoformat()} for r in rows[-288:].to_dicts()]
        found.append(pl.concat(map(detector.watch, texts if by_row else [rows[-288:]])))
    assert found[0].equals(found[1]) and found[0]["time"][0] == rows["timestamp"][-288 + 30]


def test_a_history_too_large_to_keep_is_run_through_at_the_fit(
    fleet, eventful, monkeypatch, watching
):
    monkeypatch.setattr("likely.anomaly.training.build.memory_size", lambda schema: 3000)
    detector = AnomalyDetector(by="host", time="timestamp", false_alarms="0.2/week").fit(fleet(0))
    assert opened(detector.watch(eventful)) == opened(watching().watch(eventful))


def test_an_update_is_history_too(fleet):
    detector = AnomalyDetector(by="host", time="timestamp", false_alarms="0.2/week").fit(
        fleet(0, 0, 12)
    )
    assert detector.watched_until_ < at(-48).replace(tzinfo=UTC)
    rows = changed(fleet(1, 14, 1), during(3, 4, "db-2"), memory=col("memory") + 20)
    with warnings.catch_warnings(action="ignore", category=LikelyWarning):
        detector.update(fleet(2, 12, 2))
    assert detector.watched_until_ == at(-1 / 6).replace(tzinfo=UTC)
    assert opened(detector.watch(rows)) == [("db-2", at(3), "memory")]


def test_without_a_time_incidents_are_runs_of_flagged_rows():
    rng = np.random.default_rng(0)
    detector = AnomalyDetector(false_alarms=1e-5).fit(pl.DataFrame({"x": rng.normal(size=2000)}))
    x = np.zeros(100)
    x[[10, 11, 14, 18, 99]] = 30
    found = detector.incidents(pl.DataFrame({"x": x}))
    assert found["start", "end", "rows"].rows() == [(10, 14, 3), (18, 18, 1), (99, 99, 1)]
    with pytest.raises(LikelyError, match="time"):
        detector.watch(pl.DataFrame({"x": x}))
