"""Which column holds the user, the item, the value, the time, the order, the kind and the title."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from likely.data.table import Table
from likely.errors import LikelyError, listed, option
from likely.recommend.inputs.header import evidence
from likely.recommend.inputs.header.words import (
    BASKET_WORDS,
    CONTEXT_WORDS,
    COUNT_WORDS,
    EVENT_WORDS,
    ID_WORDS,
    ITEM_WORDS,
    ORDER_WORDS,
    RATING_WORDS,
    SESSION_WORDS,
    STATUS_WORDS,
    TIME_WORDS,
    TITLE_WORDS,
    USER_WORDS,
    mentions,
    word_set,
    words_of,
)
from likely.recommend.inputs.kinds import speaks_against

_OTHER_TIMES = word_set(
    """release released published birth born signup registered joined expiry cancelled canceled
    refunded returned estimated"""
)
_LATER_TIMES = word_set(
    "paid approved ship shipping shipped fulfilled delivery delivered due updated modified"
)
_CALENDAR_WORDS = word_set("year month week weekday hour minute second")
_MONEY_WORDS = word_set("price cost total subtotal revenue discount tax taxe fee freight profit")
_NOT_A_VALUE = (
    ID_WORDS | _CALENDAR_WORDS | _MONEY_WORDS | word_set("age zip postcode index unnamed row")
)
_EMAIL_WORDS = word_set("email e mail addres")
_OWN_EMAIL_WORDS = _EMAIL_WORDS | word_set("billing contact")
_ORDER_QUALIFIERS = USER_WORDS | word_set("sale web ga")  # as in user_session
_STEP_WORDS = TIME_WORDS | ID_WORDS | ORDER_WORDS | EVENT_WORDS | word_set("step index unix")
_MOST_UNNAMED = 5  # a wider table without a header is more likely a matrix of users x items
_ROWS_LOOKED_AT = 20_000  # enough for most orders and popular items to come more than once


class Columns(NamedTuple):
    """None asks for a column to be found. An empty name says that there is none."""

    user: str | None = None
    item: str | None = None
    rating: str | None = None
    time: str | None = None
    order: str | None = None
    event: str | None = None
    title: str | None = None


OPTIONS = Columns._fields[:-1]  # the title has none, since a catalogue states titles


def has_header(table: Table) -> bool:
    return not all(re.fullmatch(r"(x|column_)?\d+", name) for name in table.columns)


def _ask(table: Table, role: str, candidates: Sequence[str]) -> LikelyError:
    what = "ratings or counts" if role == "rating" else role
    if not candidates:
        return LikelyError(
            f"Cannot find the {what} in {table.name}: its columns are "
            f"{listed(table.columns, 12) or 'none'}. It needs a column of users and one of items, "
            f"with a row for each event. Name them with {option('user')} and {option('item')}."
        )
    none = f", or give {option(role, '')} for none" if role == "rating" else ""
    return LikelyError(
        f"Cannot tell which column of {table.name} holds the {what}: "
        f"{listed(candidates, 12, 'or')}. Name it, as in {option(role, candidates[0])}{none}."
    )


def named_as_ids(names: Sequence[str], words: frozenset[str]) -> list[list[str]]:
    """Those like `customer_id`, then those like `customer`, then those like `customer_name`."""
    parts = {name: set(words_of(name)) for name in names if mentions(name, words)}
    return [
        [name for name, own in parts.items() if own <= words | rest and (own & rest or not rest)]
        for rest in (ID_WORDS, frozenset(), word_set("name title") | _EMAIL_WORDS)
    ]


def _id_column(table: Table, role: str, free: list[str], words: frozenset[str]) -> str | None:
    found = next(filter(None, named_as_ids(free, words)), [])
    if len(found) > 1:
        raise _ask(table, role, found)
    return found[0] if found else None


def _order_column(table: Table, free: list[str], words: frozenset[str]) -> str | None:
    """The fullest, and of those the finest: an order's id before a customer's count of orders."""
    keyed, bare, named = named_as_ids(
        [n for n in free if mentions(n, words)], words | _ORDER_QUALIFIERS
    )
    bare = [n for n in bare if not n.lower().endswith("s") and not mentions(n, COUNT_WORDS)]
    if words & BASKET_WORDS and any("lineitem" in words_of(name) for name in table.columns):
        named += [name for name in free if words_of(name) == ("name",)]  # of what has line items
    found = [name for name in keyed + bare + named if evidence.could_be_ids(table, name)]
    return max(
        found,
        key=lambda name: (evidence.is_filled(table, name), evidence.distinct(table, name)),
        default=None,
    )


def _owner_of_orders(table: Table, free: list[str], order: str) -> str | None:
    """A column of ids that no word of ours names, under which the orders fall."""
    unlike = CONTEXT_WORDS | ORDER_WORDS | ITEM_WORDS | TIME_WORDS | _CALENDAR_WORDS | _MONEY_WORDS
    unlike |= word_set("zip postcode postal post phone")
    keyed = [name for name in free if mentions(name, ID_WORDS) and not mentions(name, unlike)]
    owners = [name for name in keyed if evidence.owns_orders(table, name, order)]
    if len(owners) > 1:
        raise _ask(table, "user", [*owners, order])
    return owners[0] if owners else None


def _user_column(table: Table, free: list[str]) -> str | None:
    """Not one that is blank throughout, as at a till that knows only its receipts."""
    emails = [name for name in free if mentions(name, word_set("email mail"))]
    emails = [name for name in emails if _OWN_EMAIL_WORDS.issuperset(words_of(name))]
    named = [name for name in free if mentions(name, USER_WORDS)]
    if filled := [name for name in named + emails if evidence.distinct(table, name)]:
        free, emails = filled, [name for name in emails if name in filled]
    elif table.height and any(named_as_ids(free, ORDER_WORDS)):
        return None
    return _id_column(table, "user", free, USER_WORDS) or next(iter(emails), None)


def meaning_of(name: str) -> bool | None:
    """True where the name speaks of counts, and False of ratings."""
    if mentions(name, _NOT_A_VALUE):
        return None
    if mentions(name, COUNT_WORDS):
        return True
    return False if mentions(name, RATING_WORDS) and not mentions(name, TIME_WORDS) else None


def _by_position(table: Table, given: Columns) -> Columns:
    free = [name for name in table.columns if name not in given]
    if len(free) > _MOST_UNNAMED and not (given.user and given.item):
        raise LikelyError(
            f"Cannot tell the users and items among the {len(free):,} unnamed columns of "
            f"{table.name}. Name them, as in {option('user', free[0])}. If it is a matrix of "
            "users x items, give scipy.sparse.csr_array(matrix)."
        )
    user, item = (name or (free.pop(0) if free else "") for name in given[:2])
    if not user or not item:
        raise _ask(table, "item", [])
    dated = [name for name in free if evidence.holds_times(table, name)]
    rest = [name for name in free if name not in dated]
    rating = "".join(rest[:1]) if given.rating is None else given.rating
    time = "".join(dated[:1]) if given.time is None else given.time
    return Columns(user, item, rating, time, given.order or "", given.event or "", "")


def _named_value(table: Table, free: list[str], implicit: bool | None) -> str | None:
    """`rating` before `rating_count`; never `purchase_date` or `click_source`."""
    meanings = (True, False) if implicit is None else (implicit,)
    kinds = table.kinds(name for name in free if meaning_of(name) in meanings)
    named = [
        name
        for name, kind in kinds.items()
        if kind != "time"
        and (kind != "text" or len(words_of(name)) == 1)  # a word among ratings is then named
        and not (mentions(name, TIME_WORDS) and evidence.holds_times(table, name))
    ]
    named = [name for name in named if evidence.is_filled(table, name)] or named
    named = [name for name in named if not speaks_against(name)] or named
    named = [name for name in named if len(words_of(name)) == 1] or named
    if len(named) > 1:
        raise _ask(table, "rating", named)
    return named[0] if named else None


def _time_column(table: Table, free: list[str]) -> str:
    """Of several, when an order was made and not when it was paid; else the fullest."""
    kinds = table.kinds(name for name in free if not mentions(name, _OTHER_TIMES))
    named = [name for name in kinds if mentions(name, TIME_WORDS)]
    dated = [name for name in kinds if kinds[name] == "time"]
    counted = [name for name in named if kinds[name] == "number"]
    counted = [  # small numbers may count days or steps, but not under `time_spent`
        name
        for name in counted
        if _STEP_WORDS.issuperset(words_of(name)) or evidence.holds_times(table, name)
    ]
    found = [name for name in dated if name in named] or counted or dated
    found = [name for name in found if not mentions(name, _LATER_TIMES)] or found
    return max(found, key=lambda name: table.cells(name).count(), default="")


def event_column(table: Table, free: list[str]) -> str | None:
    """By its words: view, purchase or return. A status counts only where some speak against."""
    words = EVENT_WORDS | STATUS_WORDS | RATING_WORDS
    named = [name for name in free if mentions(name, words) and not mentions(name, ID_WORDS)]
    for name in sorted(named, key=lambda name: not mentions(name, EVENT_WORDS)):
        if evidence.names_events(table, name, by_any_word=mentions(name, EVENT_WORDS)):
            return name
    return None


def is_flag(name: str) -> bool:
    """Whether the column marks rows, as `returned` and `Cancelled at` do, and holds no kinds."""
    rest = [word for word in words_of(name) if word not in word_set("is was at on date time flag")]
    return len(rest) == 1 and speaks_against(rest[0])


def _coded_event(table: Table, free: list[str]) -> str:
    """A column that is named for the kind of event, though its cells are codes; or a flag."""
    keyed = EVENT_WORDS | STATUS_WORDS | word_set("name code")
    named = [n for n in free if mentions(n, EVENT_WORDS) and keyed.issuperset(words_of(n))]
    named = [n for n in named if not n.lower().endswith("s") and evidence.has_few_words(table, n)]
    return next(iter(named + [name for name in free if is_flag(name)]), "")


def _title_column(table: Table, free: list[str], item: str) -> str:
    """Only one that goes with the item, since `name` may be the customer's."""
    for word in TITLE_WORDS:
        for name in free:
            if set(words_of(name)) - ITEM_WORDS == {word} and evidence.describes_items(
                table, name, item, unless_unseen=word != "name" or mentions(name, ITEM_WORDS)
            ):
                return name
    return ""


