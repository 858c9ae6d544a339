"""From a density's score to how rare it is among normal rows that the density has not seen.

    rarity(s) = -log10 P(score >= s)

P is the empirical survival function of the held-out scores up to the tenth highest, u. Beyond it
the tail is exponential (peaks over a threshold): P(u) exp(-(s - u) / mean excess). The mean
excess is raised by its standard error, since too short a tail costs more false alarms than too long
a tail saves.
"""

import math

import numpy as np

from likely._arrays import Floats
from likely._model.records import record, require, require_array

_TRUSTED_RANK = 10  # counts above the tenth highest score say too little
_KNOTS = 400  # evenly in rank, and as many evenly in log rank
_TAIL_SHARE = 0.03  # of the scores give the mean excess; fewer are noisy, more are not the tail
_FAR_TAIL = 20  # the highest scores, which show whether the tail goes on getting heavier
_LEAST_TAIL = 0.5  # nats; the score of a Gaussian has a mean excess of 1 or more
_MOST_OUTLIERS = 0.15  # of a scanned table
_LEAST_OUTLIERS, _LEAST_OUTLYING_ROWS = 0.005, 3  # fewer are left to the budget
_OUTLIER_ODDS = 20  # outliers outnumber the tail's own rows at least this many times
_LEAST_SCORES = 50  # to tell the 97% point from the 99% point
_TAIL_POINTS = np.array([0.9, 0.97, 0.99])
_TRIED_COUNTS = 16  # of faults, evenly in their logarithm
_NEARLY_ALL = 0.8
_LN10 = math.log(10)


@record("anomaly.calibration")
class Calibration:
    """A rising piecewise linear map from scores to rarities, with its exponential tail."""

    scores: Floats
    rarities: Floats
    tail: float  # beyond the last knot, the share falls by a factor of e in this much score

    def rarity(self, scores: Floats) -> Floats:
        beyond = np.maximum(scores - self.scores[-1], 0) / (self.tail * _LN10)
        return np.interp(scores, self.scores, self.rarities) + beyond

    def scores_at(self, rarities: Floats) -> Floats:
        beyond = np.maximum(rarities - self.rarities[-1], 0) * self.tail * _LN10
        return np.interp(rarities, self.rarities, self.scores) + beyond

    def score_at(self, rarity: float) -> float:
        return float(self.scores_at(np.array(rarity)))

    def check(self) -> None:
        require_array(self.rarities, np.float64, len(self.scores))
        require(len(self.scores) and self.tail > 0, "the calibration")


def calibrate(held_out: Floats, least_tail: float = _LEAST_TAIL) -> Calibration:
    ordered, count = np.sort(held_out), len(held_out)
    last = min(_TRUSTED_RANK, -(-count // 2))
    ranks = np.concatenate([np.geomspace(count, last, _KNOTS), np.linspace(count, last, _KNOTS)])
    scores = np.unique(ordered[count - np.rint(ranks).astype(int)])
    rarities = np.log10(count / (count - ordered.searchsorted(scores)))
    top = ordered[-max(last, round(_TAIL_SHARE * count)) - 1 :]
    excess = float((top[1:] - top[0]).mean()) if len(top) > 1 else 0.0
    excess *= 1 + len(top) ** -0.5
    if len(top) > _FAR_TAIL:  # a median, so that a few faults among them do not count
        far = top[-_FAR_TAIL - 1 :]
        if (heavier := float(np.median(far[1:]) - far[0]) / math.log(2)) > excess:
            excess = heavier * (1 + _FAR_TAIL**-0.5 / math.log(2))
    return Calibration(scores, rarities, max(excess, least_tail))


def _tail_quantile(ordered: Floats, rest: float, heavy: bool) -> float:
    """Carry the tail on for `rest` powers of e past the last hundredth of the scores.

    It is exponential or, if `heavy` allows, goes on getting heavier as it has begun to.
    """
    tenth, thirtieth, hundredth = ordered[(_TAIL_POINTS * len(ordered)).astype(int)]
    steps = -np.diff(np.log(1 - _TAIL_POINTS))
    inner = max((thirtieth - tenth) / steps[0], _LEAST_TAIL)
    outer = max((hundredth - thirtieth) / steps[1], inner)
    growth = max(math.log(outer / inner) / steps.mean() * heavy, 1e-6)  # a Pareto tail's index
    return float(hundredth + outer * math.expm1(min(growth * rest, 50)) / growth)


def _trimmed_quantile(
    ordered: Floats, least: float, most: float, rest: float, heavy: bool
) -> float:
    """Some rows count as faults only if, without them, the tail falls short of nearly all."""
    count = len(ordered)
    for faults in np.geomspace(most * count + 1, least * count + 1, _TRIED_COUNTS).astype(int):
        limit = _tail_quantile(ordered[: count - faults], rest, heavy)
        beyond = count - int(ordered.searchsorted(limit, "right"))
        if _NEARLY_ALL * faults <= beyond <= most * count + 1:
            return _tail_quantile(ordered[: count - min(faults, beyond)], rest, heavy)
    return math.inf


def tail_limit(scores: Floats, most: float) -> float:
    """The score that no normal row should pass, where a share of up to `most` may be faults."""
    # To where a tenth of a row is expected, and at least to one row in 10,000.
    rest = math.log(max(len(scores) / 10, 100))
    return (
        _trimmed_quantile(np.sort(scores), 0, most, rest, True)
        if len(scores) >= _LEAST_SCORES
        else math.inf
    )


def outlier_limit(scores: Floats) -> float:
    """For a scan: also a nearer score, if many times more rows pass it than the tail explains."""
    if len(scores) < _LEAST_SCORES:
        return math.inf
    least = _LEAST_OUTLIERS + _LEAST_OUTLYING_ROWS / len(scores)
    near = _trimmed_quantile(np.sort(scores), least, _MOST_OUTLIERS, math.log(_OUTLIER_ODDS), False)
    return min(near, tail_limit(scores, _MOST_OUTLIERS))
