"""From interactions and attributes to a fitted state."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from likely._arrays import Floats
from likely._forks import require_polars_threads
from likely._kernels.threads import single_threaded_blas
from likely.data.ids import Ids
from likely.errors import LikelyError, counted, listed, option, warn
from likely.recommend.evaluation.evaluate import evaluate
from likely.recommend.evaluation.splitting import HELD_OUT_SHARE, held_out_entries
from likely.recommend.inputs.attributes import Attributes, Listing, check_overlap, read_listing
from likely.recommend.inputs.columns import Columns, counts_or_ratings, find_columns
from likely.recommend.inputs.encoder import Encoder
from likely.recommend.inputs.events import Events, read_events
from likely.recommend.inputs.history import History, Pairs, Scale
from likely.recommend.inputs.interactions import Interactions, interactions_of, merge_notes
from likely.recommend.models.als import fit_als
from likely.recommend.models.bayesian import fit_bayesian
from likely.recommend.models.blend import fit_blend
from likely.recommend.models.cold_start import ContentScorer, Segments
from likely.recommend.models.content import fit_content
from likely.recommend.models.factors import Factors
from likely.recommend.models.gradient import fit_gradient
from likely.recommend.models.training_set import Training
from likely.recommend.query.ranking import Ranker
from likely.recommend.settings import Settings
from likely.recommend.state import Origin, RecommenderState

Learner = Callable[[Training], tuple[Factors, list[float]]]
_LEARNERS: dict[str, Learner] = {
    "auto": fit_bayesian,
    "als": fit_als,
    "gradient": fit_gradient,
    "content": fit_content,
}


def read_interactions(
    source: Any, given: Columns, settings: Settings
) -> tuple[Interactions, Origin]:
    require_polars_threads("fit a recommender")
    events = read_events(source, lambda table: find_columns(table, given, settings.implicit))
    return prepared(events, settings)


def prepared(events: Events, settings: Settings) -> tuple[Interactions, Origin]:
    user, item, value, time = (name or "" for name in events.columns)
    if not len(events.values):
        cause = " ".join(events.notes) or "Give at least one row with a user and an item."
        raise LikelyError(f"There is nothing to learn from in {events.name}. {cause}")
    if settings.implicit is False and not value:
        raise LikelyError(
            f"{option('implicit', False)} needs ratings, and no column of {events.name} was "
            f"taken for them. Name it with {option('rating')}."
        )
    implicit, guessed = settings.implicit, False
    if implicit is None:
        implicit, guessed = counts_or_ratings(value, events.values)
    interactions, merged = interactions_of(events, implicit)
    if not len(merged.rows.data):
        raise LikelyError(
            f"No count in column {value} is over 0. If these are ratings, give "
            f"{option('implicit', False)}."
        )
    notes = events.notes + merge_notes(merged, implicit)
    return interactions, Origin(
        (user, item, value, time), events.spellings, events.kind, guessed, events.unused,
        merged.repeats, notes,
    )  # fmt: skip


def _check_model(settings: Settings, implicit: bool, items: Listing | None) -> None:
    if implicit and settings.model in ("gradient", "content"):
        raise LikelyError(
            f"{option('model', settings.model)} learns from ratings, and these were taken for "
            f"counts. Give {option('implicit', False)} if they are ratings, or choose "
            f"{option('model', 'als')}."
        )
    if settings.model == "content" and items is None:
        raise LikelyError(
            f"{option('model', 'content')} learns from the items' features. Give a table of them "
            f"with {option('items')}."
        )


def _with_attributes(
    ids: Ids, listing: Listing | None, plain: bool, n_jobs: int | None
) -> tuple[Ids, Attributes | None, Floats]:
    """All ids, those that are only listed at the end; their attributes; and their features."""
    if listing is None:
        return ids, None, np.zeros((len(ids), 0), np.float32)
    ids, numbers = ids.including(listing.ids)
    attributes = Attributes.blank(listing).merged(listing, numbers, len(ids))
    encoder = Encoder.of(attributes.frame, listing.title, plain, n_jobs)
    attributes = dataclasses.replace(attributes, encoder=encoder)
    return Ids(ids.values, len(ids)), attributes, attributes.features()


def learn(
    interactions: Interactions, origin: Origin, items: Listing | None, users: Listing | None,
    settings: Settings, learner: Learner | None = None,
) -> RecommenderState:  # fmt: skip
    """`learner` stands in for the model's own way to its factors."""
    model, n_jobs = settings.model, settings.n_jobs
    user_ids, item_ids, rows, times, implicit = interactions.by_popularity()
    scale = Scale.of(rows.data, implicit)
    pairs = Pairs.of(rows, times, scale, n_jobs)
    all_items, item_attributes, item_features = _with_attributes(
        Ids(item_ids, len(item_ids)), items, model == "content", n_jobs
    )
    all_users, user_attributes, user_features = _with_attributes(
        Ids(user_ids, len(user_ids)), users, False, n_jobs
    )
    if model == "content" and not item_features.shape[1]:
        raise LikelyError(
            f"{option('items')} has no feature to learn from. Give columns of numbers, "
            "categories, or lists such as Action|Comedy."
        )
    data = Training(pairs, scale, user_features, item_features, settings)
    factors, costs = None, list[float]()
    has_ratings = not implicit and scale.lowest < scale.highest
    if model != "popular" and (has_ratings or model != "auto"):
        factors, costs = (learner or _LEARNERS[model])(data)
        if len(unrated := np.arange(data.items, len(all_items))):
            guesses = factors.items.guess(item_features[unrated])
            grown = factors.items.including(unrated, guesses, len(all_items))
            factors = dataclasses.replace(factors, items=grown)
    lookalikes = ContentScorer.of(data, item_features) if model == "auto" else None
    more = (0, len(all_items) - data.items)
    return RecommenderState(
        model=model,
        origin=origin,
        scale=scale,
        users=all_users,
        items=all_items,
        history=History.of(pairs),
        fitted_items=data.items,
        counts=np.pad(data.item_counts, more),
        totals=np.pad(data.item_totals, more),
        item_attributes=item_attributes,
        user_attributes=user_attributes,
        factors=factors,
        blend=fit_blend(data, lookalikes) if lookalikes else None,
        lookalikes=lookalikes,
        segments=Segments.of(data) if model != "popular" and user_features.shape[1] else None,
        costs=tuple(costs),
    )


