"""The table of what is known about each item, or each user."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require, require_array
from likely.data.cells.categories import as_text
from likely.data.cells.formats import TableFormat
from likely.data.table import as_table
from likely.errors import LikelyError
from likely.recommend.inputs.catalogue.encoder import Encoder


class Listing(NamedTuple):
    """A table of attributes as it was given, with one row for each id."""

    ids: pl.Series
    frame: pl.DataFrame
    key: str
    title: str | None
    formats: TableFormat
    notes: list[str]

    def where(self, kept: Flags | pl.Series) -> "Listing":
        frame = self.frame.filter(kept) if self.frame.width else self.frame
        return self._replace(ids=self.ids.filter(kept), frame=frame)

    def without(self, ids: Sequence[str]) -> "Listing":
        return self.where(~as_text(self.ids).is_in(list(ids))) if ids else self


@record("recommend.attributes")
class Attributes:
    """Row n describes the nth id, and is blank unless `listed`."""

    frame: pl.DataFrame
    listed: Flags
    key: str
    title: str | None
    encoder: Encoder
    formats: TableFormat

    def check(self) -> None:
        require(isinstance(self.frame, pl.DataFrame), "the attributes")
        require_array(self.listed, np.bool_, self.frame.height if self.frame.width else None)
        used = [field.column for field in self.encoder.fields] + [self.title] * bool(self.title)
        require(set(used) <= set(self.frame.columns), "an attribute's name")

    @classmethod
    def blank(cls, listing: Listing) -> "Attributes":
        nothing = np.zeros(0, bool)
        return cls(
            pl.DataFrame(), nothing, listing.key, listing.title, Encoder([], None), TableFormat()
        )

    def listing(self, ids: pl.Series) -> Listing:
        """The table that these attributes came from. `ids` has the id of each row."""
        return Listing(ids, self.frame, self.key, self.title, self.formats, []).where(self.listed)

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
        formats = listing.formats.including(self.formats.formats)
        title = self.title or (listing.title and (own.find(listing.title) or listing.title))
        return dataclasses.replace(
            self, frame=pl.DataFrame(columns), listed=is_listed, title=title, formats=formats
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
