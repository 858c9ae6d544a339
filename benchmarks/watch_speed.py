"""`watch` against River's HalfSpaceTrees; a fleet of 10,000 groups; and memory over a year."""

import copy
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil
from river import anomaly, preprocessing

import likely
from benchmarks.measure import best_seconds, duration, print_table

START, STEPS_IN_A_DAY = np.datetime64("2025-01-06", "us"), 288
RIVER_ROWS = 3000  # it takes the same time for each, and all would take minutes


def fleet(groups: int, metrics: int, first: int, steps: int) -> pl.DataFrame:
    """Five-minute rows with a daily cycle, in the order of time."""
    rng, step = np.random.default_rng(first), np.arange(first, first + steps).repeat(groups)
    load = 2 + np.sin(2 * np.pi * step / STEPS_IN_A_DAY)
    values = 10 * load[:, None] + rng.normal(size=(len(step), metrics))
    hosts = pl.Series([f"host-{k}" for k in range(groups)]).gather(np.arange(len(step)) % groups)
    return pl.DataFrame(values, [f"m{j}" for j in range(metrics)], orient="row").with_columns(
        timestamp=START + step * np.timedelta64(5, "m"), host=hosts
    )


def fitted(history: pl.DataFrame) -> likely.AnomalyDetector:
    detector = likely.AnomalyDetector(by="host", time="timestamp", false_alarms="1/day")
    assert detector.fit(history).step_ == 300
    return detector


def against_river(metrics: int) -> tuple[str, ...]:
    """Each scores a row and then learns it. River keeps one model, not one for each host.

    Its trees need values between 0 and 1, so its manual puts a scaler before them. They are also
    timed alone, on rows that were scaled beforehand.
    """
    week = 7 * STEPS_IN_A_DAY
    detector, rows = fitted(fleet(10, metrics, 0, week)), fleet(10, metrics, week, 2 * week)
    dicts, cells = rows[:RIVER_ROWS].to_dicts(), rows[:RIVER_ROWS].drop("timestamp", "host")
    scaled = cells.select((pl.all() - pl.all().min()) / (pl.all().max() - pl.all().min()))
    pipeline = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    fresh = [copy.deepcopy(detector) for _ in range(8)]

    def river(model: Any, rows: list[dict[str, float]]) -> None:
        for row in rows:
            model.score_one(row)
            model.learn_one(row)

    def one_by_one() -> None:
        watch = fresh.pop().watch
        for row in dicts:
            watch(row)

    seconds = best_seconds(
        partial(river, pipeline, cells.to_dicts()),
        partial(river, anomaly.HalfSpaceTrees(seed=0), scaled.to_dicts()),
        one_by_one,
        lambda: fresh.pop().watch(rows),
        rounds=3,
    )
    peer, alone, one, batch = np.array(seconds) / [RIVER_ROWS, RIVER_ROWS, RIVER_ROWS, rows.height]
    own = (f"{duration(t)}: {peer / t:.1f}x; {alone / t:.1f}x" for t in (batch, one))
    return str(metrics), f"{duration(peer)}; {duration(alone)}", *own


def large_fleet(groups: int) -> list[tuple[str, str]]:
    metrics, history = 20, 96
    detector, seconds = fitted(fleet(groups, metrics, 0, history)), []
    for step in range(history, history + 30):  # a whole block, whose end is the most work
        rows, start = fleet(groups, metrics, step, 1), time.perf_counter()
        detector.watch(rows)
        seconds.append(time.perf_counter() - start)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        detector.save(path := Path(folder) / "m.likely")
        saving, size = time.perf_counter() - start, path.stat().st_size
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    name = f"{groups:,} groups of {metrics} metrics"
    return [
        (
            f"{name}: a time step, median and longest",
            f"{duration(np.median(seconds))}, {duration(max(seconds))}",
        ),
        ("its model file, and the time to save it", f"{size / 1e6:,.0f} MB, {duration(saving)}"),
        ("peak memory, with the fit and the save", f"{peak / 1e9:.1f} GB"),
    ]


def year() -> tuple[str, str]:
    """20 hosts of 6 metrics, all renamed every week."""
    week, sizes = 7 * STEPS_IN_A_DAY, []
    detector = fitted(fleet(20, 6, 0, week))
    for number in range(1, 53):
        rows = fleet(20, 6, number * week, week)
        detector.watch(rows.with_columns(pl.col("host") + f"-{number}"))
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    return "memory after 4, 26 and 52 weeks of weekly rollouts", ", ".join(
        f"{sizes[k - 1]:.0f} MB" for k in (4, 26, 52)
    )


def main(groups: int = 10_000) -> None:
    header = [
        "metrics",
        "HalfSpaceTrees: with its scaler; alone",
        "likely, in a batch",
        "likely, one dict at a time",
    ]
    print_table("Time for a row", header, map(against_river, (1, 6, 20)))
    print_table("Scale", ["", "likely"], [year(), *large_fleet(groups)])


if __name__ == "__main__":
    main()
