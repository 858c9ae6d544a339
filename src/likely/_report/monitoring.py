"""The part of a detector's page that is about incidents."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from likely._report.page import Picture, across_the_page, svg
from likely.anomaly.inspection import Chronicle, Incident, Period, Review
from likely.errors import counted, listed
from likely.plot.fleet import draw_lanes, draw_weeks, height_of
from likely.plot.series import draw_timeline

_MOST_LINES = 300  # beside the chosen ones; they are folded away
_DAY, _WEEK = 86_400, 604_800
_MOST_WEEKS = 1000  # more would be thinner than a pixel


def _clock(period: Period, *times: float) -> str:
    """How much of the time of day is worth saying."""
    moments = [period.moment(time) for time in times]
    if any(moment.second for moment in moments):
        return "%H:%M:%S"
    return "%H:%M" if period.step < _DAY or any(m.hour or m.minute for m in moments) else ""


def _span(period: Period, start: float, end: float | None = None) -> str:
    end = start if end is None else end
    first, last, clock = period.moment(start), period.moment(end), _clock(period, start, end)
    whole = f"%a %Y-%m-%d {clock}".strip()
    if start == end:
        return f"{first:{whole}}"
    return f"{first:{whole}} to {last:{clock if first.date() == last.date() else whole}}"


def _within(period: Period, incident: Incident, time: float) -> str:
    """The time of one of its rows. The day goes without saying if it has only one."""
    if period.moment(incident.start).date() != period.moment(incident.end).date():
        return _span(period, time)
    return f"{period.moment(time):{_clock(period, time) or '%H:%M'}}"


def about(count: float) -> str:
    return f"about {count:,.0f}" if count > 0.75 else "fewer than 1"


def _false_ones(chronicle: Chronicle) -> str:
    return f"{about(chronicle.allowed)} false {'alerts' if chronicle.allowed >= 1.5 else 'alert'}"


def what_was_found(chronicle: Chronicle, by: list[str]) -> str:
    incidents, groups = chronicle.incidents, len(chronicle.groups)
    troubled = len({span.group for incident in incidents for span in incident.spans})
    found = f"Found {counted(len(incidents), 'incident')}" if incidents else "Found no incident"
    where = f", in {troubled or 'any'} of {groups:,} groups by {listed(by)}" if groups > 1 else ""
    return f"{found} in {chronicle.length}{where}."


def the_worst(chronicle: Chronicle, by: list[str]) -> str:
    """Its time is that of the row whose value it gives."""
    worst, period = chronicle.incidents[0], chronicle.period
    who = f"on {' / '.join(by)} {worst.group}" if worst.group and worst.groups == 1 else ""
    time = worst.start if worst.at is None else worst.at
    when = f"{'from' if worst.at is None else 'at'} {_span(period, time)}"
    where = " ".join(filter(None, [who, when, period.zone_name_at(time)]))
    text = f"The worst is {where}: {worst.reason.split('; ')[0]}."
    absent = Counter(incident.kind for incident in chronicle.incidents[1:] if incident.is_absence)
    counts = (f"{n:,} {'is' if n == 1 else 'are'} {kind}" for kind, n in sorted(absent.items()))
    if absent:
        text += f" Of the others, {listed(counts)}."
    if chronicle.allowed >= 1:
        text += f" The budget allows {_false_ones(chronicle)} in that time."
    return text


def _against_the_budget(chronicle: Chronicle) -> str:
    alerts = sum(not incident.is_absence for incident in chronicle.incidents)
    text = (
        f"{counted(alerts, 'alert')} in {chronicle.length}, where the budget allows "
        f"{_false_ones(chronicle)}."
    )
    if absent := len(chronicle.incidents) - alerts:
        text += f" It does not count the {absent:,} for silent or frozen values."
    return text


def _line(incident: Incident, period: Period) -> dict[str, Any]:
    reason, *asides = incident.reason.split("; ")
    if incident.at is not None and incident.start < incident.end:
        reason = f"At {_within(period, incident, incident.at)}, {reason}"
    elif incident.is_absence and incident.column:  # its reason counts the rows until the alert
        reason = f"By {_within(period, incident, incident.opened)}, {reason}"
    if incident.aside:
        time, other = incident.aside
        asides.append(f"briefly also, at {_within(period, incident, time)}: {other.split('; ')[0]}")
    groups = incident.groups
    return {
        "number": incident.number,
        "group": counted(groups, "group") if groups > 1 else incident.group or "(blank)",
        "span": _span(period, incident.start, incident.end),
        "kind": incident.kind,
        "reasons": [reason, *asides],
    }


def _title(group: str, name: str) -> str:
    return ": ".join(filter(None, [group, name]))


def _overview(review: Review) -> Iterator[Picture]:
    if lanes := review.lanes:
        draw = partial(draw_lanes, chronicle=review.chronicle, lanes=lanes)
        caption = "A gap means no rows. Numbers are those of the incidents below."
        if lanes.others:
            caption += " Groups without a name have thin lanes, in the order of their names."
        yield Picture("Every group", across_the_page(draw, height_of(lanes)), caption)
    for series in review.whole:
        draw = partial(draw_timeline, series=series, named=True)
        yield Picture(_title(series.group, series.name), across_the_page(draw, 2.7))


def _timelines(review: Review) -> Iterator[Picture]:
    for incident, series in review.timelines:
        line = _line(incident, series.period)
        yield Picture(
            f"{incident.number}. {_title(series.group, series.name)}",
            svg(partial(draw_timeline, series=series), 2.1, 4.4),
            f"{line['span']} · {line['reasons'][0]}",
        )


def _weeks(chronicle: Chronicle) -> Picture | None:
    if not 1 < chronicle.period.seconds / _WEEK < _MOST_WEEKS:
        return None
    caption = "An alert counts in the week in which it opened. Real incidents are among them."
    return Picture(
        "In each week", across_the_page(partial(draw_weeks, chronicle=chronicle), 2), caption
    )


def _clock_note(period: Period) -> str:
    zone = f"in {period.zone_name}" if period.zone_name else "as in the table, which names no zone"
    text = f"{_span(period, period.start, period.end)}. All times are {zone}."
    if period.strays:
        text += f" Not drawn, as far outside that: {counted(period.strays, 'row')}."
    return text


def monitoring_part(review: Review) -> dict[str, Any]:
    chronicle, period = review.chronicle, review.chronicle.period
    rest = chronicle.incidents[len(chronicle.chosen) :]
    return {
        "count": len(chronicle.incidents),
        "clock": _clock_note(period),
        "overview": list(_overview(review)),
        "lines": [_line(incident, period) for incident in chronicle.chosen],
        "more_lines": [_line(incident, period) for incident in rest[:_MOST_LINES]],
        "timelines": list(_timelines(review)),
        "budget": _against_the_budget(chronicle),
        "weeks": _weeks(chronicle),
    }
