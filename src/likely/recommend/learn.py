"""From events and attributes to a fitted state."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.factors.sparse import over_shares
from likely._kernels.ranker.candidates import TASTE_RANK
from likely._kernels.ranker.events import HAD, SEEN, grouped_by_user, sort_each
from likely.data.cells.categories import as_text
from likely.data.ids import Ids
from likely.errors import LikelyError, option, warn
from likely.recommend.csr import starts_of
from likely.recommend.inputs.catalogue.attributes import Attributes, Listing
from likely.recommend.inputs.catalogue.encoder import Encoder
from likely.recommend.inputs.events import GUEST, UNDATED, Events
from likely.recommend.inputs.header.words import SESSION_WORDS, mentions
from likely.recommend.inputs.history import ANY_STATUS, History, Log, Pairs, Scale
from likely.recommend.inputs.origin import Origin
from likely.recommend.inputs.timeline import Timeline, as_records, order_numbers
from likely.recommend.models.als import fit_als
from likely.recommend.models.bayesian import fit_bayesian
from likely.recommend.models.cold_start import ContentScorer, Segments
from likely.recommend.models.content import fit_content
from likely.recommend.models.factors import Factors
from likely.recommend.models.gradient import fit_gradient
from likely.recommend.models.ranker.fit import fit_ranker
from likely.recommend.models.spreading import Spread, on_threads
from likely.recommend.models.training_set import Training
from likely.recommend.settings import Settings
from likely.recommend.state import RecommenderState

_QUICK_SWEEPS = 12  # of the ratings in a holdout; their order settles long before their error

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
    ids = ids.including(listing.ids.gather(as_text(listing.ids).arg_sort()))[0]
    numbers = ids.find(listing.ids)
    attributes = Attributes.blank(listing).merged(listing, numbers, len(ids))
    encoder = Encoder.of(attributes.frame, listing.title, plain, n_jobs)
    attributes = dataclasses.replace(attributes, encoder=encoder)
    return Ids(ids.values, len(ids)), attributes, attributes.features()


class _Numbered(NamedTuple):
    """Items go from the most popular down, and users who have entries come first."""

    log: Log  # a row for each user, and then for each order of a guest
    users: Ints  # the places of their ids
    items: Ints
    fitted_users: int
    fitted_items: int


def _numbered(events: Events, implicit: bool, settings: Settings) -> _Numbered:
    """The order depends on nothing but the data, and so neither does any random draw."""
    is_ranked, users, known = settings.method.learns_a_ranker, events.users, len(events.user_ids)
    if (guests := users == GUEST).any() and events.orders is not None:
        users = users.copy()
        users[guests] = known + np.unique(events.orders[guests], return_inverse=True)[1]
    records = as_records(events, users, events.items, every_kind_counts=not is_ranked)
    if events.times is None and events.orders is not None and events.order_ids is not None:
        records["time"] = order_numbers(events.order_ids, events.orders)
    if not (is_ranked and implicit) and guests.any():
        records = records[~guests]
    height = max(known, int(records["user"].max(initial=0)) + 1)
    indptr, records = grouped_by_user(records, height)
    over_shares(
        lambda a, b: sort_each(indptr[a : b + 1], records, True, UNDATED), indptr, settings.n_jobs
    )
    log = Log(indptr, records, Scale(implicit, 0.0, 0.0, 0.0, 0.0))
    pairs = log.pairs(HAD | SEEN if implicit else HAD)
    counts = np.bincount(pairs.items, minlength=len(events.item_ids))
    is_blank = np.diff(pairs.indptr[: known + 1]) == 0
    items, users = np.argsort(-counts, kind="stable"), np.argsort(is_blank, kind="stable")
    records["item"] = np.argsort(items).astype(np.int32)[records["item"]]
    if is_blank.any():
        records["user"] = np.append(np.argsort(users), np.arange(known, height))[records["user"]]
        indptr, records = grouped_by_user(records, height)
    values = pairs.values[pairs.statuses & HAD > 0]
    log = Log(
        indptr, records, Scale.of(values if len(values) else np.ones(1, np.float32), implicit)
    )
    return _Numbered(log, users, items, int((~is_blank).sum()), int(np.count_nonzero(counts)))


def _first_rows(pairs: Pairs, count: int) -> Pairs:
    end = pairs.indptr[count]
    return Pairs._make([pairs.indptr[: count + 1], *(part[:end] for part in pairs[1:])])


def _with_unrated_items(factors: Factors, rated: Ints, item_features: Floats) -> Factors:
    """With a row for every item, where the factors' own are those of the `rated` ones."""
    side, rows = factors.items, factors.items.guess(item_features)
    weights = np.full(len(rows), side.weights.mean())
    rows[rated], weights[rated] = side.rows, side.weights
    return dataclasses.replace(factors, items=dataclasses.replace(side, rows=rows, weights=weights))


