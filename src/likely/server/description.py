"""The served models for a reader: /models, and OpenAPI with each model's own columns."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import polars as pl

import likely
from likely.data.expressions import MAX_LENGTH
from likely.server.models import Served
from likely.server.settings import MAX_BODY_BYTES, MAX_IDS, MAX_N, MAX_ROWS

Schema = dict[str, Any]

_ID = {"type": ["string", "integer"], "minLength": 1}
_IDS = {"type": "array", "items": _ID, "maxItems": MAX_IDS}
_SHELF = {
    "n": {"type": "integer", "minimum": 0, "maximum": MAX_N, "default": 10},
    "where": {
        "type": "string",
        "maxLength": MAX_LENGTH,
        "description": "A condition on the items' attributes, as in SQL.",
    },
    "exclude": _IDS | {"description": "Never these items."},
    "among": _IDS | {"description": "Only these items."},
}
_REPEAT = {"repeat": {"type": "boolean", "description": "Allow items that the user has."}}
_READING = {
    "separator": {"type": "string", "description": "What stands between the cells of CSV."},
    "decimal": {"enum": [".", ","], "description": "The decimal mark, for 1,234."},
    "day_first": {"type": "boolean", "description": "Whether 03/04/2025 is in April."},
}


def describe(served: Served) -> dict[str, Any]:
    return {
        "name": served.name,
        "kind": served.kind,
        "saved_at": datetime.fromtimestamp(served.saved_at, UTC).isoformat(),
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


def _operation(
    summary: str, reply: Schema, query: Schema | None = None, body: Schema | None = None
) -> Schema:
    """The first parameter of a GET is its subject, and is required."""
    notes = {"type": "array", "items": {"type": "string"}}
    rows = _object({"rows": {"type": "array", "items": reply}, "notes": notes}, "rows")
    error = _json(_object({"detail": {"type": "string"}}, "detail"))
    parameters = [
        {"name": name, "in": "query", "required": not (index or body), "schema": schema}
        for index, (name, schema) in enumerate((query or {}).items())
    ]
    return {
        "summary": summary,
        "parameters": parameters,
        **({"requestBody": {"required": True, "content": body}} if body else {}),
        "responses": {
            "200": {"description": "The rows that the Python call gives.", "content": _json(rows)},
            "4XX": {"description": "Bad input, with its cause.", "content": error},
        },
    }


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
    posted = _object({"rated": {"anyOf": [ratings, _IDS]}, "users": _IDS} | _SHELF | _REPEAT)
    for_user = {"user": {"type": "string", "minLength": 1, "examples": [user]}} | _SHELF | _REPEAT
    for_item = {"item": {"type": "string", "minLength": 1, "examples": [item]}} | _SHELF
    pairs = _rows_body(served.example, _object({"user": _ID, "item": _ID}, "user", "item"))
    return {
        "recommend": {
            "get": _operation("A list for a user.", listed, for_user),
            "post": _operation(
                "A list for a visitor who has `rated` items, or for each of several `users`.",
                listed,
                body=_json(posted, {"rated": [item], "n": 10}),
            ),
        },
        "similar": {"get": _operation("The items most like one item.", alike, for_item)},
        "predict": {"post": _operation("A rating for each pair.", predicted, _READING, pairs)},
    }


def open_api(models: Sequence[Served], needs_token: bool) -> Schema:
    paths: dict[str, Schema] = {}
    for served in models:
        routes = _detector_routes if served.kind == "anomaly" else _recommender_routes
        for route, methods in routes(served).items():
            paths[f"/models/{quote(served.name)}/{route}"] = {
                method: operation
                | {"tags": [served.name], "operationId": f"{served.name}_{route}_{method}"}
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
        "security": [{"token": []}] * needs_token,
    }
