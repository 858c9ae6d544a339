"""All that a recommender has learned."""

from typing import Any

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require, require_array
from likely.data.ids import Ids
from likely.recommend.inputs.attributes import Attributes
from likely.recommend.inputs.history import History, Scale
from likely.recommend.inputs.origin import Origin
from likely.recommend.models.blend import Blend
from likely.recommend.models.cold_start import ContentScorer, Segments
from likely.recommend.models.factors import Factors


@record("recommend.model")
class RecommenderState:
    model: str
    origin: Origin
    scale: Scale
    users: Ids
    items: Ids
    history: History
    fitted_items: int  # the first so many had interactions at fit
    counts: Ints  # each item's users
    totals: Floats  # and the sum of its values
    item_attributes: Attributes | None = None
    user_attributes: Attributes | None = None
    factors: Factors | None = None
    blend: Blend | None = None
    lookalikes: ContentScorer | None = None
    segments: Segments | None = None
    costs: tuple[float, ...] = ()
    evaluation: dict[str, Any] | None = None
    updates: int = 0  # events since the fit

    def check(self) -> None:
        for name, kind in _PARTS.items():
            require(isinstance(getattr(self, name), kind), name)
        items, fitted, history = len(self.items), self.fitted_items, self.history
        require(0 < fitted <= items and 0 < self.fitted_users <= len(self.users), "a count")
        require_array(self.counts, np.int64, items)
        require_array(self.totals, np.float64, items)
        require_array(history.fitted.items, np.int32, None, below=fitted)
        require_array(history.changed.items, np.int32, None, below=items)
        require_array(history.changed_users, np.int32, None, below=len(self.users))
        require(
            self.item_attributes is None or len(self.item_attributes.listed) == items,
            "the catalogue",
        )
        if self.factors is not None:
            require(len(self.factors.items.rows) == items, "the items' factors")
            require(len(self.factors.users.rows) == self.fitted_users, "the users' factors")
            sides = {
                self.factors.items: self.item_attributes,
                self.factors.users: self.user_attributes,
            }
            for side, attributes in sides.items():
                require(len(side.typical) == 1 + _width(attributes), "the features")
        require((self.blend is None) == (self.lookalikes is None), "the ranking")
        if self.blend is not None and self.lookalikes is not None:
            require(self.blend.neighbours.count == len(self.lookalikes.demand) == fitted, "links")
            require_array(
                self.lookalikes.directions, np.float32, items, _width(self.item_attributes)
            )
        if self.segments is not None:
            require_array(
                self.segments.coefficients, np.float32, fitted, 1 + _width(self.user_attributes)
            )

    @property
    def fitted_users(self) -> int:
        return len(self.history.fitted.indptr) - 1

    def has_behaviour(self, items: Ints) -> Flags:
        """Whether anyone has had each item, which may be -1."""
        return (items >= 0) & ((items < self.fitted_items) | (self.counts[items] > 0))

    def shares(self, items: Ints) -> Floats:
        """The share of the users who have each item, which may be -1."""
        return np.where(items >= 0, self.counts[items], 0) / self.fitted_users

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
    "scale": Scale,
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
