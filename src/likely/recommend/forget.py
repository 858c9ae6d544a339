"""A state without some users or items: their ids, events, attributes and rows all go.

The weights that were learned from everyone's events stay as they are until the next fit.
"""

import dataclasses
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Flags, Ints
from likely.data.cells.categories import as_text
from likely.data.cells.formats import TableFormat
from likely.data.ids import Ids, as_ids
from likely.errors import LikelyError, counted, warn
from likely.recommend.inputs.catalogue.attributes import Attributes
from likely.recommend.inputs.catalogue.encoder import Measure, Tags
from likely.recommend.state import RecommenderState
from likely.recommend.update import replacing_histories, with_later_items

replace = dataclasses.replace


def _kept(ids: Ids, given: Any, role: str, fitted: int) -> Flags:
    numbers, kept = ids.find(as_ids(given)), np.ones(len(ids), bool)
    kept[numbers[numbers >= 0]] = False
    if not kept[:fitted].any():
        raise LikelyError(
            f"That would leave none of the {role}s that the model learned from. Delete the model."
        )
    if unknown := int(np.count_nonzero(numbers < 0)):
        warn(f"Skipped {counted(unknown, role)} that the model does not hold.")
    return kept


def _numbers(kept: Flags) -> Ints:
    return np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)


def _ids(ids: Ids, kept: Flags) -> Ids:
    return Ids(ids.values.filter(kept), int(kept[: ids.fitted].sum()))


def _with_levels_among(formats: TableFormat, columns: dict[str, pl.Series]) -> TableFormat:
    """A column's format lists the usual spellings, among which may be one person's."""
    changed = dict(formats.formats)
    for name, cells in columns.items():
        if name in changed and changed[name].levels:
            levels = pl.Series(changed[name].levels)
            kept = levels.filter(levels.is_in(as_text(cells).implode())).to_list()
            changed[name] = replace(changed[name], levels=kept)
    return replace(formats, formats=changed)


def _without_lone_tokens(field: Measure | Tags, frame: pl.DataFrame) -> Measure | Tags:
    """A token that no row has any longer keeps its place, under a name that none can have."""
    if isinstance(field, Measure):
        return field
    is_used = np.bincount(field.encode(frame[field.column]).indices, minlength=field.width) > 0
    blanks = " " + pl.int_range(field.width, eager=True).cast(pl.String)
    return replace(field, tokens=field.tokens.zip_with(pl.Series(is_used), blanks))


def _attributes(attributes: Attributes | None, ids: Ids, kept: Flags) -> Attributes | None:
    if attributes is None:
        return None
    attributes = attributes.grown(len(kept))  # users who came with updates have no row
    frame = attributes.frame.filter(kept) if attributes.frame.width else attributes.frame
    fields = [_without_lone_tokens(field, frame) for field in attributes.encoder.fields]
    return replace(
        attributes,
        frame=frame,
        listed=attributes.listed[kept],
        encoder=replace(attributes.encoder, fields=fields),
        formats=_with_levels_among(
            attributes.formats, frame.to_dict() | {attributes.key: ids.values}
        ),
    )


def _with_origin_among(state: RecommenderState) -> RecommenderState:
    user, item = state.origin.columns[:2]
    ids = {user: state.users.values, item: state.items.values}
    formats = _with_levels_among(state.origin.formats, ids)
    return replace(state, origin=replace(state.origin, formats=formats))


def without_users(state: RecommenderState, given: Any, n_jobs: int | None) -> RecommenderState:
    kept = _kept(state.users, given, "user", state.fitted_users)
    if kept.all():
        return state
    old = state.history.log_of(np.flatnonzero(~kept))
    state = replacing_histories(state, old, old.where(np.zeros(len(old.events), bool)))
    users, factors = _ids(state.users, kept), state.factors
    state = replace(
        state,
        users=users,
        history=state.history.renumbered(_numbers(kept), np.arange(len(state.items))),
        fitted_users=int(kept[: state.fitted_users].sum()),
        user_attributes=_attributes(state.user_attributes, users, kept),
        factors=factors and replace(factors, users=factors.users.keeping(kept)),
    )
    had_later_items = (old.events["item"] >= state.fitted_items).any()
    return _with_origin_among(with_later_items(state, n_jobs) if had_later_items else state)


def without_items(state: RecommenderState, given: Any) -> RecommenderState:
    kept = _kept(state.items, given, "item", state.fitted_items)
    if kept.all():
        return state
    items, factors, segments = _ids(state.items, kept), state.factors, state.segments
    fitted = kept[: state.fitted_items]
    state = replace(
        state,
        items=items,
        history=state.history.renumbered(np.arange(len(state.users)), _numbers(kept)),
        fitted_items=int(fitted.sum()),
        counts=state.counts[kept],
        totals=state.totals[kept],
        item_attributes=_attributes(state.item_attributes, items, kept),
        factors=factors and replace(factors, items=factors.items.keeping(kept)),
        ranker=state.ranker and state.ranker.keeping(kept),
        blend=state.blend and state.blend.keeping(kept),
        lookalikes=state.lookalikes and state.lookalikes.keeping(kept),
        segments=segments and replace(segments, coefficients=segments.coefficients[fitted]),
    )
    return _with_origin_among(state)
