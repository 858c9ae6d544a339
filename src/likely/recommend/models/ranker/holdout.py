"""A history cut into what came before and what came after, to learn from foretelling the one.

On a clock, the last stretch is held out, in a few windows. Where only each user's own order is
known, a window is one of their last steps; and with no order at all, a random share of the events.
Each window knows all that came before it, as a model does that is kept up to date.
"""

from typing import NamedTuple

import numpy as np

from likely._arrays import Flags, Ints
from likely._kernels.ranker.events import HAD, IN_CART, NO_STEPS
from likely.recommend.csr import Csr, starts_of
from likely.recommend.inputs.history import Log, joined
from likely.recommend.inputs.timeline import Timeline, step_starts

_WINDOW_SHARE = 0.04  # of the events; in a longer window the tables would grow stale
_FEWEST_WINDOWS, MOST_WINDOWS = 3, 6
_HELD_OUT = 0.15  # at random; less gives too few examples, and more leaves tables unlike the final
_MOST_LISTS = 24_000  # more gain little, and each costs as much as a user's list
_LONG_HISTORY = 1_000_000  # events; half the lists serve, since the fit's time then matters
_MOST_FOR_A_USER = 8  # so that a few heavy users do not set the weights for all
_CART_SHARE = 0.5  # carts for each list that has none
_VISITORS = 0.03  # of the users of an unordered history, held out whole to stand for visitors
_SMALL_CART, _SMALL_CARTS = 3, 0.8  # most carts hold so many items at most; the rest, up to half


class Queries(NamedTuple):
    """Each is a run of the log that is known, and a run that is to be foretold."""

    first: Ints
    known: Ints  # where the known run ends
    start: Ints
    stop: Ints
    is_cart: Flags  # whether some of the second run are in the cart already
    window: Ints

    def take(self, rows: Ints) -> "Queries":
        return Queries._make(part[rows] for part in self)


class Holdout(NamedTuple):
    log: Log
    windows: Ints  # of each event, from 0; -1 for those before the first
    queries: Queries


def _most_lists(log: Log) -> int:
    return _MOST_LISTS // 2 if len(log.events) >= _LONG_HISTORY else _MOST_LISTS


def _ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Every place in these runs, and the number of its run."""
    lengths = stops - starts
    owners = np.repeat(np.arange(len(starts), dtype=np.int32), lengths)
    return (starts - starts_of(lengths)[:-1])[owners] + np.arange(len(owners)), owners


def _ranks_within(owners: Ints, keys: np.ndarray) -> Ints:
    """Each entry's place by its key, from 0 to 1, among those of its owner. `owners` rises."""
    ranks = np.empty(len(owners), np.int64)
    ranks[np.argsort(owners + keys)] = np.arange(len(owners)) - owners.searchsorted(owners)
    return ranks


def _is_wanted(log: Log) -> Flags:
    values = log.events["value"]
    return (log.events["effect"] & HAD > 0) & ~np.isnan(values) & log.scale.likes(values)


def _sampled(steps: Ints, owners: Ints, keys: np.ndarray, most: float) -> Ints:
    """Up to `most` of these steps, and a few of each user's at most, by the smallest keys."""
    steps = steps[_ranks_within(owners[steps], keys[steps]) < _MOST_FOR_A_USER]
    return np.sort(steps[np.argsort(keys[steps])[: int(most)]])


def _queries(
    log: Log,
    starts: Ints,
    windows: Ints,
    has_carts: bool,
    has_clock: bool,
    rng: np.random.Generator,
) -> tuple[Queries, Ints]:
    """On the steps whose window is 0 or more; and the steps that are asked about."""
    late = np.flatnonzero(windows >= 0)
    begins, ends, windows = starts[late], starts[late + 1], windows[late]
    owners = log.indptr.searchsorted(begins, "right") - 1
    firsts, before = log.indptr[owners], np.append(0, _is_wanted(log).cumsum())
    # At their first step in a window, a user wants all that they will take in it.
    opens = np.diff(owners * MOST_WINDOWS + windows, prepend=-1) != 0
    closes = np.roll(opens, -1)
    reaches = np.where(opens & has_clock, ends[closes][opens.cumsum() - 1], ends)
    keys = (rng.random(len(late)) + ~opens) / 2
    usable = np.flatnonzero((begins > firsts) & (before[reaches] > before[begins]))
    plain = _sampled(usable, owners, keys, _most_lists(log) / (1 + _CART_SHARE * has_carts))
    usable = np.flatnonzero((before[ends] - before[begins] > 1) & has_carts)
    most = min(_most_lists(log) - len(plain), max(_CART_SHARE * len(plain), _most_lists(log) / 10))
    carts = _sampled(usable, owners, rng.random(len(late)), most)
    has_past = np.append(np.ones(len(plain), bool), rng.random(len(carts)) < 0.5)
    asked = np.append(plain, carts)
    queries = Queries(
        first=firsts[asked],
        known=np.where(has_past, begins[asked], firsts[asked]),
        start=begins[asked],
        stop=np.append(reaches[plain], ends[carts]),
        is_cart=np.arange(len(asked)) >= len(plain),
        window=windows[asked],
    )
    return queries, late[asked]


