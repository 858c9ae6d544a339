"""Rows of metrics over HTTP raise the incidents that `watch` raises, and each is delivered once."""
# ruff: noqa: F811  (fixtures that are imported)

import json
import sqlite3
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import likely
from likely.alerting.delivery import as_events, receivers
from likely.server.requests import Asked
from likely.server.writes import alerts
from likely.server.writes.detector import DetectorReplica
from tests.alerting.conftest import alertmanager, firing, quick_retries, webhook  # noqa: F401

WATCH, INCIDENTS = "/models/ops/watch", "/models/ops/incidents"
HISTORY = 1500  # steps


def metrics(step, steps=HISTORY + 120):
    """Of three hosts. The load of b is far too high for a while after the history."""
    times = [datetime(2025, 3, 1) + number * step for number in range(steps)]
    rows = pl.DataFrame({"time": times}).join(pl.DataFrame({"host": ["a", "b", "c"]}), how="cross")
    rows = rows.with_columns(load=np.random.default_rng(0).normal(50, 2, rows.height))
    is_high = (pl.col("host") == "b") & pl.col("time").is_between(*times[HISTORY + 20 :: 10][:2])
    return rows.sort("time", "host").with_columns(pl.col("load") + 60 * is_high)


def fitted(rows):
    return likely.AnomalyDetector(by="host", time="time", false_alarms=1e-6).fit(rows)


ROWS = metrics(timedelta(minutes=5))
PAST, FAULT, CALM = ROWS[: 3 * HISTORY], ROWS[3 * HISTORY :][:78], ROWS[3 * HISTORY + 78 :]


@pytest.fixture(scope="module")
def detector():
    return fitted(PAST)


@pytest.fixture
def ops(detector, tmp_path):
    detector.save(path := tmp_path / "ops.likely")
    return path


@pytest.fixture
def expected(ops):
    """The opening and the end of the one incident."""
    events = as_events(likely.load(ops).watch(pl.concat([FAULT, CALM])))
    assert [(event["event"], event["group"]) for event in events] == [
        ("open", "b"),
        ("resolve", "b"),
    ]
    return events


def send(client, rows, **headers):
    reply = client.post(WATCH, content=f'{{"rows":{rows.write_json()}}}', headers=headers)
    assert reply.status_code == 200, reply.text
    return reply.json()["rows"]


def asked(rows):
    return Asked(b"", rows.write_csv().encode(), "text/csv")


def delivered(webhook):
    return [event for body in webhook.bodies for event in body["events"]]


def test_two_workers_raise_list_and_deliver_what_watch_does_once(
    ops, expected, in_process, webhook, wait_until
):
    options = {"writable": True, "webhook": webhook.url}
    with in_process(ops, **options) as first, in_process(ops, **options) as second:
        parts = enumerate(FAULT.iter_slices(7))
        assert [e for n, part in parts for e in send((first, second)[n % 2], part)] == expected[:1]
        for client in (first, second):
            assert client.get(INCIDENTS).json()["rows"] == expected[:1]
            assert 'likely_open_incidents{model="ops"} 1' in client.get("/metrics").text
        first.slots["ops"].fold()
        key = {"idempotency-key": "calm"}
        assert send(second, CALM, **key) == send(first, CALM, **key) == expected[1:]
        assert first.get(INCIDENTS).json()["rows"] == []
        wait_until(lambda: 'undelivered_alerts{model="ops"} 0' in first.get("/metrics").text)
    assert delivered(webhook) == expected
    assert likely.load(ops).watched_until_.replace(tzinfo=None) == ROWS["time"].max()


def test_an_alert_outlasts_a_kill_and_a_receiver_that_is_down(
    ops, expected, in_process, webhook, wait_until, monkeypatch
):
    monkeypatch.setattr(alerts, "_RETRY_SECONDS", 0)
    killed = DetectorReplica(ops, receivers(None, webhook.url))
    killed.watch(asked(FAULT), None)  # it neither delivers nor folds
    webhook.statuses += [503] * 4
    with in_process(ops, writable=True, webhook=webhook.url) as client:
        assert send(client, pl.concat([FAULT, CALM])) == expected[1:]
        wait_until(lambda: len(delivered(webhook)) == 2)
        assert 'delivery_failures_total{model="ops"} 1' in client.get("/metrics").text
    assert delivered(webhook) == expected


def test_alertmanager_fires_and_resolves(
    ops, expected, in_process, alertmanager, firing, wait_until
):
    with in_process(ops, writable=True, alertmanager=alertmanager) as client:
        send(client, FAULT)
        wait_until(lambda: list(firing()) == [expected[0]["incident"]])
        send(client, CALM)
        wait_until(lambda: not firing())


def test_silence_is_noticed_though_no_new_row_comes(tmp_path, in_process, webhook, wait_until):
    rows = metrics(timedelta(milliseconds=250))
    fitted(rows[: 3 * HISTORY]).save(path := tmp_path / "ops.likely")
    with in_process(path, writable=True, webhook=webhook.url) as client:
        last = rows[3 * HISTORY :][:9]
        wait_until(lambda: send(client, last) or delivered(webhook))  # as a stuck exporter would
        assert {event["kind"] for event in client.get(INCIDENTS).json()["rows"]} == {"silent"}
    assert {(e["event"], e["kind"]) for e in delivered(webhook)} == {("open", "silent")}


def test_a_bad_row_refuses_its_request_and_teaches_nothing(ops, expected, in_process):
    with in_process(ops, writable=True) as client:
        rows = json.loads(FAULT.write_json())
        reply = client.post(WATCH, json={"rows": [*rows, rows[-1] | {"load": "high"}]})
        assert (reply.status_code, '"high" in column load' in reply.json()["detail"]) == (422, True)
        assert send(client, FAULT) == expected[:1]


def test_rows_that_the_journal_could_not_take_are_judged_when_they_come_again(
    ops, expected, monkeypatch
):
    def full(writes):
        raise sqlite3.OperationalError("database or disk is full")

    fleet = DetectorReplica(ops, [])
    with monkeypatch.context() as patch, pytest.raises(sqlite3.Error):
        patch.setattr(fleet.journal, "append", full)
        fleet.watch(asked(FAULT), None)
    assert fleet.watch(asked(FAULT), None)[2] == expected[:1]


@pytest.mark.parametrize("taken", [0, 30])
def test_a_fit_is_given_the_rows_that_came_since_and_keeps_the_incident(ops, expected, taken):
    (fleet := DetectorReplica(ops, [])).watch(asked(FAULT), None)
    fleet.fold()
    fitted(pl.concat([PAST, FAULT[:taken]])).save(ops)
    fleet.fold()
    assert likely.load(ops).watched_until_.replace(tzinfo=None) == FAULT["time"].max()
    [end] = fleet.watch(asked(CALM), None)[2]
    assert (end["event"], end["incident"]) == ("resolve", expected[0]["incident"])
    assert len(fleet.journal.run("SELECT * FROM alerts")) == 2


def test_an_incident_that_a_new_model_does_not_know_is_ended(ops):
    (fleet := DetectorReplica(ops, [])).watch(asked(FAULT), None)
    fitted(ROWS).save(ops)
    fleet.fold()
    fleet.watch(asked(CALM), None)
    assert fleet.open_incidents() == []
    assert fleet.journal.run("SELECT event FROM alerts ORDER BY number") == [
        ("open",),
        ("resolve",),
    ]
