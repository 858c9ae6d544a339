"""One measurement of one group through time, with the range that was expected."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from likely._arrays import Flags, Floats, Ints
from likely.anomaly.baseline.scales import usual_counts
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.explain.attribution import (
    attribute,
    dense_columns,
    expected_ranges,
    in_reading_units,
)
from likely.anomaly.explain.reasons import group_names, in_user_units
from likely.anomaly.inputs import wide_table
from likely.anomaly.model import AnomalyModel
from likely.anomaly.survey import Part, scored_parts
from likely.anomaly.watch.incidents import find_runs, incidents_in
from likely.data.ids import Ids
from likely.errors import LikelyError, listed
from likely.plot import style
from likely.plot.subjects import detector_model, places_of

_MOST_POINTS = 1500


@dataclass
class Series:
    name: str
    when: Any  # on the local clock; without a time column, the numbers of the rows
    values: Floats
    bounds: Floats  # low, expected and high
    flags: Flags
    incidents: list[tuple[Any, Any]]  # the first and last time of each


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


def column_named_in(model: AnomalyModel, reason: str) -> int | None:
    """The measurement that a reason starts with; None if it is about a category."""
    names = model.schema.measurements
    found = [j for j, name in enumerate(names) if reason.startswith(f"{name} ")]
    return max(found, key=lambda j: len(names[j]), default=None)


def _bounds(model: AnomalyModel, part: Part, rows: Ints, column: int) -> Floats:
    """Given each row's other cells; for a flagged row, just as its reason says."""
    scored, columns = part.scored, np.full(len(rows), column)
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
        _bounds(model, part, rows, column),
        part.scored.flags[rows],
        list(zip(*ends, strict=True)),
    )


def draw_timeline(ax: Axes, series: Series) -> Axes:
    when, (low, _, high) = series.when, series.bounds.T
    ax.fill_between(when, low, high, color=style.PALE, lw=0, label="expected")
    ax.plot(when, series.values, "-" if len(when) > 1 else "o", color=style.INK, lw=0.8)
    style.mark_flagged(ax, when[series.flags], series.values[series.flags])
    if series.incidents:
        spans = [(ax.convert_xunits(a), ax.convert_xunits(b)) for a, b in series.incidents]
        ax.broken_barh(
            [(a, b - a) for a, b in spans], (0, 1), transform=ax.get_xaxis_transform(), zorder=0,
            color="#fbe3b5", lw=2, label="incident",
        )  # fmt: skip
    ax.margins(x=0.015)
    if when.dtype.kind == "M":
        locator = dates.AutoDateLocator(minticks=2, maxticks=6)
        turns = ["", "%Y", "%b", "%d %b", "%H:%M", "%H:%M"]
        ticks = dates.ConciseDateFormatter(locator, zero_formats=turns, show_offset=False)
        ax.xaxis.set(major_locator=locator, major_formatter=ticks)
        name = " to ".join(dict.fromkeys(np.datetime_as_string(when[[0, -1]], "D")))
    else:
        style.plain_numbers(ax.xaxis, whole=True)
        name = "row"
    style.plain_numbers(ax.yaxis)
    return style.finish(ax, name, style.shortened(series.name, 20))


def timeline(
    detector: AnomalyDetector, table: Any, column: str | None = None, *, group: Any = None,
    ax: Axes | None = None,
) -> Axes:  # fmt: skip
    """A measurement by time, or by row, with the expected band, flagged rows and incidents.

    Without `group` or `column`, those of the worst incident. For a group by several columns,
    give its values as a list.
    """
    model = detector_model(detector)
    part = next(scored_parts(model, wide_table(model.schema, table), None, detector._settings()))
    if not model.schema.measurements or not part.table.height:
        raise LikelyError("There is nothing to draw. Give a table with rows and measurements.")
    lines = incidents_in(model, part.table, part.scored, part.values, detector.n_jobs)
    if group is not None:
        if not model.schema.by:
            raise LikelyError("This detector has no groups. Leave group out, or fit with by=.")
        group = " / ".join(map(str, group)) if isinstance(group, list | tuple) else str(group)
        lines = lines.filter(lines["group"] == group)
    worst = lines.sort("peak").row(-1, named=True) if lines.height else {"reason": ""}
    if group is None and (groups := part.scored.observations.groups) is not None:
        group = worst.get("group", group_names(groups.head(1))[0])
    place = places_of(model, column)[0] if column else column_named_in(model, worst["reason"]) or 0
    runs, marked = find_runs(model, part.scored), np.full(part.table.height, -1)
    marked[runs.rows] = runs.incident
    if not len(rows := group_rows(part, group)):
        raise LikelyError("No row has a time, so there is nothing to draw. Fill in the times.")
    ax = draw_timeline(
        style.axes_or_new(ax, (8, 3)), series_of(model, part, rows, place, marked[rows])
    )
    if group:
        title = style.shortened(group, 30)
        ax.set_title(title, loc="right", fontsize=10, **style.as_text(title))
    return ax
