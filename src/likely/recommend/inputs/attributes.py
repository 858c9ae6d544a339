"""The table of what is known about each item, or each user."""

import dataclasses
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require, require_array
from likely.data.cells.categories import as_text
from likely.data.ids import Ids, as_ids, ids_in
from likely.data.table import Table, as_table, frame_kind
from likely.errors import LikelyError, counted, listed, option
from likely.recommend.inputs.columns import ID_WORDS, ITEM_WORDS, USER_WORDS, has_header, words_of
from likely.recommend.inputs.encoder import Encoder

MOST_COLUMNS = 2000
_KEY_CANDIDATES = 20  # a table of attributes has its ids among its first columns
_DISTINCT_TITLES = 0.8  # the share of cells that differ in a column of titles; a few repeat
_TITLE_WORDS = ("title", "name", "label", "description")


class Listing(NamedTuple):
    """A table of attributes as it was given, with one row for each id."""

    ids: pl.Series
    frame: pl.DataFrame
    key: str
    title: str | None
    spellings: dict[str, str]
    notes: list[str]


def _key(table: Table, role: str, names: list[str], known: Ids) -> str | None:
    """The column named like the interactions', else the one that holds the known ids."""
    if has_header(table):
        for name in names:
            if found := table.find(name):
                return found
    words = ID_WORDS | (ITEM_WORDS if role == "item" else USER_WORDS)
    named = [name for name in table.columns if words.issuperset(words_of(name) or ["x"])]
    # Any column of small numbers holds a few ids by chance, so an unnamed one must hold many.
    many = min(table.height, len(known)) / 2
    for candidates, least in ((named, 0), (table.columns[:_KEY_CANDIDATES], many)):
        shared = {n: (known.find(ids_in(table, n).unique()) >= 0).sum() for n in candidates}
        if max(shared.values(), default=0) > least:
            return max(shared, key=shared.__getitem__)
    if not has_header(table) and table.from_text:
        return table.columns[0]
    return named[0] if named else None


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
    raise LikelyError(
        f"Cannot find the ids in the table of {role}s, whose columns are "
        f"{listed(table.columns, 12) or 'none'}. Give it a column {names[0]}, with ids such as "
        f"{known.values[0]}."
    )


def _title(table: Table, frame: pl.DataFrame) -> str | None:
    texts = [name for name, dtype in frame.schema.items() if dtype == pl.String]
    if not has_header(table):
        fewest = _DISTINCT_TITLES * frame.height
        return next((name for name in texts if frame[name].n_unique() > fewest), None)
    for word in _TITLE_WORDS:
        for name in texts:
            if set(words_of(name)) - ITEM_WORDS - {"primary", "original"} == {word}:
                return name
    return None


def read_listing(
    source: Any, role: str, column: str, known: Ids, old: "Attributes | None" = None
) -> Listing:
    """`column` names the ids in the interactions. Additions to `old` are read as it was."""
    table = as_table(source, learned=old.spellings if old else None)
    if len(table.columns) > MOST_COLUMNS:
        raise LikelyError(
            f"The table of {role}s has {len(table.columns):,} columns, and the limit is "
            f"{MOST_COLUMNS:,}. Keep those that describe the {role}s."
        )
    schema = old.frame.schema if old else pl.Schema()
    texts = {table.find(name) for name, dtype in schema.items() if dtype == pl.String}
    names = [old.key, column] if old else [column]
    (key, ids), notes = _keyed(source, table, role, names, known), list(table.notes)
    frame = pl.DataFrame(
        [_typed(table, name, name in texts) for name in table.columns if name != key]
    )
    kept = ids.is_not_null() & ids.is_last_distinct()
    if blank := ids.null_count():
        notes.append(f"Set aside {counted(blank, 'row')} of the {role}s with a blank {key}.")
    if len(again := ids.filter(~kept).drop_nulls().unique(maintain_order=True)):
        notes.append(
            f"The table of {role}s repeats {listed(again, 4)}; the last row of each holds."
        )
    frame = frame.filter(kept) if frame.width else frame
    return Listing(ids.filter(kept), frame, key, _title(table, frame), table.spellings, notes)


def _typed(table: Table, name: str, is_text: bool) -> pl.Series:
    if set(words_of(name)) & {"title", "name"}:  # a book may be called 1984, or None
        return table.texts(name).alias(name)
    cells = table.labels(name) if is_text else table.typed([name]).to_series()
    plain = cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date, pl.Datetime)
    return (cells if plain else as_text(cells)).alias(name)


def check_overlap(listing: Listing, role: str, known: Ids) -> None:
    if not (known.find(listing.ids) >= 0).any():
        raise LikelyError(
            f"No {role} of the interactions is in {option(role + 's')}: they have "
            f"{listed(known.values.head(3))}, and its column {listing.key} has "
            f"{listed(listing.ids.head(3)) or 'no rows'}. Give the ids the same column name and "
            "the same spelling in both, leading zeros included."
        )


