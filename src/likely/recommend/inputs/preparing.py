"""What a fit decides about its tables: ratings or counts, the kinds of event, fees and titles."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats
from likely.data.cells.categories import as_text
from likely.data.ids import Ids, as_ids
from likely.errors import LikelyError, counted, listed, option
from likely.recommend.inputs.catalogue.attributes import Listing
from likely.recommend.inputs.catalogue.listing import fitted_listing, gaps, listing_of_titles
from likely.recommend.inputs.cleaning import credit_prefix, events_of, without_items
from likely.recommend.inputs.events import Events
from likely.recommend.inputs.fees import find_fees
from likely.recommend.inputs.header.columns import OPTIONS, Columns, meaning_of
from likely.recommend.inputs.header.evidence import look_like_counts
from likely.recommend.inputs.header.words import QUANTITY_WORDS, mentions
from likely.recommend.inputs.interactions import interactions_of
from likely.recommend.inputs.kinds import GOAL, NEGATIVE, Kinds, stated_kinds
from likely.recommend.inputs.origin import Census, Origin
from likely.recommend.inputs.reading import MATRIX, Rows

_FULL_GRID = 0.9  # no real history has this share of all pairs; a melted matrix has
_SMALLEST_GRID = 5  # users, and items; fewer fill a grid by chance


class Stated(NamedTuple):
    """The options that say how to read the events. None leaves one to the data."""

    columns: Columns = Columns()
    implicit: bool | None = None
    goal: tuple[str, ...] | None = None
    negative: tuple[str, ...] | None = None
    fees: list[str] | None = None

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Stated":
        implicit, fees = params["implicit"], params["fees"]
        return cls(
            Columns(*(params[name] for name in OPTIONS)),
            None if implicit is None else bool(implicit),
            stated_kinds(params["goal"]),
            stated_kinds(params["negative"]),
            None if fees is None else [name for name in as_text(as_ids(fees)) if name],
        )


class Prepared(NamedTuple):
    events: Events
    origin: Origin
    listings: tuple[Listing | None, Listing | None]  # of the items, and of the users


def counts_or_ratings(name: str, values: Floats) -> tuple[bool, bool]:
    """Whether the values are counts, such as purchases or plays; and whether that is a guess."""
    if not name:
        return True, False
    if (meaning := meaning_of(name)) is not None:
        return meaning, False
    given = values[~np.isnan(values)]
    return not len(given) or look_like_counts(given), True


def _is_a_grid(rows: Rows) -> bool:
    """Whether there is one row for each user and each item, so that a blank means nothing."""
    users, items = (len(rows.coded[role].ids) for role in ("user", "item"))
    if min(users, items) < _SMALLEST_GRID or rows.times is not None or "order" in rows.coded:
        return False
    return _FULL_GRID * users * items <= len(rows.values) <= users * items


def _without_sparse_ratings(rows: Rows, stated: Stated) -> Rows:
    """A few reviews among many purchases leave them purchases. A quantity still tells returns."""
    name, blanks = rows.columns.rating or "", int(np.isnan(rows.values).sum())
    is_stated = stated.columns.rating or stated.implicit is False
    if is_stated or 2 * blanks <= len(rows.values) or mentions(name, QUANTITY_WORDS):
        return rows
    note = (
        f"Left out {name}, which is blank in {blanks / len(rows.values):.0%} of the rows. To learn "
        f"from its values all the same, give {option('rating', name)}."
    )
    return dataclasses.replace(
        rows,
        values=np.ones_like(rows.values),
        columns=rows.columns._replace(rating=""),
        notes=[*rows.notes, note],
        unused=[*rows.unused, name],
    )


def _vocabulary(rows: Rows, stated: Stated, implicit: bool) -> Kinds:
    if "event" in rows.coded and len(found := rows.coded["event"].ids):
        kinds = Kinds.of(found.to_list(), implicit, stated.goal, stated.negative)
    else:
        kinds = Kinds.plain(implicit)
        for name, role in (("goal", GOAL), ("negative", NEGATIVE)):
            if getattr(stated, name) not in (None, tuple(kinds.named(role))):
                raise LikelyError(
                    f"{option(name)} names kinds of event, and no column of {rows.name} was taken "
                    f"for them. Name it with {option('event')}."
                )
    return dataclasses.replace(kinds, credit_prefix=credit_prefix(rows) if implicit else "")


def _guess(rows: Rows, stated: Stated, implicit: bool) -> list[str]:
    name = rows.columns.rating
    if not name or stated.columns.rating or rows.name == MATRIX or meaning_of(name) is not None:
        return []
    return [
        f"Guessed that column {name} holds {'counts' if implicit else 'ratings'}, though its name "
        f"does not say so. If it holds neither, give {option('rating', '')}; if it does, "
        f"{option('rating', name)} says so."
    ]


def _titles(ids: pl.Series, listing: Listing | None) -> pl.Series | None:
    if listing is None or listing.title is None:
        return None
    rows = Ids(listing.ids, len(listing.ids)).find(ids)
    return listing.frame[listing.title].extend_constant(None, 1).gather(rows.astype(np.int64))


def _fees(events: Events, items: Listing | None, stated: Stated, finds_fees: bool) -> Flags:
    ids = events.item_ids
    if stated.fees:
        if unknown := sorted(set(stated.fees) - set(as_text(ids))):
            raise LikelyError(
                f"{option('fees')} names {listed(unknown)}, which no event has. Give ids such as "
                f"{ids[0]}."
            )
        return as_text(ids).is_in(stated.fees).to_numpy()
    if not finds_fees:
        return np.zeros(len(ids), bool)
    fees = find_fees(ids, _titles(ids, items), ids)
    return fees if 2 * fees.sum() < len(ids) else np.zeros_like(fees)  # else they are the trade


def _fee_note(events: Events, fees: Flags) -> str:
    lines = np.bincount(events.items, minlength=len(fees))[fees]
    names = events.item_ids.filter(fees).gather(np.argsort(-lines, kind="stable"))
    return (
        f"Left out {counted(int(lines.sum()), 'line')} of postage and fees, which nobody chooses: "
        f"{listed(names, 16)}. To choose these yourself, give {option('fees')}."
    )


def _meaning(rows: Rows, stated: Stated) -> tuple[bool, bool]:
    """Whether the values are counts, and whether only the values told."""
    if stated.implicit is False and not rows.columns.rating:
        raise LikelyError(
            f"{option('implicit', False)} needs ratings, and no column of {rows.name} was "
            f"taken for them. Name it with {option('rating')}."
        )
    if stated.implicit is not None:
        return stated.implicit, False
    return counts_or_ratings(rows.columns.rating or "", rows.values)


def _nothing_to_learn(rows: Rows, events: Events) -> LikelyError:
    if rows.columns.rating and np.nan_to_num(rows.values, nan=1).max(initial=-1) <= 0 < len(
        rows.values
    ):
        return LikelyError(
            f"No count in column {rows.columns.rating} is over 0. If these are ratings, give "
            f"{option('implicit', False)}."
        )
    cause = " ".join(events.notes) or "Give at least one row with a user and an item."
    if len(events) and (events.roles == NEGATIVE).all():
        cause = "Every event speaks against its item. Give purchases or views too."
    elif len(events) and (events.users < 0).all():
        cause = f"Every {rows.columns.user} is blank. Give {option('user', rows.columns.order)}."
    return LikelyError(f"There is nothing to learn from in {events.name}. {cause}")


def _paired(events: Events) -> Flags:
    return (events.users >= 0) & ~np.isnan(events.values)


def _are_all_goals(events: Events) -> bool:
    return bool((events.roles == GOAL).all())


def _repeat_notes(events: Events, repeats: int) -> list[str]:
    which = "last row" if events.times is None else "latest"
    return [f"Found {counted(repeats, 'repeated rating')}; the {which} holds."] if repeats else []


def with_repeats_counted(origin: Origin, events: Events, pairs: int) -> Origin:
    """Once a model has found its `pairs` of a user and an item, which spares a second sort."""
    if not _are_all_goals(events):
        return origin
    repeats = int(np.count_nonzero(_paired(events))) - pairs
    notes = [] if origin.implicit else _repeat_notes(events, repeats)
    return dataclasses.replace(origin, repeats=origin.repeats + repeats, notes=origin.notes + notes)


def settled(rows: Rows, stated: Stated) -> tuple[Events, Origin, Flags]:
    """The events, how they were read, and which rows they are."""
    is_grid = _is_a_grid(rows)
    rows = rows if is_grid else _without_sparse_ratings(rows, stated)
    implicit, guessed = _meaning(rows, stated)
    events, kept = events_of(rows, implicit, _vocabulary(rows, stated, implicit), is_grid)
    notes, repeats = [*events.notes, *_guess(rows, stated, implicit)], rows.added_up
    has_pairs = bool(_paired(events).any())
    if has_pairs and not _are_all_goals(events):  # else each pair stands, and learning counts them
        merged = interactions_of(events, implicit)[1]
        has_pairs, repeats = len(merged.rows.data) > 0, repeats + merged.repeats
        notes += [] if implicit else _repeat_notes(events, merged.repeats)
        if merged.empty:
            pairs = counted(merged.empty, "pair")
            notes.append(f"Set aside {pairs} whose count is 0 or less, after returns.")
    if not has_pairs:
        raise _nothing_to_learn(rows, events)
    value = rows.columns.rating
    is_a_shop = implicit and (not value or mentions(value, QUANTITY_WORDS) or "order" in rows.coded)
    origin = Origin(
        columns=tuple(name or "" for name in rows.columns),
        formats=rows.formats,
        kind=rows.kind,
        implicit=implicit,
        guessed=guessed,
        vocabulary=events.vocabulary,
        fees=[],
        finds_fees=is_a_shop and stated.fees is None,
        unused=rows.unused,
        repeats=repeats,
        notes=notes,
    )
    return events, origin, kept


def prepared(rows: Rows, stated: Stated, items: Any, users: Any) -> Prepared:
    """`items` and `users` are tables of attributes, or None."""
    events, origin, _ = settled(rows, stated)
    user, item = origin.columns[:2]
    notes, people = list(origin.notes), None
    if items is None:
        catalogue = listing_of_titles(events, item)
    else:
        catalogue = fitted_listing(items, "item", item, events.item_ids)
        notes += catalogue.notes
    if users is not None:
        people = fitted_listing(users, "user", user, events.user_ids)
        notes += people.notes + gaps(people, "user", events.user_ids)
    if (fees := _fees(events, catalogue, stated, origin.finds_fees)).any():
        notes += [] if stated.fees else [_fee_note(events, fees)]
        origin = dataclasses.replace(origin, fees=as_text(events.item_ids.filter(fees)).to_list())
        events = without_items(events, fees)
        catalogue = catalogue and catalogue.without(origin.fees)
        if not (events.users >= 0).any():
            raise LikelyError(f"{option('fees')} names every item. Leave some to recommend.")
    if catalogue is not None and items is not None:
        notes += gaps(catalogue, "item", events.item_ids)
    origin = dataclasses.replace(origin, notes=notes, census=Census.of(events))
    return Prepared(events, origin, (catalogue, people))
