"""The best items for each user, from behaviour first, then attributes, then popularity."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from likely._arrays import Flags, Ints
from likely._kernels.alignment import padded
from likely._kernels.factors.top_k import fill_in_order
from likely._kernels.ranker.events import Records
from likely._kernels.ranker.listing import arrange, offer_candidates
from likely._kernels.threads import over_ranges
from likely.recommend.csr import every, no_entries, some
from likely.recommend.inputs.history import Log
from likely.recommend.models.factors import with_intercept
from likely.recommend.models.scoring import empty_heaps
from likely.recommend.query.blended import BlendKind
from likely.recommend.query.filters import ItemFilter, items_named, items_where
from likely.recommend.query.kinds import (
    ContentKind,
    FactorKind,
    GradientKind,
    PopularKind,
    has_refusals,
)
from likely.recommend.query.learned import LearnedKind
from likely.recommend.query.lists import ATTRIBUTES, POPULAR, Lists, Repeat
from likely.recommend.query.rules import Caps, Novelties, untried_items
from likely.recommend.state import RecommenderState, described, features_of

_FILTERS_KEPT = 32
_USERS_AT_A_TIME = 1024
_DEEPER = 8  # times as many items are ranked, each time that the rules leave a list short
_FIRST_DEPTH, _NOVELTIES_RANKED = 100, 64
_MOST_PLACES = 2_000_000  # in the long lists that are held at once
_TEXTBOOK = {"als": FactorKind, "gradient": GradientKind, "content": ContentKind}


class Request(NamedTuple):
    eligible: ItemFilter
    n: int
    repeat: Repeat = False
    cart: Records | None = None  # events that end every user's history
    caps: Caps | None = None
    novelties: Novelties | None = None


def kind_of(state: RecommenderState) -> PopularKind:
    if state.ranker is not None:
        return LearnedKind(state)
    return (BlendKind if state.blend else _TEXTBOOK.get(state.model, PopularKind))(state)


class Ranker:
    """Answers from one state, and keeps what that takes to work out."""

    def __init__(self, state: RecommenderState, conditions: dict[str, Flags] | None = None) -> None:
        """`conditions` keeps the items that meet each one, and may outlive the state."""
        self.state, self.kind = state, kind_of(state)
        self._conditions = {} if conditions is None else conditions
        self._filters: dict[str | None, ItemFilter] = {}

    def _meeting(self, where: str | None) -> Flags:
        if where is None:
            return np.ones(len(self.state.items), bool)
        allowed = self._conditions.get(where) if isinstance(where, str) else None
        if allowed is None:
            if len(self._conditions) >= _FILTERS_KEPT:
                self._conditions.clear()
                self._filters = {}
            allowed = self._conditions[where] = items_where(self.state, where)
        return allowed

    def eligible(
        self, where: str | None = None, exclude: Any = None, among: Any = None
    ) -> ItemFilter:
        eligible = self._filters.get(where) if isinstance(where, str | None) else None
        if eligible is None:
            eligible = self._filters[where] = ItemFilter(self._meeting(where))
        if among is not None:
            eligible = ItemFilter(eligible.allowed & items_named(self.state, among, "among"))
        if exclude is not None:
            eligible = ItemFilter(eligible.allowed & ~items_named(self.state, exclude, "exclude"))
        return eligible

    @cached_property
    def untried(self) -> Flags:
        return untried_items(self.state)

    def log_of(self, users: Ints, request: Request) -> Log:
        log = self.state.history.log_of(users)
        return log if request.cart is None else log.ending_with(request.cart)

    def lists_of(self, users: Ints, request: Request, n_jobs: int | None) -> Lists:
        def work(a: int, b: int) -> Lists:
            return self.lists(users[a:b], self.log_of(users[a:b], request), request)

        parts = over_ranges(work, len(users), _USERS_AT_A_TIME, n_jobs)
        return Lists._make(map(np.concatenate, zip(*parts, strict=True)))

    def lists(self, users: Ints, log: Log, request: Request, lots: Ints | None = None) -> Lists:
        """`log` is the history of `users`, among whom a visitor is -1.

        `lots` is a random number for each, by which novelties are shared out.
        """
        length = min(request.n, request.eligible.count)
        if not length or not len(users):
            return Lists.empty(len(users), length)
        has_rules = request.caps is not None or request.novelties is not None
        if not has_rules and (self.kind.keeps_rules or not has_refusals(log)):
            return self._ranked(users, log, request.eligible, length, request.repeat)
        lots = np.zeros(len(users), np.int64) if lots is None else lots
        depth = length if request.caps is None else max(_FIRST_DEPTH, length)
        return self._arranged(users, log, request, lots, depth)

    def _ranked(
        self, users: Ints, log: Log, eligible: ItemFilter, length: int, repeat: Repeat
    ) -> Lists:
        state, kind = self.state, self.kind
        active = kind.is_active(log)
        if not some(active):
            lists = Lists.empty(len(users), length)
        elif repeat == "only" and not kind.keeps_rules:
            lists = self._own(users, log, eligible, length)
        else:
            lists = kind.best(users, log, active, eligible, length, repeat)
        if repeat == "only":
            return lists
        if state.segments is not None and some(
            alike := ~active & described(state.user_attributes, users)
        ):
            lists.put(alike, self._by_segment(users[alike], eligible, length))
        if state.fitted_items < len(state.counts) and not kind.keeps_rules:
            untried = (lists.items >= state.fitted_items) & (state.counts[lists.items] == 0)
            lists.sources[untried] = ATTRIBUTES
        if not every(lists.items[:, -1] >= 0):
            self._fill(lists, log, eligible, bool(repeat))
        return lists

    def _own(self, users: Ints, log: Log, eligible: ItemFilter, length: int) -> Lists:
        own, heaps = log.pairs().rated, empty_heaps(len(users), length)
        own = own.where(eligible.allowed[own.indices])
        scores = self.kind.scores(users, log, own).astype(np.float32)
        offer_candidates(own.indptr, self.kind.places[own.indices], scores, heaps)
        return Lists.of(heaps, self.kind.by_place)

    def _by_segment(self, users: Ints, eligible: ItemFilter, length: int) -> Lists:
        state, kind, heaps = self.state, self.kind, empty_heaps(len(users), length)
        assert state.segments is not None
        vectors = padded(with_intercept(features_of(state.user_attributes, users)), np.float32)
        barred = kind.fitted_barrier(eligible)
        state.segments.scorer.offer(heaps, no_entries(len(users)), vectors, barred, kind.places)
        return Lists.of(heaps, kind.by_place, ATTRIBUTES)

    def _fill(self, lists: Lists, log: Log, eligible: ItemFilter, repeat: bool) -> None:
        """Put the most popular of the allowed items in the empty places."""
        (items, scores, sources), barred = lists, log.barred(also_had=not repeat)
        order = self.kind.leading(eligible, 2 * items.shape[1] + int(barred.lengths().max()))
        empty, taken = items < 0, np.zeros(len(self.state.items), np.int32)
        fill_in_order(barred.indptr, barred.indices, True, order, items, taken)
        sources[empty], scores[empty] = POPULAR, self.kind.shares[items[empty]]
        np.minimum.accumulate(scores, axis=1, out=scores)

    def _arranged(self, users: Ints, log: Log, request: Request, lots: Ints, depth: int) -> Lists:
        """Lists that keep the rules, from longer ones of `depth` items."""
        eligible, n, repeat, _, caps, novelties = request
        length, depth = min(n, eligible.count), min(depth, eligible.count)
        if len(users) > 1 and len(users) * depth > _MOST_PLACES:
            halves = np.array_split(np.arange(len(users)), 2)
            parts = [self._arranged(users[h], log.take(h), request, lots[h], depth) for h in halves]
            return Lists._make(map(np.concatenate, zip(*parts, strict=True)))
        long = self._ranked(users, log, eligible, depth, repeat)
        has_more = (long.items[:, -1] >= 0) & (depth < eligible.count)
        quotas: Ints = np.zeros(len(users), np.int64)
        if novelties is not None and novelties.eligible.count:
            count = min(max(_NOVELTIES_RANKED, length), novelties.eligible.count)
            novel = novelties.shuffled(
                self._ranked(users, log, novelties.eligible, count, repeat), lots
            )
            long = Lists._make(np.hstack(both) for both in zip(long, novel, strict=True))
            quotas = novelties.quotas(length, lots)
        caps = caps or Caps(np.zeros((0, len(eligible.allowed)), np.int32), np.zeros(0, np.int64))
        picks, barred = np.full((len(users), length), -1), log.barred(also_had=False)
        arrange(
            long.items, depth, quotas, self.untried, *caps, barred.indptr, barred.indices, picks
        )
        lists = long.at(picks)
        if len(short := np.flatnonzero(has_more & (picks[:, -1] < 0))):
            again = self._arranged(
                users[short], log.take(short), request, lots[short], _DEEPER * depth
            )
            lists.put(short, again)
        np.minimum.accumulate(lists.scores, axis=1, out=lists.scores)
        return lists
