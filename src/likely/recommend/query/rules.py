"""Rules on a list as a whole: a limit for each group of items, and a share for novelties."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from likely._arrays import Flags, Ints
from likely.data.table import as_table
from likely.errors import LikelyError, listed, option
from likely.recommend.query.filters import ItemFilter
from likely.recommend.query.lists import Lists
from likely.recommend.settings import whole_number
from likely.recommend.state import RecommenderState

_FAIR_TRIAL = 10  # buyers; an item with so many has had its chance
_LATELY = 0.04  # of the history's span: a fortnight of a year
_GOLDEN = (5**0.5 - 1) / 2  # multiples of it spread most evenly between 0 and 1


class Caps(NamedTuple):
    groups: Ints  # rules x items; -1 for an item in no group
    most: Ints


class Novelties(NamedTuple):
    eligible: ItemFilter
    share: float

    def quotas(self, length: int, lots: Ints) -> Ints:
        """Where the share is no whole number of slots, the users' lots settle who gets one more."""
        slots = round(self.share * length, 9) + (lots % 2**32) / 2**32
        return np.minimum(slots.astype(np.int64), length)

    def shuffled(self, lists: Lists, lots: Ints) -> Lists:
        """By their scores times 0.5 to 1, so that items that suit about alike share the slots."""
        luck = (lists.items + 1) * ((lots >> 32)[:, None] % 2**20 + 1) * _GOLDEN % 1
        keys = np.where(lists.items < 0, -1, np.maximum(lists.scores, 1e-30) * (1 + luck))
        return lists.at(np.argsort(-keys, axis=1, kind="stable"))


def groups_in(state: RecommenderState, column: str) -> Ints:
    """Each item's group: the number of its value of an attribute, or -1 for a blank."""
    if state.item_attributes is None or not state.item_attributes.frame.width:
        raise LikelyError(
            f"{option('at_most')} counts by the items' attributes, and this model has none. "
            f"Give a table of them with {option('items')}."
        )
    frame = state.item_attributes.frame
    if (name := as_table(frame).find(column)) is None:
        raise LikelyError(
            f"{option('at_most')} names {column}, which is no attribute of the items. Choose from "
            f"{listed(frame.columns, 12, 'or')}."
        )
    return frame[name].rank("dense").fill_null(0).to_numpy().astype(np.int32) - 1


def checked_caps(at_most: Any) -> dict[str, int]:
    if not isinstance(at_most, Mapping) or not all(isinstance(name, str) for name in at_most):
        raise LikelyError(
            f"{option('at_most')} takes an attribute and a number, such as {{'category': 2}}, "
            f"not {at_most!r}. Give it so."
        )
    return {name: min(whole_number("at_most", most, 1), 2**31) for name, most in at_most.items()}


def checked_share(share: Any) -> float:
    if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= float(share) <= 1:
        raise LikelyError(f"{option('new_share', share)} is no share. Give one from 0 to 1.")
    return float(share)


def untried_items(state: RecommenderState) -> Flags:
    """Those that have had no chance yet: new to the fit or first sold lately, with few buyers."""
    is_new = np.arange(len(state.items)) >= state.fitted_items
    if state.ranker is not None and state.timeline.span:
        is_new |= state.ranker.sales.ages < _LATELY * state.timeline.span
    return is_new & (state.counts < _FAIR_TRIAL)
