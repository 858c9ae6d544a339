"""What callers ask with, as row numbers: users, a visitor's ratings, and later tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Ints
from likely._forks import require_polars_threads
from likely._kernels.ranker.events import EVENT, HAD, IN_CART, Records
from likely.data.cells.categories import as_text
from likely.data.ids import as_ids, in_type
from likely.errors import LikelyError, listed, warn
from likely.recommend.csr import some
from likely.recommend.inputs.events import LARGEST_VALUE, Events
from likely.recommend.inputs.origin import events_after, later_rows
from likely.recommend.state import RecommenderState


def asked_users(state: RecommenderState, users: Any) -> tuple[pl.Series, Ints]:
    """Each user once, in the fitted type where that can hold them; None means everyone."""
    known = state.users.values
    if users is None:
        require_polars_threads("list items for every user")
        order = known.arg_sort()
        return known.gather(order), order.to_numpy().astype(np.int32)
    if type(users) in (str, int) and (number := state.users.number_of(str(users))) >= 0:
        return known.slice(number, 1), np.array([number], np.int32)
    ids = as_ids(users)
    if ids.has_nulls():
        raise LikelyError("A user's id is blank. Leave it out, or ask with recommend_for.")
    ids = ids.unique(maintain_order=True) if len(ids) > 1 else ids
    alike = in_type(ids, known.dtype)
    return ids if alike is None else alike, state.users.find(ids)


def _amount(state: RecommenderState, item: Any, value: Any) -> float:
    scale = state.scale
    if value is None:  # named without a rating: a like
        return 1.0 if scale.implicit else scale.highest
    low, high = (0, LARGEST_VALUE) if scale.implicit else (scale.lowest, scale.highest)
    try:
        if low <= (amount := float(value)) <= high or np.float32(amount) in (low, high):
            return amount
    except (TypeError, ValueError, OverflowError):
        pass
    wanted = "a count of 0 or more" if scale.implicit else f"a rating from {low:g} to {high:g}"
    raise LikelyError(f'"{value}" for item {item} is not {wanted}. Correct it.')


def _from_pandas(state: RecommenderState, series: Any) -> Any:
    """A series holds either the items, or their values under an index of items."""
    names = ("item", state.origin.column_of.item)
    if series.index.name in names or series.index.dtype.kind == "O":
        return series.to_dict()
    if series.name in names or type(series.index).__name__ == "RangeIndex":
        return series
    raise LikelyError(
        "Cannot tell whether the series holds items or their ratings. Give series.tolist() for "
        "items, or series.to_dict() for ratings by item."
    )


def visit(state: RecommenderState, rated: Any, is_cart: bool) -> Records:
    """The events of a mapping of items to values, or of items alone, as of now.

    They are one order where the history has orders, and otherwise clicks, oldest first.
    """
    if type(rated).__name__ == "Series" and hasattr(rated, "index"):
        rated = _from_pandas(state, rated)
    elif isinstance(rated, list) and rated and all(type(e) is tuple and len(e) == 2 for e in rated):
        rated = dict(rated)
    ids = as_ids(list(rated) if isinstance(rated, Mapping) else [] if rated is None else rated)
    events, timeline = np.zeros(len(ids), EVENT), state.timeline
    events["item"] = numbers = state.items.find(ids)
    events["value"] = (
        [_amount(state, item, value) for item, value in rated.items()]
        if isinstance(rated, Mapping)
        else _amount(state, None, None)
    )
    events["time"] = timeline.now + 1 + (0 if timeline.has_carts else np.arange(len(ids)))
    events["kind"], events["effect"] = state.origin.vocabulary.usual, HAD | IN_CART * is_cart
    if some(numbers < 0):
        unknown = as_text(ids.filter(numbers < 0))
        if len(unknown := unknown.filter(~unknown.is_in(state.origin.fees).fill_null(False))):
            warn(f"Left out items that the model does not know: {listed(unknown)}.")
        events = events[numbers >= 0]
    is_nothing = state.scale.implicit and isinstance(rated, Mapping)
    return events[events["value"] > 0] if is_nothing else events


def later_events(state: RecommenderState, source: Any) -> Events:
    return events_after(state.origin, later_rows(state.origin, source), state.items)
