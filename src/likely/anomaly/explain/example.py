"""A row that the model finds normal, to show what scoring needs."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from likely.anomaly.columns.schema import KEY_SEPARATOR
from likely.anomaly.explain.attribution import dense_columns, expected_ranges, in_reading_units
from likely.anomaly.explain.reasons import in_user_units
from likely.anomaly.model import AnomalyModel


def typical_row(model: AnomalyModel) -> dict[str, Any]:
    """The names and time of the likeliest row of the sample, with what it was expected to hold."""
    schema, scored = model.schema, model.score(model.memory.cut(500).observations)
    observations, dense = scored.observations, dense_columns(model)
    best = int(np.lexsort([scored.scores, np.isnan(observations.numbers).sum(axis=1)])[0])
    values = np.zeros(len(schema.measurements))
    if len(dense):
        rows, own = np.full(len(dense), best), np.arange(len(dense))
        ranges = expected_ranges(model, scored.residuals.z[rows], own, np.full(len(own), np.inf))
        middles = in_reading_units(model, scored, rows, dense, ranges[:, 1:2])
        values[dense] = in_user_units(model, dense, middles)[:, 0]
    if model.info.whole_numbers is not None:
        values = np.where(model.info.whole_numbers, np.rint(values), values)
    row: dict[str, Any] = dict.fromkeys(schema.needed)
    row |= {
        name: float(f"{value:.6g}") for name, value in zip(schema.columns, values, strict=False)
    }
    row |= {
        name: cells[best]
        for name, cells in zip(schema.categories, observations.categories, strict=True)
    }
    if observations.groups is not None:
        row |= zip(schema.by, (observations.groups[best] or "").split(KEY_SEPARATOR), strict=False)
    if schema.clock and observations.times is not None and np.isfinite(observations.times[best, 0]):
        moment = datetime.fromtimestamp(observations.times[best, 0], UTC)
        written = moment if schema.clock.zone else moment.replace(tzinfo=None)
        row[schema.clock.column] = written.isoformat()
    return row
