"""New events, new items and changed attributes, without a refit."""

import dataclasses
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Ints
from likely._kernels.ranker.events import Records
from likely.data.ids import Ids
from likely.errors import counted, option, warn
from likely.recommend.csr import some
from likely.recommend.inputs.catalogue.attributes import Attributes, Listing
from likely.recommend.inputs.catalogue.listing import (
    listing_of_titles,
    new_items_note,
    read_listing,
)
from likely.recommend.inputs.events import GUEST, UNDATED, Events
from likely.recommend.inputs.history import Log
from likely.recommend.inputs.timeline import as_records
from likely.recommend.models.ranker.profiles import strengths_of
from likely.recommend.settings import METHODS
from likely.recommend.state import RecommenderState, features_of

replace = dataclasses.replace
_CHECKPOINT_BITS = 4


def _said(listing: Listing, role: str, old: Attributes | None) -> Listing:
    for note in listing.notes:
        warn(note)
    if old is None:
        warn(f"The fit had no {option(role + 's')}, so scores will use these after the next fit.")
    return listing


def _merged(listing: Listing, ids: Ids, old: Attributes | None) -> tuple[Ids, Attributes, Ints]:
    """The ids and attributes after a table of changes, and the rows whose features may differ."""
    ids, numbers = ids.including(listing.ids)
    merged = (old or Attributes.blank(listing)).merged(listing, numbers, len(ids))
    if old is None or not (used := [field.column for field in old.encoder.fields]):
        return ids, merged, numbers[:0]
    before, after = old.grown(len(ids)).frame[numbers], merged.frame[numbers]
    differs = np.any([before[name].ne_missing(after[name]).to_numpy() for name in used], axis=0)
    return ids, merged, numbers[differs]


def _with_items(state: RecommenderState, items: Ids, changed: Ints) -> RecommenderState:
    """With room for all `items`, and the features of the `changed` ones taken in."""
    count, factors, ranker = len(items), state.factors, state.ranker
    if more := count - len(state.counts):
        state = replace(
            state,
            items=items,
            counts=np.append(state.counts, np.zeros(more, np.int64)),
            totals=np.append(state.totals, np.zeros(more)),
            item_attributes=state.item_attributes and state.item_attributes.grown(count),
            ranker=ranker and replace(ranker, sales=ranker.sales.grown(count)),
        )
    elif not len(changed):
        return state
    features = features_of(state.item_attributes, changed)
    if factors is not None:
        guessed = ~state.has_behaviour(changed) | METHODS[state.model].needs_items
        rows = factors.items.guess(features[guessed])
        factors = replace(factors, items=factors.items.including(changed[guessed], rows, count))
    lookalikes = state.lookalikes and state.lookalikes.including(changed, features, count)
    return replace(state, factors=factors, lookalikes=lookalikes)


def _with_listed_items(state: RecommenderState, listing: Listing) -> RecommenderState:
    items, attributes, changed = _merged(listing, state.items, state.item_attributes)
    return _with_items(replace(state, item_attributes=attributes), items, changed)


def with_item_attributes(state: RecommenderState, source: Any) -> RecommenderState:
    column, old = str(state.origin.column_of.item), state.item_attributes
    listing = read_listing(source, "item", column, state.items, old, state.origin.fees)
    return _with_listed_items(state, _said(listing, "item", old))


def with_user_attributes(state: RecommenderState, source: Any) -> RecommenderState:
    column, old = str(state.origin.column_of.user), state.user_attributes
    listing = read_listing(source, "user", column, state.users, old)
    users, attributes, _ = _merged(_said(listing, "user", old), state.users, old)
    return replace(state, users=users, user_attributes=attributes)


def _numbered(known: Ids, ids: pl.Series, places: Ints) -> tuple[Ids, Ints]:
    """New ids are numbered as they come, so that the cuts between updates leave no trace."""
    numbers = known.find(ids)
    if some(numbers < 0):
        used, firsts = np.unique(places[places >= 0], return_index=True)
        new = used[np.argsort(firsts)]
        if len(new := new[numbers[new] < 0]):
            known, numbers[new] = known.including(ids if len(ids) == 1 else ids.gather(new))
    return known, np.append(numbers, np.int32(-1))[places]


def _with_items_of(state: RecommenderState, events: Events) -> tuple[RecommenderState, Ints]:
    """And each event's item. A new item's title is taken from its events."""
    items, numbers = _numbered(state.items, events.item_ids, events.items)
    if items is state.items:
        return state, numbers
    for note in new_items_note(events.item_ids, state.items):
        warn(note)
    is_new, old = items.find(events.item_ids) >= len(state.items), state.item_attributes
    state = _with_items(state, items, numbers[:0])
    if old is not None and events.titles is not None and events.titles.name in old.frame.columns:
        named = replace(
            events, item_ids=events.item_ids.filter(is_new), titles=events.titles.filter(is_new)
        )
        if (listing := listing_of_titles(named, old.key)) is not None:
            state = _with_listed_items(state, listing)
    return state, numbers


