import itertools
import os
import signal
from pathlib import Path

import numpy as np
import psutil

import likely


def _executors():
    """Those of this test run's own cluster."""
    mark = "org.apache.spark.executor.CoarseGrainedExecutorBackend"
    children = psutil.Process().children(recursive=True)
    return [p for p in children if p.status() != psutil.STATUS_ZOMBIE and mark in p.cmdline()]


def test_a_fit_of_the_detector_survives_the_loss_of_an_executor(spark, tmp_path):
    rows = spark.range(60_000, numPartitions=6).selectExpr("randn(1) as a", "randn(2) + 5 as b")
    expected = np.column_stack(rows.toArrow().columns)
    own, marker = {process.pid for process in _executors()}, str(tmp_path / "killed")
    assert len(own) == 2

    def fatal_once(batches):
        """Ends the executor that runs the fourth partition, the third time that it is read."""
        from pyspark import TaskContext

        if TaskContext.get().partitionId() == 3:
            with Path(marker).open("a") as visits:
                visits.write("x")
            if Path(marker).read_text() == "xxx":
                executor = next(p for p in psutil.Process().parents() if p.pid in own)
                executor.send_signal(signal.SIGKILL)
                os._exit(1)
        yield from batches

    detector = likely.AnomalyDetector("multivariate").fit(rows.mapInArrow(fatal_once, rows.schema))
    assert len(own & {process.pid for process in _executors()}) == 1
    np.testing.assert_allclose(detector.mean_, expected.mean(axis=0), rtol=1e-9)
    np.testing.assert_allclose(detector.covariance_, np.cov(expected.T, ddof=0), rtol=1e-9)


def test_als_survives_the_loss_of_an_executor_with_its_blocks(on_spark, demo, monkeypatch):
    from likely._spark.blocks import Blocks

    victim, steps, plain_map = _executors()[0], itertools.count(), Blocks.map

    def fatal_once(self, work, size):
        if next(steps) == 2:
            victim.kill()
        return plain_map(self, work, size)

    monkeypatch.setattr(Blocks, "map", fatal_once)
    fitted = likely.Recommender("als", iterations=2).fit(on_spark(demo["ratings"]))
    assert victim not in _executors()
    local = likely.Recommender("als", iterations=2).fit(demo["ratings"])
    np.testing.assert_allclose(fitted.item_factors_, local.item_factors_, atol=1e-5)
