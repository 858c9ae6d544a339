"""Histograms of the measurements, with the density that the model has fitted to each."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from likely._arrays import Floats
from likely.anomaly.inspection import AnomalyDetector, Marginal, inspect
from likely.errors import LikelyError
from likely.plot import style

MOST_COLUMNS = 12
_BINS = 40
_FEW_VALUES = 6  # each gets bars of its own, with room for their figures
_ONE_BLOCK = 50  # percent of the rows in one bin: beside it, the others show on a log scale alone


def _edges(values: Floats, marks: Floats) -> Floats:
    """Far values are left out, and each bin holds the same number of a coarse scale's steps."""
    low, high = np.quantile(values, [0.005, 0.995])
    distinct, reach = np.unique(np.append(values, marks)), (high - low) / 2 or np.inf
    distinct = distinct[(distinct >= low - reach) & (distinct <= high + reach)]
    low, high = distinct[0], distinct[-1]
    if len(distinct) == 1:
        return low + np.array([-5, -0.5, 0.5, 5]) * (abs(low) / 10 or 0.2)
    bins, step = min(_BINS, max(8, len(values) // 6)), np.diff(distinct).min()
    steps = (distinct - distinct[0]) / step
    if steps[-1] > 20 * bins or np.abs(steps - np.rint(steps)).max() > 0.01:
        return np.linspace(low, high, bins + 1)
    width = step * np.ceil((steps[-1] + 1) / bins)
    return np.arange(distinct[0] - step / 2, distinct[-1] + width, width)


def _draw_curve(
    ax: Axes, edges: Floats, cdf: Callable[[Floats], Floats], label: str, fine: bool
) -> None:
    """In the unit of the bars: the share of the rows in a bin."""
    width, top = np.diff(edges).min(), ax.get_ylim()[1]
    middles = np.linspace(edges[0], edges[-1], 160) if fine else (edges[1:] + edges[:-1]) / 2
    heights = 100 * np.abs(cdf(middles + width / 2) - cdf(middles - width / 2))
    ax.plot(middles, heights, "-" if fine else "_", color=style.INK, lw=1.3, ms=12, label=label)
    ax.set_ylim(0, max(top, min(1.05 * heights.max(), 1.5 * top)))


def _draw_marks(ax: Axes, edges: Floats, marks: Floats, label: str) -> None:
    """A tick for each, and an arrow for those beyond either end."""
    place: dict[str, Any] = {
        "color": style.VERMILION,
        "transform": ax.get_xaxis_transform(),
        "zorder": 3,
    }
    if len(marks):
        near = marks[(marks >= edges[0]) & (marks <= edges[-1])]
        ax.plot(near, np.full(len(near), 0.035), "|", ms=8, mew=1.2, label=label, **place)
    for end, arrow, beyond in (
        (edges[0], "<", marks < edges[0]),
        (edges[-1], ">", marks > edges[-1]),
    ):
        if beyond.any():
            ax.plot(end, 0.12, arrow, ms=6, **place)


def _percent(share: float) -> str:
    return (
        ""
        if not share
        else "<1"
        if share < 0.01
        else ">99"
        if 0.99 < share < 1
        else f"{100 * share:.0f}"
    )


def _draw_values(ax: Axes, marginal: Marginal, distinct: Floats, marked: str) -> None:
    """A bar for each value; beside it the odd rows' own, since ticks would fall on one spot."""
    kinds = [(marginal.values, "rows", style.PALE), (marginal.marks, marked, style.VERMILION)]
    kinds = [kind for kind in kinds if len(kind[0])]
    places, width = np.arange(len(distinct)), 0.8 / len(kinds)
    for k, (values, label, colour) in enumerate(kinds):
        shares = (values[:, None] == distinct).mean(axis=0)
        middles = places + width * (k - (len(kinds) - 1) / 2)
        bars = ax.bar(middles, 100 * shares, width, color=colour, label=label)
        ax.bar_label(bars, [_percent(share) for share in shares], fontsize=style.SMALL - 1)
    ax.set(xlim=(-0.9, len(distinct) - 0.1), ylim=(0, 112), yticks=[0, 50, 100])
    ax.set_xticks(places, style.short_numbers(distinct))


def _draw_bins(ax: Axes, marginal: Marginal, marked: str) -> None:
    values = marginal.values
    edges = _edges(values, marginal.marks)
    heights = 100 * np.histogram(values, edges)[0] / len(values)
    ax.stairs(heights, edges, fill=True, color=style.PALE, label="rows")
    if marginal.cdf:
        label = "a Gaussian" if marginal.is_suggested else "fitted"
        _draw_curve(ax, edges, marginal.cdf, label, fine=len(edges) > 8)
    _draw_marks(ax, edges, marginal.marks, marked)
    style.plain_numbers(ax.xaxis, 6, whole=bool(np.ptp(edges) > 1 and (values % 1 == 0).all()))
    if heights.max() > _ONE_BLOCK:
        ax.set_ylim(min(30 / len(values), 0.5), 150)  # under the bar of one row
        ax.set_yscale("log")
        style.log_numbers(ax.yaxis)
    else:
        style.plain_numbers(ax.yaxis, 4)


def draw_histogram(ax: Axes, marginal: Marginal) -> Axes:
    marked = "anomalies" if marginal.marks_are_labelled else "flagged"
    distinct = np.unique(np.append(marginal.values, marginal.marks))
    if len(distinct) <= _FEW_VALUES and style.short_numbers(distinct):
        _draw_values(ax, marginal, distinct, marked)
    else:
        _draw_bins(ax, marginal, marked)
    short = style.shortened(marginal.name, 30 if marginal.transform else 40)
    unit = "% of rows (log scale)" if ax.get_yscale() == "log" else "% of rows"
    return style.finish(ax, marginal.formula(short), unit)


def histogram(
    detector: AnomalyDetector, table: Any, column: str, *, transformed: bool = False,
    ax: Axes | None = None,
) -> Axes:  # fmt: skip
    """One measurement, with its fitted density. Ticks mark anomalies, and arrows far ones.

    With `transformed`, after the model's transform, or else the most bell-shaped one.
    """
    marginals = inspect(detector, table).marginals(column, suggest=transformed)
    return draw_histogram(style.axes_or_new(ax), marginals[-1 if transformed else 0])


def histograms(
    detector: AnomalyDetector, table: Any, columns: str | Iterable[str] | None = None, *,
    axes: Any = None,
) -> list[Axes]:  # fmt: skip
    """A `histogram` of each column, and a second one for each that has or needs a transform.

    Without `columns`, the 12 in which the anomalies stand out most.
    """
    inspection = inspect(detector, table)
    if columns is None:
        columns = sorted(inspection.telling()[:MOST_COLUMNS], key=inspection.measurements.index)
    panels = inspection.marginals(columns, suggest=True)
    if not panels:
        raise LikelyError("There is no measurement to draw. Give a table with numbers.")
    given = style.several_or_new(axes, len(panels), (3.7, 2.5))
    return [draw_histogram(ax, panel) for ax, panel in zip(given, panels, strict=True)]
