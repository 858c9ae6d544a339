"""How rare a category is, also beside another, and whether it moves the measurements.

    p(level) = (count + 1/2) / (rows + 1/2)
    p(level | parent) = (count together + b p(level)) / (count of the parent + b)

The weight b of the overall shares is chosen by the leave-one-out likelihood.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require, require_array
from likely.anomaly.stats.group_moments import padded, sums_by
from likely.anomaly.stats.quantiles import column_quantiles
from likely.data.ids import Ids

_BORROWED_ROWS = 10.0 ** np.arange(-3, 3)  # from a parent that fixes the level to one that hints
_LEAST_GAIN = 0.05  # in nats a row
_ROWS_TRIED = 5000  # show such a gain
_MOST_LEVELS = 100_000  # the commonest are kept, which bounds the model whatever comes
_FORGOTTEN = 0.01  # of a row: a level that has faded to less is new again
LEAST_EFFECT = 0.005  # of a column's variance
_CHANCE_DEVIATIONS = 6  # of a chi-square, since many columns and categories are tried
_FAR_LEVEL, _ROWS_OF_A_FAR_LEVEL = 4, 4  # deviations, and rows: too few to show in the variance


@dataclass
class LevelCounts:
    """How often each level of a category occurs. They merge."""

    levels: Ids
    counts: Floats

    @classmethod
    def of(cls, cells: pl.Series, weights: Floats | None = None) -> "LevelCounts":
        levels, codes = Ids.factorize(cells)
        counts = np.bincount(codes + 1, weights, len(levels) + 1)[1:].astype(float)
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
        kept = kept[counts[kept] >= _FORGOTTEN]
        return cls(Ids(levels.values.gather(kept), len(kept)), counts[kept])

    def merged(self, other: "LevelCounts") -> "LevelCounts":
        cells = pl.concat([self.levels.values, other.levels.values])
        return LevelCounts.of(cells, np.append(self.counts, other.counts))


def merged_counts(first: list[LevelCounts], second: list[LevelCounts]) -> list[LevelCounts]:
    return [one.merged(other) for one, other in zip(first, second, strict=True)]


@record("anomaly.pairing")
class Pairing:
    """Counts of a category's levels beside those of the column that predicts it best."""

    parent: int  # among the groups, if there are any, and then the categories
    pairs: Ints  # parent's level x levels + own level, in order
    counts: Floats
    totals: Floats  # for each of the parent's levels
    borrowed: float  # how many rows the overall shares weigh as

    def seen(self, pairs: Ints, parent: Ints, own: int) -> tuple[Floats, Floats]:
        """How often each pair was seen, and how often its parent."""
        place = np.minimum(self.pairs.searchsorted(pairs), len(self.pairs) - 1)
        counts = np.where(self.pairs[place] == pairs, self.counts[place] - own, 0)
        return counts, np.maximum(padded(self.totals)[parent] - own, 0)

    def check(self) -> None:
        require_array(self.counts, np.float64, len(self.pairs))


def _pairs(parent: Ints, codes: Ints, levels: int) -> Ints:
    return np.where((parent < 0) | (codes < 0), -1, parent.astype(np.int64) * levels + codes)


def _given_parent(overall: Floats, counts: Floats, totals: Floats, borrowed: float) -> Floats:
    return (counts + borrowed * overall) / (totals + borrowed)


