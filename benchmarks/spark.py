"""ALS against MLlib's on a cluster of two executors, and the detector against one machine."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession

import likely
from benchmarks.cluster import local_cluster
from benchmarks.large_files import made_up_metrics
from benchmarks.measure import duration, print_table

RATINGS, METRICS, FITS_IN_A_ROW = (4_000_000, 10_000_000), 4_000_000, 10
_MLLIB: dict[str, dict[str, Any]] = {
    "MLlib, defaults": {},
    "MLlib, tuned": {"rank": 15, "regParam": 0.05, "numUserBlocks": 2, "numItemBlocks": 2},
}
ALS_HEADER = ["ratings", "model", "fit", "over likely's", "RMSE"]


def made_up_ratings(rows: int, users: int, items: int = 12_000) -> pl.DataFrame:
    """Stars from biases and 12 tastes of falling weight, with uneven activity and popularity."""
    rng = np.random.default_rng(0)
    user, item = (
        rng.choice(
            count, int(rows * 1.25), p=(weights := rng.lognormal(0, spread, count)) / weights.sum()
        )
        for count, spread in ((users, 0.9), (items, 1.5))
    )
    stars = 3.5 + rng.normal(0, 0.4, users)[user] + rng.normal(0, 0.45, items)[item]
    for weight in 0.35 / np.sqrt(np.arange(1, 13)):
        stars += weight * rng.normal(size=users)[user] * rng.normal(size=items)[item]
    stars = (stars + rng.normal(0, 0.7, len(user))).round().clip(1, 5)
    frame = pl.DataFrame({"user": user, "item": item, "rating": stars})
    frame = frame.unique(["user", "item"], maintain_order=True).head(rows)
    return frame.cast({"user": pl.Int32, "item": pl.Int32, "rating": pl.Float32})


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def on_disk(frame: pl.DataFrame, path: Path) -> str:
    frame.write_parquet(path, row_group_size=100_000)
    return str(path)


def rmse(predicted: Any, name: str) -> float:
    error = f"sqrt(avg(pow(least(greatest({name}, 1), 5) - rating, 2)))"
    return float(predicted.selectExpr(error).collect()[0][0])


def split_on_disk(size: int, folder: Path) -> tuple[str, str]:
    rows = made_up_ratings(size + 100_000, users=size // 70)
    train, test = rows[:size], rows[size:]
    test = test.join(train, on="user", how="semi").join(train, on="item", how="semi")
    return on_disk(train, folder / f"train-{size}"), on_disk(test, folder / f"test-{size}")


def als_lines(spark: SparkSession, size: int, paths: tuple[str, str]) -> Iterator[list[str]]:
    """Each side follows a small run of its own, which starts its workers and warms its code."""
    ratings, pairs = map(spark.read.parquet, paths)
    likely.Recommender("als", iterations=2).fit(pairs)
    recommender, mine = timed(likely.Recommender("als").fit, ratings)
    error = rmse(recommender.annotate(pairs), "predicted")
    yield [f"{size:,}", "likely, defaults", duration(mine), "", f"{error:.4f}"]
    ALS(maxIter=2, seed=0).fit(pairs)
    for name, settings in _MLLIB.items():
        model, theirs = timed(ALS(seed=0, **settings).fit, ratings)
        error = rmse(model.transform(pairs), "prediction")
        yield [f"{size:,}", name, duration(theirs), f"{theirs / mine:.1f}x", f"{error:.4f}"]


def fits_in_a_row(spark: SparkSession, path: str) -> list[str]:
    """What one fit leaves in the driver's heap would fail a later one."""
    fit = likely.Recommender("als").fit
    seconds = [timed(fit, spark.read.parquet(path))[1] for _ in range(FITS_IN_A_ROW)]
    return [str(len(seconds)), duration(min(seconds)), duration(max(seconds))]


def exhaust(frame: Any) -> None:
    frame.write.format("noop").mode("overwrite").save()


def detector_lines(spark: SparkSession, folder: Path) -> Iterator[list[str]]:
    path = on_disk(made_up_metrics(METRICS), folder / "metrics.parquet")
    detector, frame = likely.AnomalyDetector(by="host", time="timestamp"), spark.read.parquet(path)
    exhaust(detector.fit(frame.limit(20_000)).annotate(frame.limit(20_000).repartition(2)))
    yield ["fit", *(duration(timed(detector.fit, table)[1]) for table in (frame, path))]
    on_spark = timed(lambda: exhaust(detector.annotate(frame)))[1]
    yield ["annotate", duration(on_spark), duration(timed(detector.annotate, path)[1])]
    yield ["incidents", *(duration(timed(detector.incidents, t)[1]) for t in (frame, path))]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, local_cluster() as spark:
        files = {size: split_on_disk(size, Path(folder)) for size in RATINGS}
        lines = (line for size, paths in files.items() for line in als_lines(spark, size, paths))
        print_table("ALS on made-up ratings, on two executors", ALS_HEADER, lines)
        print_table(
            f"ALS fits in a row on {RATINGS[-1]:,} ratings, at Spark's default memory",
            ["fits", "fastest", "slowest"],
            [fits_in_a_row(spark, files[RATINGS[-1]][0])],
        )
        print_table(
            f"The default detector with by and time, on {METRICS:,} rows of Parquet",
            ["step", "two executors", "one process on the same cores"],
            detector_lines(spark, Path(folder)),
        )
