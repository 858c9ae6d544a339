"""Content-based filtering: a ridge regression for each user on the items' features."""

import numpy as np

from likely._kernels.factors.least_squares import solve_rows
from likely.recommend.models.factors import Factors, Side, problem_of
from likely.recommend.models.training_set import Training


def fit_content(data: Training) -> tuple[Factors, list[float]]:
    """The features are the items' factors, and the intercept is the user's bias."""
    size, penalty, mean = data.item_features.shape[1], data.settings.penalty(10), data.scale.mean
    features = np.column_stack([data.item_features, np.zeros(data.items)])  # float64: any units do
    base = np.diag([penalty] * size + [0.0])
    ratings = data.pairs.rated.holding(data.pairs.values.astype(np.float64) - mean)
    solution = solve_rows(ratings, problem_of(features, base), n_jobs=data.n_jobs)
    theta = np.ascontiguousarray(solution.means)
    users = Side.of(theta, base, data.user_counts, data.user_features, data.n_jobs)
    as_given = np.eye(size + 1, k=-1)
    items = Side(features, np.ones(data.items), base, as_given, as_given)
    cost = (solution.errors.sum() + penalty * np.sum(theta[:, :size] ** 2)) / 2
    return Factors(mean, 1.0, users, items), [float(cost)]
