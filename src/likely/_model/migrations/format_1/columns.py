"""What format 1 kept of a table's columns."""

from typing import Any

from likely._model.records import stored_in

_ROLES = {
    "free text": "free_text",
    "the label": "label",
    "category: not for a Gaussian": "unused_category",
}


def upgrade_columns(content: dict[str, Any]) -> None:
    for schema in stored_in(content, "anomaly.schema"):
        carried = schema.fields["carried"]
        schema.fields["carried"] = {name: _ROLES.get(role, role) for name, role in carried.items()}
