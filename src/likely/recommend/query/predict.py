"""A value for each pair of a user and an item, and where it came from."""

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.factors.sparse import pair_products
from likely._kernels.threads import over_ranges
from likely.recommend.csr import Csr, pair_keys
from likely.recommend.models.factors import with_intercept
from likely.recommend.query.kinds import PopularKind
from likely.recommend.query.lists import ATTRIBUTES, PERSONAL, POPULAR
from likely.recommend.query.ranking import kind_of
from likely.recommend.state import RecommenderState, described, features_of

_USERS_AT_A_TIME = 4096


def _distinct(state: RecommenderState, users: Ints) -> tuple[Ints, Ints]:
    if len(users) > len(state.users):  # then a row for everyone costs less than a sort
        return np.arange(-1, len(state.users)), users + 1
    distinct, places = np.unique(users, return_inverse=True)
    return distinct, places


def _are_active(kind: PopularKind, users: Ints) -> Flags:
    state, (distinct, places) = kind.state, _distinct(kind.state, users)
    active = (distinct >= 0) & (distinct < state.fitted_users)
    if len(changed := np.flatnonzero(state.history.is_changed(distinct))):
        active[changed] = kind.is_active(state.history.log_of(distinct[changed]))
    return active[places]


def sources_of(state: RecommenderState, users: Ints, items: Ints) -> Ints:
    if not (kind := kind_of(state)).is_personal:
        return np.full(len(users), POPULAR)
    active, had = _are_active(kind, users), state.has_behaviour(items)
    usable = active | described(state.user_attributes, users)
    usable &= had | described(state.item_attributes, items)
    return np.where(active & had, PERSONAL, np.where(usable, ATTRIBUTES, POPULAR))


def _ratings(kind: PopularKind, users: Ints, items: Ints, n_jobs: int | None) -> Floats:
    state = kind.state
    if state.factors is None:
        return state.item_means(items)
    distinct, places = _distinct(state, users)
    values = state.factors.predict(state.user_rows(distinct), places, items, n_jobs)
    if kind.ranks_by_rating:  # mean normalisation: an unknown user gets each item's mean
        unknown = ~_are_active(kind, users) & ~described(state.user_attributes, users)
        values[unknown] = state.item_means(items[unknown])
    return values


def _list_scores(kind: PopularKind, users: Ints, items: Ints, n_jobs: int | None) -> Floats:
    """For pairs whose user has a history and whose item is known."""
    keys, places = np.unique(pair_keys(users, items), return_inverse=True)
    distinct, starts = np.unique((keys >> 32).astype(np.int32), return_index=True)
    chosen = Csr(np.append(starts, len(keys)), keys.astype(np.int32), keys)

    def work(a: int, b: int) -> Floats:
        log = kind.state.history.log_of(distinct[a:b])
        return kind.scores(distinct[a:b], log, chosen.take(np.arange(a, b)))

    return np.concatenate(over_ranges(work, len(distinct), _USERS_AT_A_TIME, n_jobs))[places]


def predict(state: RecommenderState, users: Ints, items: Ints, n_jobs: int | None) -> Floats:
    """Ratings within the range seen; for counts, the score by which lists are ranked."""
    kind, scale = kind_of(state), state.scale
    if not scale.implicit:
        return _ratings(kind, users, items, n_jobs).clip(scale.lowest, scale.highest)
    values = np.where(items >= 0, kind.shares[items], np.float64(0))
    active = _are_active(kind, users)
    if kind.is_personal and (own := active & (items >= 0)).any():
        values[own] = _list_scores(kind, users[own], items[own], n_jobs)
    alike = ~active & described(state.user_attributes, users)
    alike &= (items >= 0) & (items < state.fitted_items)
    if state.segments is not None and alike.any():
        distinct, places = np.unique(users[alike], return_inverse=True)
        known = with_intercept(features_of(state.user_attributes, distinct)).astype(np.float32)
        products = pair_products(known, state.segments.coefficients, places, items[alike])
        values[alike] = products.clip(0)
    return values
