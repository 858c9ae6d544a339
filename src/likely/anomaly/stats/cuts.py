"""The threshold with the best F1 or the lowest cost, on counts that a kernel has smoothed.

    caught(c) = sum over anomalies i of  sigmoid((u_i - c) / h),   u = log(1 + rarity)

The bandwidth h shrinks with the number of anomalies. False alarms are counted in the same way,
and blended with those that the calibration's tail expects. So where a gap parts the two kinds,
the threshold keeps clear of both sides, and no single row decides it.
"""

import math

import numpy as np

from likely._arrays import Flags, Floats
from likely.anomaly.stats.calibration import calibrate
from likely.anomaly.stats.metrics import Costs, merit

_CUTS, _BINS = 300, 1200  # both finer than the narrowest bandwidth
_PAST_THE_NORMAL = 1.5  # in u: a threshold farther above every normal row drops no false alarm
_PAST_THE_ANOMALIES = 0.1  # so that flagging nothing is among the choices
_LOW_QUANTILE = 0.1  # the anomalies' spread is taken below their median, where the cut falls
_BANDWIDTH, _SHRINKAGE = 0.3, -0.4  # h = 0.3 x spread x n ** -0.4: less than a density would take
_NARROWEST, _WIDEST = 0.01, 0.1  # 0.1 in u is a factor of about 2.5 in false alarms, at 0.1%
_TAIL_WEIGHT = 0.3  # the tail stands for normal rows yet to come; those that were seen count more


def _soft_counts(places: Floats, cuts: Floats, bandwidth: float) -> Floats:
    """How many lie above each cut, if each could as well have been a little higher or lower."""
    counts, edges = np.histogram(np.clip(places, cuts[0] - 1, cuts[-1] + 1), _BINS)
    middles, counts = (edges[1:] + edges[:-1])[counts > 0] / 2, counts[counts > 0]
    return (0.5 + 0.5 * np.tanh((middles - cuts[:, None]) / (2 * bandwidth))) @ counts


def smoothed_cut(scores: Floats, labels: Flags, costs: Costs | None, weight: float = 1) -> float:
    """Each normal row stands for `weight` rows."""
    calibration = calibrate(scores[~labels])
    places = np.log1p(calibration.rarity(scores))
    odd, normal = places[labels], places[~labels]
    highest = min(odd.max(), normal.max() + _PAST_THE_NORMAL) + _PAST_THE_ANOMALIES
    cuts = np.linspace(0, highest, _CUTS)
    spread = np.median(odd) - np.quantile(odd, _LOW_QUANTILE) if len(odd) > 2 else 1
    bandwidth = np.clip(_BANDWIDTH * spread * len(odd) ** _SHRINKAGE, _NARROWEST, _WIDEST)
    caught = _soft_counts(odd, cuts, float(bandwidth))
    seen, expected = _soft_counts(normal, cuts, _NARROWEST), len(normal) * 10 ** -np.expm1(cuts)
    false_alarms = weight * ((1 - _TAIL_WEIGHT) * seen + _TAIL_WEIGHT * expected)
    best = cuts[np.argmax(merit(caught, false_alarms, len(odd) - caught, costs))]
    return calibration.score_at(math.expm1(best))
