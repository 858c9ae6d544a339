"""How the learned ranker answers."""

from functools import cached_property

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.factors.heap import best_first
from likely._kernels.factors.top_k import barrier
from likely._kernels.ranker.candidates import GIVEN_ONLY, NEW_ONLY, OWN_ONLY, WITH_OWN
from likely._kernels.ranker.events import NOT_LIKED, REFUSED
from likely._kernels.ranker.listing import (
    BY_ATTRIBUTES,
    UNEXPLAINED,
    find_reasons,
    offer_candidates,
)
from likely.recommend.csr import Csr, every, some, starts_of
from likely.recommend.inputs.history import ANY_STATUS, Log
from likely.recommend.models.ranker.candidates import LEADING, LINKED, OWN, Pool, space_for
from likely.recommend.models.ranker.profiles import profiles_of
from likely.recommend.models.ranker.sales import leading
from likely.recommend.models.scoring import HIDDEN, INDIFFERENT, empty_heaps
from likely.recommend.query.filters import ItemFilter
from likely.recommend.query.kinds import Neighbourhood, PopularKind
from likely.recommend.query.lists import ATTRIBUTES, PERSONAL, POPULAR, Lists, Reasons, Repeat
from likely.recommend.state import RecommenderState, described

_PROVEN = 3  # users; an item with fewer is not reached through links
_LEADING_KEPT = 1024  # enough for all but the longest histories, and far cheaper than a whole sort
_SOURCES = np.full(UNEXPLAINED + 1, PERSONAL, np.uint8)
_SOURCES[[BY_ATTRIBUTES, UNEXPLAINED]] = ATTRIBUTES, POPULAR


