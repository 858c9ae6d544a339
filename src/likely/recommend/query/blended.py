"""How a ranking with fixed weights answers: by its links, and by attributes where it has none."""

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.factors.heap import EMPTY
from likely._kernels.factors.top_k import barrier
from likely._kernels.ranker.candidates import TASTE
from likely._kernels.ranker.listing import BY_ATTRIBUTES, UNEXPLAINED
from likely.recommend.csr import Csr, among, some
from likely.recommend.inputs.history import Log
from likely.recommend.models.scoring import HIDDEN, INDIFFERENT, Scorer, empty_heaps
from likely.recommend.query.filters import ItemFilter
from likely.recommend.query.kinds import Neighbourhood, PopularKind, chosen_in
from likely.recommend.query.lists import ATTRIBUTES, PERSONAL, POPULAR, Lists, Reasons, Repeat
from likely.recommend.state import RecommenderState


class BlendKind(PopularKind):
    is_personal, ranks_by_rating = True, False

    def __init__(self, state: RecommenderState) -> None:
        super().__init__(state)
        assert state.blend is not None and state.lookalikes is not None
        self._blend, self._lookalikes = state.blend, state.lookalikes

    def _with_prior(self, eligible: ItemFilter, fitted: bool) -> Floats:
        def make(allowed: Flags) -> Floats:
            is_fitted = np.arange(len(allowed)) < self.state.fitted_items
            return barrier(allowed & (is_fitted == fitted), self._blend.prior * self.shares)

        return eligible.form(("with prior", fitted), make)

    def best(
        self,
        users: Ints,
        log: Log,
        active: Flags,
        eligible: ItemFilter,
        length: int,
        repeat: Repeat,
    ) -> Lists:
        state, history, heaps = self.state, log.pairs().weighted, empty_heaps(len(users), length)
        liking = state.factors.liking(state.user_rows(users, log)) if state.factors else INDIFFERENT
        scorer, own = self._blend.scorer, state.scale.again if repeat else HIDDEN
        known = scorer.known(history)
        inputs = heaps, known, scorer.user_vectors(known)
        self.offer(
            scorer, known.lengths() > 0, *inputs, self._with_prior(eligible, True), liking, own=own
        )
        strangers = active & (heaps.max(axis=1) == EMPTY)  # behaviour tells nothing of their items
        has_later = len(state.counts) > state.fitted_items
        if has_later or some(strangers):
            scorer = self._lookalikes.scorer
            inputs = heaps, history, scorer.user_vectors(history)
            if has_later:
                barred, first = self._with_prior(eligible, False), state.fitted_items
                self.offer(scorer, active, *inputs, barred, liking, own=own, first_item=first)
            if some(strangers):
                self.offer(
                    scorer, strangers, *inputs, self.fitted_barrier(eligible), liking, own=own
                )
        lists = Lists.of(heaps, self.by_place)
        lists.sources[strangers] = ATTRIBUTES
        return lists

    def reasons(self, log: Log, lists: Lists, repeat: Repeat) -> Reasons:
        found, history = Reasons.none(lists), log.pairs().weighted
        has_prior = self._blend.prior > 0

        def by(scorer: Scorer, slots: Flags, ground: int) -> None:
            if not some(slots):
                return
            chosen = chosen_in(lists, slots)
            totals, reasons = scorer.explain(scorer.known(history), chosen, with_totals=has_prior)
            if has_prior:  # which alone may have put an item in the list
                plain = totals < scorer.floor
                plain &= ~among(chosen.keys(), history.keys()) if repeat else True
                lists.sources[slots] = np.where(plain, POPULAR, lists.sources[slots])
                reasons[plain] = -1
            found.items[slots] = reasons
            found.grounds[slots] = np.where(reasons[:, 0] < 0, UNEXPLAINED, ground)

        asked = (lists.items >= 0) & (lists.sources != POPULAR) & (history.lengths() > 0)[:, None]
        linked = asked & (lists.items < self.state.fitted_items) & (lists.sources == PERSONAL)
        by(self._blend.scorer, linked, TASTE)
        if some(others := asked ^ linked):
            by(self._lookalikes.scorer, others, BY_ATTRIBUTES)
        return found

    def scores(self, users: Ints, log: Log, chosen: Csr) -> Floats:
        totals, history = np.zeros(len(chosen.indices)), log.pairs().weighted
        is_new, chosen = chosen.indices >= self.state.fitted_items, chosen.holding(totals)
        for part, model in ((~is_new, self._blend), (is_new, self._lookalikes)):
            if some(part):
                known = model.scorer.known(history)
                totals[part] = model.scorer.explain(known, chosen.where(part), with_totals=True)[0]
        return np.maximum(totals + self._blend.prior * self.shares[chosen.indices], 0)

    def by_behaviour(self, item: int) -> Neighbourhood:
        is_fitted = item < self.state.fitted_items
        return (self._blend.neighbours.links if is_fitted else self._lookalikes.later).into(item)
