"""What the classifier sees of a row.

The trees' columns are: the measurements; their residuals, where groups or times move them; their
partial residuals, which show a broken relation to a tree that can cut only one column at a time;
the density's rarity; and the rank of each category's level.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._kernels.density.classifier import partial_residuals
from likely._model.records import record, require, require_array
from likely.anomaly.baseline.baseline import Residuals
from likely.anomaly.columns.observations import Observations
from likely.anomaly.density.ensemble import FINE_NORMAL, Density
from likely.data.ids import Ids

_MOST_PARTIALS = 16  # among more columns they only doubled the time of a fit
_ROWS_FOR_A_LEVEL = 10  # rarer levels are pooled, or each would name its own rows' labels
_PRIOR_ROWS = 20  # the weight of the overall rate in each level's own
_BLANK = -2  # its code; that of a rare or unseen level is -1


@dataclass
class Cells:
    numbers: Floats
    standard: Floats
    z: Floats
    rarity: Floats  # of the density's score
    codes: Ints  # rows x categories

    def take(self, rows: Ints | slice) -> "Cells":
        return Cells(*(part[rows] for part in vars(self).values()))


@record("anomaly.level_ranks")
class LevelRanks:
    """A category's levels by their rate of anomalies, which is the best order for a split."""

    names: Ids  # the commonest first
    ranks: Floats  # (levels, blank, other) x folds: each fold's trees have their own order

    def codes(self, cells: pl.Series) -> Ints:
        codes = self.names.find(cells)
        return np.where(cells.is_null().to_numpy(), _BLANK, codes) if cells.null_count() else codes

    @property
    def usual_code(self) -> int:
        """The commonest level among those in the less suspect half."""
        ranks = self.ranks.mean(axis=1)
        calm = np.flatnonzero(ranks[: len(self.names)] <= np.median(ranks))
        return int(calm[0]) if len(calm) else int(ranks.argmin())

    def check(self) -> None:
        require_array(self.ranks, np.float64, len(self.names) + 2, None)


def rank_levels(cells: pl.Series, labels: Flags, fold: Ints) -> LevelRanks:
    """No row's label has a say in the ranks of its own fold."""
    names, codes = Ids.factorize(cells)
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= _ROWS_FOR_A_LEVEL)]
    ranks = np.empty((len(common) + 2, fold.max() + 1))
    levels = LevelRanks(Ids(names.values.gather(common), len(common)), ranks)
    codes = levels.codes(cells) % len(ranks)
    for k in range(ranks.shape[1]):
        known, odd = codes[fold != k], labels[fold != k]
        anomalies, rows = (np.bincount(part, minlength=len(ranks)) for part in (known[odd], known))
        rates = (anomalies + _PRIOR_ROWS * odd.mean()) / (rows + _PRIOR_ROWS)
        ranks[:, k] = np.unique(rates, return_inverse=True)[1]
    return levels


@record("anomaly.encoder")
class Encoder:
    measurements: int
    has_residuals: bool
    partials: Ints  # the measurement behind each partial residual
    categories: list[LevelRanks]

    @classmethod
    def of(
        cls, measurements: int, has_residuals: bool, dense: Ints, categories: list[LevelRanks]
    ) -> "Encoder":
        """`dense` are the measurements that the density models."""
        partials = dense if 1 < len(dense) <= _MOST_PARTIALS else dense[:0]
        return cls(measurements, has_residuals, partials.astype(np.int64), categories)

    def cells(self, observations: Observations, residuals: Residuals, rarity: Floats) -> Cells:
        codes = np.empty((len(rarity), len(self.categories)), np.int64)
        for j, levels in enumerate(self.categories):
            codes[:, j] = levels.codes(observations.categories[j])
        return Cells(observations.numbers, residuals.standard, residuals.z, rarity, codes)

    def matrix(self, density: Density, cells: Cells) -> Floats:
        parts = [cells.numbers, cells.standard] if self.has_residuals else [cells.numbers]
        gaussian = density.gaussian
        if len(self.partials) and gaussian.precision is not None:
            partials = np.empty((len(cells.z), len(self.partials)))
            z = gaussian.scaler(cells.z, np.float64)
            require(len(self.partials) <= gaussian.width, "the number of partial residuals")
            partial_residuals(z, gaussian.means[0], gaussian.precision, partials)
            parts.append(partials)
        parts.append(cells.rarity[:, None])
        parts += [levels.ranks[cells.codes[:, j]] for j, levels in enumerate(self.categories)]
        return np.concatenate(parts, axis=1)

    @property
    def rarity_column(self) -> int:
        return self.measurements * (1 + self.has_residuals) + len(self.partials)

    @property
    def owners(self) -> Ints:
        """For each column of the matrix: its place among the measurements and the categories.

        The rarity's comes after them all.
        """
        count, folds = self.measurements, [levels.ranks.shape[1] for levels in self.categories]
        numbers = np.tile(np.arange(count), 1 + self.has_residuals)
        levels = np.repeat(count + np.arange(len(folds)), folds)
        return np.concatenate([numbers, self.partials, [count + len(folds)], levels])

    def columns_for(self, fold: int) -> Ints:
        """Those that one fold's trees may use."""
        first = self.rarity_column + 1
        folds = np.array([levels.ranks.shape[1] for levels in self.categories], np.int64)
        return np.append(np.arange(first), first + np.cumsum(folds) - folds + fold)

    def check_against(self, density: Density, measurements: int, categories: int) -> None:
        require_array(self.partials, np.int64, None, below=measurements)
        require((self.measurements, len(self.categories)) == (measurements, categories), "an input")
        require(FINE_NORMAL in density.members, "the classifier's density")
        has_relations = density.gaussian.precision is not None
        require(has_relations or not len(self.partials), "the classifier's density")


def normal_scores(density: Density, cells: Cells) -> Floats:
    """The logistic regression's view of the columns."""
    return density.members[FINE_NORMAL].scaler(cells.z)
