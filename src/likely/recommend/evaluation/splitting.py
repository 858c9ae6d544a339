"""Setting interactions aside, to see how a model does on what it has not learned from."""

from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Flags
from likely._kernels.sparse import over_shares
from likely.data.ids import ids_in
from likely.data.table import Table, as_table
from likely.errors import LikelyError, option
from likely.recommend.csr import pair_keys
from likely.recommend.inputs.columns import Columns, counts_or_ratings, find_columns
from likely.recommend.inputs.events import is_matrix, read_events
from likely.recommend.inputs.interactions import Interactions, interactions_of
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
        read.append(table.typed([columns.time]).to_series())
    return table.frame.with_columns(read)


def split(
    interactions: Any,
    share: float = HELD_OUT_SHARE,
    *,
    user: str | None = None,
    item: str | None = None,
    rating: str | None = None,
    time: str | None = None,
    random_state: int = 0,
) -> tuple[Any, Any]:
    """The rows to train on and the rows held out, as tables of the caller's kind.

    About `share` of each user's items are held out: the latest where there is a time, else at
    random. All rows of one user and item stay together, and every user keeps at least one item.
    """
    if not isinstance(share, Real) or not 0 < share < 1:
        raise LikelyError(f"{option('share', share)} is no share. Give one between 0 and 1.")
    seed = whole_number("random_state", random_state, 0)
    source = interactions.tocoo() if is_matrix(interactions) else as_table(interactions)
    events = read_events(
        source, lambda table: find_columns(table, Columns(user, item, rating, time))
    )
    if not len(events.values):
        raise LikelyError(f"There is nothing to split in {events.name}. Give it rows.")
    pairs = interactions_of(
        events, counts_or_ratings(events.columns.rating or "", events.values)[0]
    )[0]
    held = pairs.rows.where(held_out_entries(pairs, float(share), seed))
    keys = pl.Series(pair_keys(events.users, events.items))
    aside = keys.is_in(pl.Series(held.keys()).implode()).to_numpy()
    if events.complete is None:
        train, held_out = (
            type(source)((source.data[side], (source.row[side], source.col[side])), source.shape)
            for side in (~aside, aside)
        )
        return train.tocsr(), held_out.tocsr()
    rows = np.zeros(source.height, bool)
    rows[events.complete] = aside
    return _frame(source.take(~rows), events.columns), _frame(source.take(rows), events.columns)
