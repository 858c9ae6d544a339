"""One measurement of one group through time, with the range that was expected."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from likely.anomaly.inspection import AnomalyDetector, Series, timeline_of
from likely.plot import style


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
    series = timeline_of(detector, table, column, group)
    ax = draw_timeline(style.axes_or_new(ax, (8, 3)), series)
    if series.group:
        title = style.shortened(series.group, 30)
        ax.set_title(title, loc="right", fontsize=10, **style.as_text(title))
    return ax
