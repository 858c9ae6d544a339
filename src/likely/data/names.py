"""Columns are matched by name, whatever the letter case and the spaces."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from likely.errors import LikelyError, listed

TIME_INDEX = "index"  # the column that a frame's unnamed index of times stands as
_AN_EARLIER_ANSWER = 4  # columns; a table may well have its own `predicted` and `source`


def folded(name: object) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", str(name))).casefold()


def spaced(name: str) -> str:
    """In lower case, with a space between the words of `userId`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def by_folded_name(columns: Iterable[str]) -> dict[str, str | None]:
    """None where several columns share the folded name."""
    found: dict[str, str | None] = {}
    for column in columns:
        key = folded(column)
        found[key] = None if key in found else column
    return found


def lacking(
    table: str, missing: Sequence[str], columns: Sequence[str], found: Sequence[str]
) -> LikelyError:
    near = difflib.get_close_matches(missing[0], set(columns) - set(found), 1, 0.75)
    return LikelyError(
        f"{table} has no column {listed(missing, last='or')}. "
        f"Its columns are {listed((column[:100] for column in columns), 12) or 'none'}. "
        + (f"Did you mean {near[0]}?" if near else "Check the name, or add the column.")
    )


def kept_names(
    own: Sequence[str], added: Sequence[str], key: Callable[[str], str] = str
) -> dict[str, str | None]:
    """New names for a table's columns that a result's would replace; None drops one.

    Only an earlier answer loses them: a table with all of the result's columns, if those are too
    many for chance. Names with the same `key` are one name.
    """
    taken, results = set(map(key, own)), set(map(key, added))
    clashes = [name for name in own if key(name) in results]
    if results <= taken and len(results) >= _AN_EARLIER_ANSWER:
        return dict.fromkeys(clashes)
    names: dict[str, str | None] = {}
    for name in clashes:
        kept = f"input_{name}"
        while key(kept) in taken:
            kept = f"input_{kept}"
        names[name] = kept
    return names
