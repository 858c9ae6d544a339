"""From events and attributes to a fitted state."""

import dataclasses
from collections.abc import Callable

import numpy as np

from likely._arrays import Floats
from likely.data.ids import Ids
from likely.errors import LikelyError, option
from likely.recommend.inputs.attributes import Attributes, Listing
from likely.recommend.inputs.encoder import Encoder
from likely.recommend.inputs.events import Events
from likely.recommend.inputs.history import History, Pairs, Scale
from likely.recommend.inputs.interactions import interactions_of
from likely.recommend.inputs.origin import Origin
from likely.recommend.models.als import fit_als
from likely.recommend.models.bayesian import fit_bayesian
from likely.recommend.models.blend import fit_blend
from likely.recommend.models.cold_start import ContentScorer, Segments
from likely.recommend.models.content import fit_content
from likely.recommend.models.factors import Factors
from likely.recommend.models.gradient import fit_gradient
from likely.recommend.models.training_set import Training
from likely.recommend.settings import Settings
from likely.recommend.state import RecommenderState

Learner = Callable[[Training], tuple[Factors, list[float]]]
_LEARNERS: dict[str, Learner] = {
    "auto": fit_bayesian,
    "als": fit_als,
    "gradient": fit_gradient,
    "content": fit_content,
}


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
    events: Events, origin: Origin, items: Listing | None, users: Listing | None,
    settings: Settings, learner: Learner | None = None,
) -> RecommenderState:  # fmt: skip
    """`learner` stands in for the model's own way to its factors."""
    model, n_jobs = settings.model, settings.n_jobs
    interactions = interactions_of(events, origin.implicit)[0]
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
