"""A verdict from the labels, and a guard for the kinds of fault that they have not shown.

    log odds(x) = w * trees(x) + (1 - w) * logistic(x)
    margin(x)   = max(log odds(x) - cut,  novelty(x))

A row is flagged where the margin is above 0, so by either part. With e the excess of the density's
rarity over its own threshold, novelty is 10 e below it and log(1 + e) above: the heavy tail of the
normal rows must not outrank the faults that the labels have shown.
"""

import math
from dataclasses import dataclass

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.threads import over_ranges
from likely._model.records import record, require, require_array
from likely.anomaly.classifier.inputs import Cells, Encoder, normal_scores
from likely.anomaly.classifier.trees import Trees
from likely.anomaly.density.ensemble import Density
from likely.anomaly.density.supervised import Stack
from likely.anomaly.stats.calibration import Calibration

_FADING = 10  # log odds for each power of ten under the guard: only rows near it change their rank
_ROWS_AT_ONCE = 4096  # their inputs stay in the cache


@dataclass
class Verdicts:
    """Which rows the trees flag, and what they saw of each."""

    cells: Cells
    by_trees: Flags


def margins(log_odds: Floats, cut: float, rarity: Floats, guard: float) -> Floats:
    if guard == math.inf:
        return log_odds - cut
    excess = rarity - guard
    novelty = np.minimum(np.log1p(np.abs(excess)), _FADING * excess)
    return np.maximum(log_odds - cut, novelty)


@record("anomaly.classifier")
class Classifier:
    encoder: Encoder
    trees: Trees  # their weight is in the leaves,
    logistic: Stack  # and this one's in the coefficients
    cut: float
    guard: float  # the density's own threshold, as a rarity; infinite where it has none
    calibration: Calibration  # of the margins
    telling: Ints  # the columns that the trees rely on most, among measurements and categories
    guard_record: tuple[int, int]  # on held-out rows: what the density alone caught, and its errors

    def log_odds(self, density: Density, cells: Cells, n_jobs: int | None = 1) -> Floats:
        def of(part: Cells) -> Floats:
            linear = self.logistic.log_odds(part.rarity[:, None], normal_scores(density, part))
            return self.trees.add_to(linear, self.encoder.matrix(density, part))

        if (rows := len(cells.rarity)) <= _ROWS_AT_ONCE:
            return of(cells)
        parts = over_ranges(lambda a, b: of(cells.take(slice(a, b))), rows, _ROWS_AT_ONCE, n_jobs)
        return np.concatenate(parts)

    def judge(self, density: Density, cells: Cells, n_jobs: int | None) -> tuple[Floats, Verdicts]:
        """And first, how rare each row's margin is among normal rows."""
        log_odds = self.log_odds(density, cells, n_jobs)
        rarity = self.calibration.rarity(margins(log_odds, self.cut, cells.rarity, self.guard))
        return rarity, Verdicts(cells, log_odds > self.cut)

    def check(self) -> None:
        owners = self.encoder.owners
        require(self.trees.width == len(owners), "the trees' width")
        require(len(self.logistic.centre) == 1 and math.isfinite(self.cut), "the classifier")
        require_array(self.telling, np.int64, None, below=owners[self.encoder.rarity_column])
