"""New events, new items and changed attributes, without a refit."""

import dataclasses
from typing import Any

import numpy as np

from likely._arrays import Ints
from likely.data.ids import Ids
from likely.errors import counted, option, warn
from likely.recommend.csr import Csr
from likely.recommend.inputs.attributes import Attributes
from likely.recommend.inputs.events import GUEST, UNDATED, Events
from likely.recommend.inputs.history import Pairs
from likely.recommend.inputs.interactions import merge_notes, merge_repeats
from likely.recommend.inputs.listing import read_listing
from likely.recommend.state import RecommenderState, features_of

replace = dataclasses.replace


def _merged(
    source: Any, role: str, column: str, ids: Ids, old: Attributes | None
) -> tuple[Ids, Attributes, Ints]:
    """The ids and attributes after a table of changes, and the rows whose features may differ."""
    listing = read_listing(source, role, column, ids, old)
    for note in listing.notes:
        warn(note)
    if old is None:
        warn(f"The fit had no {option(role + 's')}, so scores will use these after the next fit.")
    ids, numbers = ids.including(listing.ids)
    merged = (old or Attributes.blank(listing)).merged(listing, numbers, len(ids))
    if old is None or not (used := [field.column for field in old.encoder.fields]):
        return ids, merged, numbers[:0]
    before, after = old.grown(len(ids)).frame[numbers], merged.frame[numbers]
    differs = np.any([before[name].ne_missing(after[name]).to_numpy() for name in used], axis=0)
    return ids, merged, numbers[differs]


def _with_items(state: RecommenderState, items: Ids, changed: Ints) -> RecommenderState:
    """With room for all `items`, and the features of the `changed` ones taken in."""
    count, factors, lookalikes = len(items), state.factors, state.lookalikes
    more = (0, count - len(state.counts))
    state = replace(
        state,
        items=items,
        counts=np.pad(state.counts, more),
        totals=np.pad(state.totals, more),
        item_attributes=state.item_attributes and state.item_attributes.grown(count),
    )
    if not more[1] and not len(changed):
        return state
    features = features_of(state.item_attributes, changed)
    if factors is not None:
        guessed = ~state.has_behaviour(changed) | (state.model == "content")
        rows = factors.items.guess(features[guessed])
        factors = replace(factors, items=factors.items.including(changed[guessed], rows, count))
    lookalikes = lookalikes and lookalikes.including(changed, features, count)
    return replace(state, factors=factors, lookalikes=lookalikes)


def with_item_attributes(state: RecommenderState, source: Any) -> RecommenderState:
    column = state.origin.columns[1]
    items, item_attributes, changed = _merged(
        source, "item", column, state.items, state.item_attributes
    )
    return _with_items(replace(state, item_attributes=item_attributes), items, changed)


def with_user_attributes(state: RecommenderState, source: Any) -> RecommenderState:
    users, user_attributes, _ = _merged(
        source, "user", state.origin.columns[0], state.users, state.user_attributes
    )
    return replace(state, users=users, user_attributes=user_attributes)


def _times(old: Pairs, events: Events) -> Ints | None:
    """An event without a time counts as later than all others."""
    if old.times is None and events.times is None:
        return None
    before = np.full(len(old.items), UNDATED) if old.times is None else old.times
    new = np.full(len(events.values), UNDATED) if events.times is None else events.times.copy()
    undated = np.flatnonzero(new == UNDATED)
    new[undated] = max(before.max(initial=0), new.max()) + np.arange(len(undated))
    return np.concatenate([before, new])


def with_events(state: RecommenderState, events: Events, n_jobs: int | None) -> RecommenderState:
    for note in events.notes:
        warn(note)
    events = events.where(events.users != GUEST).compacted() if -1 in events.users else events
    events = events.where(~np.isnan(events.values))
    if not len(events.values):
        return state
    scale, history = state.scale, state.history
    outside = (events.values < np.float32(scale.lowest)) | (
        events.values > np.float32(scale.highest)
    )
    if not scale.implicit and outside.any():
        warn(
            f"The update has {counted(int(outside.sum()), 'rating')} outside the fitted range, "
            f"{scale.lowest:g} to {scale.highest:g}. If the scale has changed, fit again."
        )
    users, user_numbers = state.users.including(events.user_ids)
    items, item_numbers = state.items.including(events.item_ids)
    state = _with_items(state, items, item_numbers[:0])
    old, new_items = history.take(user_numbers), item_numbers[events.items]
    merged = merge_repeats(
        np.concatenate([old.rated.owners(), events.users]),
        np.concatenate([old.items, new_items]),
        np.concatenate([old.values, events.values]),
        _times(old, events),
        (len(user_numbers), len(items)),
        scale.implicit,
        first_new=len(old.items),
    )
    for note in merge_notes(merged._replace(repeats=0), scale.implicit):
        warn(note)
    new = Pairs.of(merged.rows, None if old.times is None else merged.times, scale, n_jobs)
    for pairs, sign in ((old, -1), (new, 1)):  # the state's arrays are fresh copies
        np.add.at(state.counts, pairs.items, sign)
        np.add.at(state.totals, pairs.items, sign * pairs.values.astype(np.float64))
    state = replace(
        state,
        users=users,
        history=history.replacing(user_numbers, new),
        updates=state.updates + len(events.values),
    )
    later = np.unique(new_items[new_items >= state.fitted_items])
    return _with_later_items(state, later, n_jobs) if len(later) else state


def _with_later_items(
    state: RecommenderState, touched: Ints, n_jobs: int | None
) -> RecommenderState:
    """Learn the items that had no interactions at fit. All of theirs are among the changed rows."""
    changed, factors, lookalikes = state.history.changed, state.factors, state.lookalikes
    pairs = changed.take(np.unique(changed.rated.owners()[changed.items >= state.fitted_items]))
    if state.blend is not None and lookalikes is not None:
        lookalikes = replace(lookalikes, later=state.blend.neighbours.later(pairs.weighted, n_jobs))
    if factors is not None and state.model != "content":
        entries: Csr = pairs.weighted if factors.confidence else pairs.rated
        raters = factors.new_users(
            entries.where(entries.indices < state.fitted_items), None, n_jobs
        )
        rated = entries.transposed(len(state.items)).take(touched)
        rows = factors.new_items(rated, raters, features_of(state.item_attributes, touched))
        factors = replace(factors, items=factors.items.including(touched, rows, len(state.items)))
    return replace(state, factors=factors, lookalikes=lookalikes)
