"""One way to score items for users: sparse links from their history, plus a product of vectors."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.alignment import padded
from likely._kernels.factors.contributions import contributions
from likely._kernels.factors.heap import EMPTY
from likely._kernels.factors.sparse import multiply
from likely._kernels.factors.top_k import Panels, offer_items, panels_of
from likely._kernels.ranker.events import NOT_LIKED
from likely.recommend.csr import Csr, every
from likely.recommend.models.ease import Links

HIDDEN = -np.inf


class Liking(NamedTuple):
    """The chance of a like is Phi(users[u] . items[i])."""

    users: Floats
    items: Floats

    def take(self, rows: Ints) -> "Liking":
        return Liking(self.users[rows], self.items) if self.items.size else self


INDIFFERENT = Liking(np.zeros((0, 0), np.float32), np.zeros((0, 0), np.float32))


def empty_heaps(users: int, length: int) -> Ints:
    return np.full((users, length), EMPTY)


class Scorer:
    """score[u, j] = sum over u's items i of strength * (links[i, j] + sources[i] . vectors[j])

    It knows the first `len(vectors)` items, and no link points past them. A score under `floor`
    is no evidence.
    """

    def __init__(self, links: Links, sources: Floats, vectors: Floats, floor: float) -> None:
        self._links, self._by_target, self.floor = links, links.by_target(), floor
        self.sources = padded(sources, np.float32)
        self.vectors = np.ascontiguousarray(vectors, np.float32)

    @cached_property
    def _by_source(self) -> Csr:
        return self._links.by_source(len(self.vectors))

    @cached_property
    def _panels(self) -> Panels:
        return panels_of(self.vectors)

    def known(self, history: Csr) -> Csr:
        """Without the items that came later."""
        inside = history.indices < len(self.vectors)
        return history if every(inside) else history.where(inside)

    def user_vectors(self, history: Csr) -> Floats:
        if not self.sources.shape[1]:
            return np.zeros((history.height, 0), np.float32)
        return multiply(history, self.sources)

    def offer(
        self, heaps: Ints, history: Csr, user_vectors: Floats, barred: Floats, places: Ints,
        liking: Liking = INDIFFERENT, own: float = HIDDEN, first_item: int = 0,
    ) -> None:  # fmt: skip
        """Offer every item to each user's heap. Their own items gain `own` times their strength."""
        offer_items(
            *(heaps, history, self._by_source, user_vectors, self._panels, barred, places),
            liking=liking.users, appeal=liking.items, own=own, floor=self.floor,
            first_item=first_item,
        )  # fmt: skip

    def explain(
        self, history: Csr, chosen: Csr, *, with_totals: bool = False
    ) -> tuple[Floats, Ints]:
        """For each user's `chosen` items, the score and the liked items that add most to it."""
        return contributions(
            *(history, self._by_target, self.sources, self.vectors, chosen.indptr, chosen.indices),
            nameable=NOT_LIKED,
            with_totals=with_totals,
        )
