"""From events to one entry for each pair of a user and an item."""

from typing import NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Floats, Ints
from likely.recommend.csr import Csr, some, sorted_pairs
from likely.recommend.inputs.events import GUEST, UNDATED, Events


class Merged(NamedTuple):
    rows: Csr
    times: Ints | None
    repeats: int
    empty: int  # pairs left out, since their counts add up to 0 or less


def merge_repeats(
    users: Ints, items: Ints, values: Floats, times: Ints | None, shape: tuple[int, int],
    implicit: bool,
) -> Merged:  # fmt: skip
    """Counts add up, and keep their first time. Of ratings the latest wins; undated, the last.

    At equal times the higher rating wins, so that the order of dated rows never matters.
    """
    indptr, indices, places = pairs = sorted_pairs(users, items, *shape)
    opens = np.ones(len(indices) + 1, bool)  # whether an entry is its pair's first
    np.not_equal(indices[1:], indices[:-1], out=opens[1:-1])
    opens[indptr] = True
    repeated = np.flatnonzero(~(opens[:-1] & opens[1:]))
    kept = pairs.where(opens[:-1]) if len(repeated) else pairs
    merged, dates = values[kept.data], None if times is None else times[kept.data]
    if len(repeated):
        origins, firsts = places[repeated], np.flatnonzero(opens[repeated])
        groups = opens[repeated].cumsum() - 1
        at = repeated[firsts] - (firsts - np.arange(len(firsts)))  # among the entries kept
        if implicit:
            merged[at] = np.bincount(groups, values[origins])
            if times is not None and dates is not None:
                dates[at] = np.minimum.reduceat(times[origins], firsts)
        else:
            if times is not None:
                higher = np.where(times[origins] == UNDATED, 0, values[origins])
                origins = origins[np.lexsort((higher, times[origins], groups))]
            winners = origins[np.append(firsts[1:], len(origins)) - 1]
            merged[at] = values[winners]
            if times is not None and dates is not None:
                dates[at] = times[winners]
    rows, repeats = kept.holding(merged), len(values) - len(merged)
    if implicit and not (real := merged > 0).all():
        dates = None if dates is None else dates[real]
        return Merged(rows.where(real), dates, repeats, int((~real).sum()))
    return Merged(rows, dates, repeats, 0)


class Interactions(NamedTuple):
    """Users and items are numbered in the order of their ids' text, and may have no entries."""

    user_ids: pl.Series
    item_ids: pl.Series
    rows: Csr
    times: Ints | None
    implicit: bool


def interactions_of(events: Events, implicit: bool) -> tuple[Interactions, Merged]:
    """Guests have no row, and an event without a rating no entry. Returns are subtracted."""
    if some(apart := (events.users == GUEST) | np.isnan(events.values)):
        events = events.where(~apart)
    shape = len(events.user_ids), len(events.item_ids)
    merged = merge_repeats(events.users, events.items, events.values, events.times, shape, implicit)
    return Interactions(events.user_ids, events.item_ids, *merged[:2], implicit), merged
