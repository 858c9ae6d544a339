"""Which of the journal's writes a newly fitted model lacks.

A fit does not say when its data was taken, and a file's time does not either. So the new model
is compared with the one that was served, which holds every write. For each user and item,

    shortfall = |what the served model holds| - |what the new one holds|

and the latest events of that pair which make up the shortfall are the ones that it lacks.
"""

import polars as pl

from likely.data.cells.categories import as_text
from likely.data.names import by_folded_name, folded
from likely.recommend.ledger import Ledger

_PAIR = ("user", "item")


def lacking_events(events: pl.DataFrame, old: Ledger, new: Ledger, implicit: bool) -> pl.DataFrame:
    users = events["user"].drop_nulls().unique()
    for name, ledger in {"old": old, "new": new}.items():
        held = ledger.holdings(users).group_by(_PAIR).agg(pl.col("value").sum().alias(name))
        events = events.join(held, _PAIR, "left", maintain_order="left")
    shortfall = pl.col("old").fill_null(0) - pl.col("new").fill_null(0)
    if implicit:
        amount = pl.col("rating").fill_null(1).abs()
        later = amount.cum_sum(reverse=True).over(_PAIR) - amount
        return events.filter(later + amount / 2 < shortfall.abs())
    return events.filter(pl.col("old").ne_missing(pl.col("new")))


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