def _left_for_ids(table: Table, free: list[str], user: str | None, item: str | None) -> list[str]:
    """The columns for ids that no word names: all that are left, those called ids, or the text."""
    missing = (not user) + (not item)
    keyed = [name for name in free if mentions(name, ID_WORDS)]
    texts = [name for name, kind in table.kinds(free).items() if kind == "text"]
    for left in (free, texts if len(texts) == len(free) - 1 else [], keyed):
        if len(left) == missing:
            return left
    raise _ask(table, "item" if user else "user", free if len(free) > 1 else [])


def _unnamed_value(table: Table, free: list[str], user: str, item: str, has_orders: bool) -> str:
    unlike = _NOT_A_VALUE | USER_WORDS | ITEM_WORDS | CONTEXT_WORDS
    unlike |= ORDER_WORDS if has_orders else frozenset()  # else `orders` may count them
    kinds = table.kinds(name for name in free if words_of(name) and not mentions(name, unlike))
    numbers = [name for name, kind in kinds.items() if kind in ("number", "boolean")]
    spare = [name for name in numbers if evidence.could_be_values(table, name, (user, item))]
    if has_orders:  # its lines are purchases, whatever other numbers they carry
        spare = [name for name in spare if evidence.could_be_quantities(table, name)]
        return spare[0] if len(spare) == 1 else ""
    if len(spare) > 1:
        raise _ask(table, "rating", spare)
    return spare[0] if spare else ""


