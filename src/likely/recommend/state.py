"""All that a recommender has learned."""

from typing import Any

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require, require_array
from likely.data.ids import Ids
from likely.recommend.csr import some
from likely.recommend.inputs.catalogue.attributes import Attributes
from likely.recommend.inputs.history import History, Log, Scale
from likely.recommend.inputs.origin import Origin
from likely.recommend.inputs.timeline import Timeline
from likely.recommend.models.blend import Blend
from likely.recommend.models.cold_start import ContentScorer, Segments
from likely.recommend.models.ease import Neighbours
from likely.recommend.models.factors import Factors
from likely.recommend.models.ranker.model import LearnedRanker


@record("recommend.model")
class RecommenderState:
    model: str
    origin: Origin
    users: Ids
    items: Ids
    history: History
    timeline: Timeline
    fitted_users: int  # the first so many had interactions at fit
    fitted_items: int
    fitted_pairs: int
    counts: Ints  # each item's users
    totals: Floats  # and the sum of its values
    item_attributes: Attributes | None = None
    user_attributes: Attributes | None = None
    factors: Factors | None = None
    ranker: LearnedRanker | None = None
    blend: Blend | None = None
    lookalikes: ContentScorer | None = None
    segments: Segments | None = None
    costs: tuple[float, ...] = ()
    evaluation: dict[str, Any] | None = None
    updates: int = 0  # events since the fit
    later_item_events: int = 0  # those of them whose item had none at fit

    def check(self) -> None:
        for name, kind in _PARTS.items():
            require(isinstance(getattr(self, name), kind), name)
        items, fitted, traits = len(self.items), self.fitted_items, _width(self.item_attributes)
        require(0 < fitted <= items and 0 < self.fitted_users <= len(self.users), "a count")
        require_array(self.counts, np.int64, items)
        require_array(self.totals, np.float64, items)
        require(self.history.stays_among(len(self.users), items), "the history")
        if self.item_attributes is not None:
            require(len(self.item_attributes.listed) == items, "the catalogue")
        if (factors := self.factors) is not None:
            require(len(factors.items.rows) == items, "the items' factors")
            require(len(factors.users.rows) == self.fitted_users, "the users' factors")
            require(len(factors.items.typical) == 1 + traits, "the items' features")
            require(len(factors.users.typical) == 1 + _width(self.user_attributes), "the features")
        require((self.neighbours is None) == (self.lookalikes is None), "the ranking")
        if self.neighbours is not None and self.lookalikes is not None:
            require(self.neighbours.count == len(self.lookalikes.demand) == fitted, "the links")
            require_array(self.lookalikes.directions, np.float32, items, traits)
        if self.ranker is not None:
            require(len(self.ranker.sales.sums) == items, "the sales")
            require(bool(len(self.ranker.sales.days)) == self.timeline.dated, "the days' sales")
        if self.segments is not None:
            width = 1 + _width(self.user_attributes)
            require_array(self.segments.coefficients, np.float32, fitted, width)

    @property
    def scale(self) -> Scale:
        return self.history.scale

    @property
    def neighbours(self) -> Neighbours | None:
        """The links by taste, in a model that has them."""
        links = self.ranker.associations if self.ranker else self.blend
        return links.neighbours if links else None

    def user_rows(self, users: Ints, log: Log | None = None) -> Floats:
        """Factors as fitted where that still holds, else solved from the history, else guessed."""
        factors = self.factors
        assert factors is not None
        rows = factors.users.rows.take(users, axis=0, mode="clip")
        changed = self.history.is_changed(users) if log is None else log.later > 0
        if not some(stale := (users < 0) | (users >= self.fitted_users) | changed):
            return rows
        who = stale.nonzero()[0]
        if log is None or len(who) < len(users):
            log = self.history.log_of(users[who]) if log is None else log.take(who)
        entries = log.pairs().weighted if factors.confidence else log.pairs().rated
        features = features_of(self.user_attributes, users[who])
        rows[who] = factors.new_users(entries, features)
        if some(blank := entries.lengths() == 0):
            rows[who[blank]] = factors.users.guess(features[blank])
        return rows

    def has_behaviour(self, items: Ints) -> Flags:
        """Whether anyone has had each item, which may be -1."""
        return (items >= 0) & ((items < self.fitted_items) | (self.counts[items] > 0))

    def item_means(self, items: Ints) -> Floats:
        """Each item's mean value, or the mean of all where it has none."""
        counts = np.where(items >= 0, self.counts[items], 0)
        return np.where(counts > 0, self.totals[items] / np.maximum(counts, 1), self.scale.mean)


def _width(attributes: Attributes | None) -> int:
    return 0 if attributes is None else attributes.encoder.width


def described(attributes: Attributes | None, rows: Ints) -> Flags:
    return np.zeros(len(rows), bool) if attributes is None else attributes.describes(rows)


def features_of(attributes: Attributes | None, rows: Ints) -> Floats:
    """Zeros for a row that has no attributes, or does not exist."""
    features = np.zeros((len(rows), _width(attributes)))
    if attributes is not None and (known := attributes.describes(rows)).any():
        features[known] = attributes.features(rows[known])
    return features


_PARTS = {
    "origin": Origin,
    "timeline": Timeline,
    "fitted_users": int,
    "ranker": LearnedRanker | None,
    "users": Ids,
    "items": Ids,
    "history": History,
    "fitted_items": int,
    "item_attributes": Attributes | None,
    "user_attributes": Attributes | None,
    "factors": Factors | None,
    "blend": Blend | None,
    "lookalikes": ContentScorer | None,
    "segments": Segments | None,
}
