"""Learns the ranker on a holdout, from tables that have not seen its answers, and then makes
the tables again from the whole history.
"""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.ranker.candidates import NEW_ONLY, WITH_OWN, current_shares
from likely._kernels.ranker.events import HAD, NO_STEPS
from likely._kernels.ranker.profiles import HORIZONS
from likely._kernels.threads import in_parallel
from likely.recommend.csr import among, pair_keys
from likely.recommend.inputs.history import Log
from likely.recommend.inputs.timeline import Timeline
from likely.recommend.models.factors import Factors
from likely.recommend.models.ranker.associations import Associations
from likely.recommend.models.ranker.candidates import LEADING, LINKED, Candidates, Pool
from likely.recommend.models.ranker.examples import Examples, examples_of
from likely.recommend.models.ranker.holdout import (
    MOST_WINDOWS,
    Holdout,
    Queries,
    holdout_of,
    posed,
)
from likely.recommend.models.ranker.model import MOST_NETWORKS, LearnedRanker
from likely.recommend.models.ranker.network import FEWEST_LISTS, starting_parameters, trained
from likely.recommend.models.ranker.profiles import kind_weights_of, profiles_of
from likely.recommend.models.ranker.sales import Sales, leading, weights_of
from likely.recommend.models.scoring import INDIFFERENT
from likely.recommend.models.spreading import Spread, on_threads
from likely.recommend.settings import Settings

_MOST_ROWS, _FEWEST_UNWANTED = 1_000_000, 24  # in all lists (256 MB), and in one
_LISTS_AT_A_TIME = 512
_EVENTS_TO_SPARE = 1_600_000  # tables are made anew for each window, as far as so many allow
_MOST_SIDE_BY_SIDE = 4_000_000  # events; past this, two sets of tables at once take too much memory
_FEWEST_REPEATS = 30  # wanted items that the user had; with fewer, habits keep their start
_LIST_LENGTH, _FEWEST_SALES, _CLEAR_LEAD = (
    20,
    200,
    1.03,
)  # to choose the horizon of a stranger's list


class FitContext(NamedTuple):
    """What stays the same throughout a fit."""

    timeline: Timeline
    kind_weights: Floats
    directions: Floats  # of every item's attributes
    items: int  # the number that have events
    rating_model: Callable[[Log], Factors | None] | None  # makes a quick one from any events
    settings: Settings
    spread: Spread

    def associations(self, log: Log) -> Associations:
        return Associations.of(
            log, self.timeline, self.kind_weights, self.items, self.settings, self.spread
        )

    def sales(self, log: Log, items: int) -> Sales:
        weights = weights_of(log, self.timeline, self.kind_weights)
        return Sales.none(items, self.items, self.timeline).adding(self.timeline, (log, weights))


class Window(NamedTuple):
    """What is known at the start of one window of a holdout, and what is asked in it."""

    timeline: Timeline
    sales: Sales
    associations: Associations
    factors: Factors | None
    queries: Queries
    coming: Ints  # each item's events in the window


def _sales_before(context: FitContext, holdout: Holdout, windows: Ints) -> Iterator[Sales]:
    log, numbers, timeline = holdout.log, holdout.windows, context.timeline
    if not timeline.span:  # ages count back from each user's last step, so all change
        yield from (context.sales(log.where(numbers < number), context.items) for number in windows)
        return
    weights, first = weights_of(log, timeline, context.kind_weights), int(log.events["time"].min())
    sales = Sales.none(context.items, context.items, dataclasses.replace(timeline, now=first))
    for after, before in pairwise([-1, *windows]):
        is_new = (numbers >= after) & (numbers < before)
        new = log.where(is_new)
        then = dataclasses.replace(timeline, now=int(new.events["time"].max(initial=sales.now)))
        yield (sales := sales.adding(then, (new, weights[is_new])))


