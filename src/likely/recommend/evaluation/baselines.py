"""What a shop would show without a model: recent bestsellers, and one's own most bought."""

from typing import NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._kernels.ranker.events import HAD
from likely.recommend.csr import Csr, pair_keys
from likely.recommend.inputs.events import DAY, are_dates
from likely.recommend.state import RecommenderState

RECENT_DAYS = 14
_FEWEST_RECENT = 1000  # events; a top ten from fewer is mostly chance, and too easy to beat
_LAST_SHARE = 0.999  # of the events have come by the history's end; the rest may be wrong dates


class Purchases(NamedTuple):
    """Events of the kinds that lists should lead to."""

    users: Ints
    items: Ints
    values: Floats
    times: Ints | None


def purchases_of(state: RecommenderState, users: Ints | None = None) -> Purchases:
    """Everyone's; or those of some users, who are then numbered by their place in `users`."""
    users = np.arange(len(state.users), dtype=np.int32) if users is None else users
    log = state.history.log_of(users)
    log = log.where((log.events["effect"] == HAD) & ~np.isnan(log.events["value"]))
    items, values, times = (log.events[name].copy() for name in ("item", "value", "time"))
    is_timed = bool(state.origin.column_of.time) and times.max(initial=0) > 0
    return Purchases(log.owners(), items, values, times if is_timed else None)


def buyers_of(bought: Purchases, chosen: Flags, items: int) -> Ints:
    """Each item's users among the chosen events. All guests count as one."""
    keys = np.unique(pair_keys(bought.items[chosen], bought.users[chosen] + 1))
    return np.bincount(keys >> 32, minlength=items)


def end_of(times: Ints) -> int:
    """The latest time, but for a few that lie far beyond the rest."""
    nearly = int(np.quantile(times, _LAST_SHARE, method="lower"))
    slack = max(RECENT_DAYS * DAY, nearly - int(np.quantile(times, 0.9, method="lower")))
    return int(times[times <= nearly + slack].max())


class Bestsellers(NamedTuple):
    order: Ints  # every item, from the best down
    days: int | None  # None for the whole history

    @classmethod
    def of_all_time(cls, state: RecommenderState) -> "Bestsellers":
        """By the number of buyers. Ties go by id."""
        by_text = state.items.by_text
        return cls(by_text[np.argsort(-state.counts[by_text], kind="stable")], None)

    @classmethod
    def recent(cls, state: RecommenderState) -> "Bestsellers":
        """Ties go as for all time, and so does a history without dates."""
        bought, order = purchases_of(state), cls.of_all_time(state).order
        if bought.times is None or not are_dates(bought.times):
            return cls(order, None)
        end = end_of(bought.times)
        place = max(len(bought.times) - _FEWEST_RECENT, 0)
        enough = int(np.partition(bought.times, place)[place])
        days = max(RECENT_DAYS, (end - enough) // DAY + 1)
        if (recent := bought.times > end - days * DAY).all() or not place:
            return cls(order, None)
        buyers = buyers_of(bought, recent, len(order))
        return cls(order[np.argsort(-buyers[order], kind="stable")], days)

    def lists(self, hidden: Csr, n: int) -> Ints:
        """Users x ranks, without each user's `hidden` items; -1 where they run out."""
        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        owners, starts = hidden.owners(), hidden.indptr[:-1]
        taken = np.sort(pair_keys(owners, places[hidden.indices]))
        # A hidden item with k free places before it pushes ranks from k on down by one.
        taken -= np.arange(len(taken)) - starts[owners]
        ranks = pair_keys(np.arange(hidden.height)[:, None], np.arange(n))
        chosen = np.arange(n) + taken.searchsorted(ranks, side="right") - starts[:, None]
        return np.append(self.order, -1).take(chosen, mode="clip")


def own_most_bought(state: RecommenderState, users: Ints, n: int, rest: Bestsellers) -> Ints:
    """By the number of times, then the latest, then the amount. Bestsellers fill the list."""
    bought = purchases_of(state, users)
    times = np.zeros(len(bought.items), np.int64) if bought.times is None else bought.times
    frame = pl.DataFrame(bought._replace(times=times)._asdict())
    counted = frame.group_by("users", "items").agg(pl.len(), pl.max("times"), pl.sum("values"))
    ranked = counted.sort(
        "users", "len", "times", "values", "items", descending=[False, *[True] * 4]
    )
    top = ranked.with_columns(rank=pl.int_range(pl.len()).over("users")).filter(pl.col("rank") < n)
    owners, items, ranks = (top[name].to_numpy() for name in ("users", "items", "rank"))
    own = Csr(owners.searchsorted(np.arange(len(users) + 1)), items, None)
    after = np.maximum(np.arange(n) - own.lengths()[:, None], 0)
    lists = np.take_along_axis(rest.lists(own, n), after, axis=1)
    lists[owners, ranks] = items
    return lists
