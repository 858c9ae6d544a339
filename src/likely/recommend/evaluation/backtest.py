"""The verdict of a fit: trial models learn from before a cut in time, and are tested on what came.

There are a few windows at the history's end, each with a model of its own. No order is cut, and
nothing from a window or after it reaches its model. A history without a common clock holds out
the last of each user's events instead.
"""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Flags, Ints
from likely._progress import progress
from likely.recommend.evaluation.baselines import RECENT_DAYS, end_of
from likely.recommend.evaluation.evaluate import LIST_LENGTH, Evaluator, both_figures, wanted_pairs
from likely.recommend.evaluation.splitting import (
    HELD_OUT_SHARE,
    held_out_events,
    order_times,
    steps_of,
)
from likely.recommend.inputs.events import DAY, SECOND, UNDATED, Events, in_use
from likely.recommend.inputs.kinds import GOAL
from likely.recommend.query.ranking import Ranker

_WINDOWS = 3  # enough to show whether a lead lasts; each costs a fit
_MANY_EVENTS = 2_000_000  # from here on, two windows have users enough
_MOST_TESTED = 0.3  # of the events are in windows, so that the first model is much like the last
_ENOUGH_USERS = 200  # in a window: its hit rate is then right to about 7 points
_FEWEST_RETURNING = 30  # in a window; under this, the history is one of single visits


class Fold(NamedTuple):
    learned: Flags  # of the events
    tested: Flags
    span: tuple[int, int] | None = None


def _has_one_clock(events: Events, times: Ints) -> bool:
    """Not where each user's steps are counted from the same start."""
    if events.dated:
        return True
    starters = in_use(events.users[times == times.min()], events.user_ids)
    return bool(2 * starters.sum() < len(events.user_ids))


def _windows(times: Ints, end: int, length: int, count: int) -> Iterator[Fold]:
    for start in range(end + 1 - count * length, end + 1, length):
        inside = (times >= start) & (times < start + length)
        yield Fold(times < start, inside, (start, start + length - 1))


def _returning(events: Events, fold: Fold) -> Flags:
    """Of the users: those who buy in the window, and were known before it."""
    buying = fold.tested & (events.roles == GOAL)
    before, during = (
        in_use(events.users[part], events.user_ids) for part in (fold.learned, buying)
    )
    return before & during


def _with_newcomers(events: Events, fold: Fold, steps: Ints) -> Fold:
    """Each newcomer's earlier half of the window is known, and the rest is tested."""
    known = np.append(in_use(events.users[fold.learned], events.user_ids), True)  # and guests
    new = np.flatnonzero(fold.tested & ~known[events.users])
    lines = pl.DataFrame({"user": events.users[new], "step": steps[new]})
    lines = lines.with_columns(lot=np.random.default_rng(0).permutation(len(new)))
    step, lot = pl.col("step").rank("dense").over("user"), pl.col("lot").rank().over("user")
    place = pl.when(step.max().over("user") > 1).then(step).otherwise(lot)  # a lone cart's lines
    places = lines.select("user", place=place)
    is_early = places.select(2 * pl.col("place") <= pl.max("place").over("user") + 1).to_series()
    learned, tested = fold.learned.copy(), fold.tested.copy()
    learned[new[is_early.to_numpy()]], tested[new[is_early.to_numpy()]] = True, False
    return Fold(learned, tested, fold.span)


def _folds_in_time(events: Events) -> tuple[list[Fold], str]:
    """Windows of a fortnight; shorter in a short history, and longer where few come back."""
    if events.times is None or not len(known := events.times[events.times != UNDATED]):
        return [], ""
    times, count = order_times(events), _WINDOWS - (len(events) > _MANY_EVENTS)
    end = end_of(known)
    longest = (end - int(np.quantile(known, 1 - _MOST_TESTED, method="lower"))) // count
    if longest <= 0 or not _has_one_clock(events, times):
        return [], ""
    longest -= longest % DAY if longest > DAY else 0
    length = min(RECENT_DAYS * DAY, longest)
    while True:
        folds = list(_windows(times, end, length, count))
        returning = np.mean([_returning(events, fold).sum() for fold in folds])
        if returning >= _ENOUGH_USERS or length == longest:
            break
        length = min(2 * length, longest)
    if returning >= _FEWEST_RETURNING or (steps := steps_of(events)) is None:
        return folds, "future"
    return [_with_newcomers(events, fold, steps) for fold in folds], "visits"


def _folds(events: Events, implicit: bool, seed: int) -> tuple[list[Fold], str]:
    folds, method = _folds_in_time(events)
    if folds := [fold for fold in folds if _returning(events, fold).any()]:
        return folds, method
    aside = held_out_events(events, implicit, HELD_OUT_SHARE, seed)
    fold = Fold(~aside, aside)
    if not _returning(events, fold).any() and (steps := steps_of(events)) is not None:
        return [_with_newcomers(events, fold, steps)], "carts"
    has_times = events.times is not None and events.times.min() < events.times.max()
    return [fold], "latest" if has_times or events.orders is not None else "random"


def _in_words(span: tuple[int, int], dated: bool) -> tuple[str, str]:
    start, end = (
        (datetime(1970, 1, 1) + timedelta(microseconds=time)).isoformat(" ", "minutes")
        if dated
        else f"{time // SECOND:,}"  # the number of a step
        for time in span
    )
    return start, end


def backtest(
    events: Events, implicit: bool, learn: Callable[[Events], Ranker], seed: int, n_jobs: int | None
) -> dict[str, Any] | None:
    """The figures for new items, and "with_repeats"; None where nothing can be tested."""
    folds, method = _folds(events, implicit, seed)
    outcomes = []
    with progress("Testing", len(folds)) as advance:
        for fold in folds:
            returning = np.append(_returning(events, fold), False)  # and guests
            held = wanted_pairs(events.where(fold.tested & returning[events.users]), implicit)
            past = events.where(fold.learned).compacted()
            if len(held.rows.data) and len(wanted_pairs(past, implicit).rows.data):
                outcome = Evaluator(learn(past), held, LIST_LENGTH, n_jobs).both()
                span = fold.span and _in_words(fold.span, events.dated)
                outcomes.append(outcome._replace(span=span))
            advance(1)
    if not outcomes:
        return None
    found = both_figures(outcomes) | {"method": method}
    if (first := folds[0].span) is not None and events.dated:
        found["window_days"] = (first[1] + 1 - first[0]) / DAY
    return found
