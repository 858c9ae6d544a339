"""A value for each pair of a user and an item, and where it came from."""

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.sparse import pair_products
from likely._kernels.threads import over_ranges
from likely.recommend.csr import Csr, pair_keys, some, starts_of
from likely.recommend.inputs.history import Pairs
from likely.recommend.models.factors import Factors, with_intercept
from likely.recommend.models.scoring import Scorer
from likely.recommend.state import RecommenderState, described, features_of

SOURCES = ("personal", "attributes", "popular")
PERSONAL, ATTRIBUTES, POPULAR = range(3)
_USERS_AT_A_TIME = 4096


def user_rows(
    state: RecommenderState, factors: Factors, users: Ints, pairs: Pairs | None = None
) -> Floats:
    """As fitted where that still holds, else solved from `pairs` or the history, else guessed."""
    rows = factors.users.rows.take(users, axis=0, mode="clip")
    stale = (users < 0) | (users >= state.fitted_users) | state.history.is_changed(users)
    if not some(stale):
        return rows
    who = stale.nonzero()[0]
    if pairs is None:
        pairs = state.history.take(users[who])
    elif len(who) < len(users):
        pairs = pairs.take(who)
    entries = pairs.weighted if factors.confidence else pairs.rated
    features = features_of(state.user_attributes, users[who])
    rows[who] = factors.new_users(entries, features)
    if some(blank := entries.lengths() == 0):
        rows[who[blank]] = factors.users.guess(features[blank])
    return rows


def sources_of(state: RecommenderState, users: Ints, items: Ints) -> Ints:
    if state.model == "popular":
        return np.full(len(users), POPULAR)
    active, had = state.history.has_entries(users), state.has_behaviour(items)
    usable = (active | described(state.user_attributes, users)) & (
        had | described(state.item_attributes, items)
    )
    return np.where(active & had, PERSONAL, np.where(usable, ATTRIBUTES, POPULAR))


def _totals(scorer: Scorer, history: Csr, users: Ints, items: Ints) -> Floats:
    keys, places = np.unique(pair_keys(users, items), return_inverse=True)
    lengths = np.bincount(keys >> 32, minlength=history.height)
    chosen = Csr(starts_of(lengths), keys.astype(np.int32), None)
    return scorer.explain(scorer.known(history), chosen, with_totals=True)[0][places]


def _list_scores(state: RecommenderState, users: Ints, items: Ints, n_jobs: int | None) -> Floats:
    """The default model's score, for pairs whose user has a history and whose item is known."""
    assert state.blend is not None and state.lookalikes is not None
    new = items >= state.fitted_items
    parts = [(~new, state.blend.scorer)] + ([(new, state.lookalikes.scorer)] if new.any() else [])
    order, scores = np.argsort(users), np.zeros(len(users))
    distinct, starts = np.unique(users[order], return_index=True)
    starts = np.append(starts, len(users))

    def work(a: int, b: int) -> None:
        history, span = state.history.take(distinct[a:b]).weighted, order[starts[a] : starts[b]]
        for kind, scorer in parts:
            at = span[kind[span]]
            scores[at] = _totals(scorer, history, distinct[a:b].searchsorted(users[at]), items[at])

    over_ranges(work, len(distinct), _USERS_AT_A_TIME, n_jobs)
    return np.maximum(scores + state.blend.prior * state.shares(items), 0)


def _by_factors(
    state: RecommenderState, factors: Factors, users: Ints, items: Ints, n_jobs: int | None
) -> Floats:
    if len(users) > len(state.users):  # then a row for everyone costs less than a sort
        distinct, places = np.arange(-1, len(state.users)), users + 1
    else:
        distinct, places = np.unique(users, return_inverse=True)
    return factors.predict(user_rows(state, factors, distinct), places, items, n_jobs)


def predict(state: RecommenderState, users: Ints, items: Ints, n_jobs: int | None) -> Floats:
    """Ratings within the range seen; for counts, the score by which lists are ranked."""
    factors, scale = state.factors, state.scale
    active = state.history.has_entries(users)
    if not scale.implicit:
        if factors is None:
            return state.item_means(items).clip(scale.lowest, scale.highest)
        values = _by_factors(state, factors, users, items, n_jobs)
        if state.model != "auto":  # mean normalisation: an unknown user gets each item's mean
            unknown = ~active & ~described(state.user_attributes, users)
            values[unknown] = state.item_means(items[unknown])
        return values.clip(scale.lowest, scale.highest)

    values = state.shares(items)
    if state.model == "popular":
        return values
    if (own := active & (items >= 0)).any():
        pairs = users[own], items[own], n_jobs
        values[own] = (
            _list_scores(state, *pairs) if factors is None else _by_factors(state, factors, *pairs)
        )
    alike = (
        ~active
        & described(state.user_attributes, users)
        & (items >= 0)
        & (items < state.fitted_items)
    )
    if state.segments is not None and alike.any():
        distinct, places = np.unique(users[alike], return_inverse=True)
        known = with_intercept(features_of(state.user_attributes, distinct)).astype(np.float32)
        values[alike] = pair_products(
            known, state.segments.coefficients, places, items[alike]
        ).clip(0)
    return values
