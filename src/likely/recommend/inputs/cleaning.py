"""From rows to events: what an order's lines share, what is set aside, and each event's kind."""

import re

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely.data.cells.categories import as_text
from likely.errors import counted
from likely.recommend.csr import among, pair_keys, some
from likely.recommend.inputs.events import GUEST, UNDATED, Events, in_use
from likely.recommend.inputs.kinds import GOAL, NEGATIVE, Kinds
from likely.recommend.inputs.reading import Coded, Rows

_CREDIT_NOTE = r"(?i)^(C|CN|CR|CM|R|RET|RMA)[-/ ]?\d+$"  # cancellation, credit note or return
_MOST_INT = np.iinfo(np.int32).max


def _range_by_order(codes: Ints, orders: Coded) -> tuple[Ints, Ints]:
    """The lowest and the highest code among each order's lines. The last entry is for no order."""
    lowest = np.full(len(orders.ids) + 1, _MOST_INT, np.int32)
    highest = np.full(len(orders.ids) + 1, -1, np.int32)
    np.minimum.at(lowest, orders.codes, np.where(codes < 0, _MOST_INT, codes).astype(np.int32))
    np.maximum.at(highest, orders.codes, codes)
    lowest[-1], highest[-1] = _MOST_INT, -1
    return lowest, highest


def _filled(codes: Ints, orders: Coded) -> Ints:
    """An export may give a fact about an order on one of its lines only."""
    if not some(blank := codes < 0):
        return codes
    lowest, highest = _range_by_order(codes, orders)
    return np.where(blank, np.where(lowest == highest, highest, -1)[orders.codes], codes)


def _filled_times(times: Ints, orders: Coded) -> Ints:
    if not some(blank := times == UNDATED):
        return times
    latest = np.full(len(orders.ids) + 1, UNDATED)
    np.maximum.at(latest, orders.codes, times)
    latest[-1] = UNDATED
    return np.where(blank, latest[orders.codes], times)


def _one_user_each(orders: Coded, users: Ints) -> Coded:
    """Where orders are numbered within each customer, equal numbers are different orders."""
    lowest, highest = _range_by_order(users, orders)
    if not some(lowest < highest):
        return orders
    real = orders.codes >= 0
    keys, places = np.unique(pair_keys(orders.codes[real], users[real] + 1), return_inverse=True)
    codes = np.full_like(orders.codes, -1)
    codes[real] = places
    numbers = pl.int_range(len(keys), eager=True).cast(pl.String)
    return Coded(as_text(orders.ids).gather(keys >> 32) + "#" + numbers, codes)


def _titles(rows: Rows) -> pl.Series | None:
    """The commonest text of each item, since notes such as "damaged" stand in for it at times."""
    if "title" not in rows.coded:
        return None
    (ids, items), (texts, codes) = rows.coded["item"], rows.coded["title"]
    texts = as_text(texts).alias(rows.columns.title or "")
    if len(items) == len(ids) == len(texts) == 1:
        return texts
    real = (items >= 0) & (codes >= 0)
    keys, counts = np.unique(pair_keys(items[real], codes[real]), return_counts=True)
    keys = keys[np.argsort(-counts, kind="stable")]
    described, first = np.unique(keys >> 32, return_index=True)
    chosen = np.full(len(ids), len(texts))
    chosen[described] = keys[first] & _MOST_INT
    return texts.extend_constant(None, 1).gather(chosen)


def _starts_with(orders: Coded, prefix: str) -> Flags:
    marked = as_text(orders.ids).str.contains(rf"^{re.escape(prefix)}[-/ ]?\d+$").to_numpy()
    return np.append(marked, False)[orders.codes]


def credit_prefix(rows: Rows) -> str:
    """The letters before the numbers of a few invoices, whose lines take back earlier ones."""
    if "order" not in rows.coded or rows.coded["order"].ids.dtype != pl.String:
        return ""
    orders, users, items = rows.coded["order"], rows.coded["user"].codes, rows.coded["item"].codes
    prefixes = orders.ids.str.extract(_CREDIT_NOTE).drop_nulls()
    if not 0 < 2 * len(prefixes) < len(orders.ids):
        return ""
    prefix = prefixes.mode().sort()[0]
    marked, keys = _starts_with(orders, prefix), pair_keys(users, items)
    if 2 * np.count_nonzero(rows.values[marked] < 0) > np.count_nonzero(marked):
        return ""  # the counts say so themselves
    taken_back = among(keys[marked & (users >= 0)], np.sort(keys[~marked]))
    return prefix if len(taken_back) and taken_back.mean() > 1 / 2 else ""