def _warn_of_range(state: RecommenderState, events: Events) -> None:
    scale, values = state.scale, events.values
    if outside := np.sum(
        (values < np.float32(scale.lowest)) | (values > np.float32(scale.highest))
    ):
        warn(
            f"The update has {counted(int(outside), 'rating')} outside the fitted range, "
            f"{scale.lowest:g} to {scale.highest:g}. If the scale has changed, fit again."
        )


def replacing_histories(state: RecommenderState, old: Log, new: Log) -> RecommenderState:
    """With what is counted of the items brought from some users' `old` events to their `new`."""
    counts, totals = state.counts.copy(), state.totals.copy()
    for pairs, sign in ((old.pairs(), -1), (new.pairs(), 1)):
        np.add.at(counts, pairs.items, sign)
        np.add.at(totals, pairs.items, sign * pairs.values.astype(np.float64))
    ranker = state.ranker and state.ranker.replacing(old, new, state.timeline)
    return replace(state, counts=counts, totals=totals, ranker=ranker)


def _with_records(state: RecommenderState, records: Records) -> RecommenderState:
    if not len(records):
        return state
    stated = records["time"].copy()
    timeline, ranker = state.timeline.stamping(records), state.ranker
    if redated := int(((stated != UNDATED) & (stated != records["time"])).sum()):
        warn(
            f"Took {counted(redated, 'event')} dated far ahead of the others for the latest. "
            "Check the dates."
        )
    if some(guests := records["user"] == GUEST):  # they count in the sales, and are not kept
        if ranker is not None:
            ranker = ranker.counting_guests(records[guests], state.scale, timeline)
        records = records[~guests]
    history, users = state.history.adding(records), np.unique(records["user"])
    old, new = state.history.log_of(users), history.log_of(users)
    state = replace(state, history=history, timeline=timeline, ranker=ranker)
    return replacing_histories(state, old, new)


def _last_checkpoint(count: int) -> int:
    """Every count up to 16, and then steps of 6% to 12%."""
    spare = max(count.bit_length() - _CHECKPOINT_BITS, 0)
    return count >> spare << spare


def with_events(state: RecommenderState, events: Events, n_jobs: int | None) -> RecommenderState:
    """The items that came after the fit are learned anew at checkpoints in the count of their
    events. That costs each event the same on average, wherever the updates are cut.
    """
    for note in events.notes:
        warn(note)
    if not len(events):
        return state
    if not state.scale.implicit:
        _warn_of_range(state, events)
    users, user_numbers = _numbered(state.users, events.user_ids, events.users)
    state, item_numbers = _with_items_of(state, events)
    records = as_records(events, user_numbers, item_numbers, state.ranker is None)
    later = np.flatnonzero((item_numbers >= state.fitted_items) & (user_numbers != GUEST))
    before, origin = state.later_item_events, state.origin
    if events.vocabulary is not origin.vocabulary:
        origin = replace(origin, vocabulary=events.vocabulary)
    state = replace(
        state,
        origin=origin,
        users=users,
        updates=state.updates + len(events),
        later_item_events=before + len(later),
    )
    if (due := _last_checkpoint(state.later_item_events) - before) > 0:
        cut = later[due - 1] + 1
        state = with_later_items(_with_records(state, records[:cut]), n_jobs)
        records = records[cut:]
    return _with_records(state, records)


def with_later_items(state: RecommenderState, n_jobs: int | None) -> RecommenderState:
    """Learn the items that had no interactions at fit, from the users who have them."""
    events, first, count = state.history.since_the_fit(), state.fitted_items, len(state.items)
    log = state.history.log_of(np.unique(events["user"][events["item"] >= first]))
    factors, lookalikes, ranker = state.factors, state.lookalikes, state.ranker
    absence = state.history.size / max(len(events), 1)
    if state.neighbours is not None and lookalikes is not None:
        rows = log.pairs().weighted if ranker is None else strengths_of(log, ranker.kind_weights)
        lookalikes = replace(lookalikes, later=state.neighbours.later(rows, n_jobs))
        if ranker is not None:
            associations = ranker.associations.with_later_items(
                log, state.timeline, ranker.kind_weights, lookalikes.later, count, absence, n_jobs
            )
            ranker = replace(ranker, associations=associations)
    if factors is not None and not METHODS[state.model].needs_items:
        entries = log.pairs().weighted if factors.confidence else log.pairs().rated
        if len(touched := np.unique(entries.indices[entries.indices >= first])):
            raters = factors.new_users(entries.where(entries.indices < first), None, n_jobs)
            rated = entries.transposed(count).take(touched)
            solved = factors.new_items(rated, raters, features_of(state.item_attributes, touched))
            factors = replace(factors, items=factors.items.including(touched, solved, count))
    return replace(state, factors=factors, lookalikes=lookalikes, ranker=ranker)
