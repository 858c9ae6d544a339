"""One measurement of one group through time, with the range that was expected."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.watch.absence import LEAST_PATIENCE
from likely.anomaly.columns.observations import Observations, joined
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.explain.bands import band
from likely.anomaly.inspection.monitoring.chronicle import (
    Chronicle,
    Incident,
    chronicle_of,
    groups_in,
    replay,
    times_in,
)
from likely.anomaly.inspection.monitoring.period import Period
from likely.anomaly.inspection.subjects import fitted, places_of
from likely.anomaly.model import AnomalyModel
from likely.anomaly.watch.flags import scored_rows
from likely.anomaly.watch.watcher import Stretch, Watcher
from likely.anomaly.watch.wording import Wording
from likely.errors import LikelyError, listed

WIDE, NARROW = 750, 250  # slots of time, each about a pixel of such a picture


@dataclass
class Series:
    column: str
    name: str  # of what is drawn: for a counter, its rate
    group: str
    period: Period
    limits: tuple[float, float]  # of time
    when: Floats
    values: Floats
    bounds: Floats  # low, expected and high; NaN where nothing was expected yet
    is_unusual: Flags  # the rows of incidents
    is_joined: Flags  # to the row before: not across a gap, and never where rows are events
    incidents: list[Incident]  # of the group, within the limits


def _highest(keys: Floats, starts: Ints) -> Ints:
    """The place of the highest key in each run."""
    highest = np.repeat(np.maximum.reduceat(keys, starts), np.diff(starts, append=len(keys)))
    places = np.flatnonzero(keys == highest)
    return places[places.searchsorted(starts)]


class Trace:
    """Keeps the lowest, the highest and an unusual row of each slot, so that no spike is lost."""

    def __init__(
        self, chronicle: Chronicle, group: str, column: int, limits: tuple[float, float], slots: int
    ) -> None:
        self._chronicle, self._group, self._column, self._limits = chronicle, group, column, limits
        self._slot = (limits[1] - limits[0] + chronicle.period.step) / slots
        self._incidents = [
            incident
            for incident in chronicle.incidents
            if incident.start <= limits[1]
            and incident.end >= limits[0]
            and any(span.group == group for span in incident.spans)
        ]
        self._quoted = [incident.at for incident in self._incidents if incident.at is not None]
        self._watcher: Watcher | None = None
        self._kept: list[tuple[Observations, Floats, Flags]] = []

    def _thinned(self, times: Floats, values: Floats, is_unusual: Flags) -> Ints:
        starts = np.flatnonzero(np.diff((times - self._limits[0]) // self._slot, prepend=-1))
        unusual = _highest(is_unusual.astype(float), starts)
        quoted = np.flatnonzero(np.isin(times, self._quoted[:NARROW]))
        extremes = _highest(values, starts), _highest(-values, starts)
        return np.unique(np.concatenate([*extremes, unusual[is_unusual[unusual]], quoted]))

    def take(self, stretch: Stretch, groups: dict[str, int]) -> None:
        self._watcher, times, j = stretch.watcher, times_in(stretch)[:, 0], self._column
        first, last = (
            times.searchsorted(self._limits[0]),
            times.searchsorted(self._limits[1], "right"),
        )
        if first == last or self._group not in groups:
            return
        rows = first + np.flatnonzero(stretch.numbers[first:last] == groups[self._group])
        cells = stretch.forecasts[rows, j]
        if not stretch.watcher.columns["is_counter"][j]:  # a frozen cell is not judged
            cells[:, 0] = stretch.piece.numbers[stretch.rows][rows, j]
        rows, cells = (part[np.isfinite(cells[:, 0])] for part in (rows, cells))
        if len(rows):
            is_unusual = np.isfinite(stretch.verdicts["opened"][rows])
            kept = self._thinned(times[rows], cells[:, 0], is_unusual)
            taken = stretch.piece.take(stretch.rows.start + rows[kept])
            self._kept.append((taken, cells[kept], is_unusual[kept]))

    def series(self, model: AnomalyModel) -> Series | None:
        """None if the group has no value there."""
        if not (self._kept and self._watcher):
            return None
        pieces, forecasts, unusual = zip(*self._kept, strict=True)
        rows, (values, centres, spreads) = joined(pieces), np.concatenate(forecasts).T
        assert rows.times is not None
        wording, when, j = Wording(model, self._watcher.columns), rows.times[:, 0], self._column
        period, is_series = self._chronicle.period, self._chronicle.is_series
        if is_series:
            bounds = wording.bands(j, centres, spreads)
        else:  # as the fitted detector judges them
            bounds = band(model, scored_rows(model, rows, 1), np.arange(len(rows)), j)
        # In a large fleet a group may have a pace of its own.
        step = max(period.step, float(np.median(np.diff(when))) if len(when) > 1 else 0)
        is_joined = np.diff(when, prepend=-np.inf) <= LEAST_PATIENCE * step + 2 * self._slot
        return Series(
            model.schema.measurements[j],
            wording.subject(j),
            self._group,
            period,
            self._limits,
            when,
            values,
            bounds,
            np.concatenate(unusual),
            is_joined & (is_series or period.zone is None),
            self._incidents,
        )


def _group_named(model: AnomalyModel, chronicle: Chronicle, group: Any) -> str:
    if not model.schema.by:
        raise LikelyError("This detector has no groups. Leave group out, or fit with by=.")
    name = " / ".join(map(str, group)) if isinstance(group, list | tuple) else str(group)
    if name not in chronicle.groups:
        raise LikelyError(f"The table has no group {name}. It has {listed(chronicle.groups)}.")
    return name


def timeline_of(detector: AnomalyDetector, table: Any, column: str | None, group: Any) -> Series:
    """Without `group` or `column`, those of the worst incident."""
    model = fitted(detector)[0]
    names, table = model.schema.measurements, detector._table(table)
    if not (names and (chronicle := chronicle_of(detector, table))):
        raise LikelyError("There is nothing to draw. Give rows with measurements and their times.")
    incidents = chronicle.incidents
    if group is None:
        group = incidents[0].group if incidents else chronicle.groups[0]
    else:
        group = _group_named(model, chronicle, group)
    at_fault = (i.column for i in incidents if i.group == group and i.column in names)
    column = column or next(at_fault, None) or names[0]
    limits = chronicle.period.start, chronicle.period.end
    trace = Trace(chronicle, group, places_of(model, column)[0], limits, WIDE)
    replay(detector, table, lambda stretch: trace.take(stretch, groups_in(stretch)))
    if (series := trace.series(model)) is None:
        raise LikelyError(f"There is nothing to draw, as {column} is blank. Choose another column.")
    return series
