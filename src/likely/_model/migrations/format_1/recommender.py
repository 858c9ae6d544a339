"""A recommender of format 1."""

from likely._model.records import Stored, stored_in


def upgrade_recommender(model: Stored) -> None:
    model.rename(catalogue="item_attributes", people="user_attributes")
    for factors in stored_in(model, "recommend.factors"):
        factors.rename(doubt="noise_sd")
