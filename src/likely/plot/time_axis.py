"""An axis of time on the table's own clock, and the marks of incidents along it."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from likely.anomaly.inspection import Incident, Period
from likely.plot import style

_INCHES_TO_A_TICK, _INCHES_TO_A_LETTER = 0.62, 0.078


class Look(NamedTuple):
    label: str
    colour: str
    tint: str  # behind a series
    height: float  # in a lane, so that no meaning rests on colour alone


_DEPARTURE = Look("incident", style.VERMILION, "#fbe3b5", 0.9)
_ABSENCES = {
    "silent": Look("silent", style.INK, "#dfe1e5", 0.2),
    "frozen": Look("frozen", style.PURPLE, "#f3d9e8", 0.5),
}
LOOKS = _DEPARTURE, *_ABSENCES.values()


def look_of(incident: Incident) -> Look:
    return _ABSENCES.get(incident.kind, _DEPARTURE)


def along(period: Period, times: Any) -> Any:
    """Times as places on the axis."""
    times = np.asarray(times, float)
    return dates.date2num(np.rint(times * 1e6).astype("M8[us]")) if period.zone else times


def set_time_axis(ax: Axes, period: Period, start: float, end: float) -> str:
    """Gives the axis' name: the days that it covers, and their zone."""
    margin = max(0.015 * (end - start), period.step / 2)
    ax.set_xlim(*along(period, [start - margin, end + margin]))
    if period.zone is None:
        style.plain_numbers(ax.xaxis, whole=True)
        return "row"
    ax.xaxis_date(period.zone)
    most = max(int(style.inches(ax) / _INCHES_TO_A_TICK), 6)
    locator = dates.AutoDateLocator(period.zone, minticks=most // 3, maxticks=most)
    locator.intervald[dates.DAILY] = [1, 2, 7, 14]  # the 29th and the 1st would collide
    forms = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"]
    turns = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
    ticks = dates.ConciseDateFormatter(locator, period.zone, forms, None, turns, show_offset=False)
    ax.xaxis.set(major_locator=locator, major_formatter=ticks)
    days = dict.fromkeys(period.moment(time).date().isoformat() for time in (start, end))
    return ", ".join(filter(None, [" to ".join(days), period.zone_name]))


def letter_width(ax: Axes, share: float = 1.0) -> float:
    """Along the axis, if that keeps this share of its length."""
    return float(_INCHES_TO_A_LETTER * np.ptp(ax.get_xlim()) / (share * style.inches(ax)))
