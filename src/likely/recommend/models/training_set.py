"""What every model is given to learn from."""

from functools import cached_property

import numpy as np

from likely._arrays import Floats, Ints
from likely.recommend.inputs.history import Pairs, Scale
from likely.recommend.settings import Settings


class Training:
    """Every user and item has an entry, and the items are numbered from the most popular down."""

    def __init__(
        self,
        pairs: Pairs,
        scale: Scale,
        user_features: Floats,
        item_features: Floats,
        settings: Settings,
    ) -> None:
        self.pairs, self.scale, self.settings, self.n_jobs = pairs, scale, settings, settings.n_jobs
        self.user_counts: Ints = np.diff(pairs.indptr)
        self.item_counts: Ints = np.bincount(pairs.items)
        self.users, self.items = len(self.user_counts), len(self.item_counts)
        self.user_features, self.item_features = (
            user_features[: self.users],
            item_features[: self.items],
        )

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.random_state, purpose])

    @cached_property
    def item_totals(self) -> Floats:
        return np.bincount(self.pairs.items, self.pairs.values).astype(np.float64)

    @cached_property
    def spread(self) -> float:
        return float(self.pairs.values.std(dtype=np.float64)) or 1.0

    def standard_ratings(self) -> Floats:
        return (self.pairs.values - np.float32(self.scale.mean)) / np.float32(self.spread)
