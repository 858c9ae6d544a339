"""Setting interactions aside, to see how a model does on what it has not learned from."""

import dataclasses
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Flags, Ints
from likely._kernels.factors.sparse import over_shares
from likely.data.ids import ids_in
from likely.data.table import Table, as_table
from likely.errors import LikelyError, option
from likely.recommend.csr import among, pair_keys, starts_of
from likely.recommend.inputs.cleaning import events_of
from likely.recommend.inputs.events import UNDATED, Events
from likely.recommend.inputs.header.columns import Columns, find_columns
from likely.recommend.inputs.interactions import Interactions, interactions_of
from likely.recommend.inputs.kinds import Kinds
from likely.recommend.inputs.preparing import Stated, settled
from likely.recommend.inputs.reading import Rows, is_matrix, read_rows, times_in
from likely.recommend.settings import whole_number

HELD_OUT_SHARE = 0.2


def held_out_entries(interactions: Interactions, share: float, seed: int) -> Flags:
    """About `share` of each user's entries, and never all: the latest, where there are times."""
    rows, times, rng = interactions.rows, interactions.times, np.random.default_rng(seed)
    lengths, lots = rows.lengths(), rng.integers(2**31, size=len(rows.data), dtype=np.int32)
    rounding = rng.random(rows.height)[np.cumsum(lengths > 0) - 1]  # empty rows draw nothing
    staying = np.maximum(lengths - (share * lengths + rounding).astype(int), 1)
    aside = np.empty(len(rows.data), bool)

    def choose(a: int, b: int) -> None:
        first, last = rows.indptr[a], rows.indptr[b]
        owners = np.repeat(np.arange(a, b), lengths[a:b])
        order = np.argsort(pair_keys(owners, lots[first:last]), kind="stable")
        if times is not None:
            order = order[np.lexsort((times[first:last][order], owners))]
        aside[first:last][order] = np.arange(first, last) - rows.indptr[owners] >= staying[owners]

    over_shares(choose, rows.indptr, None)
    return aside


def steps_of(events: Events) -> Ints | None:
    """A number for each event, which rises with time and is shared by what was done at one go.

    That is an order; or else all that a user did at one time. None where nothing tells.
    """
    times, orders = events.times, events.orders
    if orders is None:
        return None if times is None else pl.Series(times).rank("dense").to_numpy().astype(np.int64)
    alone = orders < 0
    places = np.arange(len(events))
    frame = pl.DataFrame({"time": places if times is None else times, "order": orders})
    first = pl.when(pl.Series(alone)).then("time").otherwise(pl.min("time").over("order"))
    ranks = frame.select(pl.struct(first.alias("time"), "order").rank("dense")).to_series()
    return ranks.to_numpy().astype(np.int64)


def _latest_steps(events: Events, steps: Ints, share: float, seed: int) -> Flags:
    known = events.users >= 0
    keys, places = np.unique(pair_keys(events.users[known], steps[known]), return_inverse=True)
    lengths = np.bincount(keys >> 32)
    rounding = np.random.default_rng(seed).random(len(lengths))
    staying = np.maximum(lengths - (share * lengths + rounding).astype(int), 1)
    aside = np.zeros(len(events), bool)
    aside[known] = (np.arange(len(keys)) >= (starts_of(lengths)[:-1] + staying)[keys >> 32])[places]
    return aside


def held_out_events(events: Events, implicit: bool, share: float, seed: int) -> Flags:
    """About `share` of each user's orders, the latest. Ratings, and undated events, go by item."""
    steps = steps_of(events) if implicit or events.orders is not None else None
    if steps is not None and (aside := _latest_steps(events, steps, share, seed)).any():
        return aside
    if events.orders is not None:  # nobody has two, and an order is never cut
        lots = np.random.default_rng(seed).random(events.orders.max() + 2)
        return (lots[events.orders] < share) & (events.orders >= 0)
    pairs = interactions_of(events, implicit)[0]
    held = pairs.rows.where(held_out_entries(pairs, share, seed))
    return among(pair_keys(events.users, events.items), held.keys())


