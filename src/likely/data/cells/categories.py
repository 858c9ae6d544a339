"""Cells as ids, which stay as written, and as categories, which people spell in several ways."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from likely.data.cells.numbers import NO_LABEL
from likely.data.cells.short_path import is_few

MAX_SPELLINGS = 1000  # a column with more categories holds ids or titles, which are not merged

_BLANKS = frozenset(NO_LABEL)
# Beside these, NA is North America or Namibia.
_PLACES = frozenset("EU EMEA APAC LATAM SA AS AF OC US GB DE FR ZA".split())
_JOINT = "\x1f"


class Labels(NamedTuple):
    cells: pl.Series
    known: str  # the spelling of each category, to pass back for the next table
    na_is_a_place: bool
    respelled: dict[str, str]


def as_text(cells: pl.Series) -> pl.Series:
    """Whole floats as digits, since pandas turns ids into floats where one is missing."""
    dtype = cells.dtype
    if dtype == pl.String:
        return cells
    if dtype.is_float():
        value = pl.first().fill_nan(None)
        whole = pl.when(value == value.round()).then(value.cast(pl.Int64, strict=False))
        text = pl.coalesce(whole.cast(pl.String), value.cast(pl.String))
        return cells.to_frame().select(text).to_series()
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        return cells.cast(pl.List(pl.String), strict=False).list.join("|")
    if dtype.is_nested():
        value = pl.struct(value=pl.first()).struct.json_encode().str.strip_prefix('{"value":')
        text = pl.when(pl.first().is_not_null()).then(value.str.strip_suffix("}"))
        return cells.to_frame().select(text.alias(cells.name)).to_series()
    if dtype == pl.Duration:
        return cells.dt.to_string("polars")
    if dtype == pl.Binary:
        return cells.bin.encode("hex")
    if dtype == pl.Object:
        return pl.Series(cells.name, [None if v is None else str(v) for v in cells], pl.String)
    return cells.cast(pl.String)


def _key(label: str) -> str:
    """What `Kitchen`, `KITCHEN` and `kitchen.` have in common."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


@lru_cache(maxsize=1024)
def _by_key(known: str) -> dict[str, str]:
    return {_key(label): label for label in known.split(_JOINT)} if known else {}


def _tidy(text: str, na_is_a_place: bool) -> str | None:
    text = unicodedata.normalize("NFC", text.strip())
    return None if text.lower() in _BLANKS and not (na_is_a_place and text == "NA") else text


def _by_frequency(cells: pl.Series, few: Sequence[str | None] | None) -> tuple[list[str], bool]:
    """The distinct cells, and True; or, of very many, only those that tidying may change."""
    if few is not None:
        counts = Counter(few).items()
    else:
        table = cells.alias("cell").value_counts()
        if table.height > MAX_SPELLINGS:
            cell = pl.col("cell")
            short = cell.str.to_lowercase().is_in(NO_LABEL) | cell.is_in(list(_PLACES))
            return table.filter(short | cell.str.contains(r"^[^!-~]|[^!-~]$|[^ -~]"))[
                "cell"
            ].to_list(), False
        counts = dict(table.rows()).items()
    ranked = sorted((-count, text) for text, count in counts if text is not None)
    return [text for _, text in ranked], True


def as_labels(cells: pl.Series, known: str, na_is_a_place: bool) -> Labels:
    """Trimmed, null for a blank, and each category in its `known` or its commonest spelling."""
    cells = as_text(cells)
    few = cells.to_list() if is_few(len(cells)) else None
    distinct, complete = _by_frequency(cells, few)
    if known and not complete:  # a row's label must not depend on the rows beside it
        distinct = cells.drop_nulls().unique().sort().to_list()
    na_is_a_place = na_is_a_place or not _PLACES.isdisjoint(distinct)
    labels = {text: _tidy(text, na_is_a_place) for text in distinct}
    respelled: dict[str, str] = {}
    if known or (complete and 2 * len(distinct) <= min(len(cells), 2 * MAX_SPELLINGS)):
        spelled, new = _by_key(known), dict[str, str]()
        for text, label in labels.items():
            if label is not None:
                key = _key(label)
                labels[text] = usual = spelled.get(key) or new.setdefault(key, label)
                if usual != label:
                    respelled[label] = usual
        if new and len(spelled) + len(new) <= MAX_SPELLINGS:
            known = _JOINT.join([*spelled.values(), *(s for s in new.values() if _JOINT not in s)])
    if changed := {text: label for text, label in labels.items() if text != label}:
        if few is None:
            cells = cells.replace(list(changed), pl.Series(list(changed.values()), dtype=pl.String))
        else:
            cells = pl.Series(cells.name, [changed.get(text, text) for text in few], pl.String)
    return Labels(cells, known, na_is_a_place, respelled)
