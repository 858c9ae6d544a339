"""The served models for a reader: /models, and OpenAPI with each model's own columns."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import polars as pl

import likely
from likely.data.expressions import MAX_LENGTH
from likely.recommend.ledger import Ledger
from likely.server.models import Served, Slot
from likely.server.settings import MAX_BODY_BYTES, MAX_IDS, MAX_N, MAX_ROWS, Settings

Schema = dict[str, Any]

_ID = {"type": ["string", "integer"], "minLength": 1}
_IDS = {"type": "array", "items": _ID, "maxItems": MAX_IDS}
_FILTERS = {
    "n": {"type": "integer", "minimum": 0, "maximum": MAX_N, "default": 10},
    "where": {
        "type": "string",
        "maxLength": MAX_LENGTH,
        "description": "A condition on the items' attributes, as in SQL.",
    },
    "exclude": _IDS | {"description": "Never these items."},
    "among": _IDS | {"description": "Only these items."},
}
_OPTIONS = _FILTERS | {
    "repeat": {
        "enum": [False, True, "only"],
        "description": "Allow items that the user has; `only` gives just those, to buy again.",
    },
    "cart": _IDS | {"description": "The items that the user holds now."},
    "new_share": {
        "type": "number",
        "minimum": 0,
        "maximum": 1,
        "description": "The share of slots for items that have had no chance yet.",
    },
}
_AT_MOST = {"type": "object", "additionalProperties": {"type": "integer", "minimum": 1}}
_AT_MOST_IN_QUERY = {
    "type": "array",
    "items": {"type": "string", "pattern": "^.+=[0-9]+$"},
    "description": "As `category=2`: so many items at most of each value of a column.",
}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "schema": {"type": "string"},
    "description": "Any text of your own. A request that is sent again with it counts once.",
}
_TEXT = {"type": ["string", "null"]}
_READING = {
    "separator": {"type": "string", "description": "What stands between the cells of CSV."},
    "decimal": {"enum": [".", ","], "description": "The decimal mark, for 1,234."},
    "day_first": {"type": "boolean", "description": "Whether 03/04/2025 is in April."},
}


def describe(slot: Slot) -> dict[str, Any]:
    served = slot.served
    return {
        "name": served.name,
        "kind": served.kind,
        "saved_at": datetime.fromtimestamp(slot.saved_at, UTC).isoformat(),
        "columns": list(served.example),
        "summary": served.model.summary(),
    }


def _object(properties: Schema, *required: str) -> Schema:
    return {"type": "object", "properties": properties, "required": list(required)}


def _json(schema: Schema, example: Any = None) -> Schema:
    return {"application/json": {"schema": schema} | ({"example": example} if example else {})}


def _row(frame: pl.DataFrame, ids: Sequence[str] = ()) -> Schema:
    def kind(cells: pl.Series) -> Schema:
        dtype = cells.dtype
        if dtype.is_nested():
            return {}
        is_number = dtype.is_numeric() and cells.name not in ids
        name = "boolean" if dtype == pl.Boolean else "number" if is_number else "string"
        return {"type": [name, "null"]}

    return _object({cells.name: kind(cells) for cells in frame})


_ERROR = _json(_object({"detail": {"type": "string"}}, "detail"))
_INCIDENT = _object(
    dict.fromkeys(("event", "incident", "time", "kind", "column", "reason"), _TEXT) | {"group": {}}
)


def _operation(
    summary: str, reply: Schema | None, query: Schema | None = None, body: Schema | None = None
) -> Schema:
    """`reply` describes one of the reply's rows."""
    content: Schema = {"notes": {"type": "array", "items": {"type": "string"}}}
    rows = {} if reply is None else {"rows": {"type": "array", "items": reply}}
    parameters = [
        {"name": name, "in": "query", "required": name == "item", "schema": schema}
        | ({"example": schema["examples"][0]} if "examples" in schema else {})
        for name, schema in (query or {}).items()
    ]
    return {
        "summary": summary,
        "parameters": parameters,
        **({"requestBody": {"required": True, "content": body}} if body else {}),
        "responses": {
            "200": {"description": "Done.", "content": _json(_object(rows | content, *rows))},
            "4XX": {"description": "Bad input, with its cause.", "content": _ERROR},
        },
    }


def _write(summary: str, body: Schema | None, reply: Schema | None = None) -> Schema:
    operation = _operation(summary, reply, _READING if body else None, body)
    operation["parameters"].insert(0, _KEY)
    responses = operation["responses"]
    done = responses["200"]["content"]["application/json"]["schema"]
    done["properties"]["accepted"] = {"type": "integer"}
    responses["503"] = {"description": "The disk is full. Send it again.", "content": _ERROR}
    return operation


def _rows_body(example: dict[str, Any], row: Schema) -> Schema:
    frame = pl.DataFrame([example])
    rows = _object({"rows": {"type": "array", "items": row, "maxItems": MAX_ROWS}}, "rows")
    text = {"schema": {"type": "string"}, "example": frame.write_csv()}
    return _json(rows, {"rows": json.loads(frame.write_json())}) | {"text/csv": text}


