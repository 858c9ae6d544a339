"""One measurement of one group through time, with the range that was expected."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.explain.bands import band
from likely.anomaly.explain.reasons import group_names
from likely.anomaly.inputs import wide_table
from likely.anomaly.inspection.subjects import fitted, incident_lines, places_of
from likely.anomaly.model import AnomalyModel
from likely.anomaly.survey import Part, scored_parts
from likely.data.ids import Ids
from likely.errors import LikelyError, listed

_MOST_POINTS = 1500  # about two for each pixel of a picture


@dataclass
class Series:
    name: str
    when: Any  # on the local clock; without a time column, the numbers of the rows
    values: Floats
    bounds: Floats  # low, expected and high
    flags: Flags
    incidents: list[tuple[Any, Any]]  # the first and last time of each
    group: str | None = None


def has_group(part: Part, group: str | None) -> bool:
    groups = part.scored.observations.groups
    return groups is None or group in group_names(groups.unique()).tolist()


def incident_of_each(part: Part, rows: Ints, lines: pl.DataFrame) -> Ints:
    """The place among one group's `lines` of the incident that each row lies in, or -1."""
    if (times := part.scored.observations.times) is None:
        when, ends = part.first + rows, [lines[name].to_numpy() for name in ("start", "end")]
    else:
        when = np.rint(times[rows, 0] * 1e6)
        ends = [lines[name].dt.epoch("us").to_numpy() for name in ("start", "end")]
    marked = ends[0].searchsorted(when, "right") - 1
    marked[~(when <= np.append(ends[1], -np.inf)[marked])] = -1
    return marked


def group_rows(part: Part, group: str | None) -> Ints:
    """In order of time. A group is named as `incidents` names it."""
    observations = part.scored.observations
    rows = np.arange(len(observations))
    if observations.groups is not None:
        keys, codes = Ids.factorize(observations.groups)
        names = [*group_names(keys.values).tolist(), ""]
        if group not in names:
            raise LikelyError(f"The table has no group {group}. It has {listed(names[:-1])}.")
        rows = rows[codes == (names.index(group) if group else -1)]
    if observations.times is None:
        return rows
    rows = rows[np.isfinite(observations.times[rows, 0])]
    return rows[np.argsort(observations.times[rows, 0], kind="stable")]


def _thinned(values: Floats, flags: Flags) -> Ints:
    """The lowest, the highest and a flagged row of each stretch, so that no spike is lost."""
    if len(values) <= _MOST_POINTS:
        return np.arange(len(values))
    size = -(-2 * len(values) // _MOST_POINTS)
    keys = np.nan_to_num(np.stack([values, -values, flags]), nan=-np.inf)
    keys = np.pad(keys, ((0, 0), (0, -len(values) % size)), constant_values=-np.inf)
    stretches = keys.reshape(3, -1, size)
    return np.unique(stretches.argmax(axis=2) + size * np.arange(stretches.shape[1]))


def times_of(part: Part, rows: Ints) -> Any:
    times = part.scored.observations.times
    return part.first + rows if times is None else (times[rows, 1] * 1e6).astype("datetime64[us]")


def series_of(model: AnomalyModel, part: Part, rows: Ints, column: int, marked: Ints) -> Series:
    """`marked` numbers the incident of each of `rows`, or is -1."""
    changes = np.flatnonzero(np.diff(marked, prepend=-1, append=-1))
    firsts, lasts = changes[:-1], changes[1:] - 1
    ends = [times_of(part, rows[places[marked[firsts] >= 0]]) for places in (firsts, lasts)]
    rows = rows[_thinned(part.values[rows, column], part.scored.flags[rows])]
    values = part.values[rows, column]
    return Series(
        model.schema.measurements[column],
        times_of(part, rows),
        np.where(np.isfinite(values), values, np.nan),
        band(model, part.scored, rows, column),
        part.scored.flags[rows],
        list(zip(*ends, strict=True)),
    )


def timeline_of(detector: AnomalyDetector, table: Any, column: str | None, group: Any) -> Series:
    """Without `group` or `column`, those of the worst incident."""
    model, settings = fitted(detector)
    part = next(scored_parts(model, wide_table(model.schema, table), None, settings))
    if not model.schema.measurements or not part.table.height:
        raise LikelyError("There is nothing to draw. Give a table with rows and measurements.")
    lines = incident_lines(detector, part.table)
    if group is not None:
        if not model.schema.by:
            raise LikelyError("This detector has no groups. Leave group out, or fit with by=.")
        group = " / ".join(map(str, group)) if isinstance(group, list | tuple) else str(group)
        lines = lines.filter(lines["example"] == group)
    worst = lines.sort("peak", nulls_last=False).row(-1, named=True) if lines.height else {}
    if group is None and (groups := part.scored.observations.groups) is not None:
        group = worst.get("example", group_names(groups.head(1))[0])
    names = model.schema.measurements
    column = column or (worst["column"] if worst.get("column") in names else names[0])
    if not len(rows := group_rows(part, group)):
        raise LikelyError("No row has a time, so there is nothing to draw. Fill in the times.")
    marked = incident_of_each(part, rows, lines.filter(lines["example"].eq_missing(group)))
    series = series_of(model, part, rows, places_of(model, column)[0], marked)
    series.group = group
    return series
