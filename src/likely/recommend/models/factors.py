"""Users and items as rows of numbers whose product is a rating or a preference.

A row is its factors and then its bias:  value = mean + spread * (factors . factors + both biases).
Every model with factors ends in this form, so one set of calls predicts and folds in for all.
"""

import dataclasses
from functools import cached_property

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.alignment import aligned_zeros, padded, whole_lanes
from likely._kernels.factors.least_squares import Problem, solve_rows
from likely._kernels.factors.sparse import pair_products
from likely._model.records import record, require, require_array
from likely.recommend.csr import Csr
from likely.recommend.linalg import cross
from likely.recommend.models.ease import Links
from likely.recommend.models.scoring import Liking, Scorer

CONFIDENCE = np.float32(4)  # what an entry of strength 1 adds to a weight of 1, in implicit ALS
_ATTRIBUTE_RIDGE = 10.0


def problem_of(partners: Floats, base: Floats, weights: Floats | None = None) -> Problem:
    """Solving for factors and a bias, given partners' rows that end in their own bias."""
    size = partners.shape[1] - 1
    design = aligned_zeros((len(partners), whole_lanes(size + 1)), partners.dtype)
    design[:, : size + 1] = partners
    design[:, size] = 1
    return Problem(design, base, weights, partners[:, -1])


def with_ones(rows: Floats, at: int) -> Floats:
    """Rows with a 1 before their bias (`at` 0) or after it (1), so that a product adds both."""
    size = rows.shape[1] - 1
    out = aligned_zeros((len(rows), whole_lanes(size + 2)), rows.dtype)
    out[:, :size], out[:, size + at], out[:, size + 1 - at] = rows[:, :size], 1, rows[:, size]
    return out


def with_intercept(features: Floats) -> Floats:
    return np.hstack([np.ones((len(features), 1), features.dtype), features])


def on_features(rows: Floats, features: Floats, weights: Floats, n_jobs: int | None) -> Floats:
    """A ridge regression of the rows on (1, features)."""
    known = with_intercept(features[: len(rows)].astype(np.float64))
    weighted = known * (weights / weights.mean())[:, None]
    ridge = np.diag([0.0] + [_ATTRIBUTE_RIDGE] * features.shape[1])
    return np.linalg.solve(cross(weighted, known, n_jobs) + ridge, cross(weighted, rows, n_jobs))


@record("recommend.side")
class Side:
    """The users or the items."""

    rows: Floats
    weights: Floats  # of each one's ratings, when a newcomer on the other side is solved
    precision: Floats  # of a newcomer's row around its prior; without the bias where that is fixed
    typical: Floats  # (1, features) @ typical is that prior
    unseen: Floats  # the same for one who has no ratings at all

    def check(self) -> None:
        require(self.rows.dtype in (np.float32, np.float64), "the factors' type")
        require_array(self.rows, self.rows.dtype, None, None)
        count, size = self.rows.shape
        require_array(self.weights, self.rows.dtype, count)
        require_array(self.precision, np.float64, len(self.precision), len(self.precision))
        require(count > 0 and max(size - 1, 1) <= len(self.precision) <= size, "the precision")
        require_array(self.typical, np.float64, None, size)
        require_array(self.unseen, np.float64, len(self.typical), size)

    @classmethod
    def of(
        cls, rows: Floats, precision: Floats, counts: Ints, features: Floats, n_jobs: int | None
    ) -> "Side":
        """For a model with a fixed penalty, which draws every row towards 0."""
        unseen = on_features(rows, features, 1 / counts, n_jobs)
        return cls(rows, np.ones(len(rows), rows.dtype), precision, np.zeros_like(unseen), unseen)

    def guess(self, features: Floats) -> Floats:
        return (with_intercept(features) @ self.unseen).astype(self.rows.dtype)

    def including(self, numbers: Ints, rows: Floats, count: int) -> "Side":
        """With `count` rows, of which those at `numbers` are new."""
        more = count - len(self.rows)
        grown = np.vstack([self.rows, np.tile(self.unseen[0], (more, 1))], dtype=self.rows.dtype)
        grown[numbers] = rows
        weights = np.append(self.weights, np.full(more, self.weights.mean()))
        return dataclasses.replace(self, rows=grown, weights=weights)

    def keeping(self, kept: Flags) -> "Side":
        kept = kept[: len(self.rows)]
        return dataclasses.replace(self, rows=self.rows[kept], weights=self.weights[kept])


