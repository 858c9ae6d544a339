"""Lists as row numbers, and where each of their items came from."""

from typing import Literal, NamedTuple

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.factors.contributions import REASONS
from likely._kernels.factors.heap import best_first
from likely._kernels.ranker.listing import UNEXPLAINED

SOURCES = ("personal", "attributes", "popular")
PERSONAL, ATTRIBUTES, POPULAR = range(3)

Repeat = bool | Literal["only"]


class Lists(NamedTuple):
    """Users x ranks. A list that runs out ends in items of -1."""

    items: Ints
    scores: Floats
    sources: Ints

    @classmethod
    def empty(cls, users: int, length: int) -> "Lists":
        shape = users, length
        return cls(np.full(shape, -1, np.int32), np.zeros(shape), np.zeros(shape, np.uint8))

    @classmethod
    def of(cls, heaps: Ints, by_place: Ints | None = None, source: int = PERSONAL) -> "Lists":
        """`by_place` gives the item at each place of the heaps, unless they hold the items."""
        places, scores = best_first(heaps)
        items = places if by_place is None else np.where(places < 0, places, by_place[places])
        return cls(items, scores.astype(np.float64), np.full(items.shape, source, np.uint8))

    def put(self, rows: Ints | Flags, other: "Lists") -> None:
        for part, new in zip(self, other, strict=True):
            part[rows] = new

    def at(self, places: Ints) -> "Lists":
        """These places of each list, where -1 is none."""
        picked = Lists._make(np.take_along_axis(part, places, axis=1) for part in self)
        picked.items[places < 0] = -1
        return picked


class Reasons(NamedTuple):
    """For each place of some lists."""

    items: Ints  # x REASONS of the user's own, or -1
    grounds: Ints  # what ties the first of them to the listed item; see why.py

    @classmethod
    def none(cls, lists: Lists) -> "Reasons":
        shape = lists.items.shape
        return cls(np.full((*shape, REASONS), -1, np.int32), np.full(shape, UNEXPLAINED))
