"""How a fit read its events, and the reading of later tables in the same way.

Nothing here changes a model, so a table can be checked by reading it.
"""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from likely._model.records import record, require
from likely.data.cells.categories import as_text
from likely.data.cells.formats import TableFormat
from likely.data.ids import Ids
from likely.data.names import folded
from likely.data.table import Table
from likely.errors import listed
from likely.recommend.inputs.cleaning import events_of, without_items
from likely.recommend.inputs.events import GUEST, Events, in_use
from likely.recommend.inputs.fees import find_fees
from likely.recommend.inputs.header.columns import (
    Columns,
    event_column,
    find_columns,
    has_header,
    named_as_ids,
)
from likely.recommend.inputs.header.words import (
    BASKET_WORDS,
    EVENT_WORDS,
    ID_WORDS,
    ITEM_WORDS,
    QUANTITY_WORDS,
    SESSION_WORDS,
    TIME_WORDS,
    USER_WORDS,
    mentions,
    word_set,
    words_of,
)
from likely.recommend.inputs.kinds import GOAL, INTEREST, NEGATIVE, Kinds
from likely.recommend.inputs.reading import Rows, read_rows

ROLE_NAMES = {GOAL: "the goal", INTEREST: "a sign of interest", NEGATIVE: "against the item"}
_SAME_VALUES = (word_set("rating star score"), QUANTITY_WORDS | {"count"})


@record("recommend.census")
class Census:
    """The events of the fit, counted for its summary."""

    kinds: tuple[int, ...] = ()  # in the order of the vocabulary
    orders: int = 0
    guest_orders: int = 0

    @classmethod
    def of(cls, events: Events) -> "Census":
        kinds = tuple(np.bincount(events.kinds, minlength=len(events.vocabulary.names)).tolist())
        if events.orders is None or events.order_ids is None:
            return cls(kinds)
        parts = (events.orders, events.orders[events.users == GUEST])
        return cls(kinds, *(int(in_use(part, events.order_ids).sum()) for part in parts))


@record("recommend.origin")
class Origin:
    columns: tuple[str, ...]  # the fields of Columns; empty for none
    formats: TableFormat
    kind: str  # of frame
    implicit: bool
    guessed: bool  # whether only the values told ratings from counts
    vocabulary: Kinds
    fees: list[str]  # the ids of items that nobody chooses, which the model does not hold
    finds_fees: bool  # among new items too
    unused: list[str]  # columns
    repeats: int
    notes: list[str]
    census: Census = dataclasses.field(default_factory=Census)

    def check(self) -> None:
        require(len(self.columns) == len(Columns._fields), "the columns")
        require(isinstance(self.vocabulary, Kinds), "the kinds of event")

    @cached_property
    def column_of(self) -> Columns:
        """By role."""
        return Columns(*self.columns)

    @cached_property
    def left_out(self) -> frozenset[str]:
        return frozenset(map(folded, self.unused))


def _synonyms(role: str, fitted: str, names: list[str]) -> list[str]:
    """The role's own name, as in `user`; else names that say what the fitted one says."""
    if own := [name for name in names if folded(name) == role]:
        return own
    if role in ("user", "item", "order"):
        groups = [ITEM_WORDS] if role == "item" else [USER_WORDS, BASKET_WORDS, SESSION_WORDS]
        words = next((group for group in groups if mentions(fitted, group)), groups[0])
        if role == "order" and words is USER_WORDS:
            return []
        keyed, bare, named = named_as_ids(names, words)
        is_named = bool(named_as_ids([fitted], words)[2]) and not mentions(fitted, ID_WORDS)
        return named if is_named else keyed or bare
    if role == "rating":
        words = next((group for group in _SAME_VALUES if mentions(fitted, group)), frozenset())
    else:
        words = {"time": TIME_WORDS, "event": EVENT_WORDS | {"type"}}.get(role, frozenset())
    return [name for name in names if words_of(name) and words.issuperset(words_of(name))]


def later_columns(origin: Origin, table: Table, with_values: bool) -> Columns:
    """The fitted columns or their synonyms, and never one that the fit left out."""
    fitted = origin.column_of
    if not with_values:
        fitted = Columns(fitted.user, fitted.item, "", "", "", "", "")
    if table.records and not table.height:  # an empty list shows no columns
        return fitted
    found = {role: name and table.find(name) for role, name in fitted._asdict().items()}
    free = [name for name in table.columns if name not in found.values()]
    free = [name for name in free if folded(name) not in origin.left_out]
    if not (found["user"] and found["item"]) and not has_header(table):
        given = found | {role: found[role] or "" for role in ("order", "event", "title")}
        return find_columns(table, Columns(**given), origin.implicit)
    for role, name in fitted._asdict().items():
        if found[role] is None and len(same := _synonyms(role, name, free)) == 1:
            found[role] = same[0]
            free.remove(same[0])
    if fitted.order == fitted.user:
        found["order"] = found["user"]
    if with_values and free and not found["event"]:  # a dislike must never count as a purchase
        found["event"] = event_column(table, free) or found["event"]
        free = [name for name in free if name != found["event"]]
    if table.records and found["order"] and not found["user"] and not free:
        found["user"] = fitted.user  # guests, whose key is left out
    needs_rating = not origin.implicit and not found["event"]
    needed = ("user", "item", "rating") if needs_rating else ("user", "item")
    table.require(getattr(fitted, role) for role in needed if found[role] is None)
    missing = [getattr(fitted, role) for role in Columns._fields[2:-1] if found[role] is None]
    if missing and free:
        table.notes.append(
            f"The new events have no {listed(missing, last='or')}, and {listed(free)} was not "
            "taken in its place. Rename it if it is the same."
        )
    return Columns(**{role: name or "" for role, name in found.items()})


def events_after(origin: Origin, rows: Rows, known_items: Ids) -> Events:
    """Their vocabulary is the origin's, and then the kinds that are new."""
    if not origin.implicit and not rows.columns.rating:
        rows = dataclasses.replace(
            rows,
            values=np.full_like(rows.values, np.nan),
            columns=rows.columns._replace(rating=origin.column_of.rating),
        )
    events = events_of(rows, origin.implicit, origin.vocabulary)[0]
    known, kinds = len(origin.vocabulary.names), events.vocabulary
    for name, role in zip(kinds.names[known:], kinds.roles[known:], strict=True):
        events.notes.append(f'Took the new kind of event "{name}" as {ROLE_NAMES[role]}.')
    if events.titles is not None:
        events.titles = events.titles.alias(origin.column_of.title or "")
    if origin.fees or origin.finds_fees:
        events = _without_fees(origin, events, known_items)
    return events


def _without_fees(origin: Origin, events: Events, known: Ids) -> Events:
    if not (is_new := known.find(events.item_ids) < 0).any():  # the model holds no fee
        return events
    fees = as_text(events.item_ids).is_in(origin.fees).to_numpy()
    if origin.finds_fees:
        more = is_new & ~fees & find_fees(events.item_ids, events.titles, known.values)
        if more.any():
            names = listed(events.item_ids.filter(more))
            events.notes.append(f"Left out {names}, as postage or fees that nobody chooses.")
        fees = fees | more
    return without_items(events, fees) if fees.any() else events


def later_rows(origin: Origin, source: Any) -> Rows:
    return read_rows(source, lambda table: later_columns(origin, table, True), origin.formats)