def order_times(events: Events) -> Ints:
    """Each event's time, which for a line of an order is that of its first line."""
    assert events.times is not None
    if events.orders is None:
        return events.times
    first = np.full(events.orders.max(initial=-1) + 2, np.iinfo(np.int64).max)
    np.minimum.at(first, events.orders, events.times)
    return np.where(events.orders < 0, events.times, first[events.orders])


def _from_the_cut(table: Table, rows: Rows, at: Any) -> Flags:
    """For every row, also those that are no event. A cut without a zone is in the table's clock."""
    if not (column := rows.columns.time) or rows.times is None:
        raise LikelyError(
            f"{option('at', at)} needs times, and no column of {rows.name} was taken for them. "
            f"Name it with {option('time')}."
        )
    is_number = isinstance(at, Real)
    given = as_table([{column: at}], formats=table.formats if is_number else None)
    times = rows.times
    try:
        cut = int(times_in(given, column)[0])
    except LikelyError:
        cut = UNDATED
    if cut == UNDATED:
        raise LikelyError(f"{option('at', at)} is no time. Give one such as 2025-11-01.")
    if not is_number and given.zone(column) is None:
        times = table.times(column, local=True).to_physical().fill_null(UNDATED).to_numpy()
    events = dataclasses.replace(rows, times=times)
    later = times >= cut
    whole, kept = events_of(events, True, Kinds.plain(True))
    later[kept] = order_times(whole) >= cut
    if later.all() or not later.any():
        side = "before" if later.any() else "at or after"
        raise LikelyError(
            f"No event of {rows.name} is {side} {option('at', at)}. Give a time within its span."
        )
    return later


def _frame(table: Table, columns: Columns) -> Any:
    """The table as the caller has it. A file's ids stay text, and its values and times are read."""
    if not table.from_text:
        return table.with_columns(pl.DataFrame())
    read = [ids_in(table, str(name)).alias(str(name)) for name in columns[:2]]
    if columns.rating:
        read.append(
            pl.Series(columns.rating, table.numbers([columns.rating])[:, 0], nan_to_null=True)
        )
    if columns.time:
        is_dated = table.kinds([columns.time])[columns.time] == "time"
        read.append(
            table.shown_times(columns.time) if is_dated else table.typed([columns.time])[:, 0]
        )
    return table.frame.with_columns(read)


def split(
    interactions: Any,
    share: float = HELD_OUT_SHARE,
    *,
    at: Any = None,
    user: str | None = None,
    item: str | None = None,
    rating: str | None = None,
    time: str | None = None,
    order: str | None = None,
    event: str | None = None,
    random_state: int = 0,
) -> tuple[Any, Any]:
    """The rows to train on and the rows held out, as tables of the caller's kind.

    With `at`, all from that time on is held out: the honest test of what comes next. Otherwise
    it is about `share` of each user's orders or items: the latest where there is a time, else at
    random. No order is ever cut in two.
    """
    if not isinstance(share, Real) or not 0 < share < 1:
        raise LikelyError(f"{option('share', share)} is no share. Give one between 0 and 1.")
    if at is not None and share != HELD_OUT_SHARE:
        raise LikelyError(f"Give {option('share')} or {option('at')}, not both.")
    seed = whole_number("random_state", random_state, 0)
    source = interactions.tocoo() if is_matrix(interactions) else as_table(interactions)
    stated = Stated(Columns(user, item, rating, time, order, event))
    rows = read_rows(source, lambda table: find_columns(table, stated.columns))
    if not len(rows.values):
        raise LikelyError(f"There is nothing to split in {rows.name}. Give it rows.")
    if at is not None:
        aside = _from_the_cut(source, rows, at)
    else:
        events, origin, kept = settled(rows, stated)
        aside = np.zeros(len(kept), bool)
        aside[kept] = held_out_events(events, origin.implicit, float(share), seed)
    if is_matrix(source):
        train, held_out = (
            type(source)((source.data[side], (source.row[side], source.col[side])), source.shape)
            for side in (~aside, aside)
        )
        return train.tocsr(), held_out.tocsr()
    return _frame(source.take(~aside), rows.columns), _frame(source.take(aside), rows.columns)