def _by_clock(log: Log, timeline: Timeline, count: int, rng: np.random.Generator) -> Holdout:
    times, starts = log.events["time"], step_starts(log, timeline.steps)
    shares = 1 - _WINDOW_SHARE * np.arange(1, max(count, _FEWEST_WINDOWS) + 1)
    cuts = np.unique(np.quantile(times, shares, method="lower"))
    cuts = cuts[cuts > times.min()] if cuts[-1] > times.min() else times.max(keepdims=True)
    windows = cuts.searchsorted(times[starts[:-1]], "right") - 1
    queries = _queries(log, starts, windows, timeline.has_carts, True, rng)[0]
    return Holdout(log, np.repeat(windows.astype(np.int8), np.diff(starts)), queries)


def _by_last_steps(log: Log, timeline: Timeline, count: int, rng: np.random.Generator) -> Holdout:
    """Only a long history gives several. Of users with only one step, a few serve as carts."""
    starts = step_starts(log, timeline.steps)
    owners = log.owners()[starts[:-1]]
    lengths = np.bincount(owners)[owners]
    left = owners.searchsorted(owners, "right") - np.arange(len(owners))
    fair = _most_lists(log) // max(int(np.sum((left == 1) & (lengths > 1))), 1)
    depths = np.clip(_WINDOW_SHARE * MOST_WINDOWS * lengths, 1, np.clip(fair, 1, count))
    late = (left <= depths) & ((lengths > 1) | (rng.random(len(owners)) < _HELD_OUT))
    windows = np.where(late, left.max(where=late, initial=1) - left, -1)
    queries, asked = _queries(log, starts, windows, timeline.has_carts, False, rng)
    windows[~np.isin(owners, owners[asked])] = -1
    return Holdout(log, np.repeat(windows.astype(np.int8), np.diff(starts)), queries)


def _at_random(log: Log, rng: np.random.Generator) -> Holdout:
    owners, lengths = log.owners(), log.lengths()
    is_visitor = lengths > 0
    is_visitor[is_visitor] = rng.random(np.count_nonzero(lengths)) < _VISITORS
    late = (rng.random(len(owners)) < _HELD_OUT) & (log.events["effect"] & HAD > 0)
    late |= is_visitor[owners]
    splits = log.indptr[:-1] + lengths - np.bincount(owners[late], minlength=log.height)
    log = Log(log.indptr, log.events.take(np.argsort(2 * owners + late, kind="stable")), log.scale)
    before = np.append(0, _is_wanted(log).cumsum())
    wanted = before[log.indptr[1:]] - before[splits]
    usable = np.where(is_visitor, wanted > 1, (wanted > 0) & (splits > log.indptr[:-1]))
    asked = np.sort(rng.permutation(np.flatnonzero(usable))[: _most_lists(log)])
    firsts, splits, stops = log.indptr[asked], splits[asked], log.indptr[asked + 1]
    windows = np.full(len(owners), -1, np.int8)
    windows[_ranges(splits, stops)[0]] = 0
    queries = Queries(firsts, splits, splits, stops, is_visitor[asked], np.zeros_like(asked))
    return Holdout(log, windows, queries)


def holdout_of(log: Log, timeline: Timeline, count: int, rng: np.random.Generator) -> Holdout:
    """With about `count` windows, where the history has an order."""
    if timeline.steps == NO_STEPS:
        return _at_random(log, rng)
    return (_by_clock if timeline.span else _by_last_steps)(log, timeline, count, rng)


def posed(log: Log, queries: Queries, has_carts: bool, rng: np.random.Generator) -> tuple[Log, Csr]:
    """For each query, the events that are known, and the items that are wanted."""
    count = len(queries.first)
    past, askers = _ranges(queries.first, queries.known)
    future, owners = _ranges(queries.start, queries.stop)
    ahead = Log(starts_of(queries.stop - queries.start), log.events.take(future), log.scale)
    is_wanted = _is_wanted(ahead)
    events, owners = ahead.events[is_wanted], owners[is_wanted]
    sizes = np.bincount(owners, minlength=count)
    most = np.where(
        rng.random(count) < _SMALL_CARTS, np.minimum(_SMALL_CART, sizes - 1), sizes // 2
    )
    shown = (1 + rng.random(count) * most).astype(np.int64) * queries.is_cart
    in_cart = _ranks_within(owners, rng.random(len(owners))) < shown[owners]
    known = joined(log.events.take(past), events[in_cart])
    known["user"] = np.concatenate([askers, owners[in_cart]])
    if has_carts:
        known["effect"][len(past) :] |= IN_CART
    wanted = Csr(starts_of(sizes), events["item"].copy(), events["value"]).where(~in_cart)
    return Log.grouped(known, count, log.scale), wanted
