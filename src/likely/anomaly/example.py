"""A row that the model finds normal, to show what scoring needs."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from likely.anomaly.faults import dense_columns, expected_ranges, in_reading_units
from likely.anomaly.layout import KEY_SEPARATOR
from likely.anomaly.model import AnomalyModel
from likely.anomaly.reasons import in_user_units


def typical_row(model: AnomalyModel) -> dict[str, Any]:
    """The names and time of the likeliest row of the sample, with what it was expected to hold."""
    layout, scored = model.layout, model.score(model.memory.cut(500).readings)
    readings, dense = scored.readings, dense_columns(model)
    best = int(np.lexsort([scored.scores, np.isnan(readings.numbers).sum(axis=1)])[0])
    values = np.zeros(len(layout.measurements))
    if len(dense):
        rows, own = np.full(len(dense), best), np.arange(len(dense))
        ranges = expected_ranges(model, scored.residuals.z[rows], own, np.full(len(own), np.inf))
        middles = in_reading_units(model, scored, rows, dense, ranges[:, 1:2])
        values[dense] = in_user_units(model, dense, middles)[:, 0]
    if model.facts.whole_numbers is not None:
        values = np.where(model.facts.whole_numbers, np.rint(values), values)
    row: dict[str, Any] = dict.fromkeys(layout.needed)
    row |= {
        name: float(f"{value:.6g}") for name, value in zip(layout.columns, values, strict=False)
    }
    row |= {
        name: cells[best] for name, cells in zip(layout.categories, readings.labels, strict=True)
    }
    if readings.groups is not None:
        row |= zip(layout.by, (readings.groups[best] or "").split(KEY_SEPARATOR), strict=False)
    if layout.clock and readings.times is not None and np.isfinite(readings.times[best, 0]):
        moment = datetime.fromtimestamp(readings.times[best, 0], UTC)
        written = moment if layout.clock.zone else moment.replace(tzinfo=None)
        row[layout.clock.column] = written.isoformat()
    return row
