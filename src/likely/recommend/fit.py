"""A fit from end to end: read the tables, say what was guessed, test a trial model, and learn."""

import dataclasses
from typing import Any

from likely._forks import require_polars_threads
from likely._kernels.threads import single_threaded_blas
from likely.data.ids import Ids
from likely.errors import LikelyError, option, warn
from likely.recommend.evaluation.backtest import backtest
from likely.recommend.inputs.catalogue.attributes import Listing
from likely.recommend.inputs.events import Events
from likely.recommend.inputs.header.columns import find_columns
from likely.recommend.inputs.origin import Origin
from likely.recommend.inputs.preparing import Stated, prepared, with_repeats_counted
from likely.recommend.inputs.reading import Rows, read_rows
from likely.recommend.learn import Learner, learn
from likely.recommend.models.spreading import Spread, on_threads
from likely.recommend.query.ranking import Ranker
from likely.recommend.settings import Settings
from likely.recommend.state import RecommenderState


def read(source: Any, stated: Stated) -> Rows:
    require_polars_threads("fit a recommender")
    return read_rows(source, lambda table: find_columns(table, stated.columns, stated.implicit))


def _check_model(settings: Settings, implicit: bool, has_items: bool) -> None:
    if implicit and settings.method.needs_ratings:
        raise LikelyError(
            f"{option('model', settings.model)} learns from ratings, and these were taken for "
            f"counts. Give {option('implicit', False)} if they are ratings, or choose "
            f"{option('model', 'als')}."
        )
    if settings.method.needs_items and not has_items:
        raise LikelyError(
            f"{option('model', 'content')} learns from the items' features. Give a table of them "
            f"with {option('items')}."
        )


def _listed_then(items: Listing | None, past: Events, events: Events) -> Listing | None:
    """Titles that the events gave tell which items are yet to come, which a trial must not know."""
    if items is None or events.titles is None or items.frame.columns != [events.titles.name]:
        return items
    return items.where(Ids(past.item_ids, len(past.item_ids)).find(items.ids) >= 0)


def trial(
    events: Events, origin: Origin, items: Listing | None, users: Listing | None,
    settings: Settings,
) -> dict[str, Any] | None:  # fmt: skip
    """The figures of models that learn from earlier events, on later ones."""

    def ranker(past: Events) -> Ranker:
        return Ranker(learn(past, origin, _listed_then(items, past, events), users, settings))

    with single_threaded_blas():
        return backtest(events, origin.implicit, ranker, settings.random_state, settings.n_jobs)


def fit(
    rows: Rows, stated: Stated, items: Any, users: Any, settings: Settings, with_evaluation: bool,
    learner: Learner | None = None, spread: Spread = on_threads,
) -> RecommenderState:  # fmt: skip
    """`items` and `users` are tables, or None."""
    events, origin, listings = prepared(rows, stated, items, users)
    del rows
    _check_model(settings, origin.implicit, items is not None)
    for note in origin.notes:
        warn(note)
    evaluation = trial(events, origin, *listings, settings) if with_evaluation else None
    if with_evaluation and evaluation is None:
        untested = "No user has enough interactions to hold some out for a test."
        origin = dataclasses.replace(origin, notes=[*origin.notes, untested])
    with single_threaded_blas():
        state = learn(events, origin, *listings, settings, learner, spread)
    whole = with_repeats_counted(origin, events, state.fitted_pairs)
    for note in whole.notes[len(origin.notes) :]:
        warn(note)
    return dataclasses.replace(state, origin=whole, evaluation=evaluation)
