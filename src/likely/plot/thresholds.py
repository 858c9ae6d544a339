"""Where the threshold lies among the scores, and what another one would give."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from likely._arrays import Floats
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import TEXTBOOK
from likely.anomaly.stats.metrics import f1_score
from likely.anomaly.survey import Survey, weight_of
from likely.errors import LikelyError
from likely.plot import style
from likely.plot.subjects import surveyed


@dataclass
class _Counts:
    """The rows of the whole table in each bin of a scale on which higher is stranger."""

    edges: Floats  # one of them is the threshold
    normal: Floats
    anomalies: Floats
    threshold: float
    sign: int  # -1 where the picture shows log p(x), which falls as a row gets stranger
    is_cut_short: bool


def _counts(model: AnomalyModel, survey: Survey, bins: int) -> _Counts:
    found = [survey.scored(model, sample).scores for sample in survey.samples]
    threshold, sign = model.threshold, -1
    if model.kind not in TEXTBOOK:
        found, threshold, sign = [*map(model.calibration.rarity, found)], model.threshold_rarity, 1
    every = np.concatenate(found)
    low = min(every.min(), model.calibration.scores[0], threshold - 1) if sign < 0 else 0.0
    reach = max(threshold - low, 1)
    high = np.clip(every.max(), threshold + reach / 4, threshold + 2 * reach)
    below = max(1, round(bins * (threshold - low) / (high - low)))
    step = max(threshold - low, reach / bins) / below
    edges = threshold + step * np.arange(-below, np.ceil((high - threshold) / step) + 1)
    quiet, alarms, *anomalies = (
        np.bincount(edges[1:-1].searchsorted(scores), minlength=len(edges) - 1) * weight_of(sample)
        for scores, sample in zip(found, survey.samples, strict=True)
    )
    odd = anomalies[0] if anomalies else 0 * quiet
    return _Counts(edges, quiet + alarms, odd, threshold, sign, every.max() > edges[-1])


def _mark_threshold(ax: Axes, counts: _Counts) -> None:
    label = "ε" if counts.sign < 0 else "threshold"
    ax.axvline(counts.sign * counts.threshold, color=style.INK, ls="--", lw=1.2, label=label)
    style.plain_numbers(ax.xaxis, 6)


def draw_scores(ax: Axes, model: AnomalyModel, survey: Survey) -> Axes:
    counts = _counts(model, survey, 45)
    edges, floor = counts.sign * counts.edges, 0.6
    normal, odd, names = counts.normal, counts.anomalies, ("normal", "anomalies")
    if not survey.labelled:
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
    _mark_threshold(ax, counts)
    name = "log p(x)" if counts.sign < 0 else "anomaly score"
    end = " (the first bar: or less)" if counts.sign < 0 else " (the last bar: or more)"
    return style.finish(ax, name + end * bool(counts.is_cut_short), "rows")


def draw_precision_recall(ax: Axes, model: AnomalyModel, survey: Survey) -> Axes:
    counts = _counts(model, survey, 200)
    caught, alarms = (part[::-1].cumsum()[::-1] for part in (counts.anomalies, counts.normal))
    cuts = counts.sign * counts.edges[:-1]
    precision = caught / np.where(caught + alarms > 0, caught + alarms, np.nan)
    ax.plot(cuts, precision, color=style.BLUE, ls="-.", lw=1.4, label="precision")
    ax.plot(cuts, caught / caught[0], color=style.VERMILION, ls=":", lw=1.8, label="recall")
    f1 = f1_score(caught, alarms, caught[0] - caught)
    ax.plot(cuts, f1, color=style.GREEN, lw=1.8, label="F1")
    ax.set_ylim(-0.02, 1.03)
    _mark_threshold(ax, counts)
    return style.finish(ax, "log ε" if counts.sign < 0 else "threshold on the anomaly score", "")


def scores(detector: AnomalyDetector, table: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The scores of normal and anomalous rows, with ε. For a textbook model they are log p(x)."""
    model, survey = surveyed(detector, table, y)
    return draw_scores(style.axes_or_new(ax), model, survey)


def precision_recall(
    detector: AnomalyDetector, table: Any, y: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Precision, recall and F1 against the threshold. `y` defaults to the fitted label column."""
    model, survey = surveyed(detector, table, y)
    if survey.anomalies is None:
        raise LikelyError("This needs rows labelled as anomalies. Give y, as a column or values.")
    return draw_precision_recall(style.axes_or_new(ax), model, survey)
