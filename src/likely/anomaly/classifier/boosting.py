"""Grow trees with scikit-learn's histogram boosting, and copy them into arrays.

Of the well-kept libraries, it alone brings its own OpenMP runtime on Linux, macOS and Windows.
Only a fit imports this module.
"""

from functools import cache
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import ThreadpoolController

from likely._arrays import Flags, Floats, Ints
from likely._kernels.density.classifier import LEAVES
from likely.anomaly.classifier.trees import Trees

# Few and small trees: the folds' models are averaged, which does the rest of the smoothing.
_SETTINGS = {
    "max_iter": 70,
    "learning_rate": 0.16,
    "max_leaf_nodes": 14,
    "min_samples_leaf": 8,  # labelled anomalies may be a handful
    "l2_regularization": 1.0,  # or a leaf of near-certain rows would jump by its tiny Hessian
    "max_features": 0.4,
    "max_bins": 127,
    "early_stopping": False,
}


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


def boosted(rows: Floats, labels: Flags, rising: Flags, seed: int) -> Any:
    """The library's model. Its log odds never fall as a `rising` column grows."""
    model = HistGradientBoostingClassifier(
        **_SETTINGS, monotonic_cst=rising.astype(int), random_state=seed % 2**32
    )
    # The folds fill the cores; and OpenMP's own threads would hang a later fit in a forked child.
    with _openmp().limit(limits=1):
        return model.fit(rows, labels)


def as_arrays(model: Any, columns: Ints, width: int) -> tuple[Trees, Floats]:
    """For rows of this `width`, of which the model saw `columns`; and each column's total gain."""
    trees = [predictor.nodes for (predictor,) in model._predictors]
    sizes = [len(nodes) for nodes in trees]
    nodes, tree = np.concatenate(trees), np.repeat(np.arange(len(trees)), sizes)
    root, is_leaf = np.repeat(np.cumsum(sizes) - sizes, sizes), nodes["is_leaf"] > 0
    # Nodes come depth first, so the leaves before a node are those on its left.
    before: Ints = np.cumsum(is_leaf) - is_leaf
    before -= before[root]
    leaves = np.zeros((len(trees), LEAVES))
    leaves[tree[is_leaf], before[is_leaf]] = nodes["value"][is_leaf]
    leaves[0] += model._baseline_prediction.item()
    splits, root = nodes[~is_leaf], root[~is_leaf]
    left, right = (np.left_shift(1, before[root + splits[side]]) for side in ("left", "right"))
    column = columns[splits["feature_idx"]]
    arrays = Trees(
        width,
        leaves,
        tree[~is_leaf],
        column,
        np.array(splits["num_threshold"], np.float64),
        splits["missing_go_to_left"] > 0,
        (right - left).astype(np.uint16),
    )
    return arrays, np.bincount(column, splits["gain"], width).astype(float)
