"""A detector of format 1."""

from typing import Any

from likely._model.records import Stored


def upgrade_detector(params: dict[str, Any], model: Stored) -> None:
    model.rename(layout="schema", facts="info")
    model.fields["memory"].rename(readings="observations")
