"""The supervised model: a logistic regression on the members' scores and on each column."""

import numpy as np

from likely._arrays import Flags, Floats
from likely._model.records import record, require_array

_PENALTY = 3.0


def _features(members: Floats, normal_scores: Floats, centre: Floats, spread: Floats) -> Floats:
    normal_scores = np.clip(np.nan_to_num(normal_scores), -4, 4)
    squashed = np.arcsinh((members - centre) / spread)
    return np.column_stack(
        [squashed, normal_scores, np.abs(normal_scores), np.ones(len(normal_scores))]
    )


@record("anomaly.logistic")
class Stack:
    centre: Floats
    spread: Floats
    coefficients: Floats

    def log_odds(self, members: Floats, normal_scores: Floats) -> Floats:
        # Not a matrix product, whose rounding depends on the batch.
        return (
            _features(members, normal_scores, self.centre, self.spread) * self.coefficients
        ).sum(axis=1)

    def check(self) -> None:
        require_array(self.spread, np.float64, len(self.centre))


def fit_stack(members: Floats, normal_scores: Floats, labels: Flags, start: Floats) -> Stack:
    """It leans towards the weights `start`, and a stranger row never counts as more normal."""
    from scipy import optimize, special

    low, centre, high = np.percentile(members[~labels], [16, 50, 84], axis=0)
    spread = np.maximum((high - low) / 2, 0.1)
    x = _features(members, normal_scores, centre, spread)
    free = x.shape[1] - len(start)
    prior = np.append(start, np.zeros(free))
    penalty = np.append(np.full(x.shape[1] - 1, _PENALTY), 0)

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds, pull = x @ weights, penalty * (weights - prior)
        value = (np.logaddexp(0, odds) - labels * odds).sum() + pull @ (weights - prior) / 2
        return value, (special.expit(odds) - labels) @ x + pull

    bounds = [(0, None)] * len(start) + [(None, None)] * free
    best = optimize.minimize(loss, prior, jac=True, bounds=bounds, options={"ftol": 1e-7})
    return Stack(centre, spread, best.x)
