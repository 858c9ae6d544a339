"""Fit trees and a logistic regression without each fold in turn, and average the folds' models.

Each row then has log odds from models that have not seen it, and no further fit is needed.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.threads import in_parallel
from likely._progress import progress
from likely.anomaly.classifier.inputs import Cells, Encoder, normal_scores
from likely.anomaly.classifier.trees import Trees, weighted_sum
from likely.anomaly.density.ensemble import Density
from likely.anomaly.density.supervised import Stack, fit_stack, score_scales

_MOST_COLUMNS = 150  # the time to grow a tree is in step with them; the logistic model sees all
_MOST_TELLING = 16  # a reason tries each of them
_TREE_SHARES = np.linspace(0.05, 0.95, 10)  # neither part drops out, so no two rows need tie
_TEMPERATURE = 2  # of the likelihood, since the folds' models have most of their rows in common


@dataclass
class Bag:
    encoder: Encoder
    trees: list[Trees]
    logistics: list[Stack]
    gains: Floats  # for each column of the encoder's matrix
    held_out: Floats  # rows x 2: the log odds by the trees, and by the logistic regression

    def averaged(self, tree_share: float) -> tuple[Trees, Stack]:
        first = self.logistics[0]
        mean = np.mean([logistic.coefficients for logistic in self.logistics], axis=0)
        logistic = Stack(first.centre, first.spread, (1 - tree_share) * mean)
        return weighted_sum(self.trees, tree_share / len(self.trees)), logistic

    def telling(self) -> Ints:
        gains = np.bincount(self.encoder.owners, self.gains)[:-1]
        return np.argsort(-gains, kind="stable")[:_MOST_TELLING]


def mixed(held_out: Floats, tree_share: float) -> Floats:
    return held_out @ np.array([tree_share, 1 - tree_share])


def best_tree_share(held_out: Floats, labels: Flags) -> float:
    """The posterior mean under the held-out likelihood, which stays near a half on few labels."""
    log_odds = held_out @ np.stack([_TREE_SHARES, 1 - _TREE_SHARES])
    losses = np.logaddexp(0, log_odds).sum(axis=0) - log_odds[labels].sum(axis=0)
    return float(np.average(_TREE_SHARES, weights=np.exp((losses.min() - losses) / _TEMPERATURE)))


def _worth_splitting(rows: Floats, labels: Flags) -> Ints:
    """The columns that vary; of very many, those in which the two kinds of row differ most."""
    blank = np.isnan(rows)
    varies = np.fmin.reduce(rows) < np.fmax.reduce(rows)
    columns = np.flatnonzero(varies | (blank.any(axis=0) & ~blank.all(axis=0)))
    if len(columns) <= _MOST_COLUMNS:
        return columns
    cells = np.arcsinh(np.nan_to_num(rows[:, columns]))
    z = (cells - cells.mean(axis=0)) / np.maximum(cells.std(axis=0), np.finfo(float).tiny)
    gaps = [abs(part[labels].mean(axis=0) - part[~labels].mean(axis=0)) for part in (z, abs(z))]
    return np.sort(columns[np.argsort(-np.maximum(*gaps), kind="stable")[:_MOST_COLUMNS]])


def fit_bag(
    encoder: Encoder, density: Density, cells: Cells, labels: Flags, fold: Ints, seed: int,
    n_jobs: int | None,
) -> Bag:  # fmt: skip
    """The rows outside each fold must be of both kinds."""
    from likely.anomaly.classifier.boosting import as_arrays, boosted

    matrix, gaussianised = encoder.matrix(density, cells), normal_scores(density, cells)
    rarity, held_out = cells.rarity[:, None], np.empty((len(labels), 2))
    scales = score_scales(rarity[~labels])

    def fit(k: int) -> tuple[Trees, Stack, Floats]:
        known, unseen, columns = fold != k, fold == k, encoder.columns_for(k)
        rows = matrix[known]
        worth_it = columns[_worth_splitting(rows[:, columns], labels[known])]
        columns = np.union1d(worth_it, [encoder.rarity_column])
        model = boosted(rows[:, columns], labels[known], columns == encoder.rarity_column, seed + k)
        trees, gains = as_arrays(model, columns, matrix.shape[1])
        logistic = fit_stack(rarity[known], gaussianised[known], labels[known], np.ones(1), scales)
        held_out[unseen, 0] = trees.add_to(np.zeros(unseen.sum()), matrix[unseen])
        held_out[unseen, 1] = logistic.log_odds(rarity[unseen], gaussianised[unseen])
        advance(1)
        return trees, logistic, gains

    folds = range(fold.max() + 1)
    # scikit-learn saves and restores the warning filters, which threads would leave in a muddle.
    with progress("Learning from the labels", len(folds)) as advance, warnings.catch_warnings():
        trees, logistics, gains = zip(*in_parallel(fit, folds, n_jobs), strict=True)
    return Bag(encoder, list(trees), list(logistics), np.sum(gains, axis=0), held_out)
