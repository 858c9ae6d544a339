import gc
import os
import subprocess
import sys
import weakref

import polars as pl
import pytest

pytest.importorskip("pyspark")

from likely._spark.parts import SparkParts


def test_likely_does_not_load_pyspark_for_other_tables():
    script = """
import sys, likely
likely.AnomalyDetector("independent").fit([{"x": n % 7 + 0.5} for n in range(30)])
likely.Recommender("popular").fit({"user": [1, 2], "item": [1, 2]}).recommend()
sys.exit("pyspark" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_many_partitions_merge_in_order_and_mostly_on_the_executors(spark):
    rows = spark.range(0, 2000, numPartitions=20).where("id < 300 or id >= 500")
    driver = os.getpid()

    def work(table, first):
        return table.cells("id").to_list(), [first], 0

    def merge(a, b):
        return a[0] + b[0], a[1] + b[1], a[2] + b[2] + (os.getpid() == driver)

    ids, positions, merges_on_the_driver = SparkParts(rows).fold(work, merge)
    assert ids == [*range(300), *range(500, 2000)]
    assert positions == list(range(0, 1800, 100))
    assert merges_on_the_driver <= 3


def test_positions_are_right_though_the_count_saw_other_partitions(spark):
    parts = SparkParts(spark.range(100, numPartitions=2))
    parts._heights = {0: 100}
    assert parts.fold(lambda _, first: [first], list.__add__) == [0, 50]


def test_large_results_come_in_turns_and_in_order(spark, monkeypatch):
    monkeypatch.setattr("likely._spark.fetching._BYTES_IN_TURN", 2**29)
    parts = SparkParts(spark.range(60, numPartitions=6))
    firsts = parts.each(lambda table: table.cells("id")[0], size=2**30)
    assert list(firsts) == list(range(0, 60, 10))


def test_the_first_look_is_a_bounded_sample_and_finds_a_rare_column(spark):
    rows = spark.range(3_000_000).selectExpr("id", "if(id = 2345678, 1.5d, null) as rare")
    sample = SparkParts(rows).sample
    ids = sample.cells("id")
    assert 95_000 < len(ids) < 105_000
    assert abs(ids.mean() - 1_500_000) < 20_000
    assert sample.cells("rare").drop_nulls().to_list() == [1.5]


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "GMT+08:00", "-03:30", "PST"])
def test_times_are_in_the_sessions_zone_in_the_sample_and_on_the_executors(zone, spark):
    spark.conf.set("spark.sql.session.timeZone", zone)
    try:
        parts = SparkParts(spark.sql("select timestamp'2025-07-01 09:00:00' as at"))
        seen = parts.fold(lambda table, _: table.times("at", local=True), pl.Series.append)
        assert seen.equals(parts.sample.times("at", local=True))
        assert seen.dt.hour().to_list() == [9]
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")


def test_what_was_sent_before_is_let_go_before_more_is_sent(spark, monkeypatch):
    from likely._spark.shipping import PARCELS, mapped

    def java_side_of_a_frame():
        frame = mapped(spark.range(1), lambda batches: batches, PARCELS)
        frame.itself = frame  # as PySpark's own objects do
        return weakref.ref(frame._jdf)

    monkeypatch.setattr("likely._spark.shipping._BYTES_TO_A_COLLECTION", 0)
    gc.disable()
    try:
        first = java_side_of_a_frame()
        assert first() is not None
        java_side_of_a_frame()
        assert first() is None
    finally:
        gc.enable()
