"""The value and the range that were expected of a measurement, row by row."""

import numpy as np
import polars as pl

from likely._arrays import Floats, Ints
from likely.anomaly.baseline.scales import usual_counts
from likely.anomaly.explain.attribution import (
    attribute,
    dense_columns,
    expected_ranges,
    in_reading_units,
)
from likely.anomaly.explain.reasons import in_user_units
from likely.anomaly.model import AnomalyModel, Scored


def band(model: AnomalyModel, scored: Scored, rows: Ints, column: int) -> Floats:
    """Low, expected and high, given each row's other cells; if flagged, as its reason says."""
    columns = np.full(len(rows), column)
    if column in (dense := dense_columns(model).tolist()):
        own = np.full(len(rows), dense.index(column))
        standard = expected_ranges(model, scored.residuals.z[rows], own, np.full(len(rows), np.nan))
        bounds = in_reading_units(model, scored, rows, columns, standard)
    else:
        assert scored.residuals.counts
        place = model.baseline.counted.tolist().index(column)
        bounds = usual_counts(*(cells[rows, place] for cells in scored.residuals.counts))
    if len(flagged := rows[scored.flags[rows]]):
        faults, order = attribute(model, scored, flagged, 1), np.argsort(rows)
        named = faults.column == column
        bounds[order[rows[order].searchsorted(faults.row[named])]] = faults.bounds[named]
    return in_user_units(model, columns, bounds)


def band_columns(model: AnomalyModel, scored: Scored) -> list[pl.Series]:
    """For every measurement but the counters, whose running total is not foreseen."""
    rows, columns = np.arange(len(scored.scores)), []
    for j, name in enumerate(model.schema.measurements):
        if name not in model.schema.counters:
            low, expected, high = band(model, scored, rows, j).T if len(rows) else np.zeros((3, 0))
            parts = {"expected": expected, "low": low, "high": high}
            columns += [pl.Series(f"{name}_{k}", v, nan_to_null=True) for k, v in parts.items()]
    return columns
