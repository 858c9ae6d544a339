"""One measurement of one group through time, with the range that was expected."""

import dataclasses
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from likely._arrays import Floats
from likely.anomaly.inspection import AnomalyDetector, Series, timeline_of
from likely.plot import style
from likely.plot.time_axis import LOOKS, along, letter_width, look_of, set_time_axis

_FARTHEST = 5  # times the height of what is usual; the band keeps a sixth of the picture
_HEADROOM = 1.0  # of that height, above which the axis is cut for farther values
_MOST_MARKED = 300  # incidents; more would leave no gap between them
_MOST_LABELS = 24
_DENSE = 600  # points; with more, a line fills its range, and is drawn fainter
_DAYS_FOR_DATES = 30  # a series that is longer names its incidents by their day


def _limits(series: Series) -> tuple[float, float]:
    """Wide enough for every value, unless that would flatten the band."""
    values, bounds = series.values, series.bounds[np.isfinite(series.bounds).all(axis=1)]
    usual = np.concatenate([values[~series.is_unusual], bounds[:, 0], bounds[:, 2]])
    low, high = np.quantile(usual if len(usual) else values, [0.02, 0.98])
    bottom, top = min(values.min(), low), max(values.max(), high)
    if not (height := high - low):
        return bottom, top
    if bottom < low - _FARTHEST * height:
        bottom = low - _HEADROOM * height
    if top > high + _FARTHEST * height:
        top = high + _HEADROOM * height
    return bottom, top


def _mark_beyond(ax: Axes, x: Floats, values: Floats, edge: float, side: int) -> None:
    """Arrows for the values that the axis leaves out, and the farthest of them in figures."""
    if not (is_beyond := side * values > side * edge).any():
        return
    at, shape = x[is_beyond], "^" if side > 0 else "v"
    ax.plot(at, [edge] * len(at), shape, color=style.VERMILION, ms=6, clip_on=False, zorder=5)
    farthest = (side * values).argmax()
    is_left = x[farthest] < np.mean(ax.get_xlim())
    ax.annotate(
        style.rounded_number(values[farthest]), (x[farthest], edge), (7 if is_left else -7, -side),
        textcoords="offset points", ha="left" if is_left else "right", fontsize=style.SMALL,
        va="top" if side > 0 else "bottom", color=style.VERMILION, weight="bold", zorder=6,
        bbox={"fc": "white", "ec": "none", "pad": 0.8},
    )  # fmt: skip


def _draw_values(ax: Axes, series: Series, x: Floats, values: Floats, bounds: Floats) -> None:
    gaps, is_joined = np.flatnonzero(~series.is_joined)[1:], series.is_joined
    is_alone = ~(is_joined | np.append(is_joined[1:], False))
    broken, line, low, high = (np.insert(a, gaps, np.nan) for a in (x, values, *bounds.T[::2]))
    if is_alone.all():
        ax.vlines(x, bounds[:, 0], bounds[:, 2], style.PALE, lw=2, label="expected", zorder=1)
    else:
        if np.isfinite(bounds).any():
            ax.fill_between(broken, low, high, color=style.PALE, lw=0, label="expected")
        colour, width = (style.INK, 0.8) if len(x) < _DENSE else (style.SLATE, 0.4)
        ax.plot(broken, line, color=colour, lw=width)
    if is_alone.any():
        ax.plot(x[is_alone], values[is_alone], ".", color=style.INK, ms=3)


def _shade_incidents(ax: Axes, series: Series) -> None:
    for look in LOOKS:
        spans = [
            span[1:]
            for incident in series.incidents[:_MOST_MARKED]
            for span in incident.spans
            if look_of(incident) == look and span.group == series.group
        ]
        if spans:
            ax.broken_barh(
                [(a, b - a) for a, b in along(series.period, spans)], (0, 1), zorder=0,
                lw=3 if len(spans) <= _MOST_LABELS else 1,
                transform=ax.get_xaxis_transform(), color=look.tint, label=look.label,
            )  # fmt: skip


def _bracket_reasons(ax: Axes, series: Series) -> None:
    """A reason's range may be narrower than the band, as it is given the row's other columns."""
    for incident in series.incidents[:_MOST_LABELS]:
        is_own = incident.group == series.group and incident.column == series.column
        if is_own and incident.at is not None and incident.usual:
            x = along(series.period, [incident.at] * 2)
            ax.plot(x, incident.usual, "_-", color=style.BLUE, lw=1.2, ms=5, zorder=3)


def _name_incidents(ax: Axes, series: Series) -> None:
    """The worst first, in two rows, as far as there is room. A line ties each to its place."""
    period, letter = series.period, letter_width(ax)
    by_day = period.zone and np.ptp(series.limits) > _DAYS_FOR_DATES * 86_400
    rows: list[dict[str, float]] = [{}, {}]
    for incident in series.incidents[:_MOST_LABELS]:
        moment, x = period.moment(incident.start), float(along(period, incident.start))
        text = f"{moment.day} {moment:%b}" if by_day else str(incident.number)
        if incident.start < period.start or any(text in row for row in rows):
            continue
        for level, row in enumerate(rows):
            if all(
                abs(x - at) > letter * (len(text) + len(other) + 1) / 2 for other, at in row.items()
            ):
                row[text], top = x, 0.99 - 0.085 * level
                ax.axvline(x, 0, top - 0.08, color=style.ORANGE, lw=0.8, zorder=1)
                ax.text(
                    x, top, text, transform=ax.get_xaxis_transform(), ha="center", va="top",
                    fontsize=style.SMALL - 0.5, bbox={"fc": "white", "ec": "none", "pad": 0.4},
                )  # fmt: skip
                break


def draw_timeline(ax: Axes, series: Series, named: bool = False) -> Axes:
    """With `named` it is an overview: incidents have their day or number, and no band blurs it."""
    if named and len(series.when) >= _DENSE:
        series = dataclasses.replace(series, bounds=series.bounds * np.nan)
    x, (bottom, top) = along(series.period, series.when), _limits(series)
    name, values = set_time_axis(ax, series.period, *series.limits), series.values
    margin = 0.06 * (top - bottom) or max(abs(top) / 100, 1)
    inside = np.clip(values, bottom, top)
    _draw_values(ax, series, x, inside, np.clip(series.bounds, bottom - margin, top + margin))
    is_shown = series.is_unusual & (inside == values)
    style.mark_flagged(ax, x[is_shown], values[is_shown], "unusual")
    _shade_incidents(ax, series)
    _mark_beyond(ax, x, values, top, 1)
    _mark_beyond(ax, x, values, bottom, -1)
    if named := named and bool(series.incidents):
        _name_incidents(ax, series)
    else:
        _bracket_reasons(ax, series)
    ax.set_ylim(bottom - margin, top + margin * (5 if named else 1))
    style.plain_numbers(ax.yaxis)
    return style.finish(ax, name, style.shortened(series.name, 20))


def timeline(
    detector: AnomalyDetector, table: Any, column: str | None = None, *, group: Any = None,
    ax: Axes | None = None,
) -> Axes:  # fmt: skip
    """A measurement by time, or by row, with the expected band, the incidents and their rows.

    Without `group` or `column`, those of the worst incident. For a group by several columns,
    give its values as a list.
    """
    series = timeline_of(detector, table, column, group)
    ax = draw_timeline(style.axes_or_new(ax, (8, 3)), series)
    if series.group:
        title = style.shortened(series.group, 30)
        ax.set_title(title, loc="right", fontsize=10, **style.as_text(title))
    return ax
