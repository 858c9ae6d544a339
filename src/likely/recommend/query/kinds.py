"""How each kind of model answers: the base, which knows only popularity, and the textbook ones."""

from functools import cached_property
from typing import Any

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.factors.top_k import barrier
from likely._kernels.ranker.events import REFUSED
from likely._kernels.ranker.listing import BY_ATTRIBUTES, BY_CONTEXT
from likely.recommend.csr import Csr, every, some, starts_of
from likely.recommend.inputs.history import Log
from likely.recommend.linalg import distances_from
from likely.recommend.models.factors import Factors
from likely.recommend.models.scoring import HIDDEN, INDIFFERENT, Liking, Scorer, empty_heaps
from likely.recommend.query.filters import ItemFilter
from likely.recommend.query.lists import POPULAR, Lists, Reasons, Repeat
from likely.recommend.state import RecommenderState, described

Neighbourhood = tuple[Ints, Floats]
NO_NEIGHBOURS: Neighbourhood = np.zeros(0, np.int32), np.zeros(0)


class PopularKind:
    """The same items for everyone. The other kinds fall back on it."""

    is_personal = False
    ranks_by_rating = True  # on ratings, its scores are ratings, and a stranger's the items' means
    keeps_rules = False  # whether `best` itself leaves out refused items and heeds repeat="only"

    def __init__(self, state: RecommenderState) -> None:
        self.state = state

    @cached_property
    def by_place(self) -> Ints:
        """The items in the order that settles ties: by popularity, and then by id as text."""
        state, items = self.state, len(self.state.items)
        if not state.updates and state.fitted_items == items and every(np.diff(state.counts) <= 0):
            return np.arange(items, dtype=np.int32)
        by_text = state.items.by_text
        return by_text[np.argsort(-state.counts[by_text], kind="stable")]

    @cached_property
    def places(self) -> Ints:
        places = np.empty_like(self.by_place)
        places[self.by_place] = np.arange(len(places))
        return places

    @cached_property
    def shares(self) -> Floats:
        """How popular each item is."""
        return self.state.counts / self.state.fitted_users

    @cached_property
    def usual_share(self) -> float:
        """That of the mean item that has any, less what rounding may have added."""
        return 0.999 * float(self.shares.sum()) / max(int(np.sum(self.shares > 0)), 1)

    def leading(self, eligible: ItemFilter, count: int) -> Ints:
        """The allowed items from the most popular down: `count` of them at least, or all."""
        return eligible.form("in order", lambda allowed: self.by_place[allowed[self.by_place]])

    def is_active(self, log: Log) -> Flags:
        """Whether there is anything to go by for each user."""
        pairs = log.pairs()
        return pairs.indptr[1:] > pairs.indptr[:-1]

    def best(
        self,
        users: Ints,
        log: Log,
        active: Flags,
        eligible: ItemFilter,
        length: int,
        repeat: Repeat,
    ) -> Lists:
        """For the active users, as far as there is evidence. `log` is the users' history."""
        return Lists.empty(len(users), length)

    def reasons(self, log: Log, lists: Lists, repeat: Repeat) -> Reasons:
        """It may also correct the lists' sources."""
        return Reasons.none(lists)

    def scores(self, users: Ints, log: Log, chosen: Csr) -> Floats:
        """What `best` would give the `chosen` items of each user, all of whom are active."""
        return self.shares[chosen.indices]

    def by_behaviour(self, item: int) -> Neighbourhood:
        return NO_NEIGHBOURS

    def by_attributes(self, item: int) -> Floats:
        """Every item's likeness to one that has attributes."""
        assert self.state.item_attributes is not None
        return self.state.item_attributes.likeness(item)

    def offer(
        self, scorer: Scorer, who: Flags, heaps: Ints, history: Csr, vectors: Floats,
        barred: Floats, liking: Liking = INDIFFERENT, **options: Any,
    ) -> None:  # fmt: skip
        """`scorer.offer` for some of the users."""
        if every(who):
            return scorer.offer(heaps, history, vectors, barred, self.places, liking, **options)
        rows = who.nonzero()[0]
        part, history, liking = heaps[rows], history.take(rows), liking.take(rows)
        scorer.offer(part, history, vectors[rows], barred, self.places, liking, **options)
        heaps[rows] = part
        return None

    def fitted_barrier(self, eligible: ItemFilter) -> Floats:
        def make(allowed: Flags) -> Floats:
            return barrier(allowed & (np.arange(len(allowed)) < self.state.fitted_items))

        return eligible.form("fitted", make)