def _listing(source: Any, role: str, column: str, known: Ids) -> Listing | None:
    if source is None:
        return None
    listing = read_listing(source, role, column, known)
    check_overlap(listing, role, known)
    if len(
        missing := known.values.filter(Ids(listing.ids, len(listing.ids)).find(known.values) < 0)
    ):
        effect = f", and {option('where')} sees blanks for them" if role == "item" else ""
        listing.notes.append(
            f"The table of {role}s lacks {counted(len(missing), role)} of the interactions "
            f"(such as {listed(missing.head(3))}){effect}."
        )
    return listing


def trial(
    interactions: Interactions, origin: Origin, items: Listing | None, users: Listing | None,
    settings: Settings,
) -> dict[str, Any] | None:  # fmt: skip
    """The figures of a model that learns from most of the interactions, on the rest."""
    aside = held_out_entries(interactions, HELD_OUT_SHARE, settings.random_state)
    if not aside.any():
        return None
    with single_threaded_blas():
        ranker = Ranker(learn(interactions.where(~aside), origin, items, users, settings))
        return evaluate(ranker, interactions.where(aside), 10, settings.n_jobs)


def fit(
    interactions: Interactions, origin: Origin, items: Any, users: Any, settings: Settings,
    with_evaluation: bool, learner: Learner | None = None,
) -> RecommenderState:  # fmt: skip
    """`items` and `users` are tables, or None."""
    user_ids, item_ids = (Ids(ids, len(ids)) for ids in interactions[:2])
    listings = (
        _listing(items, "item", origin.columns[1], item_ids),
        _listing(users, "user", origin.columns[0], user_ids),
    )
    _check_model(settings, interactions.implicit, listings[0])
    notes = origin.notes + [note for found in listings if found for note in found.notes]
    for note in notes:
        warn(note)
    evaluation = trial(interactions, origin, *listings, settings) if with_evaluation else None
    if with_evaluation and evaluation is None:
        notes.append("No user has enough interactions to hold some out for a test.")
    origin = dataclasses.replace(origin, notes=notes)
    with single_threaded_blas():
        state = learn(interactions, origin, *listings, settings, learner)
    return dataclasses.replace(state, evaluation=evaluation)
