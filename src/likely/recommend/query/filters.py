"""Business rules: which items a list may hold."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._kernels.top_k import barrier
from likely.data.expressions import evaluate
from likely.data.ids import as_ids
from likely.errors import LikelyError, listed, option, warn
from likely.recommend.state import RecommenderState, described


class ItemFilter:
    """The items that are allowed, in the forms that ranking needs."""

    def __init__(self, state: RecommenderState, allowed: Flags, by_popularity: Ints) -> None:
        self._state, self.allowed, self._by_popularity = state, allowed, by_popularity
        self.count = int(np.count_nonzero(allowed))

    @cached_property
    def in_order(self) -> Ints:
        """From the most popular down."""
        return self._by_popularity[self.allowed[self._by_popularity]]

    def _barrier(self, fitted: bool, with_prior: bool) -> Floats:
        state, items = self._state, np.arange(len(self.allowed))
        prior = state.blend.prior if with_prior and state.blend is not None else 0.0
        allowed = self.allowed & ((items < state.fitted_items) == fitted)
        return barrier(allowed, prior * state.shares(items) if prior else 0.0)

    @cached_property
    def fitted(self) -> Floats:
        return self._barrier(fitted=True, with_prior=True)

    @cached_property
    def fitted_without_prior(self) -> Floats:
        return self._barrier(fitted=True, with_prior=False)

    @cached_property
    def later(self) -> Floats:
        return self._barrier(fitted=False, with_prior=True)

    @cached_property
    def informed(self) -> Floats:
        """Those of which either behaviour or attributes are known."""
        state, items = self._state, np.arange(len(self.allowed))
        return barrier(
            self.allowed & (state.has_behaviour(items) | described(state.item_attributes, items))
        )

    def narrowed(self, exclude: Any, among: Any) -> "ItemFilter":
        allowed = self.allowed.copy()
        if among is not None:
            allowed &= self._marked(among, "among")
        if exclude is not None:
            allowed &= ~self._marked(exclude, "exclude")
        return ItemFilter(self._state, allowed, self._by_popularity)

    def _marked(self, given: Any, name: str) -> Flags:
        ids = as_ids(given)
        numbers = self._state.items.find(ids)
        if (numbers < 0).any():
            warn(f"{option(name)} names unknown items: {listed(ids.filter(numbers < 0))}.")
        marked = np.zeros(len(self.allowed), bool)
        marked[numbers[numbers >= 0]] = True
        return marked


def items_where(state: RecommenderState, where: str) -> Flags:
    """A blank attribute meets no condition."""
    if state.item_attributes is None:
        raise LikelyError(
            f"{option('where')} is a condition on the items' attributes, and this model has none. "
            f"Give a table of them with {option('items')}."
        )
    frame = pl.DataFrame(
        state.item_attributes.frame.to_dict() | {state.item_attributes.key: state.items.values}
    )
    met = evaluate(where, frame, "a condition")
    if met.dtype.is_numeric() and ((met == 0) | (met == 1)).all():
        met = met.cast(pl.Boolean)
    if met.dtype != pl.Boolean:
        raise LikelyError(
            f'"{where}" is not true or false for each item. Make it a comparison, such as '
            "stock > 0 or category = 'Toys'."
        )
    return met.fill_null(False).to_numpy()
