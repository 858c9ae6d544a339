"""Totals count what happened to the rows, whatever their cells say."""

import numpy as np
import polars as pl

import likely
from likely.anomaly.explain.totals import Totals
from likely.anomaly.streaming import annotated_batches


def test_a_column_named_like_a_note_is_not_counted_as_a_fallback():
    rng, name = np.random.default_rng(0), "by a fallback"
    history = pl.DataFrame({"host": ["a", "b"] * 100, name: rng.normal(size=200)})
    history = history.with_columns(cpu=rng.normal(size=200))
    detector = likely.AnomalyDetector(by="host").fit(history)
    rows = pl.DataFrame(
        {"host": ["a", "c", "a", "b"], name: [None, 0, None, 0], "cpu": [0, 0, None, 50]}
    )
    totals = Totals()
    list(annotated_batches(detector, rows, totals))
    assert totals == Totals(rows=4, flagged=1, unscored=1, fallbacks=1, reasons={"cpu": 1})