@record("recommend.factors")
class Factors:
    mean: float
    spread: float
    users: Side
    items: Side
    growth: float = 0.0  # a row's penalty grows as its count to this power
    confidence: bool = False  # the rows stand for preferences, as in implicit ALS
    noise_sd: float = 0.0  # how far a rating may be from its prediction; 0 where that is not used

    def check(self) -> None:
        require_array(self.users.rows, self.items.rows.dtype, None, self.items.rows.shape[1])
        require(self.spread > 0 and self.noise_sd >= 0, "the spread")

    @property
    def size(self) -> int:
        return self.items.rows.shape[1] - 1

    @cached_property
    def design(self) -> Floats:
        return with_ones(self.items.rows, 0)

    def _problem(self, side: Side, design: Floats, weights: Floats) -> Problem:
        offsets = design[:, self.size + 1]
        return Problem(design, side.precision, weights, offsets, self.confidence).ready()

    @cached_property
    def _for_users(self) -> Problem:
        return self._problem(self.users, self.design, self.items.weights)

    def _fold_in(
        self, side: Side, problem: Problem, rated: Csr, features: Floats | None, n_jobs: int | None
    ) -> Floats:
        size = len(side.precision)
        rows = np.empty((rated.height, self.size + 1), side.rows.dtype)
        rows[:] = side.typical[0] if features is None else with_intercept(features) @ side.typical
        values = (
            rated.data * CONFIDENCE if self.confidence else (rated.data - self.mean) / self.spread
        )
        if size == self.size and not self.confidence:  # the bias is not solved for, but given
            values = values - np.repeat(rows[:, size], rated.lengths())
        rows[:, :size] = solve_rows(
            rated.holding(values),
            problem,
            row_weights=np.maximum(rated.lengths(), 1) ** -self.growth if self.growth else None,
            prior=rows[:, :size] @ side.precision,
            n_jobs=n_jobs,
        ).means
        return rows

    def new_users(self, rated: Csr, features: Floats | None, n_jobs: int | None = 1) -> Floats:
        """Rows for users with these ratings, or strengths under `confidence`, with no refit."""
        return self._fold_in(self.users, self._for_users, rated, features, n_jobs)

    def new_items(self, rated: Csr, raters: Floats, features: Floats) -> Floats:
        """The mirror image. The entries of `rated` point into the user rows `raters`."""
        weights = np.full(len(raters), self.users.weights.mean())
        problem = self._problem(self.items, with_ones(raters, 0), weights)
        return self._fold_in(self.items, problem, rated, features, 1)

    def predict(self, rows: Floats, users: Ints, items: Ints, n_jobs: int | None = 1) -> Floats:
        """For pairs of a place in the user `rows` and an item, which is -1 if unknown."""
        left = with_ones(rows, 1)
        values = pair_products(left, self.design, users, np.maximum(items, 0), n_jobs)
        if len(unknown := np.flatnonzero(items < 0)):
            anything = with_ones(self.items.unseen[:1].astype(rows.dtype), 0)
            values[unknown] = pair_products(left, anything, users[unknown], items[unknown] * 0)
        return self.mean + self.spread * values.astype(np.float64)

    def liking(self, rows: Floats) -> Liking:
        """For the users of these rows, and then for one of no particular taste."""
        margins = with_ones(np.concatenate([rows, np.zeros_like(self.users.rows[:1])]), 1)
        margins *= self.spread / self.noise_sd
        return Liking(margins, self.design)

    def user_vectors(self, rows: Floats) -> Floats:
        """User rows whose product with `scorer.vectors` is the prediction."""
        if self.confidence:
            return padded(rows[:, :-1], np.float32)
        user_vectors = with_ones(rows * self.spread, 1)
        user_vectors[:, self.size] += self.mean
        user_vectors[:, self.size + 1] = self.spread
        return user_vectors.astype(np.float32, copy=False)

    @cached_property
    def scorer(self) -> Scorer:
        """Ranks by the prediction. An item is a reason as far as its factors point the same way."""
        factors = self.items.rows[:, :-1]
        vectors = factors if self.confidence else self.design[:, : self.size + 2]
        sources = np.zeros(vectors.shape, np.float32)
        inverse = np.linalg.pinv(self.users.precision, hermitian=True)[: self.size, : self.size]
        sources[:, : self.size] = factors @ inverse.astype(factors.dtype)
        return Scorer(Links.none(), sources, vectors, floor=-1e30)
