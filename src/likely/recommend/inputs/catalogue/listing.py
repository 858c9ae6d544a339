"""Reading a table of items or users into one row for each id, with its values as given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from likely.data.cells.categories import as_text
from likely.data.cells.formats import TableFormat
from likely.data.ids import Ids, as_ids, ids_in
from likely.data.table import Table, as_table, frame_kind
from likely.errors import LikelyError, counted, listed, option
from likely.recommend.inputs.catalogue.attributes import Attributes, Listing
from likely.recommend.inputs.events import Events
from likely.recommend.inputs.header.columns import has_header
from likely.recommend.inputs.header.words import (
    ID_WORDS,
    ITEM_WORDS,
    STOCK_WORDS,
    TITLE_WORDS,
    USER_WORDS,
    mentions,
    word_set,
    words_of,
)

MOST_COLUMNS = 2000
_KEY_CANDIDATES = 20  # a table of attributes has its ids among its first columns
_DISTINCT_TITLES = 0.8  # the share of cells that differ in a column of titles; a few repeat
_VARIANT_WORDS = word_set("variant variation option size colour color sku")
_FAMILY_WORDS = word_set("handle parent") | ITEM_WORDS | ID_WORDS


def _key(table: Table, role: str, names: list[str], known: Ids) -> str | None:
    """The column named like the interactions', else the one that holds the known ids."""
    if has_header(table):
        for name in names:
            if found := table.find(name):
                return found
    words = ID_WORDS | (ITEM_WORDS | {"variant"} if role == "item" else USER_WORDS)
    named = [name for name in table.columns if words.issuperset(words_of(name) or ["x"])]
    # Any column of small numbers holds a few ids by chance, so an unnamed one must hold many.
    many = min(table.height, len(known)) / 2
    for candidates, least in ((named, 0), (table.columns[:_KEY_CANDIDATES], many)):
        shared = {n: (known.find(_ids_or_text(table, n).unique()) >= 0).sum() for n in candidates}
        if max(shared.values(), default=0) > least:
            return max(shared, key=shared.__getitem__)
    if not has_header(table) and table.from_text:
        return table.columns[0]
    return named[0] if named else None


def _ids_or_text(table: Table, name: str) -> pl.Series:
    """A column that is only tried as the key must not be refused for being no ids."""
    try:
        return ids_in(table, name)
    except LikelyError:
        return table.texts(name)


def _keyed(
    source: Any, table: Table, role: str, names: list[str], known: Ids
) -> tuple[str, pl.Series]:
    """An array without ids is numbered by row, and a pandas frame may have them in its index."""
    if (key := _key(table, role, names, known)) is not None:
        return key, ids_in(table, key)
    if isinstance(source, np.ndarray):
        return names[0], pl.int_range(table.height, eager=True)
    if frame_kind(table) == "pandas" and type(getattr(source, "index", None)).__name__ == "Index":
        return names[0], as_ids(source.index)
    example = f", with ids such as {known.values[0]}" if role == "item" else ""
    raise LikelyError(
        f"Cannot find the ids in the table of {role}s, whose columns are "
        f"{listed(table.columns, 12) or 'none'}. Give it a column {names[0]}{example}."
    )


def _title(table: Table, frame: pl.DataFrame) -> str | None:
    texts = [name for name, dtype in frame.schema.items() if dtype == pl.String]
    if not has_header(table):
        fewest = _DISTINCT_TITLES * frame.height
        return next((name for name in texts if frame[name].n_unique() > fewest), None)
    for word in TITLE_WORDS:
        for name in texts:
            if set(words_of(name)) - ITEM_WORDS - {"primary", "original"} == {word}:
                return name
    return None


def _typed(table: Table, name: str, is_text: bool) -> pl.Series:
    is_text = is_text or mentions(name, word_set("title name"))  # a book may be called 1984
    if is_text or table.kinds([name])[name] == "text":
        return table.texts(name).alias(name)
    cells = table.typed([name]).to_series()
    plain = cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date, pl.Datetime)
    return (cells if plain else as_text(cells)).alias(name)


def _with_product_facts(frame: pl.DataFrame, title: str) -> pl.DataFrame:
    """Where each variant has an id of its own, only a product's first row may describe it."""
    named = [name for name in frame.columns if _FAMILY_WORDS.issuperset(words_of(name) or ["x"])]
    for family in (name for name in named if not frame[name].has_nulls()):
        is_first = frame[family].is_first_distinct()
        if frame[title].is_not_null().equals(is_first):
            later = frame.filter(~is_first)
            once = [place for place, cells in enumerate(later) if not cells.count()]
            return frame.with_columns(pl.nth(once).first().over(frame[family]))
    return frame


def _one_row_each(ids: pl.Series, frame: pl.DataFrame, are_variants: bool) -> pl.DataFrame:
    """A product is as its first variant, and in stock if any is. Else its last filled cell."""

    def merged(place: int, cells: pl.Series) -> pl.Expr:
        column = pl.nth(place).drop_nulls()
        if are_variants and mentions(cells.name, STOCK_WORDS):
            if cells.dtype == pl.Boolean:
                return column.max()
            if cells.dtype.is_numeric():
                total = column.max() if cells.is_in([0, 1]).all() else column.sum()
                return pl.when(column.len() > 0).then(total)
        return column.first() if are_variants else column.last()

    key = "_" * (1 + max(map(len, frame.columns)))
    groups = frame.with_columns(ids.alias(key)).group_by(key, maintain_order=True)
    return groups.agg(map(merged, range(frame.width), frame)).drop(key)


