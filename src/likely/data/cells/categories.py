"""Cells as text, and as categories, which people spell in several ways."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from likely.data.cells.formats import ColumnFormat
from likely.data.cells.notation.units import UNITS
from likely.data.cells.numbers import NO_LABEL
from likely.data.cells.short_path import is_few

MAX_SPELLINGS = 1000  # a column with more categories holds ids or titles, which are not merged
FLOAT_ID = re.compile(r"[0-9]+\.0")  # as pandas writes whole numbers once one is missing

_BLANKS = frozenset(NO_LABEL)
_ABBREVIATION = r"^[A-Z]{2,5}$"
_LONGEST_SYMBOL = 3
_UNTIDY = r"^[^!-~]|[^!-~]$|[^ -~]"


class Labels(NamedTuple):
    cells: pl.Series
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


def _case_matters(label: str) -> bool:
    """In a unit, as mW beside MW, and in a code of mixed case, as aB3x."""
    if label in UNITS:
        return len(label) > 1
    is_mixed = label not in (label.lower(), label.upper(), label.title(), label.capitalize())
    return is_mixed and (len(label) <= _LONGEST_SYMBOL or any(map(str.isdigit, label)))


def spelling_key(label: str) -> str:
    """What `Kitchen`, `KITCHEN` and `kitchen.` have in common."""
    label = " ".join(unicodedata.normalize("NFKC", label).split()).removesuffix(".")
    return f"={label}" if _case_matters(label) else label.casefold()


@lru_cache(maxsize=1024)
def _by_key(form: ColumnFormat) -> dict[str, str]:
    return {spelling_key(level): level for level in form.levels}


def _tidy(text: str, form: ColumnFormat) -> str | None:
    text = unicodedata.normalize("NFC", text.strip())
    if text.lower() in _BLANKS and text not in form.names_like_blanks:
        return None
    return text[:-2] if form.whole and FLOAT_ID.fullmatch(text) else text


def are_whole(names: pl.Series) -> bool:
    """Whether all are written as 13001, or all as 13001.0."""
    first = names[0] if len(names) else ""
    if not (first.isdecimal() or FLOAT_ID.fullmatch(first)):
        return False
    return bool(names.str.contains(r"^[0-9]+$" if first.isdecimal() else r"^[0-9]+\.0$").all())


def category_format(cells: pl.Series) -> ColumnFormat:
    """Each category in its commonest spelling, if they are few and they repeat."""
    counts = as_text(cells).alias("cell").drop_nulls().value_counts()
    cell = pl.col("cell").str.strip_chars()
    names = counts.select(cell.filter(~cell.str.to_lowercase().is_in(NO_LABEL)))["cell"]
    # Among abbreviations, NA is one too: North America, or Namibia.
    is_name = "NA" in counts["cell"] and 2 * names.str.contains(_ABBREVIATION).sum() > len(names)
    form = ColumnFormat("text", whole=are_whole(names), names_like_blanks=["NA"] if is_name else [])
    if counts.height > MAX_SPELLINGS or 2 * counts.height > len(cells):
        return form
    totals = Counter[str]()
    for text, count in counts.rows():
        if (label := _tidy(text, form)) is not None:
            totals[label] += count
    usual: dict[str, str] = {}
    for label in sorted(totals, key=lambda label: (-totals[label], label)):
        usual.setdefault(spelling_key(label), label)
    return ColumnFormat(
        "text", form.whole, levels=[*usual.values()], names_like_blanks=form.names_like_blanks
    )


def _to_look_at(cells: pl.Series, form: ColumnFormat) -> list[str]:
    """The distinct cells; without levels to spell them by, only those that tidying may change."""
    distinct = cells.unique().drop_nulls()
    if not form.levels and len(distinct) > MAX_SPELLINGS:
        untidy = distinct.str.contains(_UNTIDY + (r"|\.0$" if form.whole else ""))
        distinct = distinct.filter(untidy | distinct.str.to_lowercase().is_in(NO_LABEL))
    return distinct.to_list()


def as_labels(cells: pl.Series, form: ColumnFormat) -> Labels:
    """Trimmed, null for a blank, and each category as the format spells it."""
    cells = as_text(cells)
    few = cells.to_list() if is_few(len(cells)) else None
    distinct = set(_to_look_at(cells, form) if few is None else few)
    changed: dict[str, str | None] = {}
    respelled: dict[str, str] = {}
    for text in sorted(distinct - form.known_levels - {None}):
        label = _tidy(text, form)
        usual = _by_key(form).get(spelling_key(label), label) if label and form.levels else label
        if label and usual and usual != label:
            respelled[label] = usual
        if usual != text:
            changed[text] = usual
    if changed and few is None:
        cells = cells.replace(list(changed), pl.Series(list(changed.values()), dtype=pl.String))
    elif changed and few:
        cells = pl.Series(cells.name, [changed.get(text, text) for text in few], pl.String)
    return Labels(cells, respelled)