@record("recommend.attributes")
class Attributes:
    """Row n describes the nth id, and is blank unless `listed`."""

    frame: pl.DataFrame
    listed: Flags
    key: str
    title: str | None
    encoder: Encoder
    spellings: dict[str, str]

    def check(self) -> None:
        require(isinstance(self.frame, pl.DataFrame), "the attributes")
        require_array(self.listed, np.bool_, self.frame.height if self.frame.width else None)
        used = [field.column for field in self.encoder.fields] + [self.title] * bool(self.title)
        require(set(used) <= set(self.frame.columns), "an attribute's name")

    @classmethod
    def blank(cls, listing: Listing) -> "Attributes":
        nothing = np.zeros(0, bool)
        return cls(pl.DataFrame(), nothing, listing.key, listing.title, Encoder([], None), {})

    def listing(self, ids: pl.Series) -> Listing:
        """The table that these attributes came from. `ids` has the id of each row."""
        frame = self.frame.filter(self.listed) if self.frame.width else self.frame
        return Listing(ids.filter(self.listed), frame, self.key, self.title, self.spellings, [])

    def grown(self, count: int) -> "Attributes":
        if (more := count - len(self.listed)) == 0:
            return self
        frame = pl.concat([self.frame, self.frame.clear(more)]) if self.frame.width else self.frame
        return dataclasses.replace(self, frame=frame, listed=np.pad(self.listed, (0, more)))

    def merged(self, listing: Listing, numbers: Ints, count: int) -> "Attributes":
        """With the listing's cells in rows `numbers`. Columns that it lacks stay as they are."""
        grown, own = self.grown(count), as_table(self.frame)
        places = np.arange(count)
        places[numbers] = count + np.arange(len(numbers))
        columns = grown.frame.to_dict()
        for cells in listing.frame:
            name = own.find(cells.name) or cells.name
            old = columns.get(name, pl.Series(name, [], cells.dtype).extend_constant(None, count))
            columns[name] = pl.concat(_alike(old, cells.alias(name))).gather(places)
        is_listed = grown.listed.copy()
        is_listed[numbers] = True
        spellings = dict(listing.spellings) | self.spellings
        title = self.title or (listing.title and (own.find(listing.title) or listing.title))
        return dataclasses.replace(
            self, frame=pl.DataFrame(columns), listed=is_listed, title=title, spellings=spellings
        )

    def features(self, rows: Ints | None = None) -> Floats:
        """Of these rows, or of all."""
        if not self.encoder.fields:
            return np.zeros((len(self.listed) if rows is None else len(rows), 0), np.float32)
        return self.encoder.features(self.frame if rows is None else self.frame[rows])

    def describes(self, rows: Ints) -> Flags:
        """Whether each row, which may not exist, has attributes that the model uses."""
        inside = (rows >= 0) & (rows < len(self.listed)) & bool(self.encoder.fields)
        return inside & self.listed.take(rows, mode="clip")

    @cached_property
    def _features(self) -> tuple[Any, Floats]:
        features = self.encoder.sparse_features(self.frame)
        having = np.bincount(features.indices, minlength=features.shape[1])
        features.data *= np.log1p(self.frame.height / having[features.indices])  # rare tells more
        return features, features.power(2).sum(axis=1)

    def likeness(self, row: int) -> Floats:
        """To every row: 1 for the same attributes, and 0 or less for nothing in common."""
        features, squares = self._features
        return 2 * (features @ features[[row]].toarray()[0]) / (squares + squares[row] + 1e-30)


def _alike(old: pl.Series, new: pl.Series) -> list[pl.Series]:
    """Both in one type. A column keeps its kind, so that rules and features keep their meaning."""
    if old.dtype == new.dtype:
        return [old, new]
    if not old.count() or not new.count():
        dtype = old.dtype if old.count() else new.dtype
        return [
            pl.Series(c.name, [None] * len(c), dtype) if not c.count() else c for c in (old, new)
        ]
    if old.dtype == pl.String:
        return [old, as_text(new)]
    if old.dtype == pl.Boolean and new.dtype.is_numeric() and ((new == 0) | (new == 1)).all():
        return [old, new.cast(pl.Boolean)]
    if old.dtype.is_numeric() and (new.dtype.is_numeric() or new.dtype == pl.Boolean):
        dtype = pl.Float64() if old.dtype.is_float() or new.dtype.is_float() else pl.Int64()
        return [old.cast(dtype), new.cast(dtype)]
    cast = new.cast(old.dtype, strict=False) if old.dtype != pl.Boolean else new.clear(len(new))
    if old.dtype.is_temporal() and new.dtype.is_numeric():
        cast = new.clear(len(new))
    if len(odd := new.filter(cast.is_null()).drop_nulls()):
        raise LikelyError(
            f'"{odd[0]}" does not suit column {old.name}, which holds values such as '
            f"{old.drop_nulls()[0]}. Correct it, or fit again."
        )
    return [old, cast]
