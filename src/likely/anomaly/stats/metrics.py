"""How well scores and flags agree with labels. A normal row may stand for `weight` rows.

F1 = 2 TP / (2 TP + FP + FN)        AP = the mean over anomalies of the precision at their score
"""

import math
from typing import Any

import numpy as np

from likely._arrays import Flags, Floats

Costs = tuple[float, float]  # of a miss, and of a false alarm
_Z = 1.96  # standard errors in a 95% interval


def f1_score(caught: Any, false_alarms: Any, missed: Any) -> Any:
    return 2 * caught / np.maximum(2 * caught + false_alarms + missed, 1e-300)


def merit(caught: Any, false_alarms: Any, missed: Any, costs: Costs | None) -> Any:
    """What a threshold should make as high as it can."""
    if costs is None:
        return f1_score(caught, false_alarms, missed)
    return -(costs[0] * missed + costs[1] * false_alarms)


def _at_or_above(values: Floats, cuts: Floats) -> Any:
    return len(values) - np.sort(values).searchsorted(cuts)


def best_cut(scores: Floats, labels: Flags, costs: Costs | None = None, weight: float = 1) -> float:
    """The highest of the best thresholds, midway between two distinct scores."""
    distinct = np.unique(scores)[::-1]
    caught = np.append(0, _at_or_above(scores[labels], distinct))
    false_alarms = weight * np.append(0, _at_or_above(scores[~labels], distinct))
    best = int(np.argmax(merit(caught, false_alarms, labels.sum() - caught, costs)))
    edges = np.concatenate([[distinct[0] + 1], distinct, [distinct[-1] - 1]])
    return float(edges[best] / 2 + edges[best + 1] / 2)


def precisions(scores: Floats, labels: Flags, weight: float = 1) -> Floats:
    """Of a cut at each anomaly's score; tied rows count together."""
    odd = scores[labels]
    caught = _at_or_above(odd, odd)
    return caught / (caught + weight * _at_or_above(scores[~labels], odd))


def average_precision(scores: Floats, labels: Flags, weight: float = 1) -> float:
    return float(precisions(scores, labels, weight).mean()) if labels.any() else math.nan


def roc_auc(scores: Floats, labels: Flags) -> float:
    normal, odd = np.sort(scores[~labels]), scores[labels]
    below = normal.searchsorted(odd) + normal.searchsorted(odd, "right")
    return float(below.mean() / (2 * len(normal))) if len(odd) and len(normal) else math.nan


def _interval(share: float, count: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share of `count` trials."""
    if not count:
        return 0.0, 1.0
    middle, pull = share + _Z**2 / (2 * count), 1 + _Z**2 / count
    reach = _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
    return max(0.0, (middle - reach) / pull), min(1.0, (middle + reach) / pull)


def evaluation(scores: Floats, flags: Flags, labels: Flags, weight: float = 1) -> dict[str, Any]:
    anomalies, normal = int(labels.sum()), round(weight * int((~labels).sum()))
    caught, false_alarms = int((flags & labels).sum()), round(weight * int((flags & ~labels).sum()))
    flagged, either = caught + false_alarms, anomalies + false_alarms
    precision, recall = caught / max(flagged, 1), caught / max(anomalies, 1)
    ranking = average_precision(scores, labels, weight)
    # F1 rises with the share of the flagged or anomalous rows that are both.
    overlap = _interval(caught / max(either, 1), either)
    return {
        "precision": precision,
        "recall": recall,
        "f1": float(f1_score(caught, false_alarms, anomalies - caught)),
        "average_precision": ranking,
        "roc_auc": roc_auc(scores, labels),
        "true_positives": caught,
        "false_positives": false_alarms,
        "false_negatives": anomalies - caught,
        "true_negatives": normal - false_alarms,
        "precision_interval": _interval(precision, flagged),
        "recall_interval": _interval(recall, anomalies),
        "f1_interval": tuple(2 * share / (1 + share) for share in overlap),
        "average_precision_interval": _interval(ranking, anomalies),
    }
