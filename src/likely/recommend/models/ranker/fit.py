"""Learns the ranker on a rehearsal, from tables that have not seen its answers, and then makes
the tables again from the whole history.
"""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.candidates import NEW_ONLY, WITH_OWN, current_shares
from likely._kernels.events import HAD, NO_STEPS
from likely._kernels.profiles import HORIZONS
from likely._kernels.threads import in_parallel
from likely.recommend.csr import among, pair_keys
from likely.recommend.inputs.history import Log
from likely.recommend.inputs.timeline import Timeline
from likely.recommend.models.factors import Factors
from likely.recommend.models.ranker.associations import Associations
from likely.recommend.models.ranker.candidates import LEADING, LINKED, Candidates, Pool
from likely.recommend.models.ranker.lessons import Lessons, lessons_of
from likely.recommend.models.ranker.model import MOST_NETWORKS, LearnedRanker
from likely.recommend.models.ranker.network import FEWEST_LISTS, starting_parameters, trained
from likely.recommend.models.ranker.profiles import kind_weights_of, profiles_of
from likely.recommend.models.ranker.rehearsal import (
    MOST_WINDOWS,
    Questions,
    Rehearsal,
    posed,
    rehearsal_of,
)
from likely.recommend.models.ranker.sales import Sales, leading, weights_of
from likely.recommend.models.scoring import INDIFFERENT
from likely.recommend.models.spreading import Spread, on_threads
from likely.recommend.settings import Settings

_MOST_ROWS, _FEWEST_UNWANTED = 1_000_000, 24  # in all lessons (256 MB), and in one
_LISTS_AT_A_TIME = 512
_EVENTS_TO_SPARE = 1_600_000  # tables are made anew for each window, as far as so many allow
_MOST_SIDE_BY_SIDE = 4_000_000  # events; past this, two sets of tables at once take too much memory
_FEWEST_REPEATS = 30  # wanted items that the user had; with fewer, habits keep their start
_SHELF, _FEWEST_SALES, _CLEAR_LEAD = 20, 200, 1.03  # to choose the horizon of a stranger's list


class Course(NamedTuple):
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
    """What is known at the start of one window of a rehearsal, and what is asked in it."""

    timeline: Timeline
    sales: Sales
    associations: Associations
    factors: Factors | None
    questions: Questions
    coming: Ints  # each item's events in the window


def _sales_before(course: Course, rehearsal: Rehearsal, windows: Ints) -> Iterator[Sales]:
    log, numbers, timeline = rehearsal.log, rehearsal.windows, course.timeline
    if not timeline.span:  # ages count back from each user's last step, so all change
        yield from (course.sales(log.where(numbers < number), course.items) for number in windows)
        return
    weights, first = weights_of(log, timeline, course.kind_weights), int(log.events["time"].min())
    sales = Sales.none(course.items, course.items, dataclasses.replace(timeline, now=first))
    for after, before in pairwise([-1, *windows]):
        is_new = (numbers >= after) & (numbers < before)
        new = log.where(is_new)
        then = dataclasses.replace(timeline, now=int(new.events["time"].max(initial=sales.now)))
        yield (sales := sales.adding(then, (new, weights[is_new])))