def _windows(context: FitContext, holdout: Holdout, tables: int) -> Iterator[Window]:
    """They share this many sets of tables, and one model of the ratings."""
    log, numbers, queries = holdout
    asked, is_sale = np.unique(queries.window), log.events["effect"] & HAD > 0
    factors = context.rating_model and context.rating_model(log.where(numbers < asked[0]))
    for place, sales in enumerate(_sales_before(context, holdout, asked)):
        if place % -(-len(asked) // tables) == 0:
            associations = context.associations(log.where(numbers < asked[place]))
        coming = log.events["item"][is_sale & (numbers == asked[place])]
        yield Window(
            dataclasses.replace(context.timeline, now=sales.now),
            sales,
            associations,
            factors,
            queries.take(np.flatnonzero(queries.window == asked[place])),
            np.bincount(coming, minlength=context.items),
        )


class _ExampleMaker(NamedTuple):
    """Turns the queries of a holdout into examples."""

    context: FitContext
    log: Log
    repeats: int
    start: Floats

    def _examples(self, window: Window, rows: Ints, unwanted: float) -> Examples:
        timeline, sales, associations, factors, queries, _ = window
        rng = self.context.settings.rng(5, int(queries.window[0]), int(rows[0]))
        log, wanted = posed(self.log, queries.take(rows), timeline.has_carts, rng)
        liking = (
            factors.liking(factors.new_users(log.pairs().rated, None)) if factors else INDIFFERENT
        )
        allowed = np.ones(len(sales.sums), bool)
        sellers = leading(sales.shares, allowed, LINKED + LEADING + int(log.lengths().max()))
        profiles = profiles_of(log, timeline, self.context.kind_weights)
        candidates = Candidates(profiles, Pool(allowed, sellers, self.repeats))
        keys = np.sort(wanted.keys())
        runs = candidates.features(
            associations, sales, timeline.span, self.context.directions, liking
        )
        return Examples.joined(
            [
                examples_of(candidates, run, features, keys, self.start, unwanted, rng)
                for run, features in runs
            ]
        )

    def examples(self, window: Window, unwanted: float) -> list[Examples]:
        """`unwanted` is the number of rows that each query may add."""
        order = self.context.settings.rng(4).permutation(len(window.queries.window))
        runs = np.array_split(order, -(-len(order) // _LISTS_AT_A_TIME))
        if unwanted < LINKED:  # where few lists hold a wanted item, each can keep more rows
            pilot = runs[0][: _LISTS_AT_A_TIME // 2]
            unwanted *= len(pilot) / max(len(self._examples(window, pilot, 0).lengths), 1)
        work = partial(self._examples, window, unwanted=max(unwanted, _FEWEST_UNWANTED))
        return in_parallel(work, runs, self.context.settings.n_jobs)


def _repeats_in(holdout: Holdout, rng: np.random.Generator) -> int:
    """In a sample of the queries, how many of the wanted items the user had already."""
    sample = rng.permutation(len(holdout.queries.window))[: 4 * _LISTS_AT_A_TIME]
    log, wanted = posed(holdout.log, holdout.queries.take(sample), False, rng)
    return int(among(wanted.keys(), log.pairs().rated.keys()).sum())


def _taken_by_horizon(window: Window) -> Floats:
    """How many of the window's sales go to the leading items of each horizon."""
    sales, anything = window.sales, np.ones(len(window.coming), bool)
    shares = (current_shares(sales.sums, sales.totals, horizon) for horizon in range(HORIZONS))
    return np.array([window.coming[leading(each, anything, _LIST_LENGTH)].sum() for each in shares])


def _held_out_examples(
    context: FitContext, log: Log, start: Floats
) -> tuple[Examples | None, Floats]:
    """The examples, if there are enough; and how well each horizon foretold the sales."""
    settings, taken, parts = context.settings, np.zeros(HORIZONS), list[Examples]()
    tables = int(np.clip(_EVENTS_TO_SPARE // len(log.events), 1, MOST_WINDOWS))
    if tables > 1:  # these are small, and sooner made than sent anywhere
        context = context._replace(spread=on_threads)
    holdout = holdout_of(log, context.timeline, tables, settings.rng(3))
    if (asked := len(holdout.queries.window)) < FEWEST_LISTS:
        return None, taken
    has_habits = log.scale.implicit and _repeats_in(holdout, settings.rng(6)) >= _FEWEST_REPEATS
    maker = _ExampleMaker(context, holdout.log, WITH_OWN if has_habits else NEW_ONLY, start)
    rows = _MOST_ROWS if tables > 1 else _MOST_ROWS / 2
    for window in _windows(context, holdout, tables):
        parts += maker.examples(window, rows / asked)
        taken += _taken_by_horizon(window)
    examples = Examples.joined(parts)
    return examples if len(examples.lengths) >= FEWEST_LISTS else None, taken


def _added_up(log: Log) -> Log:
    """Without an order of events, two rows of a pair say no more than one of their sum."""
    events, places = log.events, log.by_item
    keys, kinds = pair_keys(log.owners(), events["item"][places]), events["kind"][places]
    firsts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]) | (kinds[1:] != kinds[:-1])))
    merged = events.take(places[firsts])
    merged["value"] = np.add.reduceat(events["value"][places], firsts, dtype=np.float64)
    return Log(firsts.searchsorted(log.indptr), merged, log.scale)


def fit_ranker(
    log: Log, timeline: Timeline, directions: Floats, fitted_items: int,
    rating_model: Callable[[Log], Factors | None] | None, settings: Settings,
    spread: Spread = on_threads,
) -> LearnedRanker:  # fmt: skip
    scale, again = log.scale, log.scale.again
    if scale.implicit and timeline.steps == NO_STEPS:
        log = _added_up(log)
    elif scale.implicit:
        again = 1 - len(log.pairs().items) / max(int(np.sum(log.events["effect"] == HAD)), 1)
    context = FitContext(
        timeline, kind_weights_of(log), directions, fitted_items, rating_model, settings, spread
    )
    is_fitted, start = log.events["item"] < fitted_items, starting_parameters(again)
    fitted = log if is_fitted.all() else log.where(is_fitted)

    def network() -> tuple[Floats, int, Floats]:
        examples, taken = _held_out_examples(context, fitted, start)
        if examples is None:
            return start[None], 0, taken
        passes = settings.iterations if scale.implicit else None  # else they are the ratings'
        count = MOST_NETWORKS if len(log.events) < _EVENTS_TO_SPARE // 2 else 1
        return trained(examples, start, passes, count, settings), len(examples.lengths), taken

    def tables() -> tuple[Associations, Sales]:
        return context.associations(fitted), context.sales(log, len(directions))

    # Side by side, each fills the cores that the other's serial steps leave idle.
    jobs: list[Callable[[], Any]] = [network, tables]
    (networks, lists, taken), (associations, sales) = in_parallel(
        lambda job: job(), jobs, settings.n_jobs if len(log.events) <= _MOST_SIDE_BY_SIDE else 1
    )
    if taken.max() >= max(_FEWEST_SALES, _CLEAR_LEAD * taken[sales.horizon]):
        sales = dataclasses.replace(sales, horizon=int(taken.argmax()))
    return LearnedRanker(associations, sales, context.kind_weights, networks, lists)
