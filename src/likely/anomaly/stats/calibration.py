"""From a density's score to how rare it is among normal rows that the density has not seen."""

import math

import numpy as np

from likely._arrays import Floats
from likely._model.records import record, require, require_array

_TRUSTED_RANK = 10  # counts above the tenth highest score say too little
_KNOTS = 400
_MOST_OUTLIERS = 0.15
_LN10 = math.log(10)


@record("anomaly.calibration")
class Calibration:
    """A rising broken line to -log10 of the share of normal rows that score as high or higher."""

    scores: Floats
    rarities: Floats
    tail: float  # beyond the last knot, the share falls by a factor of e in this much score

    def rarity(self, scores: Floats) -> Floats:
        beyond = np.maximum(scores - self.scores[-1], 0) / (self.tail * _LN10)
        return np.interp(scores, self.scores, self.rarities) + beyond

    def score_at(self, rarity: float) -> float:
        beyond = max(rarity - self.rarities[-1], 0) * self.tail * _LN10
        return float(np.interp(rarity, self.rarities, self.scores) + beyond)

    def check(self) -> None:
        require_array(self.rarities, np.float64, len(self.scores))
        require(len(self.scores) and self.tail > 0, "the calibration")


def calibrate(held_out: Floats, least_tail: float = 0.5) -> Calibration:
    ordered, count = np.sort(held_out), len(held_out)
    last = min(_TRUSTED_RANK, -(-count // 2))
    ranks = np.concatenate([np.geomspace(count, last, _KNOTS), np.linspace(count, last, _KNOTS)])
    scores = np.unique(ordered[count - np.rint(ranks).astype(int)])
    rarities = np.log10(count / (count - ordered.searchsorted(scores)))
    top = ordered[-max(last, round(0.03 * count)) - 1 :]
    excess = float((top[1:] - top[0]).mean()) if len(top) > 1 else 0.0
    return Calibration(scores, rarities, max(excess, least_tail))


def _reach(ordered: Floats, rest: float, heavy: bool) -> float:
    """Carry the tail on for `rest` powers of e past the last hundredth of the scores.

    It is exponential or, if `heavy` allows, goes on getting heavier as it has begun to.
    """
    tenth, thirtieth, hundredth = ordered[(np.array([0.9, 0.97, 0.99]) * len(ordered)).astype(int)]
    inner = max((thirtieth - tenth) / math.log(10 / 3), 0.5)
    outer = max((hundredth - thirtieth) / math.log(3), inner)
    growth = max(math.log(outer / inner) / 1.15 * heavy, 1e-6)
    return float(hundredth + outer * math.expm1(min(growth * rest, 50)) / growth)


def _steady_reach(ordered: Floats, least: float, most: float, rest: float, heavy: bool) -> float:
    """Some rows count as faults only if, without them, the tail falls short of nearly all."""
    count = len(ordered)
    for faults in np.geomspace(most * count + 1, least * count + 1, 16).astype(int):
        reach = _reach(ordered[: count - faults], rest, heavy)
        beyond = count - int(ordered.searchsorted(reach, "right"))
        if 0.8 * faults <= beyond <= most * count + 1:
            return _reach(ordered[: count - min(faults, beyond)], rest, heavy)
    return math.inf


def tail_limit(scores: Floats, most: float) -> float:
    """The score that no normal row should pass, where a share of up to `most` may be faults."""
    rest = math.log(max(len(scores) / 10, 100))
    return _steady_reach(np.sort(scores), 0, most, rest, True) if len(scores) >= 50 else math.inf


def outlier_limit(scores: Floats) -> float:
    """For a scan: also a nearer score, if many times more rows pass it than the tail explains."""
    if len(scores) < 50:
        return math.inf
    least = 0.005 + 3 / len(scores)
    near = _steady_reach(np.sort(scores), least, _MOST_OUTLIERS, math.log(20), False)
    return min(near, tail_limit(scores, _MOST_OUTLIERS))
