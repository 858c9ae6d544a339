"""Items like a given one: by behaviour first, then by attributes, then the popular ones."""

from collections.abc import Iterator

import numpy as np

from likely._arrays import Floats, Ints
from likely.recommend.linalg import distances_from
from likely.recommend.query.filters import ItemFilter
from likely.recommend.query.predict import ATTRIBUTES, PERSONAL, POPULAR
from likely.recommend.query.ranking import Ranker
from likely.recommend.state import RecommenderState, described

SIMILAR_SOURCES = ("behaviour", "attributes", "popular")
_ENOUGH_USERS = 3


def _by_behaviour(state: RecommenderState, item: int) -> tuple[Ints, Floats]:
    if state.blend is not None and state.lookalikes is not None:
        is_fitted = item < state.fitted_items
        return (state.blend.neighbours.links if is_fitted else state.lookalikes.later).into(item)
    items = np.arange(len(state.items))
    had = state.has_behaviour(items)
    if state.factors is None or state.model == "content" or not had[item]:
        return items[:0], np.zeros(0)
    factors = state.factors.items.rows[:, :-1]
    if state.model == "gradient":
        return items[had], 1 / (1 + distances_from(factors, item)[had])
    lengths = np.sqrt(np.einsum("ij,ij->i", factors, factors))
    return items[had], (factors @ factors[item] / (lengths * lengths[item] + 1e-30))[had]


def _candidates(ranker: Ranker, item: int) -> Iterator[tuple[Ints, Floats, int]]:
    state = ranker.state
    is_rare = state.counts[item] < _ENOUGH_USERS  # what a few users also have is mostly chance
    if not is_rare:
        yield *_by_behaviour(state, item), PERSONAL
    items = np.arange(len(state.items))
    listed = described(state.item_attributes, items)
    if state.item_attributes is not None and listed[item]:
        if state.factors is not None and state.model == "content":
            likeness: Floats = 1 / (1 + distances_from(state.factors.items.rows, item))
        else:
            likeness = state.item_attributes.likeness(item)
        yield items[listed], likeness[listed].astype(np.float32), ATTRIBUTES
    if is_rare:
        yield *_by_behaviour(state, item), PERSONAL
    yield items, state.shares(items), POPULAR


def similar_items(
    ranker: Ranker, item: int, n: int, shelf: ItemFilter
) -> tuple[Ints, Floats, Ints]:
    """The items, their scores and their sources."""
    free = shelf.allowed.copy()
    free[item] = False
    found, wanted = [], n
    for items, scores, source in _candidates(ranker, item):
        usable = free[items] & ((scores > 0) | (source == POPULAR))
        if 0 < wanted < np.count_nonzero(usable):
            usable &= scores >= np.partition(scores[usable], -wanted)[-wanted]
        items, scores = items[usable], scores[usable]
        best = np.lexsort((ranker.places[items], -scores))[:wanted]
        found.append((items[best], scores[best], np.full(len(best), source)))
        free[items[best]], wanted = False, wanted - len(best)
        if not wanted:
            break
    items, scores, sources = map(np.concatenate, zip(*found, strict=True))
    return items, np.minimum.accumulate(scores.astype(np.float64)), sources
