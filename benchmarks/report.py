"""The time of a report as its table grows, and how often advice proposes a feature."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

import likely
from benchmarks.measure import best_seconds, duration, print_table

SIZES = (10_000, 1_000_000)
Job = tuple[object, pl.DataFrame, Callable[[], object]]  # a model, a table, and its scoring


def _parts(rows: int, seed: int) -> pl.DataFrame:
    """Eight skewed columns that go together, with a fault in one row of a hundred."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, 1)) + 0.5 * rng.normal(size=(rows, 8))
    faulty = rng.random(rows) < 0.01
    z[faulty, rng.integers(8, size=faulty.sum())] += 2.5
    return pl.DataFrame(np.exp(z / 2)).with_columns(label=faulty)


def _fleet(rows: int, seed: int) -> pl.DataFrame:
    step = np.arange(rows) // 20
    load = 2 + np.sin(step * 2 * np.pi / 288) + np.arange(rows) % 20
    cells = _parts(rows, seed).drop("label").to_numpy() * load[:, None]
    times = (np.datetime64("2025-01-06", "ms") + step * np.timedelta64(5, "m")).astype("M8[us]")
    hosts = pl.Series(np.arange(rows) % 20).cast(pl.String)
    return pl.DataFrame(cells).with_columns(time=times, host=hosts)


def _unlabelled(rows: int) -> Job:
    detector = likely.AnomalyDetector().fit(
        _parts(10_000, 0).filter(~pl.col("label")).drop("label")
    )
    table = _parts(rows, 1).drop("label")
    return detector, table, lambda: detector.annotate(table)


def _labelled(rows: int) -> Job:
    detector, table = likely.AnomalyDetector().fit(_parts(10_000, 0), "label"), _parts(rows, 1)
    return detector, table, lambda: detector.annotate(table)


def _timed(rows: int) -> Job:
    detector = likely.AnomalyDetector(by="host", time="time").fit(_fleet(60_000, 0))
    table = _fleet(rows, 1)
    return detector, table, lambda: detector.incidents(table)


def _shop(rows: int) -> Job:
    rng = np.random.default_rng(0)
    users, items = rng.integers(rows // 25, size=rows), 4 * int(rows**0.5)
    bought = (users % 8 + 8 * (items / 8 * rng.random(rows) ** 2).astype(int)) % items
    table = pl.DataFrame({"user": users, "item": bought})
    return likely.Recommender().fit(table, evaluate=True), table, lambda: None


def _timings(page: Path) -> Iterator[list[str]]:
    jobs = {"rows": _unlabelled, "labelled rows": _labelled, "hosts": _timed, "purchases": _shop}
    for name, job in jobs.items():
        seconds, sizes = [], []
        for rows in SIZES:
            model, table, scoring = job(rows)
            whole, scored = best_seconds(
                lambda m=model, t=table: likely.report(m, t, page), scoring, rounds=3
            )
            seconds.append(whole - scored)
            sizes.append(page.stat().st_size)
        ratio, size = f"{seconds[1] / seconds[0]:.2f}x", f"{max(sizes) / 1e6:.2f} MB"
        yield [name, *map(duration, seconds), ratio, "under 3x", size, "under 3 MB"]


def _proposes(seed: int, shuffled: bool) -> bool:
    """The anomalies break the ratio of two columns among eight."""
    rng = np.random.default_rng(seed)
    x, y = np.exp(0.6 * rng.normal(size=(4000, 8))), np.arange(4000) < 100
    x[:, 0] = x[:, 1] * np.exp(0.05 * rng.normal(size=4000)) * np.where(y, 1.25, 1)
    y = rng.permutation(y) if shuffled else y
    return "features" in likely.AnomalyDetector().fit(x, y).advise(x, y)["topic"]


def main() -> None:
    warnings.simplefilter("ignore", likely.LikelyWarning)
    with tempfile.TemporaryDirectory() as folder:
        header = [
            "table",
            *(f"{rows:,} rows" for rows in SIZES),
            "ratio",
            "target",
            "page",
            "limit",
        ]
        print_table("A report, scoring aside", header, _timings(Path(folder, "report.html")))
    print_table(
        "Tables, of 20, for which advice proposes a feature",
        ["labels", "tables", "target"],
        (
            [name, sum(_proposes(seed, shuffled) for seed in range(20)), target]
            for name, shuffled, target in [("a broken ratio", False, ""), ("shuffled", True, 0)]
        ),
    )


if __name__ == "__main__":
    main()
