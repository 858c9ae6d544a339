"""A logistic regression on some scores s of the density, and on each column's normal score z.

    log odds = sum of a_m asinh((s_m - centre_m) / spread_m) + sum of (b_j z_j + c_j |z_j|) + d

Each a_m is 0 or more, so that a stranger row never counts as more normal.
"""

import numpy as np

from likely._arrays import Flags, Floats
from likely._kernels.density.classifier import NORMAL_SCORE_LIMIT, logistic_log_odds
from likely._kernels.jit import read_only
from likely._model.records import record, require, require_array

_PENALTY = 3.0  # a prior deviation of 0.6 for each coefficient, which a few labels cannot outweigh
_ONE_DEVIATION = [16, 50, 84]  # the percentiles of a Gaussian's mean, and a deviation either side
_LEAST_SPREAD = 0.1  # for scores that mostly tie
_TOLERANCE = 1e-6  # of the loss; a finer one changed no ranking


@record("anomaly.logistic")
class Stack:
    centre: Floats
    spread: Floats
    coefficients: Floats

    def log_odds(self, scores: Floats, normal_scores: Floats) -> Floats:
        out = np.empty(len(scores))
        require(scores.shape == (len(normal_scores), len(self.centre)), "the shape of the scores")
        rows = read_only(scores, np.float64), read_only(normal_scores, np.float32)
        logistic_log_odds(*rows, self.centre, self.spread, self.coefficients, out)
        return out

    def check(self) -> None:
        require_array(self.centre, np.float64, None)
        require_array(self.spread, np.float64, len(self.centre))
        require_array(self.coefficients, np.float64, None)
        require(len(self.coefficients) > len(self.centre), "the coefficients")


def score_scales(normal: Floats) -> tuple[Floats, Floats]:
    """The centre and the spread of each score among normal rows."""
    low, centre, high = np.percentile(normal, _ONE_DEVIATION, axis=0)
    return np.array(centre), np.maximum((high - low) / 2, _LEAST_SPREAD)


def fit_stack(
    scores: Floats, normal_scores: Floats, labels: Flags, start: Floats,
    scales: tuple[Floats, Floats],
) -> Stack:  # fmt: skip
    """The scores' coefficients lean towards `start`, and the others towards 0."""
    from scipy import optimize, special

    centre, spread = scales
    z = np.clip(np.nan_to_num(normal_scores), -NORMAL_SCORE_LIMIT, NORMAL_SCORE_LIMIT)
    x = np.column_stack([np.arcsinh((scores - centre) / spread), z, np.abs(z)])
    # Centred columns leave the optimum where it is, and take far fewer steps to it.
    means = x.mean(axis=0)
    x = np.column_stack([x - means, np.ones(len(x))])
    prior = np.append(start, np.zeros(x.shape[1] - len(start)))
    penalty = np.append(np.full(len(means), _PENALTY), 0)

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds, pull = x @ weights, penalty * (weights - prior)
        value = (np.logaddexp(0, odds) - labels * odds).sum() + pull @ (weights - prior) / 2
        return value, (special.expit(odds) - labels) @ x + pull

    first = np.append(prior[:-1], special.logit(labels.mean()))
    bounds = [(0, None)] * len(start) + [(None, None)] * (len(prior) - len(start))
    best = optimize.minimize(loss, first, jac=True, bounds=bounds, options={"ftol": _TOLERANCE}).x
    return Stack(centre, spread, np.append(best[:-1], best[-1] - means @ best[:-1]))