def _quick_ratings(item_features: Floats, settings: Settings, log: Log) -> Factors | None:
    """A rough model of any ratings, in which some users and items may have none."""
    pairs = log.pairs()
    if not len(pairs.items) or pairs.values.min() == pairs.values.max():
        return None
    rated, items = np.unique(pairs.items, return_inverse=True)
    lengths = np.diff(pairs.indptr)
    pairs = pairs._replace(indptr=starts_of(lengths[lengths > 0]), items=items.astype(np.int32))
    settings = settings._replace(
        iterations=min(settings.iterations or _QUICK_SWEEPS, _QUICK_SWEEPS)
    )
    nothing = np.zeros((len(pairs.indptr) - 1, 0), np.float32)
    factors = fit_bayesian(Training(pairs, log.scale, nothing, item_features[rated], settings))[0]
    return _with_unrated_items(factors, rated, item_features)


def learn(
    events: Events, origin: Origin, items: Listing | None, users: Listing | None,
    settings: Settings, learner: Learner | None = None, spread: Spread = on_threads,
) -> RecommenderState:  # fmt: skip
    """`learner` stands in for the model's own way to its factors. `spread` links the items."""
    method, n_jobs = settings.method, settings.n_jobs
    log, *orders, fitted_users, fitted_items = _numbered(events, origin.implicit, settings)
    user_ids, item_ids = events.user_ids.gather(orders[0]), events.item_ids.gather(orders[1])
    all_items, item_attributes, item_features = _with_attributes(
        Ids(item_ids, len(item_ids)), items, method.needs_items, n_jobs
    )
    all_users, user_attributes, user_features = _with_attributes(
        Ids(user_ids, len(user_ids)), users, False, n_jobs
    )
    if method.needs_items and not item_features.shape[1]:
        raise LikelyError(
            f"{option('items')} has no feature to learn from. Give columns of numbers, "
            "categories, or lists such as Action|Comedy."
        )
    timeline = Timeline.unordered(log)
    if method.learns_a_ranker:
        timeline = Timeline.of(log, events, mentions(origin.column_of.order or "", SESSION_WORDS))
        log.pairs(ANY_STATUS)  # the ranker needs these, and mostly they are also those below
    pairs, scale = _first_rows(log.pairs(), fitted_users), log.scale
    features = user_features[:fitted_users], item_features[:fitted_items]
    data, factors, costs = Training(pairs, scale, *features, settings), None, list[float]()
    has_ratings = not scale.implicit and scale.lowest < scale.highest
    if method.is_personal and (has_ratings or not method.learns_a_ranker):
        factors, costs = (learner or _LEARNERS[settings.model])(data)
        factors = _with_unrated_items(factors, np.arange(fitted_items), item_features)
    ranker = lookalikes = None
    if method.learns_a_ranker:
        if scale.implicit and (settings.factors or 0) > TASTE_RANK:
            warn(f"On counts the default model keeps {TASTE_RANK} {option('factors')} at most.")
        lookalikes = ContentScorer.of(data, item_features)
        rating_model = partial(_quick_ratings, item_features, settings) if has_ratings else None
        directions = lookalikes.padded_directions
        ranker = fit_ranker(log, timeline, directions, fitted_items, rating_model, settings, spread)
    more = (0, len(all_items) - fitted_items)
    return RecommenderState(
        model=settings.model,
        origin=origin,
        users=all_users,
        items=all_items,
        history=History.of(scale, log.events[: log.indptr[len(user_ids)]]),
        timeline=timeline,
        fitted_users=fitted_users,
        fitted_items=fitted_items,
        fitted_pairs=len(pairs.items),
        counts=np.pad(data.item_counts, more),
        totals=np.pad(data.item_totals, more),
        item_attributes=item_attributes,
        user_attributes=user_attributes,
        factors=factors,
        ranker=ranker,
        lookalikes=lookalikes,
        segments=Segments.of(data) if method.is_personal and user_features.shape[1] else None,
        costs=tuple(costs),
    )
