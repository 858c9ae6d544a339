"""Items like a given one: by behaviour first, then by attributes, then the popular ones."""

from collections.abc import Iterator

import numpy as np

from likely._arrays import Floats, Ints
from likely.recommend.query.filters import ItemFilter
from likely.recommend.query.kinds import PopularKind
from likely.recommend.query.lists import ATTRIBUTES, PERSONAL, POPULAR
from likely.recommend.query.ranking import Ranker
from likely.recommend.state import described

SIMILAR_SOURCES = ("behaviour", "attributes", "popular")
_ENOUGH_USERS = 3


def _candidates(kind: PopularKind, item: int) -> Iterator[tuple[Ints, Floats, int]]:
    state = kind.state
    is_rare = state.counts[item] < _ENOUGH_USERS  # what a few users also have is mostly chance
    if not is_rare:
        yield *kind.by_behaviour(item), PERSONAL
    items = np.arange(len(state.items))
    if (listed := described(state.item_attributes, items))[item]:
        yield items[listed], kind.by_attributes(item)[listed].astype(np.float32), ATTRIBUTES
    if is_rare:
        yield *kind.by_behaviour(item), PERSONAL
    yield items, kind.shares, POPULAR


def similar_items(
    ranker: Ranker, item: int, n: int, eligible: ItemFilter
) -> tuple[Ints, Floats, Ints]:
    """The items, their scores and their sources."""
    free = eligible.allowed.copy()
    free[item] = False
    found, wanted = [], n
    for items, scores, source in _candidates(ranker.kind, item):
        usable = free[items] & ((scores > 0) | (source == POPULAR))
        if 0 < wanted < np.count_nonzero(usable):
            usable &= scores >= np.partition(scores[usable], -wanted)[-wanted]
        items, scores = items[usable], scores[usable]
        best = np.lexsort((ranker.kind.places[items], -scores))[:wanted]
        found.append((items[best], scores[best], np.full(len(best), source)))
        free[items[best]], wanted = False, wanted - len(best)
        if not wanted:
            break
    items, scores, sources = map(np.concatenate, zip(*found, strict=True))
    return items, np.minimum.accumulate(scores.astype(np.float64)), sources
