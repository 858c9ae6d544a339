"""From format 1, which 0.1.0 wrote, to format 2."""

from typing import Any

from likely._model.migrations.format_1.columns import upgrade_columns
from likely._model.migrations.format_1.detector import upgrade_detector
from likely._model.migrations.format_1.names import STORED_NAMES
from likely._model.migrations.format_1.recommender import upgrade_recommender
from likely._model.records import stored_in


def upgrade(content: dict[str, Any]) -> None:
    for stored in stored_in(content):
        stored.name = STORED_NAMES[stored.name]
    upgrade_columns(content)
    params, model = content["params"], content["state"]
    if model.name == "anomaly.model":
        upgrade_detector(params, model)
    if model.name == "recommend.model":
        upgrade_recommender(model)
