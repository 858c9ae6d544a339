"""`annotate` for one ordinary dict, as a server mostly gets, without the making of two tables."""

import math
from typing import Any

import numpy as np
import polars as pl

from likely.anomaly.columns.observations import Observations
from likely.anomaly.columns.schema import KEY_SEPARATOR
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.watch.one_row import EXACT, plain_times
from likely.data.ids import Ids

_NOTHING_TO_SAY = {"is_anomaly": False, "reason_column": None, "reason": None, "note": None}
_ADDED = {"anomaly_score", *_NOTHING_TO_SAY}


def _is_plain(cell: Any) -> bool:
    return cell is None or type(cell) in (str, bool) or _is_number(cell)


def _is_number(cell: Any) -> bool:
    return type(cell) in (float, int) and -EXACT < cell < EXACT


def _known(names: Ids, parts: list[Any]) -> pl.Series | None:
    """As a column of one cell, if the model has the name in just this spelling."""
    if not all(type(part) in (str, int) for part in parts):
        return None
    number = names.number_of(KEY_SEPARATOR.join(map(str, parts)))
    return names.values.slice(number, 1) if number >= 0 else None


def _observation(detector: AnomalyDetector, row: dict[str, Any]) -> Observations | None:
    schema, baseline = detector._fitted.schema, detector._fitted.baseline
    values = [row.get(name) for name in schema.columns]
    if schema.features or schema.metric or not values or not all(map(_is_number, values)):
        return None
    groups = times = None
    if schema.clock:
        if (seconds := plain_times(schema.clock, row.get(schema.clock.column))) is None:
            return None
        times = np.array([seconds])
    if schema.by:
        keys = [row.get(name) for name in schema.by]
        if not baseline.by or (groups := _known(baseline.by.levels.moments.names, keys)) is None:
            return None
    categories = []
    for name, category in zip(schema.categories, baseline.categories, strict=True):
        if (cells := _known(category.levels, [row.get(name)])) is None:
            return None
        categories.append(cells)
    numbers = schema.transformed(np.array([values], float))
    if schema.transforms and np.isnan(numbers).any():
        return None
    return Observations(numbers, categories, groups, times)


def annotated_row(detector: AnomalyDetector, row: dict[str, Any]) -> dict[str, Any] | None:
    """None unless every cell is plain and known, and the row needs neither reason nor note."""
    if not _ADDED.isdisjoint(row) or not all(map(_is_plain, row.values())):
        return None
    if (observation := _observation(detector, row)) is None:
        return None
    model = detector._fitted
    scored = model.score(observation)
    if scored.flags[0] or (scored.unlike_labels is not None and scored.unlike_labels[0]):
        return None
    rarity = model.calibration.rarity(scored.scores).item()
    return row | {"anomaly_score": rarity} | _NOTHING_TO_SAY if math.isfinite(rarity) else None
