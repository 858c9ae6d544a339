"""A column cut down to what Python can look at: its distinct cells, or a sample."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Ints

SAMPLE = 1000
_SPOTS = np.sort(np.arange(SAMPLE) * 0.5**0.5 % 1)  # spread evenly, in step with no cycle


def spread(cells: pl.Series) -> pl.Series:
    """Up to `SAMPLE` cells that are not null, from all over the column."""
    if cells.has_nulls():
        cells = cells.drop_nulls()
    if len(cells) <= SAMPLE:
        return cells
    return cells[pl.Series((_SPOTS * len(cells)).astype(np.uint32))]  # `gather` plans a query


class Distinct(NamedTuple):
    texts: list[str]  # that of a null is empty
    of_rows: Ints

    @classmethod
    def of_few(cls, texts: Iterable[str]) -> "Distinct":
        places: dict[str, int] = {}
        of_rows = np.array([places.setdefault(text, len(places)) for text in texts], np.intp)
        return cls(list(places), of_rows)

    @classmethod
    def of_many(cls, cells: pl.Series) -> "Distinct":
        cells = cells.fill_null("")
        unique = cells.unique(maintain_order=True)
        of_rows = cells.replace_strict(unique, pl.int_range(len(unique), eager=True))
        return cls(unique.to_list(), of_rows.to_numpy())

    @property
    def counts(self) -> Ints:
        return np.bincount(self.of_rows, minlength=len(self.texts))

    def first_row(self, chosen: Iterable[bool]) -> int | None:
        """That has one of the chosen texts."""
        flags = np.fromiter(chosen, bool)
        return int(np.argmax(flags[self.of_rows])) if flags.any() else None
