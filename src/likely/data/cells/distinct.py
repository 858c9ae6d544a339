"""A column of text as its distinct cells, so that Python looks at each of those once."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Ints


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
