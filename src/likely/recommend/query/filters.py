"""Business rules: which items a list may hold."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import polars as pl

from likely._arrays import Flags
from likely.data.expressions import evaluate
from likely.data.ids import as_ids
from likely.errors import LikelyError, listed, option, warn
from likely.recommend.state import RecommenderState

Form = TypeVar("Form")


class ItemFilter:
    """The items that are allowed. It keeps the forms in which a model needs them."""

    def __init__(self, allowed: Flags) -> None:
        self.allowed, self.count = allowed, int(np.count_nonzero(allowed))
        self._forms: dict[object, Any] = {}

    def form(self, name: object, make: Callable[[Flags], Form]) -> Form:
        if name not in self._forms:
            self._forms[name] = make(self.allowed)
        return self._forms[name]


def items_named(state: RecommenderState, given: Any, name: str) -> Flags:
    """`name` is the option that gave them."""
    ids = as_ids(given)
    numbers = state.items.find(ids)
    if (numbers < 0).any():
        warn(f"{option(name)} names unknown items: {listed(ids.filter(numbers < 0))}.")
    marked = np.zeros(len(state.items), bool)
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
