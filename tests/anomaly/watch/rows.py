"""Rows with something wrong in them."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
from polars import col

from likely import AnomalyDetector

TODAY = datetime(2025, 3, 17)  # the day after the fleet's history


def at(hours):
    return TODAY + timedelta(hours=hours)


def during(start, end, host=None):
    inside = col("timestamp").is_between(at(start), at(end), closed="left")
    return inside if host is None else inside & (col("host") == host)


def changed(table, where, **changes):
    return table.with_columns(
        pl.when(where).then(new).otherwise(name).alias(name) for name, new in changes.items()
    )


def opened(events, *columns):
    return events.filter(event="open").select(columns or ("group", "time", "column")).rows()


def one_series(days, minutes=10, seed=0, first=-14):
    """A latency of about 100, from `first` days after today."""
    steps = np.arange(first * 1440 // minutes, (first + days) * 1440 // minutes)
    times = np.datetime64(TODAY, "us") + steps * np.timedelta64(minutes, "m")
    latency = np.random.default_rng(seed).normal(100, 3, len(steps))
    return pl.DataFrame({"timestamp": times, "latency": latency})


def watch_after_history(table, **options):
    """Fit on the rows before today, and watch the others."""
    options = {"time": "timestamp", "false_alarms": "0.2/week", "n_jobs": 1} | options
    detector = AnomalyDetector(**options).fit(table.filter(col("timestamp") < TODAY))
    return detector.watch(table.filter(col("timestamp") >= TODAY))
