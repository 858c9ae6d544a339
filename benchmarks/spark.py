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

RANK, SWEEPS, METRICS = 15, 10, 4_000_000
# Penalty and blocks: MLlib's defaults, and a tuned pair. Its better time and RMSE count.
_MLLIB_SETTINGS = {4_000_000: [(0.1, 10), (0.05, 2)], 10_000_000: [(0.05, 2)]}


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


def mllib(penalty: float, blocks: int, sweeps: int = SWEEPS) -> ALS:
    return ALS(rank=RANK, maxIter=sweeps, regParam=penalty, seed=0).setNumBlocks(blocks)


def ours(sweeps: int = SWEEPS) -> likely.Recommender:
    return likely.Recommender("als", factors=RANK, iterations=sweeps)


def rmse(predicted: Any, name: str) -> float:
    error = f"sqrt(avg(pow(least(greatest({name}, 1), 5) - rating, 2)))"
    return float(predicted.selectExpr(error).collect()[0][0])


def sweeps_to_reach(target: float, train: pl.DataFrame, test: pl.DataFrame) -> int:
    """The fewest with an RMSE at least as good, found on one machine."""
    for sweeps in range(1, SWEEPS):
        errors = (
            ours(sweeps).fit(train).predict(test["user"], test["item"]) - test["rating"].to_numpy()
        )
        if np.sqrt(np.mean(errors**2)) <= target:
            return sweeps
    return SWEEPS


def als_lines(spark: SparkSession, folder: Path) -> Iterator[list[str]]:
    for size, settings in _MLLIB_SETTINGS.items():
        rows = made_up_ratings(size + 100_000, users=size // 70)
        train, test = rows[:size], rows[size:]
        test = test.join(train, on="user", how="semi").join(train, on="item", how="semi")
        ratings = spark.read.parquet(on_disk(train, folder / f"train-{size}.parquet"))
        pairs = spark.read.parquet(on_disk(test, folder / f"test-{size}.parquet"))
        theirs, mine = [], []
        for penalty, blocks in settings:
            # Spark ends idle Python workers, so each rival follows a small run of its own.
            mllib(penalty, 2, 1).fit(pairs)
            model, seconds = timed(mllib(penalty, blocks).fit, ratings)
            theirs.append((rmse(model.transform(pairs), "prediction"), seconds))
            ours(1).fit(pairs)
            recommender, seconds = timed(ours().fit, ratings)
            mine.append((rmse(recommender.annotate(pairs), "predicted"), seconds))
        (their_rmse, their_time), (my_rmse, my_time) = np.min([theirs, mine], axis=1)
        fewest = sweeps_to_reach(their_rmse, train, test)
        recommender, seconds = timed(ours(fewest).fit, ratings)
        early = fewest, rmse(recommender.annotate(pairs), "predicted"), seconds
        for sweeps, error, seconds in (SWEEPS, my_rmse, my_time), early:
            yield [
                *(f"{size:,}", str(sweeps), duration(seconds), duration(their_time)),
                *(f"{their_time / seconds:.1f}x", f"{error:.4f}", f"{their_rmse:.4f}"),
            ]


def exhaust(frame: Any) -> None:
    frame.write.format("noop").mode("overwrite").save()


def detector_lines(spark: SparkSession, folder: Path) -> Iterator[list[str]]:
    path = on_disk(made_up_metrics(METRICS), folder / "metrics.parquet")
    detector, frame = likely.AnomalyDetector(by="host", time="timestamp"), spark.read.parquet(path)
    exhaust(detector.fit(frame.limit(20_000)).annotate(frame.limit(20_000).repartition(2)))
    yield ["fit", *(duration(timed(detector.fit, table)[1]) for table in (frame, path))]
    on_spark = timed(lambda: exhaust(detector.annotate(frame)))[1]
    yield ["annotate", duration(on_spark), duration(timed(detector.annotate, path)[1])]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, local_cluster(2048) as spark:
        print_table(
            f"ALS on made-up ratings: rank {RANK}, two executors, MLlib at {SWEEPS} sweeps",
            ["ratings", "sweeps", "likely", "MLlib", "speed (target: 2x)", "RMSE", "MLlib's RMSE"],
            als_lines(spark, Path(folder)),
        )
        print_table(
            f"The default detector with by and time, on {METRICS:,} rows of Parquet",
            ["step", "two executors", "one process on the same cores"],
            detector_lines(spark, Path(folder)),
        )
