"""Faults of single groups become incidents. Many that open at once are one, for the fleet."""

import dataclasses
import hashlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from likely.anomaly.watch.wording import Finding, shown

_LEAST_SHARED, _MOST_NEEDED, _SHARE_OF_THE_FLEET = 5, 25, 0.2  # groups that make a fleet's fault
_TIMES_THE_BUDGET = 4  # more, where the budget lets several open in each step
_SHARE_OF_A_CAUSE = 0.05  # of those that open together; a rarer column is a fault of its own
_SMALL_FLEET = 30  # in which the first fault of a step does not wait for the other groups' rows
_CLOSED_KEPT = 1000  # faults, for `feedback`


class Event(NamedTuple):
    event: str
    incident: str
    group: str | None
    time: float
    kind: str
    column: str | None
    reason: str


@dataclass
class Fault:
    """Of one group. A group has one of each topic at a time."""

    group: str
    topic: str  # "departure", "silence", or "frozen" or "blank" and the time
    finding: Finding  # at its worst
    time: float  # of the row that decided it
    start: float
    end: float
    rows: int = 0
    strength: float = 0.0  # over the threshold
    columns: list[int] = field(default_factory=list)  # that are still stuck
    sizes: dict[tuple[int, int], float] = field(default_factory=dict)  # by column and side
    incident: str = ""
    at: float | None = None  # the time of the row at which a departure was worst

    @property
    def cause(self) -> str:
        return self.topic.partition(" ")[0]


@dataclass
class Incident:
    opening: Event
    cause: str
    columns: list[str | None]  # of the faults that may join it; none if it is one group's
    open: int = 0  # faults


@dataclass
class Pager:
    """`events` and `ended` are for the caller to take."""

    noun: str  # what groups are
    usual_openings: float | None  # in a step, by the budget; None if groups share no faults
    faults: dict[tuple[str, str], Fault] = field(default_factory=dict)  # that are open
    incidents: dict[str, Incident] = field(default_factory=dict)
    closed: list[Fault] = field(default_factory=list)
    has_spoken: bool = False  # in this step

    def __post_init__(self) -> None:
        self.waiting = [fault for fault in self.faults.values() if not fault.incident]
        self.events: list[Event] = []
        self.ended: list[Fault] | None = None

    def _needed(self, groups: float) -> float:
        by_size = max(_LEAST_SHARED, min(_SHARE_OF_THE_FLEET * groups, _MOST_NEEDED))
        return round(by_size + _TIMES_THE_BUDGET * (self.usual_openings or 0))

    def open(self, fault: Fault, live: float | None = None) -> None:
        """With `live`, the number of groups, it is not known yet what the others will show."""
        self.faults[fault.group, fault.topic] = fault
        self.waiting.append(fault)
        if live is None:
            return
        is_alone = self.usual_openings is None or live < _LEAST_SHARED
        if is_alone or (live < _SMALL_FLEET and not self.has_spoken):
            self.decide(live)
            self.has_spoken = True

    def _start(
        self, faults: list[Fault], group: str | None, found: Finding, columns: list[Any]
    ) -> None:
        time, first = max(fault.time for fault in faults), faults[0]
        key = f"{group!r} {first.topic} {time:.6f}".encode()
        name = hashlib.blake2b(key, digest_size=6).hexdigest()
        self.events.append(Event("open", name, group, time, found.kind, found.column, found.reason))
        self.incidents[name] = Incident(self.events[-1], first.cause, columns)
        self._join(faults, name)

    def _join(self, faults: list[Fault], name: str) -> None:
        self.incidents[name].open += len(faults)
        for fault in faults:
            fault.incident = name

    def shared(self, faults: list[Fault]) -> Finding:
        """What the faults of many groups come to."""
        (kind, column), _ = Counter((f.finding.kind, f.finding.column) for f in faults).most_common(
            1
        )[0]
        alike = (f for f in faults if (f.finding.kind, f.finding.column) == (kind, column))
        worst, count = max(alike, key=lambda f: f.strength), len({f.group for f in faults})
        start = f"{count:,} groups by {self.noun} at once, such as {shown(worst.group)}"
        return Finding(kind, column, f"{start}: {worst.finding.reason}")

    def decide(self, live: float) -> None:
        """Open the faults that wait: as part of a fleet's incident, as a new one, or singly."""
        waiting, self.waiting, self.has_spoken = self.waiting, [], False
        waiting.sort(key=lambda fault: (fault.time, fault.group, fault.topic))
        needed = self._needed(live)
        for name, incident in self.incidents.items() if waiting else ():
            if incident.columns and incident.open >= _LEAST_SHARED:
                alike = (f for f in waiting if f.cause == incident.cause and not f.incident)
                self._join([f for f in alike if f.finding.column in incident.columns], name)
        for cause in sorted({fault.cause for fault in waiting}) if len(waiting) >= needed else ():
            faults = [f for f in waiting if f.cause == cause and not f.incident]
            counts = Counter(fault.finding.column for fault in faults)
            columns = [
                c
                for c, n in counts.items()
                if n > max(1, _SHARE_OF_A_CAUSE * counts.total() / len(counts))
            ]
            faults = [fault for fault in faults if fault.finding.column in columns]
            if len(faults) >= needed:
                self._start(faults, None, self.shared(faults), columns)
        for fault in waiting:
            if not fault.incident:
                self._start([fault], shown(fault.group) or None, fault.finding, [])

    def close(self, group: str, topic: str, time: float, reason: str | None = None) -> None:
        if (fault := self.faults.get((group, topic))) is None:
            return
        if not fault.incident:
            self.decide(0)
        del self.faults[group, topic]
        self.closed.append(fault)
        if self.ended is not None:
            self.ended.append(fault)
        incident = self.incidents[fault.incident]
        incident.open -= 1
        if not incident.open:
            found = (
                self.shared(self.faults_of(fault.incident)) if incident.columns else fault.finding
            )
            reason = found.reason if incident.columns or not reason else reason
            opening = self.incidents.pop(fault.incident).opening
            time = max(time, opening.time)
            self.events.append(
                Event(
                    "resolve", fault.incident, opening.group, time, found.kind, found.column, reason
                )
            )
            if len(self.closed) > 2 * _CLOSED_KEPT:
                older = [f for f in self.closed[:-_CLOSED_KEPT] if f.incident in self.incidents]
                self.closed[:-_CLOSED_KEPT] = older

    def faults_of(self, incident: str) -> list[Fault]:
        return [f for f in (*self.closed, *self.faults.values()) if f.incident == incident]

    def saved(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        for incident in fields["incidents"].values():
            incident["opening"] = list(incident["opening"])
        return fields

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        def fault(fields: dict[str, Any]) -> Fault:
            return dataclasses.replace(Fault(**fields), finding=Finding(**fields["finding"]))

        def incident(fields: dict[str, Any]) -> Incident:
            return dataclasses.replace(Incident(**fields), opening=Event(*fields["opening"]))

        parts: dict[str, Any] = {
            "faults": {key: fault(fields) for key, fields in saved["faults"].items()},
            "incidents": {key: incident(fields) for key, fields in saved["incidents"].items()},
            "closed": [fault(fields) for fields in saved["closed"]],
        }
        return cls(**saved | parts)
