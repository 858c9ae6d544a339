"""A table's incidents, the worst first, and how many opened in each week."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from likely._arrays import Floats, Ints
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.inspection.monitoring.causes import Causes
from likely.anomaly.inspection.monitoring.period import Period, days_in, period_of
from likely.anomaly.model import AnomalyModel
from likely.anomaly.watch.faults import DEPARTURE
from likely.anomaly.watch.incidents import Found
from likely.anomaly.watch.watcher import Observer, Stretch, Watcher
from likely.anomaly.watch.wording import Wording, duration, shown

_MOST_CHOSEN = 24  # incidents; the timeline of each takes a tenth of a second, and 20 kB
_ALWAYS_CHOSEN = 12


class Span(NamedTuple):
    group: str
    start: float
    end: float


@dataclass
class Incident:
    number: int  # 1 for the worst
    kind: str
    group: str  # the one that its reason quotes; empty without groups
    column: str | None
    reason: str
    at: float | None  # the time of the row that the reason quotes, if it quotes one
    usual: list[float] | None  # and the range that it names
    aside: tuple[float, str] | None  # a worse row for another cause: its time and reason
    opened: float  # when the alert would have gone out
    start: float
    end: float
    spans: list[Span]  # several, if it is the fleet's
    groups: int
    is_absence: bool  # silent or frozen, and so outside the budget


class Weeks(NamedTuple):
    edges: Floats
    departures: Ints
    absences: Ints
    allowed: Floats  # less in a week that the table covers in part


@dataclass
class Chronicle:
    period: Period
    groups: list[str]  # by name; also those that are silent throughout
    incidents: list[Incident]  # the chosen ones, and then the rest; each with the worst first
    is_series: bool  # else rows are events, such as payments
    rate: float  # of false incidents that the budget allows in a second

    @property
    def chosen(self) -> list[Incident]:
        return self.incidents[:_MOST_CHOSEN]

    @property
    def length(self) -> str:
        return duration(self.period.seconds)

    @property
    def allowed(self) -> float:
        return self.rate * self.period.seconds

    def weeks(self) -> Weeks:
        period, edges = self.period, self.period.mondays()
        counts = (
            np.histogram([i.opened for i in self.incidents if i.is_absence == kind], edges)[0]
            for kind in (False, True)
        )
        covered = np.diff(np.clip(edges, period.start, period.end + period.step))
        return Weeks(edges, next(counts), next(counts), self.rate * covered)


def times_in(stretch: Stretch) -> Floats:
    assert stretch.piece.times is not None
    return stretch.piece.times[stretch.rows]


def groups_in(stretch: Stretch) -> dict[str, int]:
    """With their numbers."""
    names, numbers = stretch.watcher.roster.names, np.flatnonzero(np.bincount(stretch.numbers))
    return {shown(names[number]): number for number in numbers.tolist()}


class _Census:
    def __init__(self) -> None:
        self.watcher: Watcher | None = None
        self.causes, self.days, self.groups = Causes(), list[Floats](), set[str]()

    def __call__(self, stretch: Stretch) -> None:
        self.watcher = stretch.watcher
        self.days.append(days_in(times := times_in(stretch)))
        self.groups.update(groups_in(stretch))
        self.causes.take(stretch, times[:, 0])


def replay(detector: AnomalyDetector, source: Any, observer: Observer) -> list[Found]:
    return detector._incidents(detector._tables(source)[0], [], observer)


def _gravity(found: Found) -> tuple[float, ...]:
    """The most groups first, then the highest score. What is absent has none, but its length."""
    peak = -math.inf if math.isnan(found.peak) else found.peak
    return -found.groups, -peak, -found.lead.strength, found.start - found.end, found.start


def _chosen_first(found: list[Found]) -> list[Found]:
    """After the very worst, each kind and column in turn: the spikes of one hide no silence."""
    found, seen, turns = sorted(found, key=_gravity), Counter[object](), []
    for place, one in enumerate(found):
        kinds = (one.finding.kind, one.finding.column), one.finding.kind
        turns.append([-1] if place < _ALWAYS_CHOSEN else [seen[kind] for kind in kinds])
        seen.update(kinds)
    order = sorted(range(len(found)), key=turns.__getitem__)
    return [found[k] for k in (*sorted(order[:_MOST_CHOSEN]), *sorted(order[_MOST_CHOSEN:]))]


def _incident(number: int, found: Found, causes: Causes, wording: Wording) -> Incident:
    lead, finding, at, aside = found.lead, found.finding, found.lead.at, None
    usual = lead.finding.usual
    if found.groups == 1 and at is not None and (main := causes.main_cause(lead, wording)):
        aside, (finding, at) = (at, finding.reason), main
        usual = finding.usual
    return Incident(
        number,
        finding.kind,
        shown(lead.group),
        finding.column,
        finding.reason,
        at if finding.kind == "spike" else None,
        usual,
        aside,
        min(fault.time for fault in found.faults),
        found.start,
        found.end,
        [Span(shown(fault.group), fault.start, fault.end) for fault in found.faults],
        found.groups,
        lead.topic != DEPARTURE,
    )


def _rate(model: AnomalyModel, watcher: Watcher, rows: float, period: Period) -> float:
    if watcher.is_series:
        return float(watcher.plan["budget"][0])
    return model.info.share * rows / period.seconds


def chronicle_of(detector: AnomalyDetector, source: Any) -> Chronicle | None:
    """None if no row has a time."""
    model, census = detector._fitted, _Census()
    found = _chosen_first(replay(detector, source, census))
    if (watcher := census.watcher) is None:
        return None
    days, wording = np.concatenate(census.days), Wording(model, watcher.columns)
    period = period_of(days, watcher.step, model.schema.clock)
    return Chronicle(
        period,
        sorted(census.groups | {shown(fault.group) for one in found for fault in one.faults}),
        [_incident(k, one, census.causes, wording) for k, one in enumerate(found, 1)],
        watcher.is_series,
        _rate(model, watcher, days[:, 2].sum(), period),
    )
