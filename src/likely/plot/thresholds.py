"""Where the threshold lies among the scores, and what another one would give."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from likely.anomaly.inspection import AnomalyDetector, Inspection, ScoreCounts, inspect
from likely.errors import LikelyError
from likely.plot import style


def _mark_threshold(ax: Axes, counts: ScoreCounts, symbols: bool) -> None:
    label = "ε" if counts.sign < 0 and symbols else "threshold"
    ax.axvline(counts.sign * counts.threshold, color=style.INK, ls="--", lw=1.2, label=label)
    style.plain_numbers(ax.xaxis, 6)


def draw_scores(ax: Axes, inspection: Inspection, symbols: bool = True) -> Axes:
    """With `symbols`, a textbook model's picture has the textbook's p(x) and ε."""
    counts = inspection.score_counts(bins=45)
    edges, floor = counts.sign * counts.edges, 0.6
    normal, odd, names = counts.normal, counts.anomalies, ("normal", "anomalies")
    if not inspection.labelled:
        flagged = counts.edges[:-1] >= counts.threshold
        normal, odd, names = normal * ~flagged, normal * flagged, ("not flagged", "flagged")
    shape: dict[str, Any] = {"edges": edges, "baseline": floor, "fill": True}
    if normal.any():
        ax.stairs(np.maximum(normal, floor), color=style.PALE, label=names[0], **shape)
    if odd.any():
        look: dict[str, Any] = {
            "facecolor": "none",
            "edgecolor": style.VERMILION,
            "hatch": "/////",
            "lw": 1,
        }
        ax.stairs(np.maximum(odd, floor), label=names[1], **look, **shape)
    ax.set(yscale="log", ylim=(floor, max(12, 1.5 * max(normal.max(), odd.max()))))
    style.log_numbers(ax.yaxis)
    _mark_threshold(ax, counts, symbols)
    name = "anomaly score" if counts.sign > 0 else "log p(x)" if symbols else "log likelihood"
    end = " (the first bar: or less)" if counts.sign < 0 else " (the last bar: or more)"
    return style.finish(ax, name + end if counts.is_cut_short else name, "rows")


def draw_precision_recall(ax: Axes, inspection: Inspection, symbols: bool = True) -> Axes:
    counts = inspection.score_counts(bins=200)
    cuts, (precision, recall, f1) = counts.sign * counts.edges[:-1], counts.curves()
    ax.plot(cuts, precision, color=style.BLUE, ls="-.", lw=1.4, label="precision")
    ax.plot(cuts, recall, color=style.VERMILION, ls=":", lw=1.8, label="recall")
    ax.plot(cuts, f1, color=style.GREEN, lw=1.8, label="F1")
    ax.set_ylim(-0.02, 1.03)
    _mark_threshold(ax, counts, symbols)
    scale = "anomaly score" if counts.sign > 0 else "log likelihood"
    return style.finish(
        ax, "log ε" if counts.sign < 0 and symbols else f"threshold on the {scale}", ""
    )


def scores(detector: AnomalyDetector, table: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The scores of normal and anomalous rows, with ε. For a textbook model they are log p(x)."""
    inspection = inspect(detector, table, y)
    return draw_scores(style.axes_or_new(ax), inspection)


def precision_recall(
    detector: AnomalyDetector, table: Any, y: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Precision, recall and F1 against the threshold. `y` defaults to the fitted label column."""
    inspection = inspect(detector, table, y)
    if not inspection.has_anomalies:
        raise LikelyError("This needs rows labelled as anomalies. Give y, as a column or values.")
    return draw_precision_recall(style.axes_or_new(ax), inspection)
