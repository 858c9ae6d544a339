"""A recommender of format 1."""

from likely._model.migrations.format_1.origin import upgrade_origin
from likely._model.records import Stored, stored_in


def upgrade_recommender(model: Stored) -> None:
    upgrade_origin(model)
    model.rename(catalogue="item_attributes", people="user_attributes")
    for factors in stored_in(model, "recommend.factors"):
        factors.rename(doubt="noise_sd")