class LearnedKind(PopularKind):
    is_personal, ranks_by_rating, keeps_rules = True, False, True

    def __init__(self, state: RecommenderState) -> None:
        super().__init__(state)
        assert state.ranker is not None and state.lookalikes is not None
        self._ranker, self._lookalikes = state.ranker, state.lookalikes
        self._has_attributes = state.lookalikes.directions.shape[1] > 0

    @cached_property
    def by_place(self) -> Ints:
        """By popularity at fit, and then in order of arrival."""
        return np.arange(len(self.state.items), dtype=np.int32)

    @cached_property
    def shares(self) -> Floats:
        return self._ranker.sales.shares

    def leading(self, eligible: ItemFilter, count: int) -> Ints:
        count = _LEADING_KEPT if count <= _LEADING_KEPT else len(eligible.allowed)
        return eligible.form(count, lambda allowed: leading(self.shares, allowed, count))

    def is_active(self, log: Log) -> Flags:
        if every(log.events["effect"] < REFUSED):
            return log.lengths() > 0
        pairs = log.pairs(ANY_STATUS)
        return pairs.rated.where(pairs.statuses & REFUSED == 0).lengths() > 0

    def _scored(self, users: Ints, log: Log, pool: Pool) -> Csr:
        state, ranker = self.state, self._ranker
        liking = state.factors.liking(state.user_rows(users, log)) if state.factors else INDIFFERENT
        profiles = profiles_of(log, state.timeline, ranker.kind_weights)
        directions = self._lookalikes.padded_directions
        return ranker.scored(profiles, pool, state.timeline.span, directions, liking)

    def _most_alike(self, log: Log, who: Flags, barred: Floats, length: int) -> Ints:
        """Heaps of the items whose attributes are most like those of each user's."""
        scorer, heaps = self._lookalikes.scorer, empty_heaps(log.height, length)
        pairs = log.pairs(ANY_STATUS)
        weights = np.where(pairs.statuses & REFUSED, 0, np.maximum(pairs.strengths, NOT_LIKED))
        vectors = scorer.user_vectors(pairs.rated.holding(weights.astype(np.float32)))
        own = pairs.rated.holding(np.maximum(weights, 1e-20).astype(np.float32))
        self.offer(scorer, who, heaps, own, vectors, barred, own=HIDDEN)
        return heaps

    def _pool(
        self, log: Log, active: Flags, eligible: ItemFilter, length: int, repeat: Repeat
    ) -> Pool:
        repeats = OWN_ONLY if repeat == "only" else WITH_OWN if repeat else NEW_ONLY
        linked, own = max(LINKED, length), max(OWN, length)
        sellers = self.leading(eligible, linked + LEADING + len(log.pairs(ANY_STATUS).items))
        if not self._has_attributes or eligible.count <= linked or self._is_proven(eligible):
            return Pool(eligible.allowed, sellers, repeats, (linked, own, LEADING))

        # Among many novelties, neither links nor sales would find the ones that suit a user.
        def others(allowed: Flags) -> Floats:
            allowed = allowed.copy()
            allowed[sellers[:linked]] = False
            return barrier(allowed)

        barred = eligible.form(("past the leading", linked), others)
        alike = best_first(self._most_alike(log, active, barred, max(LEADING, length)))[0]
        given = Csr(starts_of((alike >= 0).sum(axis=1)), alike[alike >= 0], None)
        return Pool(eligible.allowed, sellers[:linked], repeats, (linked, own, LEADING), given)

    def _is_proven(self, eligible: ItemFilter) -> bool:
        def holds(allowed: Flags) -> bool:
            proven = np.count_nonzero(allowed & (self.state.counts >= _PROVEN))
            return bool(proven >= LINKED or eligible.count == len(allowed))

        return eligible.form("proven", holds)

    def _are_unlinked(self, log: Log) -> Flags:
        """Whether behaviour tells nothing of any of each user's items."""
        pairs, links = log.pairs(ANY_STATUS), self._ranker.associations
        has_links = links.has_links.take(pairs.items, mode="clip")
        return pairs.rated.where(has_links).lengths() == 0

    def best(
        self,
        users: Ints,
        log: Log,
        active: Flags,
        eligible: ItemFilter,
        length: int,
        repeat: Repeat,
    ) -> Lists:
        lists, rows, whole = None, active.nonzero()[0], every(active)
        if not whole:
            lists, users, log = Lists.empty(len(users), length), users[rows], log.take(rows)
        heaps, everyone = empty_heaps(len(rows), length), active[rows]
        offer_candidates(
            *self._scored(users, log, self._pool(log, everyone, eligible, length, repeat)), heaps
        )
        found = Lists.of(heaps)
        np.exp(found.scores, out=found.scores)
        if self._has_attributes and not repeat and some(unlinked := self._are_unlinked(log)):
            alike = self._most_alike(log, unlinked, eligible.form("barrier", barrier), length)
            by_attributes = Lists.of(alike, source=ATTRIBUTES)
            at = np.flatnonzero(by_attributes.items[:, 0] >= 0)
            found.put(at, Lists._make(part[at] for part in by_attributes))
        if lists is None:
            return found
        lists.put(rows, found)
        return lists

    def reasons(self, log: Log, lists: Lists, repeat: Repeat) -> Reasons:
        state, links, found = self.state, self._ranker.associations, Reasons.none(lists)
        find_reasons(
            profiles_of(log, state.timeline, self._ranker.kind_weights),
            links.fitted.arrays, links.later.arrays, links.aligned_vectors,
            self._lookalikes.padded_directions, 0.0 if state.scale.implicit else NOT_LIKED,
            lists.items, space_for(len(state.items)).slots, *found,
        )  # fmt: skip
        np.copyto(lists.sources, _SOURCES[found.grounds], where=lists.sources == PERSONAL)
        return found

    def scores(self, users: Ints, log: Log, chosen: Csr) -> Floats:
        nothing = np.zeros(len(self.state.items), bool)
        pool = Pool(nothing, chosen.indices[:0], GIVEN_ONLY, given=chosen)
        return np.exp(self._scored(users, log, pool).data.astype(np.float64))

    def by_behaviour(self, item: int) -> Neighbourhood:
        state, links = self.state, self._ranker.associations
        if not state.timeline.has_carts or not state.scale.implicit:
            is_fitted = item < state.fitted_items
            return (links.neighbours.links if is_fitted else self._lookalikes.later).into(item)
        # What shares an order with an item completes it. What shares its companions replaces it.
        likeness = links.substitutes(item)
        if described(state.item_attributes, np.array([item]))[0]:
            likeness *= (1 + self.by_attributes(item)[: len(likeness)].clip(0)) / 2
        return np.arange(len(likeness)), likeness
