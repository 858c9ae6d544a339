"""What every model is given to learn from."""

from functools import cached_property

import numpy as np

from likely._arrays import Floats, Ints
from likely.recommend.inputs.history import Pairs, Scale
from likely.recommend.settings import Settings


class Training:
    """The items are numbered from the most popular down.

    For a model with factors, every user and every item has an entry.
    """

    def __init__(
        self, pairs: Pairs, scale: Scale, user_features: Floats, item_features: Floats,
        settings: Settings,
    ) -> None:  # fmt: skip
        """There is a row of features for each user and each item."""
        self.pairs, self.scale, self.settings, self.n_jobs = pairs, scale, settings, settings.n_jobs
        self.users, self.items = len(user_features), len(item_features)
        self.user_features, self.item_features = user_features, item_features
        self.user_counts: Ints = np.diff(pairs.indptr)
        self.item_counts: Ints = np.bincount(pairs.items, minlength=self.items)

    @cached_property
    def item_totals(self) -> Floats:
        return np.bincount(self.pairs.items, self.pairs.values, self.items).astype(np.float64)

    @cached_property
    def spread(self) -> float:
        return float(self.pairs.values.std(dtype=np.float64)) or 1.0

    def standard_ratings(self) -> Floats:
        return (self.pairs.values - np.float32(self.scale.mean)) / np.float32(self.spread)