def chosen_in(lists: Lists, slots: Flags) -> Csr:
    return Csr(starts_of(slots.sum(axis=1)), lists.items[slots], None)


def has_refusals(log: Log) -> bool:
    return some(log.events["effect"] >= REFUSED)


class FactorKind(PopularKind):
    """Ranks by the product of factors. Items are alike by the cosine of theirs."""

    is_personal = True
    ground = BY_CONTEXT

    @property
    def factors(self) -> Factors:
        assert self.state.factors is not None
        return self.state.factors

    def _informed(self, allowed: Flags) -> Floats:
        """Those of which either behaviour or attributes are known."""
        state, items = self.state, np.arange(len(allowed))
        known = state.has_behaviour(items) | described(state.item_attributes, items)
        return barrier(allowed & known)

    def best(
        self,
        users: Ints,
        log: Log,
        active: Flags,
        eligible: ItemFilter,
        length: int,
        repeat: Repeat,
    ) -> Lists:
        scale, factors, heaps = self.state.scale, self.factors, empty_heaps(len(users), length)
        vectors = factors.user_vectors(self.state.user_rows(users, log))
        barred, own = eligible.form("informed", self._informed), 0.0 if repeat else HIDDEN
        self.offer(factors.scorer, active, heaps, log.pairs().weighted, vectors, barred, own=own)
        lists = Lists.of(heaps, self.by_place)
        if not scale.implicit:
            lists.scores.clip(scale.lowest, scale.highest, out=lists.scores)
        return lists

    def reasons(self, log: Log, lists: Lists, repeat: Repeat) -> Reasons:
        found, scorer = Reasons.none(lists), self.factors.scorer
        if some(slots := (lists.items >= 0) & (lists.sources != POPULAR)):
            found.items[slots] = scorer.explain(log.pairs().weighted, chosen_in(lists, slots))[1]
            found.grounds[found.items[..., 0] >= 0] = self.ground
        return found

    def scores(self, users: Ints, log: Log, chosen: Csr) -> Floats:
        scale, rows = self.state.scale, self.state.user_rows(users, log)
        values = self.factors.predict(rows, chosen.owners(), chosen.indices)
        return values if scale.implicit else values.clip(scale.lowest, scale.highest)

    def _likeness(self, factors: Floats, item: int) -> Floats:
        lengths = np.sqrt(np.einsum("ij,ij->i", factors, factors))
        return factors @ factors[item] / (lengths * lengths[item] + 1e-30)

    def by_behaviour(self, item: int) -> Neighbourhood:
        had = self.state.has_behaviour(np.arange(len(self.state.items)))
        if not had[item]:
            return NO_NEIGHBOURS
        return np.flatnonzero(had), self._likeness(self.factors.items.rows[:, :-1], item)[had]


class GradientKind(FactorKind):
    """Items are alike by the distance between their factors."""

    def _likeness(self, factors: Floats, item: int) -> Floats:
        return 1 / (1 + distances_from(factors, item))


class ContentKind(FactorKind):
    """The items' factors are their features, so behaviour tells nothing of their likeness."""

    ground = BY_ATTRIBUTES

    def by_behaviour(self, item: int) -> Neighbourhood:
        return NO_NEIGHBOURS

    def by_attributes(self, item: int) -> Floats:
        return 1 / (1 + distances_from(self.factors.items.rows, item))
