"""The best items for each user, from behaviour first, then attributes, then popularity."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.alignment import padded
from likely._kernels.contributions import REASONS
from likely._kernels.heap import EMPTY, best_first
from likely._kernels.threads import over_ranges
from likely._kernels.top_k import fill_in_order
from likely.recommend.csr import Csr, among, every, no_entries, some, starts_of
from likely.recommend.inputs.history import Pairs
from likely.recommend.models.factors import with_intercept, with_ones
from likely.recommend.models.scoring import HIDDEN, INDIFFERENT, Liking, Scorer, empty_heaps
from likely.recommend.query.filters import ItemFilter, items_where
from likely.recommend.query.predict import ATTRIBUTES, POPULAR, user_rows
from likely.recommend.state import RecommenderState, described, features_of

_SHELVES_KEPT = 32


class Lists(NamedTuple):
    """Users x ranks. A list that runs out ends in items of -1."""

    items: Ints
    scores: Floats
    sources: Ints
    reasons: Ints  # x REASONS items, or -1


class Request(NamedTuple):
    shelf: ItemFilter
    n: int
    repeat: bool = False
    with_reasons: bool = True


class Ranker:
    """Answers from one state, and keeps what that takes to work out."""

    def __init__(self, state: RecommenderState) -> None:
        self.state = state
        self._shelves: dict[str | None, ItemFilter] = {}

    @cached_property
    def by_popularity(self) -> Ints:
        """Ties go by id, as text."""
        state, items = self.state, len(self.state.items)
        if not state.updates and state.fitted_items == items:
            return np.arange(items, dtype=np.int32)
        by_text = state.items.by_text
        return by_text[np.argsort(-state.counts[by_text], kind="stable")]

    @cached_property
    def places(self) -> Ints:
        places = np.empty_like(self.by_popularity)
        places[self.by_popularity] = np.arange(len(places))
        return places

    def shelf(self, where: str | None = None, exclude: Any = None, among: Any = None) -> ItemFilter:
        shelf = self._shelves.get(where) if isinstance(where, str | None) else None
        if shelf is None:
            state = self.state
            allowed = (
                np.ones(len(state.items), bool) if where is None else items_where(state, where)
            )
            if len(self._shelves) >= _SHELVES_KEPT:
                self._shelves = {}
            shelf = self._shelves[where] = ItemFilter(state, allowed, self.by_popularity)
        return shelf if exclude is None and among is None else shelf.narrowed(exclude, among)

    def lists_of(self, users: Ints, request: Request, n_jobs: int | None) -> Lists:
        def work(a: int, b: int) -> Lists:
            return self.lists(users[a:b], self.state.history.take(users[a:b]), request)

        parts = over_ranges(work, len(users), min(max(-(-len(users) // 4), 64), 1024), n_jobs)
        return (
            parts[0]
            if len(parts) == 1
            else Lists._make(map(np.concatenate, zip(*parts, strict=True)))
        )

    def lists(self, users: Ints, pairs: Pairs, request: Request) -> Lists:
        """`pairs` is the history of `users`, among whom a visitor is -1."""
        state, history, shelf = self.state, pairs.weighted, request.shelf
        heaps = empty_heaps(len(users), max(min(request.n, shelf.count), 1))
        active = history.lengths() > 0
        strangers = np.zeros(len(users), bool)  # whose lists come from attributes alone
        if state.blend is not None and some(active):
            strangers = self._offer_default(heaps, users, pairs, active, request)
        elif state.factors is not None and some(active):
            user_vectors = state.factors.user_vectors(user_rows(state, state.factors, users, pairs))
            scorer, own = state.factors.scorer, 0.0 if request.repeat else HIDDEN
            self._offer(scorer, active, heaps, history, user_vectors, shelf.informed, own=own)
        if state.segments is not None and some(
            alike := ~active & described(state.user_attributes, users)
        ):
            user_vectors = padded(
                with_intercept(features_of(state.user_attributes, users)), np.float32
            )
            nothing, barred = no_entries(len(users)), shelf.fitted_without_prior
            self._offer(state.segments.scorer, alike, heaps, nothing, user_vectors, barred)
            strangers |= alike

        places, found = best_first(heaps)
        ranked, scores, items = places >= 0, found.astype(np.float64), self.by_popularity[places]
        if state.blend is None and not state.scale.implicit:
            scores[active] = scores[active].clip(state.scale.lowest, state.scale.highest)
        untried = (items >= state.fitted_items) & (state.counts[items] == 0)
        sources = (strangers[:, None] | untried) * np.uint8(ATTRIBUTES)
        lists = Lists(items, scores, sources, np.full((*items.shape, REASONS), -1, np.int32))
        if request.with_reasons:
            self._explain(lists, history, ranked & active[:, None], strangers, request.repeat)
        if not every(ranked):
            items[~ranked] = -1
            self.fill(items, history, request)
            sources[~ranked], scores[~ranked] = POPULAR, state.shares(items[~ranked])
            np.minimum.accumulate(scores, axis=1, out=scores)
        return lists if request.n else Lists._make(part[:, :0] for part in lists)

    def fill(self, items: Ints, history: Csr, request: Request) -> None:
        """Put the most popular of the allowed items in the empty places."""
        taken, order = np.zeros(len(self.state.items), np.int32), request.shelf.in_order
        fill_in_order(history.indptr, history.indices, not request.repeat, order, items, taken)

    def _offer(
        self, scorer: Scorer, who: Flags, heaps: Ints, history: Csr, user_vectors: Floats,
        barred: Floats, liking: Liking = INDIFFERENT, **options: Any,
    ) -> None:  # fmt: skip
        if every(who):
            return scorer.offer(
                heaps, history, user_vectors, barred, self.places, liking, **options
            )
        rows = who.nonzero()[0]
        part, history, liking = heaps[rows], history.take(rows), liking.take(rows)
        scorer.offer(part, history, user_vectors[rows], barred, self.places, liking, **options)
        heaps[rows] = part
        return None

    def _offer_default(
        self, heaps: Ints, users: Ints, pairs: Pairs, active: Flags, request: Request
    ) -> Flags:
        """Returns the users of whose items behaviour tells nothing."""
        state, history, shelf = self.state, pairs.weighted, request.shelf
        assert state.blend is not None and state.lookalikes is not None
        liking, own = INDIFFERENT, state.scale.again if request.repeat else HIDDEN
        if (factors := state.factors) is not None:  # holds back what they would try and dislike
            margins = with_ones(user_rows(state, factors, users, pairs), 1)
            margins *= factors.spread / factors.noise_sd
            liking = Liking(margins, factors.design)
        scorer = state.blend.scorer
        known = scorer.known(history)
        linked = active if known is history else known.lengths() > 0
        self._offer(
            scorer, linked, heaps, known, scorer.user_vectors(known), shelf.fitted, liking, own=own
        )

        strangers = active & (heaps[:, -1] == EMPTY)
        if some(strangers):
            strangers &= heaps.max(axis=1) == EMPTY
        has_later = len(state.counts) > state.fitted_items
        if has_later or some(strangers):
            scorer = state.lookalikes.scorer
            inputs = heaps, history, scorer.user_vectors(history)
            if has_later:
                first = state.fitted_items
                self._offer(scorer, active, *inputs, shelf.later, liking, own=own, first_item=first)
            if some(strangers):
                self._offer(scorer, strangers, *inputs, shelf.fitted_without_prior, liking, own=own)
        return strangers

    def _explain(
        self, lists: Lists, history: Csr, asked: Flags, strangers: Flags, repeat: bool
    ) -> None:
        state = self.state
        has_prior = state.blend is not None and state.blend.prior > 0

        def by(scorer: Scorer, slots: Flags) -> None:
            if not some(slots):
                return
            chosen = Csr(starts_of(slots.sum(axis=1)), lists.items[slots], None)
            totals, reasons = scorer.explain(scorer.known(history), chosen, with_totals=has_prior)
            if has_prior:  # which alone may have put an item in the list
                plain = totals < scorer.floor
                plain &= ~among(chosen.keys(), history.keys()) if repeat else True
                lists.sources[slots] = np.where(plain, POPULAR, lists.sources[slots])
                reasons[plain] = -1
            lists.reasons[slots] = reasons

        if state.blend is not None and state.lookalikes is not None:
            linked = asked & (lists.items < state.fitted_items) & ~strangers[:, None]
            by(state.blend.scorer, linked)
            if some(others := asked ^ linked):
                by(state.lookalikes.scorer, others)
        elif state.factors is not None:
            by(state.factors.scorer, asked)