def _kinds(rows: Rows, orders: Coded | None, vocabulary: Kinds) -> tuple[Kinds, Ints]:
    if "event" not in rows.coded:
        return vocabulary, np.full(len(rows.values), vocabulary.usual, np.uint8)
    names, codes = rows.coded["event"]
    vocabulary, numbers = vocabulary.including(names.to_list())
    codes = codes if orders is None else _filled(codes, orders)
    return vocabulary, np.append(numbers, np.uint8(vocabulary.usual))[codes]


def _counts(
    values: Floats, kinds: Ints, vocabulary: Kinds, orders: Coded | None
) -> tuple[Floats, Ints, Kinds]:
    """A blank counts once, and so does a view of no quantity. What speaks against is under 0."""
    roles = vocabulary.role_of[kinds]
    if some(once := np.isnan(values) | ((values == 0) & (roles != GOAL))):
        values = np.where(once, np.float32(1), values)
    against, returned = roles == NEGATIVE, values < 0
    if orders is not None and vocabulary.credit_prefix:
        returned |= _starts_with(orders, vocabulary.credit_prefix)
    if some(unnamed := returned & ~against):
        vocabulary, kind = vocabulary.with_return()
        kinds = np.where(unnamed, np.uint8(kind), kinds)
    if some(negative := against | returned):
        values = np.where(negative, -np.abs(values), values)
    return values, kinds, vocabulary


def _blank_rows(rows: Rows, role: str, blank: Flags, all_blanks: int) -> str:
    count, place = int(np.count_nonzero(blank)), rows.first_blanks.get(role)
    first = f" (the first: {place})" if place and count == all_blanks else ""
    return f"{counted(count, 'row')} with a blank {getattr(rows.columns, role)}{first}"


def events_of(
    rows: Rows, implicit: bool, vocabulary: Kinds, blank_is_no_event: bool = False
) -> tuple[Events, Flags]:
    """The events, and which rows they are."""
    (user_ids, users), (item_ids, items) = rows.coded["user"], rows.coded["item"]
    orders, times, values = rows.coded.get("order"), rows.times, rows.values
    credited = orders
    if orders is not None and len(values) > 1:
        users = _filled(users, orders)
        orders = _one_user_each(orders, users)
        times = None if times is None else _filled_times(times, orders)
    vocabulary, kinds = _kinds(rows, orders, vocabulary)
    notes, unvalued = list(rows.notes), np.isnan(values)
    nobody = users == GUEST if orders is None else (users == GUEST) & (orders.codes < 0)
    blanks = {"user": nobody, "item": (items < 0) & ~nobody}
    for role, blank in blanks.items():
        if some(blank):
            every_blank = int(np.count_nonzero(rows.coded[role].codes < 0))
            notes.append(f"Set aside {_blank_rows(rows, role, blank, every_blank)}.")
    kept = ~(nobody | blanks["item"])
    named = kept.copy()
    if some(blank := unvalued & kept):
        which = _blank_rows(rows, "rating", blank, int(np.count_nonzero(unvalued)))
        if blank_is_no_event:
            kept &= ~blank
            notes.append(f"Set aside {which}: the table has a row for every user and item.")
        elif implicit and "event" not in rows.coded:
            notes.append(f"Counted {which} as 1 each.")
        elif not implicit:
            notes.append(f"Set aside {which} in learning ratings; each still counts as an event.")
    if implicit:
        values, kinds, vocabulary = _counts(values, kinds, vocabulary, credited)
        if some(nothing := (values == 0) & kept):
            kept &= ~nothing
            rows_of_0 = counted(int(np.count_nonzero(nothing)), "row")
            notes.append(f"Took {rows_of_0} whose {rows.columns.rating} is 0 as no purchase.")
    events = Events(
        user_ids, item_ids, users, items, values, kinds, vocabulary, times,
        titles=_titles(rows), name=rows.name, notes=notes,
    )  # fmt: skip
    if orders is not None:
        events.order_ids, events.orders = orders
    if some(~kept):
        events = events.where(kept)
    if some(~named):  # an item that nobody has bought stays known, but no id of a broken row
        events = events.keeping(in_use(users[named], user_ids), in_use(items[named], item_ids))
    return events, kept


def without_items(events: Events, gone: Flags) -> Events:
    return events.where(~gone[events.items]).keeping(None, ~gone)
