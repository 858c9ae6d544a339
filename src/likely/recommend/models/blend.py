"""A ranking with fixed weights: item-to-item links, a low-rank term, and popularity.

score[u] = strengths[u] @ (links + sources @ vectors.T) + prior * (each item's share of the users)

A saved model may hold one in the place of a learned ranker; a fit does not make it.
"""

from functools import cached_property

import numpy as np

from likely._arrays import Flags, Floats
from likely._model.records import record, require_array
from likely.recommend.models.ease import Neighbours
from likely.recommend.models.scoring import Scorer

FLOOR = 1e-4  # under this, rounding would outrank popularity


@record("recommend.blend")
class Blend:
    neighbours: Neighbours
    sources: Floats
    vectors: Floats
    prior: float

    def check(self) -> None:
        require_array(self.sources, np.float32, self.neighbours.count, None)
        require_array(self.vectors, np.float32, *self.sources.shape)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.neighbours.links, self.sources, self.vectors, FLOOR)

    def keeping(self, kept: Flags) -> "Blend":
        fitted = kept[: self.neighbours.count]
        neighbours = self.neighbours.keeping(kept)
        return Blend(neighbours, self.sources[fitted], self.vectors[fitted], self.prior)
