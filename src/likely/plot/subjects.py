"""What a picture of a recommender is of."""

from typing import Any

from likely.errors import LikelyError
from likely.recommend.recommender import Recommender
from likely.recommend.state import RecommenderState


def recommender_state(recommender: Any) -> RecommenderState:
    if not isinstance(recommender, Recommender):
        raise LikelyError(f"This draws a Recommender, not a {type(recommender).__name__}.")
    return recommender._fitted
