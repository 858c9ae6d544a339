"""What the report shows of a table with times."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.explain.suggestions import Piece
from likely.anomaly.inspection.monitoring.chronicle import (
    Chronicle,
    Incident,
    chronicle_of,
    groups_in,
    replay,
)
from likely.anomaly.inspection.monitoring.lanes import Lanes
from likely.anomaly.inspection.monitoring.series import NARROW, WIDE, Series, Trace
from likely.anomaly.inspection.monitoring.tuning import tuning_advice
from likely.anomaly.inspection.subjects import fitted
from likely.anomaly.watch.watcher import Stretch

_MOST_WHOLE = 4
_STEPS_AROUND = 60  # on each side of an incident


@dataclass
class Review:
    chronicle: Chronicle
    lanes: Lanes | None  # with several groups
    whole: list[Series]
    timelines: list[tuple[Incident, Series]]  # of the chosen ones that are about a measurement
    advice: list[Piece]


def _whole_traces(chronicle: Chronicle, names: list[str]) -> Iterator[Trace]:
    """Of one group or a few series. A fleet has its lanes, and one series if all is calm."""
    groups, limits = chronicle.groups, (chronicle.period.start, chronicle.period.end)
    blamed = Counter(incident.column for incident in chronicle.incidents)
    columns = sorted(range(len(names)), key=lambda j: -blamed[names[j]])
    if len(groups) > 1 and len(groups) * len(names) > _MOST_WHOLE:
        groups, columns = groups[:1], [] if blamed else columns[:1]
    for group in groups:
        yield from (Trace(chronicle, group, j, limits, WIDE) for j in columns[:_MOST_WHOLE])


def _trace_round(incident: Incident, chronicle: Chronicle, names: list[str]) -> Trace:
    period = chronicle.period
    reach = max(_STEPS_AROUND * period.step, incident.end - incident.start)
    limits = (
        min(max(incident.start - reach, period.start), incident.start),
        max(min(incident.end + reach, period.end), incident.end),
    )
    column = names.index(incident.column) if incident.column else 0
    return Trace(chronicle, incident.group, column, limits, NARROW)


def review_of(detector: AnomalyDetector, source: Any) -> Review | None:
    model, settings = fitted(detector)
    if model.schema.clock is None or (chronicle := chronicle_of(detector, source)) is None:
        return None
    names, lanes = model.schema.measurements, Lanes(chronicle) if chronicle.groups[1:] else None
    whole = list(_whole_traces(chronicle, names))
    measured = [i for i in chronicle.chosen if names and i.column in (None, *names)]
    near = [_trace_round(incident, chronicle, names) for incident in measured]

    def gather(stretch: Stretch) -> None:
        groups = groups_in(stretch)
        for trace in whole + near:
            trace.take(stretch, groups)
        if lanes:
            lanes.take(stretch, groups)

    replay(detector, source, gather)
    return Review(
        chronicle,
        lanes,
        [series for trace in whole if (series := trace.series(model))],
        [(i, s) for i, trace in zip(measured, near, strict=True) if (s := trace.series(model))],
        list(tuning_advice(chronicle, model, settings)),
    )
