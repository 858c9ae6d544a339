"""A row that the model finds normal, to show what scoring needs."""

import dataclasses
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from likely.anomaly.columns.observations import Observations
from likely.anomaly.columns.schema import KEY_SEPARATOR
from likely.anomaly.explain.attribution import dense_columns, expected_ranges, in_reading_units
from likely.anomaly.explain.privacy import are_impersonal
from likely.anomaly.explain.reasons import in_user_units
from likely.anomaly.model import AnomalyModel

_ROWS_TRIED = 500  # the likeliest of so many is typical enough
_PLACEHOLDER = "example"


def _nobody(model: AnomalyModel) -> Observations:
    """The likeliest row of the sample, without its group and the categories that name anyone."""
    schema, some = model.schema, model.score(model.memory.cut(_ROWS_TRIED).observations)
    order = np.lexsort([some.scores, np.isnan(some.observations.numbers).sum(axis=1)])
    row = some.observations.take(order[:1])
    categories = [
        cells if are_impersonal(name, category) else cells.clear(1)
        for name, category, cells in zip(
            schema.categories, model.baseline.categories, row.categories, strict=True
        )
    ]
    groups = pl.Series([KEY_SEPARATOR.join([_PLACEHOLDER] * len(schema.by))]) if schema.by else None
    return dataclasses.replace(row, categories=categories, groups=groups)


def typical_row(model: AnomalyModel) -> dict[str, Any]:
    """A row of a group that is new, with what it would be expected to hold."""
    schema, scored, dense = model.schema, model.score(_nobody(model)), dense_columns(model)
    observations = scored.observations
    values = np.zeros(len(schema.measurements))
    if len(dense):
        rows, own = np.zeros(len(dense), int), np.arange(len(dense))
        z = np.full_like(scored.residuals.z, np.nan) if schema.by else scored.residuals.z
        ranges = expected_ranges(model, z[rows], own, np.full(len(own), np.inf))
        middles = in_reading_units(model, scored, rows, dense, ranges[:, 1:2])
        values[dense] = in_user_units(model, dense, middles)[:, 0]
    if model.info.whole_numbers is not None:
        values = np.where(model.info.whole_numbers, np.rint(values), values)
    row: dict[str, Any] = dict.fromkeys(schema.needed)
    row |= {
        name: float(f"{value:.6g}") for name, value in zip(schema.columns, values, strict=False)
    }
    row |= {
        name: cells[0]
        for name, cells in zip(schema.categories, observations.categories, strict=True)
    }
    row |= dict.fromkeys(schema.by, _PLACEHOLDER)
    if schema.clock and observations.times is not None and np.isfinite(observations.times[0, 0]):
        moment = datetime.fromtimestamp(observations.times[0, 0], UTC)
        written = moment if schema.clock.zone else moment.replace(tzinfo=None)
        row[schema.clock.column] = written.isoformat()
    return row
