"""Scores where behaviour is missing: for new items, and for users known only by attributes."""

import dataclasses
from functools import cached_property

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.alignment import padded
from likely._kernels.factors.sparse import multiply
from likely._model.records import record, require, require_array
from likely.recommend.linalg import cross, unit_rows
from likely.recommend.models.ease import Links
from likely.recommend.models.factors import with_intercept
from likely.recommend.models.scoring import Scorer
from likely.recommend.models.training_set import Training

_LEAST_EVIDENCE = 1e-7
_UNTRIED_DEMAND = 0.5  # most items sell less than the mean
_SEGMENT_RIDGE = 30.0


@record("recommend.content_scorer")
class ContentScorer:
    """An item scores by its likeness to the user's items, on the scale of the default's links."""

    directions: Floats  # each item's features, at unit length
    gain: float
    demand: Floats  # of each fitted item, relative to the mean
    later: Links  # into the items after those, from the events of updates

    def check(self) -> None:
        require_array(self.directions, np.float32, None, None)
        require_array(self.demand, np.float32, None)
        require(self.later.stay_among(len(self.directions)), "a link")
        require((self.later.targets >= len(self.demand)).all(), "a link")

    @classmethod
    def of(cls, data: Training, features: Floats) -> "ContentScorer":
        """`gain` is the regression of a strength on its item's likeness to the user's others."""
        directions, rows, gain = unit_rows(features), data.pairs.weighted, 0.0
        if size := features.shape[1]:
            fitted, user_vectors = directions[: data.items], multiply(rows, directions, data.n_jobs)
            spread = cross(user_vectors, user_vectors, data.n_jobs)[:size, :size]
            own = np.bincount(rows.indices, rows.data**2, data.items) @ np.sum(fitted**2, axis=1)
            everywhere = np.sum(spread * cross(fitted, fitted, data.n_jobs))
            gain = max(np.trace(spread) - own, 0.01 * own) / max(everywhere, 1e-30)
        demand = (data.item_counts / (data.item_counts.mean() or 1)).astype(np.float32)
        return cls(directions, float(gain), demand, Links.none())

    def including(self, numbers: Ints, features: Floats, count: int) -> "ContentScorer":
        directions = np.pad(self.directions, ((0, count - len(self.directions)), (0, 0)))
        directions[numbers] = unit_rows(features)
        return dataclasses.replace(self, directions=directions)

    def keeping(self, kept: Flags) -> "ContentScorer":
        demand = self.demand[kept[: len(self.demand)]]
        return ContentScorer(self.directions[kept], self.gain, demand, self.later.keeping(kept))

    @cached_property
    def padded_directions(self) -> Floats:
        return padded(self.directions, np.float32)

    @cached_property
    def scorer(self) -> Scorer:
        vectors = self.directions * np.float32(self.gain)
        vectors[: len(self.demand)] *= self.demand[:, None]
        vectors[len(self.demand) :] *= _UNTRIED_DEMAND
        return Scorer(self.later, self.padded_directions, vectors, _LEAST_EVIDENCE)


@record("recommend.segments")
class Segments:
    """A ridge regression of each item's strengths on the users' (1, features)."""

    coefficients: Floats  # items x (1 + features)

    def check(self) -> None:
        require_array(self.coefficients, np.float32, None, None)

    @classmethod
    def of(cls, data: Training) -> "Segments":
        known = with_intercept(data.user_features).astype(np.float32)
        size, by_item = known.shape[1], data.pairs.weighted.transposed(data.items)
        ridge = np.diag([0.0] + [min(_SEGMENT_RIDGE, data.users / 10)] * (size - 1))
        gram = cross(known, known, data.n_jobs, exact=True) + ridge
        moments = multiply(by_item, known, data.n_jobs)[:, :size]
        return cls(np.ascontiguousarray(np.linalg.solve(gram, moments.T).T, np.float32))

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(Links.none(), self.coefficients[:0], self.coefficients, _LEAST_EVIDENCE)
