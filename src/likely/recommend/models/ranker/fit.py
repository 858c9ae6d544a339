"""Learns the ranker on a rehearsal, from tables that have not seen its answers, and then makes
the tables again from the whole history.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from likely._arrays import Floats
from likely._kernels.candidates import HORIZONS, NEW_ONLY, WITH_OWN, current_shares
from likely._kernels.events import NO_STEPS
from likely._kernels.threads import in_parallel
from likely.recommend.csr import among, pair_keys
from likely.recommend.inputs.history import Log
from likely.recommend.inputs.timeline import Timeline
from likely.recommend.models.factors import Factors
from likely.recommend.models.ranker.associations import Associations
from likely.recommend.models.ranker.candidates import LEADING, LINKED, Candidates, Pool
from likely.recommend.models.ranker.lessons import Lessons, lessons_of
from likely.recommend.models.ranker.model import LearnedRanker
from likely.recommend.models.ranker.network import FEWEST_LISTS, starting_parameters, trained
from likely.recommend.models.ranker.profiles import kind_weights_of, profiles_of
from likely.recommend.models.ranker.rehearsal import Questions, Rehearsal, posed, rehearsal_of
from likely.recommend.models.ranker.sales import Sales, leading, weights_of
from likely.recommend.models.scoring import INDIFFERENT
from likely.recommend.settings import Settings

_MOST_ROWS, _FEWEST_UNWANTED = 700_000, 24  # in all lessons (180 MB), and in one
_LISTS_AT_A_TIME = 512
_FEWEST_REPEATS = 30  # wanted items that the user had; with fewer, habits keep their start
_SHELF, _FEWEST_SALES, _CLEAR_LEAD = 20, 200, 1.03  # to choose the horizon of a stranger's list

RatingModel = Callable[[Log], Factors | None] | None


class Window(NamedTuple):
    """What is known at the start of one stretch of a rehearsal."""

    timeline: Timeline
    sales: Sales
    coming: Floats  # each item's sales in the stretch


class _Teacher:
    """Turns the questions of a rehearsal into lessons."""

    def __init__(
        self, rehearsal: Rehearsal, timeline: Timeline, kind_weights: Floats, directions: Floats,
        items: int, rating_model: RatingModel, settings: Settings,
    ) -> None:  # fmt: skip
        self._rehearsal, self._timeline, self._settings = rehearsal, timeline, settings
        self._kind_weights, self._directions = kind_weights, directions
        earlier = rehearsal.log.where(rehearsal.earlier)
        self._associations = Associations.of(earlier, timeline, kind_weights, items, settings)
        self._factors = rating_model and rating_model(earlier)
        self.windows = list(self._windows(earlier, items))

    def _windows(self, earlier: Log, items: int) -> Iterator[Window]:
        (log, is_earlier, cuts, _), timeline = self._rehearsal, self._timeline
        weights, times = weights_of(log, timeline, self._kind_weights), log.events["time"]
        sales = Sales.none(items, items, dataclasses.replace(timeline, now=int(times.min())))
        stretches = cuts.searchsorted(times, "right") if len(cuts) else ~is_earlier
        for window in range(max(len(cuts), 1)):
            known, coming = stretches == window, stretches == window + 1
            part = log.where(known) if window else earlier
            now = max(sales.now, int(times.max(where=known, initial=sales.now)))
            then = dataclasses.replace(timeline, now=now)
            sales = sales.adding(then, (part, weights[known]))
            yield Window(
                then, sales, np.bincount(log.events["item"][coming], weights[coming], items)
            )

    def lessons(
        self, questions: Questions, repeats: int, start: Floats, unwanted: float, number: int
    ) -> Lessons:
        """The questions are of one window."""
        timeline, sales, _ = self.windows[questions.window[0]]
        rng = self._settings.rng(5, number)
        log, wanted = posed(self._rehearsal.log, questions, timeline.has_carts, rng)
        liking = INDIFFERENT
        if self._factors is not None:
            liking = self._factors.liking(self._factors.new_users(log.pairs().rated, None))
        allowed = np.ones(len(sales.sums), bool)
        sellers = leading(sales.shares, allowed, LINKED + LEADING + int(log.lengths().max()))
        profiles = profiles_of(log, timeline, self._kind_weights)
        candidates = Candidates(profiles, Pool(allowed, sellers, repeats))
        runs = candidates.features(
            self._associations, sales, timeline.span, self._directions, liking
        )
        keys = np.sort(wanted.keys())
        return Lessons.joined(
            [lessons_of(candidates, run, rows, keys, start, unwanted, rng) for run, rows in runs]
        )

    def all_lessons(self, repeats: int, start: Floats) -> Lessons:
        questions = self._rehearsal.questions
        order = self._settings.rng(4).permutation(len(questions.window))
        runs = [
            questions.take(rows[at : at + _LISTS_AT_A_TIME])
            for rows in (order[questions.window[order] == w] for w in range(len(self.windows)))
            for at in range(0, len(rows), _LISTS_AT_A_TIME)
        ]
        unwanted = _MOST_ROWS / len(order)
        if unwanted < LINKED:  # where few lists hold a wanted item, each can keep more rows
            pilot = self.lessons(runs[0], repeats, start, 0, 0)
            unwanted *= len(runs[0].window) / max(len(pilot.lengths), 1)

        def work(number: int) -> Lessons:
            return self.lessons(
                runs[number], repeats, start, max(unwanted, _FEWEST_UNWANTED), number
            )

        return Lessons.joined(in_parallel(work, range(len(runs)), self._settings.n_jobs))


def _repeats_in(rehearsal: Rehearsal, rng: np.random.Generator) -> int:
    """In a sample of the questions, how many of the wanted items the user had already."""
    sample = rng.permutation(len(rehearsal.questions.window))[: 4 * _LISTS_AT_A_TIME]
    log, wanted = posed(rehearsal.log, rehearsal.questions.take(sample), False, rng)
    return int(among(wanted.keys(), log.pairs().rated.keys()).sum())


def _best_horizon(windows: list[Window]) -> int:
    """The one whose leading items take most of each next stretch, if it is clearly so."""
    usual, taken = windows[0].sales.horizon, np.zeros(HORIZONS)
    for _, sales, coming in windows:
        for horizon in range(HORIZONS):
            shares = current_shares(sales.sums, sales.totals, horizon)
            taken[horizon] += coming[leading(shares, np.ones(len(shares), bool), _SHELF)].sum()
    is_clear = taken.max() >= max(_FEWEST_SALES, _CLEAR_LEAD * taken[usual])
    return int(taken.argmax()) if is_clear else usual


def _rehearsed(
    log: Log, timeline: Timeline, kind_weights: Floats, directions: Floats, items: int,
    rating_model: RatingModel, settings: Settings,
) -> tuple[Floats, Lessons | None, int | None]:  # fmt: skip
    """The starting weights; the lessons, if there are enough; and the horizon for strangers."""
    rehearsal = rehearsal_of(log, timeline, settings.rng(3))
    again = log.scale.again
    if timeline.steps != NO_STEPS and log.scale.implicit:
        again = 1 - len(log.pairs().items) / len(log.events)
    start = starting_parameters(again)
    if len(rehearsal.questions.window) < FEWEST_LISTS or not rehearsal.earlier.any():
        return start, None, None
    has_habits = log.scale.implicit and _repeats_in(rehearsal, settings.rng(6)) >= _FEWEST_REPEATS
    teacher = _Teacher(rehearsal, timeline, kind_weights, directions, items, rating_model, settings)
    lessons = teacher.all_lessons(WITH_OWN if has_habits else NEW_ONLY, start)
    is_enough = len(lessons.lengths) >= FEWEST_LISTS
    return start, lessons if is_enough else None, _best_horizon(teacher.windows)


def _added_up(log: Log) -> Log:
    """Without an order of events, two rows of a pair say no more than one of their sum."""
    events, places = log.events, log.by_item
    keys, kinds = pair_keys(log.owners(), events["item"][places]), events["kind"][places]
    firsts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]) | (kinds[1:] != kinds[:-1])))
    merged = events.take(places[firsts])
    merged["value"] = np.add.reduceat(events["value"][places], firsts, dtype=np.float64)
    return Log(firsts.searchsorted(log.indptr), merged, log.scale)


def fit_ranker(
    log: Log, timeline: Timeline, directions: Floats, fitted_items: int, rating_model: RatingModel,
    settings: Settings,
) -> LearnedRanker:  # fmt: skip
    """`directions` has a row for every item. `rating_model` makes a quick one from any events."""
    if timeline.steps == NO_STEPS and log.scale.implicit:
        log = _added_up(log)
    kind_weights = kind_weights_of(log)
    sales = Sales.none(len(directions), fitted_items, timeline)
    sales = sales.adding(timeline, (log, weights_of(log, timeline, kind_weights)))
    if not (is_fitted := log.events["item"] < fitted_items).all():
        log = log.where(is_fitted)
    start, lessons, horizon = _rehearsed(
        log, timeline, kind_weights, directions, fitted_items, rating_model, settings
    )
    jobs: list[Callable[[], object]] = [
        lambda: Associations.of(log, timeline, kind_weights, fitted_items, settings),
        lambda: start if lessons is None else trained(lessons, start, settings.rng(7)),
    ]
    done: list = in_parallel(lambda job: job(), jobs, settings.n_jobs)
    return LearnedRanker(
        associations=done[0],
        sales=sales if horizon is None else dataclasses.replace(sales, horizon=horizon),
        kind_weights=kind_weights,
        parameters=done[1],
        lessons=0 if lessons is None else len(lessons.lengths),
    )
