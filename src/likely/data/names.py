"""Columns are matched by name, whatever the letter case and the spaces."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from likely.errors import LikelyError, listed


def folded(name: object) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", str(name))).casefold()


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
