"""Histograms of the measurements, with the density that the model has fitted to each."""

from collections.abc import Callable, Iterable
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from likely._arrays import Floats
from likely.anomaly.columns.transforms import Transform, most_bell_shaped
from likely.anomaly.density.ensemble import BELL, MEMBERS
from likely.anomaly.density.mixture import Mixture
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.explain.attribution import dense_columns, in_reading_units
from likely.anomaly.model import AnomalyModel
from likely.anomaly.survey import Survey
from likely.errors import LikelyError
from likely.plot import style
from likely.plot.subjects import places_of, surveyed, telling_columns

MOST_COLUMNS = 12
_STANDARD = np.linspace(-8, 8, 1601)
_BINS, _ROWS_FOR_A_CURVE, _MOST_MARKS = 40, 800, 150

Shares = Callable[[Floats], Floats]  # of the rows that lie below each value


def _marginal(mixture: Mixture, column: int) -> Floats:
    """The share of the mixture's mass below each of `_STANDARD`, in one column of its view."""
    from scipy.special import stdtr

    if mixture.whitening.shape == mixture.means.shape:
        deviations = 1 / mixture.whitening[:, column]
    else:
        size = column + 1  # a triangle's inverse needs only the rows above
        inverse = np.zeros((len(mixture.means), size, size))
        row, place = np.tril_indices(size)
        inverse[:, row, place] = mixture.whitening[:, : len(row)]
        deviations = np.linalg.norm(np.linalg.inv(inverse)[:, column], axis=1)
    z = (_STANDARD[:, None] - mixture.means[:, column]) / deviations
    return np.interp(z, _STANDARD, stdtr(mixture.tails or 1e9, _STANDARD)) @ mixture.weights


def fitted_shares(model: AnomalyModel, survey: Survey, column: int) -> Shares | None:
    """After the column's transform, and over the table's groups and times. None for a count."""
    if column not in (dense := dense_columns(model).tolist()):
        return None
    density, own = model.density, dense.index(column)
    has_bell = len(density.members) == len(MEMBERS) and density.weights[BELL]
    mixture = density.members[BELL if has_bell else int(density.weights.argmax())]
    standard, shares = (
        mixture.view.inverse(_STANDARD[None], np.array([own])),
        _marginal(mixture, own),
    )
    scored = survey.scored(model, survey.normal.cut(_ROWS_FOR_A_CURVE))
    rows = np.arange(len(scored.scores))
    curves = in_reading_units(model, scored, rows, np.full(len(rows), column), standard)
    curves = curves[np.isfinite(curves).all(axis=1)]
    if not len(curves):
        return None
    return lambda values: np.mean([np.interp(values, curve, shares) for curve in curves], axis=0)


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


def _finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def column_values(survey: Survey, column: int) -> Floats:
    """The finite cells of the normal rows, or of the anomalies if there are no others."""
    sample = survey.normal if survey.normal.total or not survey.anomalies else survey.anomalies
    return _finite(sample.observations.numbers[:, column])


def shown_transform(model: AnomalyModel, survey: Survey, column: int) -> Transform | None:
    """The model's own, else the one that makes the column most bell-shaped, if any does."""
    own = model.schema.transforms.get(model.schema.measurements[column])
    return own or most_bell_shaped(survey.usual.observations.numbers[:, column])


def _draw_curve(ax: Axes, edges: Floats, shares: Shares, label: str, fine: bool) -> None:
    """In the unit of the bars: the share of the rows in a bin."""
    width, top = np.diff(edges).min(), ax.get_ylim()[1]
    middles = np.linspace(edges[0], edges[-1], 160) if fine else (edges[1:] + edges[:-1]) / 2
    heights = 100 * np.abs(shares(middles + width / 2) - shares(middles - width / 2))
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


def draw_histogram(
    ax: Axes, model: AnomalyModel, survey: Survey, column: int, transform: Transform | None = None
) -> Axes:
    name = model.schema.measurements[column]
    own, moved = model.schema.transforms.get(name), transform or (lambda values: values)
    if not len(values := _finite(moved(column_values(survey, column)))):
        raise LikelyError(f"{name} has no value in this table, so there is nothing to draw.")
    odd = survey.anomalies or survey.alarms
    marks = _finite(moved(odd.cut(_MOST_MARKS).observations.numbers[:, column]))
    edges = _edges(values, marks)
    heights = 100 * np.histogram(values, edges)[0] / len(values)
    ax.stairs(heights, edges, fill=True, color=style.PALE, label="rows")
    fine = len(edges) > 8
    if transform and not own:
        bell = np.vectorize(NormalDist(values.mean(), values.std() or 1).cdf)
        _draw_curve(ax, edges, bell, "a Gaussian", fine)
    elif (shares := fitted_shares(model, survey, column)) and np.ptp(values):
        in_own_units = shares if transform or not own else lambda x: shares(own(x))
        _draw_curve(ax, edges, in_own_units, "fitted", fine)
    _draw_marks(ax, edges, marks, "anomalies" if survey.anomalies else "flagged")
    style.plain_numbers(ax.xaxis, 6, whole=bool(np.ptp(edges) > 1 and (values % 1 == 0).all()))
    style.plain_numbers(ax.yaxis, 4)
    short = style.shortened(name, 30 if transform else 40)
    return style.finish(ax, transform.formula(short) if transform else short, "% of rows")


def histogram(
    detector: AnomalyDetector, table: Any, column: str, *, transformed: bool = False,
    ax: Axes | None = None,
) -> Axes:  # fmt: skip
    """One measurement, with its fitted density. Ticks mark anomalies, and arrows far ones.

    With `transformed`, after the model's transform, or else the most bell-shaped one.
    """
    model, survey = surveyed(detector, table)
    place = places_of(model, column)[0]
    transform = shown_transform(model, survey, place) if transformed else None
    return draw_histogram(style.axes_or_new(ax), model, survey, place, transform)


def histograms(
    detector: AnomalyDetector, table: Any, columns: str | Iterable[str] | None = None, *,
    axes: Any = None,
) -> list[Axes]:  # fmt: skip
    """A `histogram` of each column, and a second one for each that has or needs a transform.

    Without `columns`, the 12 in which the anomalies stand out most.
    """
    model, survey = surveyed(detector, table)
    if columns is None:
        present = (j for j in telling_columns(model, survey) if len(column_values(survey, j)))
        places = sorted([*present][:MOST_COLUMNS])
    else:
        places = places_of(model, columns)
    panels = [
        (place, transform)
        for place in places
        for transform in dict.fromkeys([None, shown_transform(model, survey, place)])
    ]
    if not panels:
        raise LikelyError("There is no measurement to draw. Give a table with numbers.")
    given = style.several_or_new(axes, len(panels), (3.7, 2.5))
    return [draw_histogram(ax, model, survey, *p) for ax, p in zip(given, panels, strict=True)]