def _windows(course: Course, rehearsal: Rehearsal, tables: int) -> Iterator[Window]:
    """They share this many sets of tables, and one model of the ratings."""
    log, numbers, questions = rehearsal
    asked, is_sale = np.unique(questions.window), log.events["effect"] & HAD > 0
    factors = course.rating_model and course.rating_model(log.where(numbers < asked[0]))
    for place, sales in enumerate(_sales_before(course, rehearsal, asked)):
        if place % -(-len(asked) // tables) == 0:
            associations = course.associations(log.where(numbers < asked[place]))
        coming = log.events["item"][is_sale & (numbers == asked[place])]
        yield Window(
            dataclasses.replace(course.timeline, now=sales.now),
            sales,
            associations,
            factors,
            questions.take(np.flatnonzero(questions.window == asked[place])),
            np.bincount(coming, minlength=course.items),
        )


class _Teacher(NamedTuple):
    """Turns the questions of a rehearsal into lessons."""

    course: Course
    log: Log
    repeats: int
    start: Floats

    def _lessons(self, window: Window, rows: Ints, unwanted: float) -> Lessons:
        timeline, sales, associations, factors, questions, _ = window
        rng = self.course.settings.rng(5, int(questions.window[0]), int(rows[0]))
        log, wanted = posed(self.log, questions.take(rows), timeline.has_carts, rng)
        liking = (
            factors.liking(factors.new_users(log.pairs().rated, None)) if factors else INDIFFERENT
        )
        allowed = np.ones(len(sales.sums), bool)
        sellers = leading(sales.shares, allowed, LINKED + LEADING + int(log.lengths().max()))
        profiles = profiles_of(log, timeline, self.course.kind_weights)
        candidates, keys = (
            Candidates(profiles, Pool(allowed, sellers, self.repeats)),
            np.sort(wanted.keys()),
        )
        runs = candidates.features(
            associations, sales, timeline.span, self.course.directions, liking
        )
        return Lessons.joined(
            [
                lessons_of(candidates, run, rows, keys, self.start, unwanted, rng)
                for run, rows in runs
            ]
        )

    def lessons(self, window: Window, unwanted: float) -> list[Lessons]:
        """`unwanted` is the number of rows that each question may add."""
        order = self.course.settings.rng(4).permutation(len(window.questions.window))
        runs = np.array_split(order, -(-len(order) // _LISTS_AT_A_TIME))
        if unwanted < LINKED:  # where few lists hold a wanted item, each can keep more rows
            pilot = runs[0][: _LISTS_AT_A_TIME // 2]
            unwanted *= len(pilot) / max(len(self._lessons(window, pilot, 0).lengths), 1)
        work = partial(self._lessons, window, unwanted=max(unwanted, _FEWEST_UNWANTED))
        return in_parallel(work, runs, self.course.settings.n_jobs)


def _repeats_in(rehearsal: Rehearsal, rng: np.random.Generator) -> int:
    """In a sample of the questions, how many of the wanted items the user had already."""
    sample = rng.permutation(len(rehearsal.questions.window))[: 4 * _LISTS_AT_A_TIME]
    log, wanted = posed(rehearsal.log, rehearsal.questions.take(sample), False, rng)
    return int(among(wanted.keys(), log.pairs().rated.keys()).sum())


def _taken_by_horizon(window: Window) -> Floats:
    """How many of the window's sales go to the leading items of each horizon."""
    sales, anything = window.sales, np.ones(len(window.coming), bool)
    shares = (current_shares(sales.sums, sales.totals, horizon) for horizon in range(HORIZONS))
    return np.array([window.coming[leading(each, anything, _SHELF)].sum() for each in shares])


def _rehearsed(course: Course, log: Log, start: Floats) -> tuple[Lessons | None, Floats]:
    """The lessons, if there are enough; and how well each horizon foretold the sales."""
    settings, taken, parts = course.settings, np.zeros(HORIZONS), list[Lessons]()
    tables = int(np.clip(_EVENTS_TO_SPARE // len(log.events), 1, MOST_WINDOWS))
    if tables > 1:  # these are small, and sooner made than sent anywhere
        course = course._replace(spread=on_threads)
    rehearsal = rehearsal_of(log, course.timeline, tables, settings.rng(3))
    if (asked := len(rehearsal.questions.window)) < FEWEST_LISTS:
        return None, taken
    has_habits = log.scale.implicit and _repeats_in(rehearsal, settings.rng(6)) >= _FEWEST_REPEATS
    teacher = _Teacher(course, rehearsal.log, WITH_OWN if has_habits else NEW_ONLY, start)
    rows = _MOST_ROWS if tables > 1 else _MOST_ROWS / 2
    for window in _windows(course, rehearsal, tables):
        parts += teacher.lessons(window, rows / asked)
        taken += _taken_by_horizon(window)
    lessons = Lessons.joined(parts)
    return lessons if len(lessons.lengths) >= FEWEST_LISTS else None, taken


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
    course = Course(
        timeline, kind_weights_of(log), directions, fitted_items, rating_model, settings, spread
    )
    is_fitted, start = log.events["item"] < fitted_items, starting_parameters(again)
    fitted = log if is_fitted.all() else log.where(is_fitted)

    def network() -> tuple[Floats, int, Floats]:
        lessons, taken = _rehearsed(course, fitted, start)
        if lessons is None:
            return start[None], 0, taken
        passes = settings.iterations if scale.implicit else None  # else they are the ratings'
        count = MOST_NETWORKS if len(log.events) < _EVENTS_TO_SPARE // 2 else 1
        return trained(lessons, start, passes, count, settings), len(lessons.lengths), taken

    def tables() -> tuple[Associations, Sales]:
        return course.associations(fitted), course.sales(log, len(directions))

    # Side by side, each fills the cores that the other's serial steps leave idle.
    jobs: list[Callable[[], Any]] = [network, tables]
    (networks, lists, taken), (associations, sales) = in_parallel(
        lambda job: job(), jobs, settings.n_jobs if len(log.events) <= _MOST_SIDE_BY_SIDE else 1
    )
    if taken.max() >= max(_FEWEST_SALES, _CLEAR_LEAD * taken[sales.horizon]):
        sales = dataclasses.replace(sales, horizon=int(taken.argmax()))
    return LearnedRanker(associations, sales, course.kind_weights, networks, lists)
