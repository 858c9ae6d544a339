"""Between ids and row numbers. Two ids are the same if they are written the same."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Ints
from likely._model.records import record, require
from likely.data.cells.categories import FLOAT_ID, as_text
from likely.data.cells.identifiers import plain_ids
from likely.data.cells.short_path import is_few
from likely.data.frames.values import series_of
from likely.data.table import Table, as_table
from likely.errors import LikelyError

_DICT_ADVANTAGE = 20  # a dict that is built already beats a join for a twentieth of its ids
_MOST_CHUNKS = 32  # each addition is a chunk, and look-ups slow down with their number


def ids_in(table: Table, column: str) -> pl.Series:
    """A column of ids, with null for a blank."""
    return table.ids(column)


def as_ids(given: Any) -> pl.Series:
    """One id, or any collection of them."""
    if type(given).__module__.startswith("pyspark"):
        as_table(given)  # refuses it, and says why
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        given = [given]
    if getattr(given, "ndim", 1) != 1 or hasattr(given, "columns"):
        raise LikelyError("Expected an id or a list of ids, but got a table. Give one column.")
    if isinstance(given, np.ndarray) and given.dtype != object:
        given = pl.Series(given)
    elif type(given).__module__.startswith("pandas") and hasattr(given, "to_frame"):
        table = as_table(given.to_frame())
        given = table.cells(table.columns[0])
    elif type(given).__module__.startswith("pyarrow"):
        given = pl.Series(given)
    return plain_ids(given if isinstance(given, pl.Series) else series_of("", list(given)))


def in_type(cells: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """The ids in this type, unless that would change how one is written."""
    if cells.dtype == dtype:
        return cells
    texts = as_text(cells)
    cast = texts.cast(dtype, strict=False)
    return cast if as_text(cast).equals(texts) else None


def joined(first: pl.Series, second: pl.Series) -> pl.Series:
    """One after the other, in the first one's type if that can hold both."""
    alike = in_type(second, first.dtype)
    return pl.concat([as_text(first), as_text(second)] if alike is None else [first, alike])


@record("data.ids")
class Ids:
    """Row n belongs to the nth id. Those after the `fitted` ones came with updates."""

    values: pl.Series
    fitted: int

    def check(self) -> None:
        require(isinstance(self.values, pl.Series) and not self.values.has_nulls(), "the ids")
        require(0 <= self.fitted <= len(self), "the number of ids")

    @classmethod
    def factorize(cls, cells: pl.Series) -> tuple["Ids", Ints]:
        """The distinct names in order, and each row's place among them; -1 for a blank."""
        distinct = cells.drop_nulls().unique().sort()
        names = cls(distinct, len(distinct))
        return names, names.find(cells)

    def __len__(self) -> int:
        return len(self.values)

    def _numbers(self, start: int, stop: int) -> dict[str, int]:
        texts = as_text(self.values[start:stop]).to_list()
        return dict(zip(texts, range(start, stop), strict=True))

    @cached_property
    def _first(self) -> dict[str, int]:
        return self._numbers(0, self.fitted)

    @cached_property
    def _later(self) -> dict[str, int]:
        return self._numbers(self.fitted, len(self))

    @cached_property
    def by_text(self) -> Ints:
        return as_text(self.values).arg_sort().to_numpy().astype(np.int32)

    def number_of(self, text: str) -> int:
        """-1 for an unknown id."""
        number = self._first.get(text, self._later.get(text, -1))
        if number >= len(self.values):  # the dict is shared with ids that have grown since
            return -1
        if number < 0 and text and FLOAT_ID.fullmatch(text) and self._are_whole:
            return self.number_of(text[:-2])
        return number

    @cached_property
    def _are_whole(self) -> bool:
        """Then 13001.0 is 13001, also in a question."""
        return all(map(str.isdecimal, self._first))

    def find(self, cells: pl.Series) -> Ints:
        """The number of each id, or -1."""
        has_dict = "_first" in vars(self)
        if is_few(len(cells)) or (has_dict and len(cells) * _DICT_ADVANTAGE <= len(self)):
            return np.array([*map(self.number_of, as_text(cells).to_list())], np.int32)
        known = self.values
        if cells.dtype != known.dtype or cells.dtype.is_float():
            cells, known = as_text(cells), as_text(known)
        numbers = pl.Series(np.arange(len(self), dtype=np.int32))
        found = cells.replace_strict(known, numbers, default=-1)
        if cells.dtype == pl.String and len(rows := (found < 0).arg_true()):
            rows = rows.filter(cells[rows].str.ends_with(".0"))
            if len(rows) and self._are_whole:
                digits = cells[rows].str.strip_suffix(".0")
                found.scatter(rows, digits.replace_strict(known, numbers, default=-1))
        return found.to_numpy(writable=True)

    def including(self, cells: pl.Series) -> tuple["Ids", Ints]:
        """These ids and then the new ones among `cells` as they come, and the number of each cell.

        A server adds ids one by one, so its cost must not grow with those that there are.
        """
        numbers = self.find(cells)
        if not (unknown := numbers < 0).any():
            return self, numbers
        cells = cells if unknown.all() else cells.filter(unknown)
        new = cells.unique(maintain_order=True) if len(cells) > 1 else cells
        values = joined(self.values, new)
        grown = Ids(values.rechunk() if values.n_chunks() > _MOST_CHUNKS else values, self.fitted)
        kept = vars(self)
        vars(grown).update({name: kept[name] for name in ("_first", "_are_whole") if name in kept})
        if "_later" in kept and len(self._later) == len(self) - self.fitted:
            self._later.update(zip(as_text(new), range(len(self), len(grown)), strict=True))
            vars(grown)["_later"] = self._later
        numbers[unknown] = len(self) + (Ids(new, len(new)).find(cells) if len(cells) > 1 else 0)
        return grown, numbers


class IdColumn:
    """Collects a column of ids batch by batch, as integers."""

    def __init__(self) -> None:
        self._text = pl.Categorical(pl.Categories.random())
        self._parts: list[pl.Series] = []

    def add(self, cells: pl.Series) -> None:
        self._parts.append(cells.cast(self._text) if cells.dtype == pl.String else cells)

    def numbered(self) -> tuple[pl.Series, Ints]:
        """The distinct ids in the order of their text, and each row's place among them."""
        parts, self._parts = [part for part in self._parts if len(part)] or self._parts, []
        if len({part.dtype for part in parts}) > 1:
            parts = [as_text(part).cast(self._text) for part in parts]
        cells = pl.concat(parts)
        distinct = cells.unique()
        distinct = distinct.gather(as_text(distinct).arg_sort())
        keys, numbers = distinct.to_physical(), np.arange(len(distinct), dtype=np.int32)
        if keys.dtype.is_integer() and len(keys) and keys.is_between(0, 4 * len(cells)).all():
            places = keys.cast(pl.Int64).to_numpy()
            lookup = np.zeros(places.max() + 1, np.int32)
            lookup[places] = numbers
            narrow = cells.to_physical().cast(pl.UInt32 if len(lookup) < 2**32 else pl.Int64)
            return plain_ids(distinct), lookup[narrow.to_numpy()]
        found = cells.to_physical().replace_strict(keys, pl.Series(numbers), return_dtype=pl.Int32)
        return plain_ids(distinct), found.to_numpy()
