"""The detectors' speed beside scikit-learn, SciPy, NumPy and PyOD, in one run."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats
from sklearn.covariance import EmpiricalCovariance, empirical_covariance
from sklearn.ensemble import IsolationForest
from threadpoolctl import threadpool_limits

import likely
from benchmarks.datasets import make_jobs
from benchmarks.measure import best_seconds, duration, print_table
from likely.textbook import estimate_gaussian

HEADER = ["work", "likely", "peer", "ratio", "target"]


def line(work: str, target: str, ours: float, *peers: float) -> tuple[str, ...]:
    return work, duration(ours), duration(min(peers)), f"{min(peers) / ours:.1f}x", target


def clustered(rows: int, columns: int) -> np.ndarray:
    """Skewed clusters, so that the default model is its three mixtures and not one Gaussian."""
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(rows, columns)) @ rng.normal(size=(columns, columns)) / columns**0.5
    cells += rng.normal(size=(8, columns))[rng.integers(8, size=rows)]
    cells[:, ::3] = np.exp(cells[:, ::3] / 2)
    return cells


def in_turn(*rivals) -> list[float]:
    """Each on its own: BLAS threads spin on after a call, and would slow the next rival."""
    times = []
    for rival in rivals:
        time.sleep(0.3)
        times += best_seconds(rival, rounds=20)
    return times


def textbook(rows: int, columns: int):
    table, shape = clustered(rows, columns), f"{rows:,} x {columns}"
    detector = likely.AnomalyDetector("multivariate").fit(table)
    fitted = EmpiricalCovariance().fit(table)
    normal = stats.multivariate_normal(fitted.location_, fitted.covariance_)
    times = in_turn(
        lambda: detector.score_samples(table),
        lambda: fitted.mahalanobis(table),
        lambda: normal.logpdf(table),
    )
    yield line(f"multivariate scoring, {shape}", "3x", *times)
    times = in_turn(
        lambda: estimate_gaussian(table, full=True),
        lambda: (table.mean(axis=0), empirical_covariance(table)),
        lambda: (table.mean(axis=0), np.cov(table.T, bias=True)),
    )
    yield line(f"mean and covariance, {shape}", "2x", *times)


def default(columns: int, threads: int | None):
    from pyod.models.iforest import IForest

    table, fresh = np.split(clustered(200_000, columns), 2)
    ours, forest = likely.AnomalyDetector(n_jobs=threads), IForest(random_state=0)
    shape = f"{columns} columns" + ", one thread" * (threads == 1)
    with threadpool_limits(threads):
        times = best_seconds(lambda: ours.fit(table), lambda: forest.fit(table), rounds=3)
        yield line(f"fit, {shape}", "1x", *times)
        calls = ours.anomaly_score, forest.decision_function
        times = best_seconds(*(lambda call=call: call(fresh) for call in calls), rounds=3)
        yield line(f"batch scoring, {shape}", "1.5x", *times)
        if threads is None:
            times = best_seconds(*(lambda call=call: call(fresh[:1]) for call in calls), calls=20)
            yield line(f"one row, {shape}", "20x", *times)


def against_neighbours(columns: int):
    from pyod.models.knn import KNN

    table, fresh = np.split(clustered(102_000, columns), [100_000])
    ours, peer = likely.AnomalyDetector().fit(table), KNN().fit(table)
    calls = ours.anomaly_score, peer.decision_function
    times = best_seconds(*(lambda call=call: call(fresh) for call in calls), rounds=2)
    return line(f"2,000 rows against PyOD's KNN, {columns} columns", "10x", *times)


def fleet():
    with tempfile.TemporaryDirectory() as folder:
        paths = [make_jobs(Path(folder, str(s)), 0, s) / "ops" / "history.csv" for s in (1, 10)]
        detector = likely.AnomalyDetector(by="host", time="timestamp")

        def a_forest_for_each_host() -> None:
            for rows in (
                pl.read_csv(paths[1]).drop("timestamp").partition_by("host", include_key=False)
            ):
                IsolationForest(random_state=0).fit(rows.fill_null(strategy="mean").to_numpy())

        fits = (lambda path=path: detector.fit(path) for path in paths)
        small, large, peer = best_seconds(*fits, a_forest_for_each_host, rounds=1)
    yield line("ops job at scale 10, against an IsolationForest for each host", "2x", large, peer)
    growth = f"{large / small:.1f}x the time"
    yield "ops job at scale 10, against scale 1", duration(large), duration(small), growth, "12x"


def main() -> None:
    shapes = [(1_000_000, 10), (100_000, 20), (10_000, 30), (200_000, 50)]
    title = "Textbook models, against the faster of scikit-learn and SciPy or NumPy"
    print_table(title, HEADER, (row for shape in shapes for row in textbook(*shape)))
    runs = [(columns, threads) for threads in (None, 1) for columns in (10, 20, 30)]
    title = "The default detector on 100,000 rows, against PyOD's IForest"
    print_table(title, HEADER, (row for run in runs for row in default(*run)))
    print_table("Other peers", HEADER, [against_neighbours(10), against_neighbours(30), *fleet()])


if __name__ == "__main__":
    main()
