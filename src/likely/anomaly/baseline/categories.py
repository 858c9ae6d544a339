"""How rare a category is, also beside another, and whether it moves the measurements."""

from functools import cached_property

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require, require_array
from likely.anomaly.stats.group_moments import padded, sums_by
from likely.anomaly.stats.quantiles import column_quantiles
from likely.data.ids import Ids

_BORROWED_ROWS = 10.0 ** np.arange(-3, 3)
_LEAST_GAIN = 0.05  # in nats a row
_OPEN_SHARE = 0.002  # where more rows than this had a level of their own, new levels are usual


@record("anomaly.pairing")
class Pairing:
    """Counts of a category's levels beside those of the column that predicts it best."""

    parent: int  # among the groups, if there are any, and then the categories
    pairs: Ints  # parent's level x levels + own level, in order
    counts: Floats
    totals: Floats  # for each of the parent's levels
    borrowed: float  # how many rows the overall shares weigh as

    def shares(self, overall: Floats, pairs: Ints, parent: Ints, own: int) -> Floats:
        place = np.minimum(self.pairs.searchsorted(pairs), len(self.pairs) - 1)
        counts = np.where(self.pairs[place] == pairs, self.counts[place] - own, 0)
        totals = np.maximum(padded(self.totals)[parent] - own, 0)
        return (counts + self.borrowed * overall) / (totals + self.borrowed)

    def check(self) -> None:
        require_array(self.counts, np.float64, len(self.pairs))


def _pairs(parent: Ints, codes: Ints, levels: int) -> Ints:
    return np.where((parent < 0) | (codes < 0), -1, parent.astype(np.int64) * levels + codes)


@record("anomaly.category")
class Category:
    levels: Ids
    counts: Floats
    pairing: Pairing | None
    usual: float  # the median of -log p in the history

    @cached_property
    def is_closed(self) -> bool:
        """Whether the history suggests that it has shown every level (Good-Turing)."""
        return bool((self.counts == 1).sum() <= max(_OPEN_SHARE * self.counts.sum(), 1))

    @cached_property
    def _counts(self) -> Floats:
        return padded(self.counts)

    def energies(self, codes: Ints, columns: list[Ints], own: int = 0) -> Floats:
        """-log p of each row's level. With `own`, the row is among the counts, and is taken out."""
        shares = (np.maximum(self._counts[codes] - own, 0) + 0.5) / (self.counts.sum() + 0.5)
        if self.pairing:
            parent = columns[self.pairing.parent]
            shares = self.pairing.shares(
                shares, _pairs(parent, codes, len(self.levels)), parent, own
            )
        return -np.log(shares)

    def surprise(self, codes: Ints, blank: Flags, columns: list[Ints], own: int = 0) -> Floats:
        return np.maximum(self.energies(codes, columns, own) - self.usual, 0) * ~blank

    def commonest(self) -> list[str]:
        return self.levels.values.gather(np.argsort(-self.counts, kind="stable")[:6]).to_list()

    def check(self) -> None:
        require_array(self.counts, np.float64, len(self.levels))
        require(self.pairing is None or len(self.pairing.pairs), "a pairing")


def fit_category(levels: Ids, codes: Ints, columns: list[Ints], parents: list[int]) -> Category:
    """`parents` are the places in `columns` of those that it may depend on."""
    present = codes >= 0
    counts = np.bincount(codes[present], minlength=len(levels)).astype(float)
    best = Category(levels, counts, None, 0.0)
    tried = np.flatnonzero(present)[:: max(1, int(present.sum()) // 5000)]
    if not len(tried):
        return best

    def energies(category: Category) -> Floats:
        return category.energies(codes[tried], [column[tried] for column in columns], own=1)

    lowest = energies(best).mean() - _LEAST_GAIN
    for parent in parents if len(levels) > 1 else []:
        keys = _pairs(columns[parent], codes, len(levels))
        pairs, together = np.unique(keys[keys >= 0], return_counts=True)
        totals = np.bincount(columns[parent][keys >= 0], minlength=columns[parent].max() + 1)
        for borrowed in _BORROWED_ROWS if len(pairs) else []:
            pairing = Pairing(parent, pairs, together * 1.0, totals * 1.0, float(borrowed))
            trial = Category(levels, counts, pairing, 0.0)
            if (energy := energies(trial).mean()) < lowest:
                best, lowest = trial, energy
    return Category(levels, counts, best.pairing, float(np.median(energies(best))))


def moves_measurements(values: Floats, codes: Ints, levels: int) -> bool:
    """Whether the levels differ, in the middle or the spread of some column, beyond chance."""
    if levels < 2 or not values.size:
        return False
    low, middle, high = column_quantiles(values, [0.01, 0.5, 0.99])
    offsets = np.clip(values, low, high) - middle
    offsets = np.hstack([offsets, np.abs(offsets)])
    present = ~np.isnan(offsets) & (codes >= 0)[:, None]
    offsets = np.where(present, offsets, 0)
    count, sums = sums_by(codes, levels, present), sums_by(codes, levels, offsets)
    rows = np.maximum(count.sum(axis=0), 1)
    overall = sums.sum(axis=0) ** 2 / rows
    between = (sums**2 / np.maximum(count, 1)).sum(axis=0) - overall
    total = (offsets**2).sum(axis=0) - overall
    chance = (levels + 6 * np.sqrt(2 * levels) + 6) / rows
    return bool(
        (between > (0.005 + chance) * np.where(total > 1e-9 * overall, total, np.inf)).any()
    )


def blank_cells(cells: pl.Series) -> Flags:
    return cells.is_null().to_numpy() if cells.null_count() else np.zeros(len(cells), bool)
