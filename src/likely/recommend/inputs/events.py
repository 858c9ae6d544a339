"""The event log: who did what with which item, when, and in which order."""

import dataclasses

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely.recommend.inputs.kinds import Kinds

UNDATED = np.iinfo(np.int64).min
GUEST = -1
LARGEST_VALUE = 1e15
SECOND = 10**6  # times are in microseconds
DAY = 86_400 * SECOND
_FIRST_REAL_DATE = 3 * 365 * DAY  # the numbers of steps read as the first seconds of 1970


@dataclasses.dataclass
class Events:
    """An entry for each event, in the table's order.

    `users`, `items` and `orders` are places among the ids, which are in the order of their text.
    An order belongs to one user, or to a guest; a guest's event always has an order.
    """

    user_ids: pl.Series
    item_ids: pl.Series
    users: Ints  # int32, or GUEST
    items: Ints  # int32
    values: Floats  # a rating, NaN for none; or a count, under 0 just where the kind is NEGATIVE
    kinds: Ints  # uint8: places in the vocabulary
    vocabulary: Kinds
    times: Ints | None = None  # int64, or UNDATED
    order_ids: pl.Series | None = None
    orders: Ints | None = None  # int32, or -1 for none
    titles: pl.Series | None = None  # of each item, under the name of their column
    name: str = "the table"
    notes: list[str] = dataclasses.field(default_factory=list)  # of what was skipped or guessed

    def __len__(self) -> int:
        return len(self.items)

    @property
    def roles(self) -> Ints:
        return self.vocabulary.role_of[self.kinds]

    @property
    def dated(self) -> bool:
        """False where times only number each user's steps."""
        return self.times is not None and are_dates(self.times)

    def where(self, kept: Flags) -> "Events":
        """These events, with the same ids and numbers."""
        return dataclasses.replace(
            self,
            users=self.users[kept],
            items=self.items[kept],
            values=self.values[kept],
            kinds=self.kinds[kept],
            times=None if self.times is None else self.times[kept],
            orders=None if self.orders is None else self.orders[kept],
        )

    def compacted(self) -> "Events":
        """Without the ids that no event has."""
        users, items = in_use(self.users, self.user_ids), in_use(self.items, self.item_ids)
        return self.keeping(users, items)

    def keeping(self, users: Flags | None, items: Flags) -> "Events":
        """With only these ids, which must be all that the events have. None keeps every user."""
        events = dataclasses.replace(
            self,
            item_ids=self.item_ids.filter(items),
            items=renumbered(self.items, items),
            titles=None if self.titles is None else self.titles.filter(items),
        )
        if users is not None:
            events.user_ids = self.user_ids.filter(users)
            events.users = renumbered(self.users, users)
        if self.orders is not None and self.order_ids is not None:
            orders = in_use(self.orders, self.order_ids)
            events.order_ids = self.order_ids.filter(orders)
            events.orders = renumbered(self.orders, orders)
        return events


def are_dates(times: Ints) -> bool:
    return bool(times.max(initial=0) > _FIRST_REAL_DATE)


def in_use(codes: Ints, ids: pl.Series) -> Flags:
    used = np.zeros(len(ids) + 1, bool)  # the last place takes -1
    used[codes] = True
    return used[:-1]


def renumbered(codes: Ints, kept: Flags) -> Ints:
    """Places among the kept ids; -1 stays."""
    return np.append(kept.cumsum() - 1, -1).astype(np.int32)[codes]
