"""What a watcher would find in a whole table, as a line for each incident."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely.anomaly.columns.observations import Observations
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Settings
from likely.anomaly.watch.faults import DEPARTURE, SILENCE
from likely.anomaly.watch.flags import scored_rows
from likely.anomaly.watch.pager import Fault, Pager
from likely.anomaly.watch.rows import instants
from likely.anomaly.watch.start import from_memory
from likely.anomaly.watch.watcher import Observer, Watcher
from likely.anomaly.watch.wording import Finding, shown, silence

_STRENGTH = attrgetter("strength")
_SCHEMA = {
    "group": pl.String,
    "start": pl.Float64,
    "end": pl.Float64,
    "rows": pl.Int64,
    "peak": pl.Float64,
    "reason": pl.String,
    "kind": pl.String,
}


@dataclass
class Found:
    """One incident."""

    faults: list[Fault]  # several, if it is the fleet's
    lead: Fault  # the one that its reason quotes
    finding: Finding
    peak: float

    @property
    def groups(self) -> int:
        return len({fault.group for fault in self.faults})

    @property
    def start(self) -> float:
        return min(fault.start for fault in self.faults)

    @property
    def end(self) -> float:
        return max(fault.end for fault in self.faults)


class Peaks:
    """The highest `anomaly_score` among the rows of each fault."""

    def __init__(self, model: AnomalyModel, n_jobs: int | None) -> None:
        self._model, self._n_jobs = model, n_jobs
        self.found: dict[tuple[str, float], float] = {}

    def __call__(self, rows: Observations, opened: Floats) -> None:
        if not len(inside := rows.take(np.isfinite(opened))):
            return
        scores = scored_rows(self._model, inside, self._n_jobs).scores
        frame = pl.DataFrame(
            {"start": opened[np.isfinite(opened)], "peak": self._model.calibration.rarity(scores)}
        )
        groups = (
            pl.lit("") if inside.groups is None else inside.groups.cast(pl.String).fill_null("")
        )
        peaks = frame.with_columns(group=groups).group_by("group", "start").agg(pl.max("peak"))
        for group, start, peak in peaks.iter_rows():
            self.found[group, start] = float(np.fmax(peak, self.found.get((group, start), np.nan)))


def watcher_before(
    watcher: Watcher | None, model: AnomalyModel, settings: Settings, rows: Observations
) -> Watcher:
    """Rows that the watcher has passed are judged again, from the history before them."""
    first = float(instants(rows)[0])
    if watcher is not None and (first > watcher.latest or not watcher.has_seen_any(rows)):
        return watcher.copy()
    fresh = from_memory(model, settings, first)
    if watcher is not None:
        fresh.take_rules_of(watcher)
    return fresh


def _unfinished(watcher: Watcher) -> list[Fault]:
    faults = list(watcher.pager.faults.values())
    for fault in faults:
        if fault.topic == DEPARTURE:
            alarm = watcher.states.alarms[watcher.roster.numbers[fault.group]]
            fault.end, fault.rows = float(alarm["hot_at"]), int(alarm["hot_rows"])
        else:
            fault.end = max(watcher.latest, fault.end)
            fault.rows = round((fault.end - fault.start) / watcher.step) + 1 if fault.columns else 0
        if fault.topic == SILENCE:
            fault.finding = silence(fault.end - fault.start, watcher.step)
    return faults


def _found(faults: list[Fault], pager: Pager, peaks: Peaks) -> Found:
    # Events of one group may share their time, and so their incident.
    is_shared = any(fault.group != faults[0].group for fault in faults)
    finding = pager.shared(faults) if is_shared else max(faults, key=_STRENGTH).finding
    alike = (
        f for f in faults if (f.finding.kind, f.finding.column) == (finding.kind, finding.column)
    )
    known = [peaks.found.get((f.group, f.start), np.nan) for f in faults if f.topic == DEPARTURE]
    peak = float(np.fmax.reduce([np.nan, *known]))
    return Found(faults, max(alike, key=_STRENGTH), finding, peak)


def incidents_among(
    watcher: Watcher | None,
    model: AnomalyModel,
    settings: Settings,
    pieces: Iterator[Observations],
    observer: Observer | None = None,
) -> list[Found]:
    """`watcher` is not changed."""
    if (first := next(pieces, None)) is None:
        return []
    watcher = watcher_before(watcher, model, settings, first)
    pager, peaks = watcher.pager, Peaks(model, settings.n_jobs)
    pager.ended, watcher.observer = [], observer
    for rows in chain([first], pieces):
        watcher.take(model, rows, settings.n_jobs, peaks)
        pager.events.clear()
    return found_by(watcher, peaks)


def found_by(watcher: Watcher, peaks: Peaks) -> list[Found]:
    """Once it has taken every row, and its pager has kept the faults that `ended`."""
    pager = watcher.pager
    assert pager.ended is not None
    pager.decide(watcher.fleet["live"][0])
    by_incident: dict[str, list[Fault]] = {}
    for fault in pager.ended + _unfinished(watcher):
        by_incident.setdefault(fault.incident, []).append(fault)
    return [_found(faults, pager, peaks) for faults in by_incident.values()]


def incident_lines(incidents: list[Found], model: AnomalyModel) -> pl.DataFrame:
    """Without a time column, `start` and `end` are numbers of rows."""
    lines = [
        (
            shown(found.lead.group) if found.groups == 1 and model.schema.by else None,
            found.start,
            found.end,
            sum(fault.rows for fault in found.faults),
            found.peak,
            found.finding.reason,
            found.finding.kind,
        )
        for found in incidents
    ]
    frame, clock = pl.DataFrame(lines, _SCHEMA, orient="row").fill_nan(None), model.schema.clock
    stamps = {
        name: clock.shown(frame[name].to_numpy()) if clock else frame[name].cast(pl.Int64)
        for name in ("start", "end")
    }
    return frame.with_columns(**stamps).sort("start", "group", "kind", maintain_order=True)