def _without_repeats(listing: Listing, role: str) -> Listing:
    ids, frame = listing.ids, listing.frame
    again = ids.filter(ids.is_duplicated()).unique(maintain_order=True)
    are_variants = role == "item" and any(mentions(n, _VARIANT_WORDS) for n in frame.columns)
    if are_variants:
        note = (
            f"The table of items has a row for each variant of {counted(len(again), 'item')}. Each "
            "is as its first variant, and in stock if any is."
        )
    else:  # a note is saved in the model, so it names no person
        which = listed(again, 4) if role == "item" else counted(len(again), "id")
        note = f"The table of {role}s repeats {which}; the last filled cell of each holds."
    return listing._replace(
        ids=ids.unique(maintain_order=True),
        frame=_one_row_each(ids, frame, are_variants) if frame.width else frame,
        notes=[*listing.notes, note],
    )


def read_listing(
    source: Any, role: str, column: str, known: Ids, old: Attributes | None = None,
    fees: Sequence[str] = (),
) -> Listing:  # fmt: skip
    """`column` names the ids in the interactions. Additions to `old` are read as it was."""
    table = as_table(source, formats=old.formats if old else None)
    if len(table.columns) > MOST_COLUMNS:
        raise LikelyError(
            f"The table of {role}s has {len(table.columns):,} columns, and the limit is "
            f"{MOST_COLUMNS:,}. Keep those that describe the {role}s."
        )
    schema = old.frame.schema if old else pl.Schema()
    texts = {table.find(name) for name, dtype in schema.items() if dtype == pl.String}
    key, ids = _keyed(source, table, role, [old.key, column] if old else [column], known)
    frame = pl.DataFrame(
        [_typed(table, name, name in texts) for name in table.columns if name != key]
    )
    title = _title(table, frame)
    if title and frame[title].has_nulls():
        frame = _with_product_facts(frame, title)
    listing = Listing(ids, frame, key, title, table.formats, list(table.notes))
    if blank := ids.null_count():
        listing.notes.append(
            f"Set aside {counted(blank, 'row')} of the {role}s with a blank {key}."
        )
        listing = listing.where(ids.is_not_null())
    if len(listing.ids) > 1 and listing.ids.n_unique() < len(listing.ids):
        listing = _without_repeats(listing, role)
    listing = listing.without(fees)
    if old is not None:
        listing.notes.extend(_additions(listing, table, role, known, old))
    return listing


def _additions(listing: Listing, table: Table, role: str, known: Ids, old: Attributes) -> list[str]:
    """A misspelt column or id would otherwise change nothing, and say nothing."""
    notes, fitted = [], {table.find(name) for name in old.frame.columns}
    if added := [name for name in listing.frame.columns if name not in fitted]:
        had = listed(old.frame.columns, 12) or "no attributes"
        notes.append(
            f"Added the new column{'s' if len(added) > 1 else ''} {listed(added)} to the {role}s, "
            f"which had {had}. To change one of those, use its name."
        )
    if role == "item":
        notes += new_items_note(listing.ids, known)
    return notes


def new_items_note(ids: pl.Series, known: Ids) -> list[str]:
    if not (is_new := known.find(ids) < 0).any():
        return []
    new = ids.filter(is_new)
    return [f"Added {counted(len(new), 'new item')}: {listed(new, 4)}."]


def fitted_listing(source: Any, role: str, column: str, ids: pl.Series) -> Listing:
    """For a fit whose events have these `ids`."""
    listing = read_listing(source, role, column, Ids(ids, len(ids)))
    if not len(listing.ids) or (Ids(ids, len(ids)).find(listing.ids) < 0).all():
        raise LikelyError(
            f"No {role} of the interactions is in {option(role + 's')}: they have "
            f"{listed(ids.head(3))}, and its column {listing.key} has "
            f"{listed(listing.ids.head(3)) or 'no rows'}. Give the ids the same column name and "
            "the same spelling in both, leading zeros included."
        )
    return listing


def gaps(listing: Listing, role: str, ids: pl.Series) -> list[str]:
    """A note on the `ids` that it lacks. The note is saved in the model, so it names no person."""
    if not len(missing := ids.filter(Ids(listing.ids, len(listing.ids)).find(ids) < 0)):
        return []
    note = f"The table of {role}s lacks {counted(len(missing), role)} of the interactions"
    if role == "item":
        note += f" (such as {listed(missing.head(3))}), and {option('where')} sees blanks for them"
    return [f"{note}."]


def listing_of_titles(events: Events, key: str) -> Listing | None:
    """The catalogue that the events' own column of descriptions makes."""
    if events.titles is None or not events.titles.count():
        return None
    listing = Listing(
        events.item_ids, events.titles.to_frame(), key, events.titles.name, TableFormat(), []
    )
    return listing.where(events.titles.is_not_null())
