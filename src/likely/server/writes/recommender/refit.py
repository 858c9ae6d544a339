"""Which of the journal's writes a newly fitted model lacks.

A fit does not say when its data was taken, and a file's time does not either. So the new model
is compared with the one that was served, which holds every write. For each user and item,

    shortfall = the amount that the served model holds - the amount that the new one holds

and the latest events of that pair which make up the shortfall are the ones that it lacks.
"""

import polars as pl

from likely.data.cells.categories import as_text
from likely.data.names import by_folded_name, folded
from likely.recommend.ledger import Ledger

_ALIKE = ("user", "item", "role")  # so that a view never stands in for a purchase


def _window_start(old: Ledger, new: Ledger) -> int | None:
    """Where the new fit has let the oldest events go, which must not come back."""
    before, after = old.first_date, new.first_date
    return after if before is not None and after is not None and after > before else None


def lacking_events(events: pl.DataFrame, old: Ledger, new: Ledger) -> pl.DataFrame:
    """`events` are all that the server has taken, in order, with their `position`."""
    if not events.height:
        return events
    users, start = events["user"].drop_nulls().unique(), _window_start(old, new)
    in_window = pl.lit(True) if start is None else pl.col("time").fill_null(start) >= start
    events = old.weighed(events).filter(in_window)
    for name, held in ("old", old.holdings(users).filter(in_window)), ("new", new.holdings(users)):
        totals = held.group_by(_ALIKE).agg(pl.col("amount").sum().alias(name))
        events = events.join(totals, _ALIKE, "left", maintain_order="left")
    amount, shortfall = pl.col("amount"), pl.col("old").fill_null(0) - pl.col("new").fill_null(0)
    is_short = amount.cum_sum(reverse=True).over(_ALIKE) - amount / 2 < shortfall
    events = events.with_columns(is_short=is_short)
    # A model only counts its guests, so their events go by what it holds of the others.
    last_held = pl.col("position").filter(pl.col("new").is_not_null(), ~pl.col("is_short")).max()
    is_later = (pl.col("position") > last_held.fill_null(0)) & (
        (pl.col("time") > new.latest).fill_null(True)
    )
    return events.filter(pl.when(pl.col("user").is_null()).then(is_later).otherwise("is_short"))


def lacking_cells(
    cells: pl.DataFrame, old: Ledger, new: Ledger
) -> tuple[list[pl.DataFrame], list[tuple[str, str]]]:
    """A table for `update` of each column in which the models differ; and the cells that agree.

    `cells` has the `item` and the column's `name` of each cell that was written.
    """
    changes, agreeing = [], list[tuple[str, str]]()
    for (name,), written in cells.group_by("name", maintain_order=True):
        items = written["item"]
        served, fitted = (_column(ledger.attributes(items), name) for ledger in (old, new))
        if served is None:
            continue
        if fitted is None:
            differs = served.is_not_null()
        elif served.dtype.is_numeric() and fitted.dtype.is_numeric():
            differs = served.ne_missing(fitted)
        else:
            differs = as_text(served).ne_missing(as_text(fitted))
        if differs.any():
            changes.append(pl.DataFrame([items.alias(new.item_keys[0]), served]).filter(differs))
        agreeing += written.filter(~differs).select("item", "name").rows()
    return changes, agreeing


def _column(attributes: pl.DataFrame, name: str) -> pl.Series | None:
    own = name if name in attributes else by_folded_name(attributes.columns).get(folded(name))
    return attributes[own] if own else None
