"""Clusters that offer less than a Spark of one's own."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from likely import AnomalyDetector, Recommender


def test_large_fits_work_where_persist_is_forbidden(on_spark, demo, monkeypatch):
    from pyspark.errors import AnalysisException

    def forbidden(*_):
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported")

    ratings, parts = on_spark(demo["ratings"]), on_spark(demo["parts"], 1)
    for method in ("persist", "cache", "unpersist", "checkpoint", "localCheckpoint"):
        monkeypatch.setattr(type(ratings), method, forbidden)
    # So small a table then takes the way of a large one.
    monkeypatch.setattr("likely._spark.fetching._BYTES_AT_ONCE", 100_000)
    fitted, local = (Recommender("als", iterations=1).fit(t) for t in (ratings, demo["ratings"]))
    np.testing.assert_allclose(fitted.item_factors_, local.item_factors_, atol=1e-5)
    fitted, local = (AnomalyDetector().fit(table, "result") for table in (parts, demo["parts"]))
    assert fitted.offset_ == pytest.approx(local.offset_)


def test_fits_and_answers_go_through_spark_connect(connected, on_spark, brought, demo, fleet):
    history, today = fleet(0), fleet(1, 14, 1).with_columns(cpu=60.0)
    detector = AnomalyDetector(by="host", time="timestamp").fit(on_spark(history, 1, connected))
    frame = on_spark(today, 1, connected)
    assert "connect" in type(frame).__module__
    expected = detector.incidents(today)
    assert expected.height
    assert_frame_equal(brought(detector.incidents(frame)), expected)
    assert_frame_equal(brought(detector.annotate(frame)), detector.annotate(today))

    events = demo["purchases"].head(3000)
    frame = on_spark(events, 1, connected)
    for model in (Recommender(), Recommender("als", iterations=1)):
        expected = model.fit(events).recommend(n=3)
        found = brought(model.fit(frame).recommend(n=3))
        assert_frame_equal(found, expected, check_row_order=False, rel_tol=1e-4, abs_tol=1e-5)