@record("anomaly.category")
class Category:
    levels: Ids
    counts: Floats
    pairing: Pairing | None
    usual: float  # the median of -log p in the history

    @cached_property
    def _counts(self) -> Floats:
        return padded(self.counts)

    def faded(self, weight: float) -> LevelCounts:
        return LevelCounts(self.levels, self.counts * weight)

    def shares(self, codes: Ints, own: int) -> Floats:
        return (np.maximum(self._counts[codes] - own, 0) + 0.5) / (self.counts.sum() + 0.5)

    def energies(self, codes: Ints, columns: list[Ints], own: int = 0) -> Floats:
        """-log p of each row's level. With `own`, the row is among the counts, and is taken out."""
        shares = self.shares(codes, own)
        if pairing := self.pairing:
            parent = columns[pairing.parent]
            seen = pairing.seen(_pairs(parent, codes, len(self.levels)), parent, own)
            shares = _given_parent(shares, *seen, pairing.borrowed)
        return -np.log(shares)

    def surprise(self, codes: Ints, blank: Flags, columns: list[Ints], own: int = 0) -> Floats:
        return np.maximum(self.energies(codes, columns, own) - self.usual, 0) * ~blank

    def commonest(self) -> list[str]:
        """Every level, the commonest first."""
        return self.levels.values.gather(np.argsort(-self.counts, kind="stable")).to_list()

    def check(self) -> None:
        require_array(self.counts, np.float64, len(self.levels))
        require(self.pairing is None or len(self.pairing.pairs), "a pairing")


def fit_category(
    known: LevelCounts, codes: Ints, columns: list[Ints], parents: list[int]
) -> Category:
    """`parents` are the places in `columns` of those that it may depend on."""
    levels, present = known.levels, codes >= 0
    alone = Category(levels, known.counts, None, 0.0)
    tried = np.flatnonzero(present)[:: max(1, int(present.sum()) // _ROWS_TRIED)]
    if not len(tried):
        return alone
    overall = alone.shares(codes[tried], own=1)
    best, energies = None, -np.log(overall)
    lowest = energies.mean() - _LEAST_GAIN
    for parent in parents if len(levels) > 1 else []:
        keys = _pairs(columns[parent], codes, len(levels))
        pairs, together = np.unique(keys[keys >= 0], return_counts=True)
        if not len(pairs):
            continue
        totals = np.bincount(columns[parent][keys >= 0], minlength=columns[parent].max() + 1)
        counted = parent, pairs, together * 1.0, totals * 1.0
        seen = Pairing(*counted, 0.0).seen(keys[tried], columns[parent][tried], own=1)
        for borrowed in _BORROWED_ROWS.tolist():
            trial = -np.log(_given_parent(overall, *seen, borrowed))
            if trial.mean() < lowest:
                best, energies, lowest = Pairing(*counted, borrowed), trial, trial.mean()
    return Category(levels, known.counts, best, float(np.median(energies)))


def moves_measurements(
    values: Floats, codes: Ints, levels: int, least_effect: float = LEAST_EFFECT
) -> bool:
    """Whether the levels differ beyond chance, in the middle or the spread of some column.

    It is an analysis of variance of the winsorised values, and of their distances from the median
    (Brown and Forsythe). A rare level counts too if nearly all of its rows are far out.
    """
    if levels < 2 or not values.size:
        return False
    low, lower, middle, upper, high = column_quantiles(values, [0.01, 0.16, 0.5, 0.84, 0.99])
    offsets = np.clip(values, low, high) - middle
    offsets = np.hstack([offsets, np.abs(offsets)])
    present = ~np.isnan(offsets) & (codes >= 0)[:, None]
    offsets = np.where(present, offsets, 0)
    count, sums = sums_by(codes, levels, present), sums_by(codes, levels, offsets)
    rows = np.maximum(count.sum(axis=0), 1)
    overall = sums.sum(axis=0) ** 2 / rows
    between = (sums**2 / np.maximum(count, 1)).sum(axis=0) - overall
    total = (offsets**2).sum(axis=0) - overall
    total = np.where(total > 1e-9 * overall, total, np.inf)
    chance = (levels + _CHANCE_DEVIATIONS * (np.sqrt(2 * levels) + 1)) / rows
    if (between > (least_effect + chance) * total).any():
        return True
    is_far = np.abs(values - middle) > _FAR_LEVEL * (upper - lower) / 2
    is_far &= (values <= low) | (values >= high)
    far, count = sums_by(codes, levels, is_far), count[:, : values.shape[1]]
    return bool(((far >= _ROWS_OF_A_FAR_LEVEL) & (far >= count - count // 10) & (high > low)).any())


def blank_cells(cells: pl.Series) -> Flags:
    return cells.is_null().to_numpy() if cells.null_count() else np.zeros(len(cells), bool)
