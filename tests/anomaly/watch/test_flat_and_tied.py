"""Metrics that never move, and events that share their time."""

import numpy as np
import polars as pl
import pytest

from likely import AnomalyDetector

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")


def hosts(count, steps):
    step, host = np.divmod(np.arange(count * steps), count)
    noise = np.random.default_rng(0).uniform(-2, 2, (2, len(step)))
    times = np.datetime64("2025-03-03", "us") + step * np.timedelta64(15, "m")
    return pl.DataFrame({"t": times, "host": host, "cpu": 40 + noise[0], "mem": 60 + noise[1]})


def fitted(history):
    return AnomalyDetector(by="host", time="t", false_alarms="1/week").fit(history)


def test_a_flat_metric_is_not_held_to_its_peers_cycle_but_alerts_when_it_moves():
    cycling = pl.col("cpu") + 20 * (pl.col("t").dt.hour() / 4).sin()
    table = hosts(6, 2016).with_columns(cpu=pl.when(host=4).then(40.0).otherwise(cycling))
    detector = fitted(table)
    table[-2, "cpu"] = 70.0
    assert detector.incidents(table).filter(group="4")["start"].to_list() == [table[-2, "t"]]


def test_events_of_one_group_and_time_are_no_incident_of_a_fleet():
    events = hosts(1, 800).with_columns(pl.col("t").dt.truncate("3h"))
    detector = fitted(events)
    events[600, "cpu"], events[610, "cpu"] = 80.0, 90.0
    (line,) = detector.incidents(events).filter(pl.col("peak") > 8).to_dicts()
    assert (line["group"], line["reason"][:7]) == ("0", "cpu 90,")