def _checked(table: Table, given: Columns) -> Columns:
    given = Columns(*(table.require([str(n)])[0] if n not in (None, "") else n for n in given))
    names = [name for name in given._replace(order="") if name]
    if given.order and given.order != given.user:  # each basket may stand for a user
        names.append(given.order)
    if len(set(names)) < len(names):
        raise LikelyError(
            f"One column is given two roles among {listed(map(option, OPTIONS))}. "
            "Give each its own."
        )
    return given


def find_columns(table: Table, given: Columns, implicit: bool | None = None) -> Columns:
    """The table's own name for each role, empty for one that it lacks."""
    given = _checked(table, given)
    if table.height > _ROWS_LOOKED_AT:  # in runs, so that the lines of an order stay together
        starts = np.linspace(0, table.height, 20, endpoint=False).astype(int)
        table = table.take((starts[:, None] + np.arange(_ROWS_LOOKED_AT // 20)).ravel())
    if not has_header(table):
        return _by_position(table, given)
    user, item, rating, time, order, event, title = given

    def free() -> list[str]:
        taken = (user, item, rating, time, order, event, title)
        return [name for name in table.columns if name not in taken]

    user = user or _user_column(table, free())
    item = item or _id_column(table, "item", free(), ITEM_WORDS)
    user = user or (order and _owner_of_orders(table, free(), order))
    if not user and (session := _order_column(table, free(), SESSION_WORDS)):
        user = _owner_of_orders(table, free(), session) or session
    if order is None:
        order = _order_column(table, free(), ORDER_WORDS)
        user = user or (order and _owner_of_orders(table, free(), order))
    user = user or order or _order_column(table, free(), BASKET_WORDS)
    if order is None and user and any(named_as_ids([user], BASKET_WORDS)):
        order = user
    event = event_column(table, free()) if event is None else event
    rating = _named_value(table, free(), implicit) if rating is None else rating
    time = _time_column(table, free()) if time is None else time
    if not (user and item):
        left = _left_for_ids(table, free(), user, item)
        user, item = user or left[0], item or left[-1]
    event = _coded_event(table, free()) if event is None else event
    title = _title_column(table, free(), item) if title is None else title
    if rating is None:
        rating = _unnamed_value(table, free(), user, item, bool(order))
    return Columns(user, item, rating, time, order or "", event, title)
