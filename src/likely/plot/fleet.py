"""Every group through time, and the alerts in each week against the budget."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from likely._arrays import Floats
from likely.anomaly.inspection import Chronicle, Lanes
from likely.errors import counted
from likely.plot import style
from likely.plot.time_axis import LOOKS, Look, along, letter_width, look_of, set_time_axis

_CALM = "#cfe3f1"
_THIN_LANES_TO_A_NAME, _ROOM_FOR_THE_REST = 25, (3, 12)  # in named lanes
_MOST_SHAPES = 400  # more are drawn as an image, to keep the page small
_LEAST_WIDTH = 0.001  # of the axis; a shape with none is not drawn in an image
_SHARE_FOR_LANES = 0.85  # of the width that axes have before their names take some
_MOST_BARS = 60  # with gaps between them


def _edges(lanes: Lanes) -> Floats:
    """From the top of the first lane to the foot of the last."""
    named, thin = len(lanes.named), len(lanes.has_rows) - len(lanes.named)
    rest = np.linspace(0, np.clip(thin / _THIN_LANES_TO_A_NAME, *_ROOM_FOR_THE_REST), thin + 1)
    return np.concatenate([np.arange(named), named + rest])


def height_of(lanes: Lanes) -> float:
    """In inches."""
    return float(0.95 + 0.2 * _edges(lanes)[-1])


def _draw_rows(ax: Axes, chronicle: Chronicle, lanes: Lanes, edges: Floats) -> None:
    period, named = chronicle.period, len(lanes.named)
    ends = along(period, [period.start - period.step / 2, period.end + period.step / 2])
    for first, last in (0, named), (named, len(lanes.has_rows)):
        if first < last:
            ax.imshow(
                lanes.has_rows[first:last], ListedColormap(["white", _CALM]), vmin=0, vmax=1,
                extent=(*ends, edges[last], edges[first]), aspect="auto", interpolation="none",
            )  # fmt: skip
    ax.hlines(edges[1 : named + 1], ends[0], ends[1], "white", lw=2)


def _draw_incidents(
    ax: Axes, chronicle: Chronicle, lanes: Lanes, edges: Floats, look: Look
) -> bool:
    """Says whether there are any. Their outline keeps even one row's in sight."""
    spans = [s for i in chronicle.incidents if look_of(i) == look for s in i.spans]
    if not spans:
        return False
    lane = np.array([lanes.lane_of[span.group] for span in spans])
    start, end = along(chronicle.period, [span[1:] for span in spans]).T
    end = np.maximum(end, start + _LEAST_WIDTH * np.ptp(ax.get_xlim()))
    middle, half = (edges[lane] + edges[lane + 1]) / 2, 0.4 * look.height * np.diff(edges)[lane]
    xs, ys = [start, end, end, start], [middle - half] * 2 + [middle + half] * 2
    shapes = PolyCollection(
        list(np.transpose([xs, ys])), color=look.colour, lw=2, joinstyle="miter", zorder=3,
        rasterized=len(spans) > _MOST_SHAPES, label=look.label,
    )  # fmt: skip
    ax.add_collection(shapes, autolim=False)
    return True


def _number_incidents(ax: Axes, chronicle: Chronicle, lanes: Lanes) -> None:
    """Before the mark or after it, where the number hides nothing."""
    period, (left, right) = chronicle.period, ax.get_xlim()
    letter = letter_width(ax, _SHARE_FOR_LANES)
    taken = {group: [(-np.inf, left), (right, np.inf)] for group in lanes.named}
    spans = [s for i in chronicle.incidents for s in i.spans if s.group in taken]
    for span, ends in zip(spans, along(period, [span[1:] for span in spans]), strict=True):
        taken[span.group].append(ends)
    for incident in chronicle.chosen:
        own, text = taken[incident.group], str(incident.number)
        start, end = along(period, next(s[1:] for s in incident.spans if s.group == incident.group))
        width, gap = letter * len(text), letter / 2
        for x in start - gap - width, end + gap:
            if all(x + width + gap / 2 < a or x - gap / 2 > b for a, b in own):
                own.append((x - gap, x + width + gap))
                y = lanes.lane_of[incident.group] + 0.55
                ax.text(
                    x + width / 2, y, text, ha="center", va="center", fontsize=style.SMALL - 0.5
                )
                break


def draw_lanes(ax: Axes, chronicle: Chronicle, lanes: Lanes) -> Axes:
    period, edges, named = chronicle.period, _edges(lanes), len(lanes.named)
    _draw_rows(ax, chronicle, lanes, edges)
    name = set_time_axis(ax, period, period.start, period.end)
    drawn = [look for look in LOOKS if _draw_incidents(ax, chronicle, lanes, edges, look)]
    _number_incidents(ax, chronicle, lanes)
    letters = int(6 + 2.4 * style.inches(ax))
    names = [style.shortened(group or "(blank)", letters, 0.45) for group in lanes.named]
    places = [*(edges[:named] + 0.5)]
    if lanes.others:
        names.append(counted(lanes.others, "other" if named else "group"))
        places.append((named + edges[-1]) / 2)
    ax.set_yticks(places, names, **style.as_text(*names))
    ax.set_ylim(edges[-1] + 0.1, -0.1)
    legend = [Patch(color=look.colour, label=look.label) for look in drawn]
    style.finish(ax, name, "", [Patch(color=_CALM, label="calm"), *legend])
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def draw_weeks(ax: Axes, chronicle: Chronicle) -> Axes:
    weeks, period = chronicle.weeks(), chronicle.period
    edges, both = along(period, weeks.edges), weeks.departures + weeks.absences
    if weeks.absences.any():
        ax.stairs(both, edges, fill=True, color=style.GREY, label="silent or frozen")
    ax.stairs(weeks.departures, edges, fill=True, color=style.VERMILION, label="alerts")
    top = 1.08 * max(both.max(), weeks.allowed.max(), 1)
    if len(both) <= _MOST_BARS:
        ax.vlines(edges, 0, top, "white", lw=1.5)
    ax.stairs(weeks.allowed, edges, baseline=None, color=style.INK, lw=1.3, label="budget")
    set_time_axis(ax, period, weeks.edges[0], weeks.edges[-1])
    ax.set_ylim(0, top)
    style.plain_numbers(ax.yaxis, whole=True)
    return style.finish(
        ax, ", ".join(filter(None, ["weeks from Monday", period.zone_name])), "alerts"
    )