def _detector_routes(served: Served) -> dict[str, Schema]:
    given = pl.DataFrame([served.example])
    added = served.model.annotate([served.example]).drop(given.columns, strict=False)
    reply = _object({name: {} for name in given.columns} | _row(added)["properties"])
    body = _rows_body(served.example, _row(given))
    summary = "The rows as sent, each with its score, flag and reason."
    return {"score": {"post": _operation(summary, reply, _READING, body)}}


def _recommender_routes(served: Served) -> dict[str, Schema]:
    model, user, item = served.model, served.example["user"], served.example["item"]
    listed = _row(model.recommend(user, 1), ("user", "item"))
    alike = _row(model.similar_items(item, 1), ("item",))
    predicted = _object({"predicted": {"type": ["number", "null"]}, "source": {"type": "string"}})
    ratings = {"type": "object", "additionalProperties": {"type": "number"}}
    subjects = {"rated": {"anyOf": [ratings, _IDS]}, "user": _ID, "users": _IDS}
    posted = _object(subjects | _OPTIONS | {"at_most": _AT_MOST})
    for_user = {"user": {"type": "string", "minLength": 1, "examples": [user]}} | _OPTIONS
    for_user["at_most"] = _AT_MOST_IN_QUERY
    for_item = {"item": {"type": "string", "minLength": 1, "examples": [item]}} | _FILTERS
    pairs = _rows_body(served.example, _object({"user": _ID, "item": _ID}, "user", "item"))
    return {
        "recommend": {
            "get": _operation("A list for a user, for a cart, or for both.", listed, for_user),
            "post": _operation(
                "A list for a visitor who has `rated` items, or for each of several `users`.",
                listed,
                body=_json(posted, {"rated": [item], "n": 10}),
            ),
        },
        "similar": {"get": _operation("The items most like one item.", alike, for_item)},
        "predict": {"post": _operation("A rating for each pair.", predicted, _READING, pairs)},
    }


def _detector_writes(served: Served) -> dict[str, Schema]:
    if not hasattr(served.model, "step_"):
        return {}
    body = _rows_body(served.example, _row(pl.DataFrame([served.example])))
    summary = "Judge rows and learn from them. Gives the incidents that they open and end."
    return {
        "watch": {"post": _write(summary, body, _INCIDENT)},
        "incidents": {"get": _operation("The incidents that are open.", _INCIDENT)},
    }


def _recommender_writes(served: Served) -> dict[str, Schema]:
    """The examples do no harm: an invented user's event, and an item as it is."""
    ledger, user, item = Ledger(served.model), served.example["user"], served.example["item"]
    names, event = ledger.columns, ledger.example(user, item)
    cells = {name: {"type": "number"} if r == "rating" else _ID for r, name in names.items()}
    events = _rows_body(event, _object(cells, names["item"]))
    key, attributes = ledger.item_keys[0], ledger.attributes(pl.Series([item]))
    change = {key: item} | (attributes.row(0, named=True) if attributes.width else {})
    items = _rows_body(change, _object(_row(attributes)["properties"] | {key: _ID}, key))
    forget = _write("Erase a user from the model and the journal.", None)
    place = {"name": "user", "in": "path", "required": True, "example": user}
    forget["parameters"].insert(0, place | {"schema": {"type": "string", "minLength": 1}})
    return {
        "events": {"post": _write("Add events. The next list counts them.", events)},
        "items": {"post": _write("Add items, or change the cells that are given.", items)},
        "users/{user}": {"delete": forget},
    }


def _routes(served: Served, writable: bool) -> dict[str, Schema]:
    if served.kind == "anomaly":
        return _detector_routes(served) | (_detector_writes(served) if writable else {})
    return _recommender_routes(served) | (_recommender_writes(served) if writable else {})


def open_api(models: Sequence[Served], settings: Settings) -> Schema:
    paths: dict[str, Schema] = {}
    for served in models:
        for route, methods in _routes(served, settings.writable).items():
            name = f"{served.name}_{route.partition('/')[0]}"
            paths[f"/models/{quote(served.name)}/{route}"] = {
                method: operation | {"tags": [served.name], "operationId": f"{name}_{method}"}
                for method, operation in methods.items()
            }
    for path, summary in [
        ("/models", "The models, with their columns and summaries."),
        ("/health", "Answers once the models are warm. It needs no token."),
        ("/metrics", "Counts and timings for Prometheus."),
    ]:
        responses = {"200": {"description": summary}}
        paths[path] = {"get": {"summary": summary, "tags": ["server"], "responses": responses}}
    limits = f"A body holds up to {MAX_BODY_BYTES // 2**20} MB and {MAX_ROWS:,} rows."
    return {
        "openapi": "3.1.0",
        "info": {"title": "likely", "version": likely.__version__, "description": limits},
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if settings.token or settings.write_token else [],
    }
