"""The textbook formulas as plain functions on arrays. Y and R are items x users."""

from likely.anomaly.textbook import estimate_gaussian, multivariate_gaussian, select_threshold
from likely.recommend.textbook import (
    collaborative_cost,
    fit_item_features,
    fit_user_parameters,
    normalize_ratings,
    related_items,
)

__all__ = [
    "collaborative_cost",
    "estimate_gaussian",
    "fit_item_features",
    "fit_user_parameters",
    "multivariate_gaussian",
    "normalize_ratings",
    "related_items",
    "select_threshold",
]
