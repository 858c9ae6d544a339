"""What format 1 kept of a table's columns: `spellings`, a dict of texts, in place of formats."""

from typing import Any

import numpy as np
import polars as pl

from likely._model.records import Stored, stored_in

_ROLES = {
    "free text": "free_text",
    "the label": "label",
    "category: not for a Gaussian": "unused_category",
}
_ORDERS = {"day": "dmy", "month": "mdy"}
_NULLS = ["null", "\\n", "(null)", "nan", "<na>", "#n/a", "undefined"]
_FIRST_EPOCH_SECONDS = 1e8  # smaller times were steps, or seconds since some start

Fields = dict[str, Any]


def _column(fields: Fields) -> Stored:
    return Stored("data.column_format", dict(fields))


def _spelled(spellings: dict[str, str]) -> dict[str, Fields]:
    found: dict[str, Fields] = {}
    for key, text in spellings.items():
        what, _, column = key.partition(":")
        meanings: dict[str, Fields] = {
            "decimal": {"kind": "number", "decimal": text},
            "unit": {"kind": "number", "unit": text},
            "labels": {"kind": "text", "levels": text.split("\x1f")},
            "na": {"kind": "text", "names_like_blanks": ["NA"]},
            "first": {"kind": "time", "date_order": _ORDERS.get(text, "")},
        }
        if what in meanings:
            found.setdefault(column, {}).update(meanings[what])
    return found


def _replace_spellings(holder: Stored, columns: dict[str, Fields]) -> None:
    names = holder.fields["spellings"].get("columns", "")
    fields = {
        "columns": names.split("\n") if names else [],
        "formats": {name: _column(found) for name, found in columns.items()},
        "point_is_usual": all(found.get("decimal") != "," for found in columns.values()),
    }
    holder.fields["spellings"] = Stored("data.table_format", fields)
    holder.rename(spellings="formats")


def _counts_steps(seconds: Any) -> bool:
    seconds = seconds[np.isfinite(seconds)]
    return bool(len(seconds) and np.abs(seconds).max() < _FIRST_EPOCH_SECONDS)


def _upgrade_schema(schema: Stored, model: Stored, stated_zone: str | None) -> None:
    fields = schema.fields
    fields["carried"] = {name: _ROLES.get(role, role) for name, role in fields["carried"].items()}
    columns = _spelled(fields["spellings"])
    for name in fields["columns"]:
        columns.setdefault(name, {"kind": "number", "truths": True})
    for name in fields["categories"] + fields["by"]:
        columns.setdefault(name, {})["kind"] = "text"
    # A feature saw a frame's times in their own zone, and all others in UTC.
    for_features = {
        name: columns.get(name, {}) | {"kind": "time", "zone": ""}
        for name, role in fields["carried"].items()
        if role == "date"
    }
    if clock := fields["clock"]:
        name, zone, offsets = (clock.fields[key] for key in ("column", "zone", "offsets"))
        own = columns.get(name, {}) | {"kind": "time", "zone": zone, "offsets": offsets.tolist()}
        times = model.fields["memory"].fields["readings"].fields["times"]
        own["time_unit"] = "s" if zone == "UTC" and _counts_steps(times[:, 0]) else ""
        columns[name], clock.fields = own, {"column": name, "format": _column(own)}
        for_features[name] = own | {"zone": "" if stated_zone or zone == "UTC" else zone}
    for feature in fields["features"]:
        booleans = {name: {"kind": "boolean"} for name in fields["columns"]}
        known = columns | booleans | for_features
        others = feature.fields["others"]
        feature.fields["others"] = {name: _column(known.get(name, {})) for name in others}
    _replace_spellings(schema, columns)


def _id_format(ids: Stored) -> Fields:
    """Ids that were all written as 13001.0 lose the fraction, as later tables' will."""
    values = ids.fields["values"]
    if values.dtype != pl.String:
        return {"kind": "text", "whole": values.dtype.is_integer() or (values % 1 == 0).all()}
    if values.str.contains(r"^[0-9]+\.0$").all():
        values = ids.fields["values"] = values.str.strip_suffix(".0")
    names = values.filter(values.str.to_lowercase().is_in(_NULLS)).to_list()
    whole = values.str.contains("^[0-9]+$").all()
    return {"kind": "text", "whole": whole, "names_like_blanks": names}


def _upgrade_recommender(model: Stored) -> None:
    origin = model.fields["origin"]
    user, item, _, time = origin.fields["columns"]
    columns = _spelled(origin.fields["spellings"])
    columns |= {user: _id_format(model.fields["users"]), item: _id_format(model.fields["items"])}
    if time:
        times = model.fields["history"].fields["fitted"].fields["times"]
        dated = times is not None and times[times > np.iinfo(np.int64).min]
        unit = "s" if times is not None and _counts_steps(dated / 1e6) else ""
        own = {"kind": "time", "time_unit": unit, "zone": "UTC", "offsets": [0.0]}
        columns[time] = columns.get(time, {}) | own
    _replace_spellings(origin, columns)
    for attributes in stored_in(model, "recommend.attributes"):
        _replace_spellings(attributes, _spelled(attributes.fields["spellings"]))


def upgrade_columns(content: dict[str, Any]) -> None:
    model = content["state"]
    if model.name == "anomaly.model":
        _upgrade_schema(model.fields["layout"], model, content["params"].get("time_zone"))
    else:
        _upgrade_recommender(model)
