"""Several sparse tables of links in one, so that all the links from an item lie together."""

from functools import cached_property

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.ranker.candidates import (
    TABLES,
    Table,
)
from likely._kernels.ranker.succession import place_rows
from likely._model.records import record, require, require_array
from likely.recommend.csr import Csr, starts_of


def interleaved(tables: dict[int, Csr], items: int) -> Csr:
    """Row `item * TABLES + table` of the result is row `item` of that table."""
    lengths = np.zeros((items, TABLES), np.int64)
    for table, rows in tables.items():
        lengths[: rows.height, table] = rows.lengths()
    indptr = starts_of(lengths.ravel())
    targets, weights = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    for table, rows in tables.items():
        starts = indptr[table::TABLES].copy()
        place_rows(rows.indptr, rows.indices, starts, targets)
        place_rows(rows.indptr, rows.data.view(np.int32), starts, weights.view(np.int32))
    return Csr(indptr, targets, weights)


def side_by_side(one: Csr, other: Csr) -> Csr:
    """Two tables of one height that have no link in common, as one."""
    both = interleaved({0: one, 1: other}, one.height)
    return both._replace(indptr=both.indptr[::TABLES].copy())


@record("recommend.link_tables")
class LinkTables:
    indptr: Ints
    targets: Ints
    weights: Floats

    def check(self) -> None:
        require_array(self.indptr, np.int64, None)
        require(len(self.indptr) % TABLES == 1 and self.indptr[0] == 0, "the links")
        require((np.diff(self.indptr) >= 0).all(), "a row's start")
        require_array(self.targets, np.int32, int(self.indptr[-1]), below=self.items)
        require_array(self.weights, np.float32, len(self.targets))

    @property
    def items(self) -> int:
        return len(self.indptr) // TABLES

    @cached_property
    def arrays(self) -> Table:
        return Table(self.indptr, self.targets, self.weights)

    def table(self, table: int) -> Csr:
        return Csr(*self.arrays).take(np.arange(self.items) * TABLES + table)

    def keeping(self, kept: Flags) -> "LinkTables":
        kept = kept[: self.items]
        rows = Csr(*self.arrays).where(kept[self.targets])
        rows = rows.take(np.flatnonzero(np.repeat(kept, TABLES)))
        return LinkTables(
            rows.indptr, (kept.cumsum() - 1).astype(np.int32)[rows.indices], rows.data
        )
