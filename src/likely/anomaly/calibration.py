"""From a density's score to how rare it is among normal rows that the density has not seen."""

import math

import numpy as np

from likely._kernels.jit import Floats
from likely._model.records import record, require, require_array

_TRUSTED_RANK = 10  # counts above the tenth highest score say too little
_KNOTS = 400
_LN10 = math.log(10)


@record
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


def usual_reach(scores: Floats, most: float, heavy_tails: bool = True) -> float:
    """The score that no normal row should pass, where up to `most` of them may be faults.

    It carries on the tail of the other rows, as an exponential or, with `heavy_tails`, as one
    that goes on getting heavier. A share counts as faults only if, once it is set aside,
    that tail falls short of nearly all of it.
    """
    ordered, count = np.sort(scores), len(scores)

    def reach(faults: int) -> float:
        tenth, thirtieth, hundredth = np.quantile(ordered[: count - faults], [0.9, 0.97, 0.99])
        inner = max((thirtieth - tenth) / math.log(10 / 3), 0.5)
        outer = max((hundredth - thirtieth) / math.log(3), inner)
        growth = max(math.log(outer / inner) / 1.15 * heavy_tails, 1e-6)
        rest = math.log(max(count / 10, 100))
        return float(hundredth + outer * math.expm1(min(growth * rest, 50)) / growth)

    if count < 50:
        return math.inf
    for faults in np.unique(np.geomspace(1, most * count + 1, 16).astype(int))[::-1]:
        beyond = count - int(ordered.searchsorted(reach(faults), "right"))
        if 0.8 * faults <= beyond <= most * count + 1:
            return reach(min(faults, beyond))
    return math.inf
