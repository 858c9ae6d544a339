"""Which columns hold the user, the item, the value and the time, and what the values mean."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from likely._arrays import Floats
from likely.data.table import Table
from likely.errors import LikelyError, listed, option


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


USER_WORDS = _set(
    """user customer client member visitor person account buyer shopper reviewer reader listener
    viewer player subscriber student guest patron rater cust uid consumer"""
)
ITEM_WORDS = _set(
    """item product sku movie film book isbn asin article song track artist game
    iid course recipe video business restaurant hotel content ean upc"""
)
_BASKET_WORDS = _set("session basket cart order invoice transaction")
_RATING_WORDS = _set("rating star score rate grade vote overall liked like thumb")
_COUNT_WORDS = _set(
    """quantity qty count play playcount playtime hours minutes seconds click view visit purchase
    unit listen duration times frequency"""
)
_TIME_WORDS = _set("time timestamp date datetime ts day at")
_OTHER_TIMES = _set("release released published birth born signup registered joined expiry")
ID_WORDS = _set("id code no nr number key ref uuid")
_CALENDAR_WORDS = _set("year month week weekday hour minute second")
_NOT_A_VALUE = (
    ID_WORDS
    | _CALENDAR_WORDS
    | _set("price cost total revenue discount tax age zip postcode index unnamed row")
)
_MOST_UNNAMED = 5


class Columns(NamedTuple):
    """None asks for a column to be found. An empty name says that there is none."""

    user: str | None = None
    item: str | None = None
    rating: str | None = None
    time: str | None = None


def words_of(name: str) -> list[str]:
    """`userId`, `User IDs` and `userid` all give user and id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = re.sub(r"\b(stock|part|catalog(ue)?)[ _]?(code|no|number|id)\b", "sku", spaced)
    words = []
    for word in re.findall(r"[^\W\d_]+", spaced):
        word = word if word in _TIME_WORDS | _COUNT_WORDS else word.removesuffix("s")
        stem = word.removesuffix("id")
        words += [stem, "id"] if stem != word and stem in USER_WORDS | ITEM_WORDS else [word]
    return words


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


def _id_column(table: Table, role: str, free: list[str], words: frozenset[str]) -> str | None:
    """`customer_id` before `customer`, and both before `customer_name`."""
    parts = {name: set(words_of(name)) for name in free}
    named = [name for name in free if parts[name] & words]
    for rest in (ID_WORDS, frozenset(), _set("name title email")):
        found = [n for n in named if parts[n] <= words | rest and (parts[n] & rest or not rest)]
        if len(found) > 1:
            raise _ask(table, role, found)
        if found:
            return found[0]
    return None


def _meaning(name: str) -> bool | None:
    """True where the name speaks of counts, and False of ratings."""
    words = set(words_of(name))
    if words & _NOT_A_VALUE or (words & _TIME_WORDS and not words & _COUNT_WORDS):
        return None
    return True if words & _COUNT_WORDS else False if words & _RATING_WORDS else None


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
    dated = [name for name in free if _holds_times(table, name)]
    rest = [name for name in free if name not in dated]
    rating = "".join(rest[:1]) if given.rating is None else given.rating
    return Columns(user, item, rating, "".join(dated[:1]) if given.time is None else given.time)


def _holds_times(table: Table, name: str) -> bool:
    kind = table.kinds([name])[name]
    if kind != "number":
        return kind == "time"
    numbers = table.take(slice(1000)).numbers([name])
    return not (numbers < 1e7).any()  # seconds since 1970, or days written as 20240131


def _named_value(table: Table, free: list[str], implicit: bool | None) -> str | None:
    """`rating` before `rating_count`."""
    meanings = (True, False) if implicit is None else (implicit,)
    named = [name for name in free if _meaning(name) in meanings]
    named = [name for name in named if len(words_of(name)) == 1] or named
    if len(named) > 1:
        raise _ask(table, "rating", named)
    return named[0] if named else None


def _time_column(table: Table, free: list[str]) -> str:
    kinds = table.kinds(name for name in free if not {*words_of(name)} & _OTHER_TIMES)
    named = [name for name in kinds if {*words_of(name)} & _TIME_WORDS and _meaning(name) is None]
    dated = [name for name in kinds if kinds[name] == "time"]
    counted = [name for name in named if kinds[name] == "number"]
    return next(iter([name for name in dated if name in named] or counted or dated), "")


def _left_for_ids(table: Table, free: list[str], user: str | None, item: str | None) -> list[str]:
    """The columns for ids that no word names: all that are left, or all but one of numbers."""
    missing = (not user) + (not item)
    texts = [name for name, kind in table.kinds(free).items() if kind == "text"]
    left = texts if missing == len(texts) == len(free) - 1 else free
    keyed = [name for name in free if ID_WORDS.intersection(words_of(name))]
    left = keyed if len(left) != missing == len(keyed) else left
    if len(left) != missing:
        raise _ask(table, "item" if user else "user", left if len(left) > 1 else [])
    return left


def _unnamed_value(table: Table, free: list[str]) -> str:
    unlike = _NOT_A_VALUE | USER_WORDS | ITEM_WORDS
    kinds = table.kinds(name for name in free if words_of(name) and not {*words_of(name)} & unlike)
    numbers = [name for name, kind in kinds.items() if kind in ("number", "boolean")]
    if len(spare := [name for name in numbers if not _holds_times(table, name)]) > 1:
        raise _ask(table, "rating", spare)
    return spare[0] if spare else ""


def find_columns(table: Table, given: Columns, implicit: bool | None = None) -> Columns:
    """The table's own name for each role, empty for a value or a time that it lacks."""
    given = Columns(*(table.require([str(n)])[0] if n not in (None, "") else n for n in given))
    if len({name for name in given if name}) < sum(map(bool, given)):
        raise LikelyError(
            f"One column is given two roles among {listed(map(option, Columns._fields))}. "
            "Give each its own."
        )
    if not has_header(table):
        return _by_position(table, given)
    user, item, rating, time = given

    def free() -> list[str]:
        return [name for name in table.columns if name not in (user, item, rating, time)]

    user = user or _id_column(table, "user", free(), USER_WORDS)
    item = item or _id_column(table, "item", free(), ITEM_WORDS)
    user = user or _id_column(table, "user", free(), _BASKET_WORDS)
    rating = _named_value(table, free(), implicit) if rating is None else rating
    time = _time_column(table, free()) if time is None else time
    if not (user and item):
        left = _left_for_ids(table, free(), user, item)
        user, item = user or left[0], item or left[-1]
    return Columns(user, item, _unnamed_value(table, free()) if rating is None else rating, time)


def counts_or_ratings(name: str, values: Floats) -> tuple[bool, bool]:
    """Whether the values are counts, such as purchases or plays; and whether that is a guess."""
    if not name:
        return True, False
    if (meaning := _meaning(name)) is not None:
        return meaning, False
    lowest, highest = values.min(), values.max()
    if lowest == highest:
        return bool(lowest == 1), True
    if lowest <= 0 and ((values == lowest) | (values == highest)).all():
        return False, True
    low, high = np.percentile(values, [5, 95])
    low, high = (low, high) if low < high else (lowest, highest)
    return bool(values.clip(low, high).mean(dtype=np.float64) < low + (high - low) / 3), True
