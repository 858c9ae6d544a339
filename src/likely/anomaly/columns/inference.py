"""Decide from the history what each column is for: measurement, category, id, text or date."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely.anomaly.columns.clock import Clock, find_clock
from likely.anomaly.columns.identifying import (
    are_epoch_times,
    are_personal,
    are_row_numbers,
    has_id_name,
    has_personal_name,
    may_be_durations,
)
from likely.anomaly.columns.schema import Feature, Role, Schema, ignore_remedy, role_in_words
from likely.anomaly.columns.transforms import (
    Transform,
    parse_transform,
    shift_for_log,
    transform_option,
)
from likely.anomaly.settings import Settings
from likely.anomaly.stats.quantiles import whole_columns
from likely.data.cells.formats import Kind, TableFormat
from likely.data.conventions import Use
from likely.data.names import TIME_INDEX
from likely.data.table import Table
from likely.errors import LikelyError, counted, listed, option

MOST_COLUMNS = 10_000
MOST_LEVELS = 10_000
_ROWS_FOR_A_GLANCE = 5000
_CELLS_TO_SEE_TEXT = 200
_LONG_NUMBER = r"([0-9][ ().*/-]*){6}"
_FEW_LEVELS = 10  # are categories even in a table too short for each to repeat
_OFTEN_INFINITE_CELLS, _OFTEN_INFINITE_SHARE = 3, 0.01  # past both, infinity is no fault
_USES: dict[Kind, Use] = {"boolean": "number", "time": "time", "text": "category"}


def natural_order(name: str) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def _text_role(cells: pl.Series) -> Role:
    cells = cells.drop_nulls()
    distinct = cells.n_unique()
    if not len(cells):
        return "empty"
    head = cells.head(_CELLS_TO_SEE_TEXT)
    if has_personal_name(cells.name) and 2 * head.str.contains(_LONG_NUMBER).sum() > len(head):
        return "id"
    if distinct <= min(MOST_LEVELS, len(cells) / 2) or distinct <= min(_FEW_LEVELS, len(cells) - 2):
        return "category"
    return "free_text" if 2 * head.str.contains(" .* ").sum() > len(head) else "id"


def _whole_number_role(name: str, values: Floats, share: float) -> Role:
    values = values[np.isfinite(values)]
    if not len(values) or (values != np.rint(values)).any():
        return "measurement"
    if are_epoch_times(name, values):
        return "date"
    if are_personal(name, values):
        return "id"
    if has_id_name(name):
        return _text_role(pl.Series(values).cast(pl.String))
    return "id" if are_row_numbers(name, values, share) else "measurement"


def _some_rows(table: Table) -> Table:
    step = table.height // _ROWS_FOR_A_GLANCE
    return table.take(slice(None, None, step)) if step > 1 else table


def _roles(table: Table, columns: list[str]) -> dict[str, Role]:
    by_kind: dict[str, Role] = {
        "number": "measurement",
        "boolean": "measurement",
        "time": "date",
        "empty": "empty",
    }
    roles = {
        column: by_kind.get(kind) or _text_role(table.labels(column))
        for column, kind in table.kinds(columns).items()
    }
    numeric = [column for column, role in roles.items() if role == "measurement"]
    some = _some_rows(table).numbers(numeric, remedy=ignore_remedy)
    whole = [numeric[j] for j in np.flatnonzero(whole_columns(some))]
    values = table.numbers(whole, remedy=ignore_remedy)
    for name, cells in zip(whole, values.T, strict=True):
        roles[name] = _whole_number_role(name, cells, table.share)
        if roles[name] == "date" and may_be_durations(name, cells):
            table.notes.append(
                f"Took {name} for times since 1970, so it is not modelled. If it is a duration, "
                f"end its name with the unit, as in {name}_ns."
            )
    return roles


def _features(
    table: Table, expressions: Mapping[str, str], labels: list[str], clock: Clock | None
) -> list[Feature]:
    features = []
    for name, expression in expressions.items():
        from likely.data.expressions import parse

        if table.find(name):
            raise LikelyError(f"The feature {name} has the name of a column. Give it another.")
        read = set(parse(expression, table.columns, f"the feature {name}").meta.root_names())
        if not read or read & set(labels):
            raise LikelyError(
                f"The feature {name} = {expression} reads {'the label' if read else 'no column'}. "
                "Build it from measurements."
            )
        kinds = table.kinds(sorted(read))
        numbers = [c for c, kind in kinds.items() if kind in ("number", "empty")]
        others = {c: table.format_of(c, _USES[kind]) for c, kind in kinds.items() if kind in _USES}
        if clock and clock.column in others:
            others[clock.column] = clock.format
        features.append(Feature(name, expression, numbers, others))
    return features


def _formats(table: Table, schema: Schema) -> TableFormat:
    """Of the columns that the model reads. Nothing of a carried column's cells is kept."""
    numbers = schema.columns + [c for feature in schema.features for c in feature.numbers]
    formats = {c: form for feature in schema.features for c, form in feature.others.items()}
    formats |= {column: table.format_of(column, "number") for column in numbers}
    formats |= {c: table.format_of(c, "category") for c in schema.categories + schema.by}
    formats |= {schema.clock.column: schema.clock.format} if schema.clock else {}
    return table.formats.without(set(table.columns)).including(formats)


def _with_transforms(schema: Schema, table: Table, asked: Mapping[str, object] | str) -> Schema:
    values = schema.values(table if asked else _some_rows(table), ignore_remedy)
    names = schema.measurements
    transforms: dict[str, Transform] = {}
    for given, choice in (dict.fromkeys(names, asked) if isinstance(asked, str) else asked).items():
        name = given if given in names else table.require([given])[0]
        if name not in names:
            raise LikelyError(f"{name} is not a measurement, so it takes no transform. Drop that.")
        column = values[:, names.index(name)]
        if not (transform := parse_transform(name, choice, column)):
            continue
        outside = np.flatnonzero(np.isfinite(column) & ~np.isfinite(transform(column)))
        if len(outside):
            shifted = Transform(0.0, shift_for_log(column[np.isfinite(column)]))
            raise LikelyError(
                f"{table.place(outside[0])}: {transform.formula(name)} has no value at "
                f"{column[outside[0]]:g} ({counted(len(outside), 'such cell')}). "
                f"Use {transform_option(name, shifted)}."
            )
        transforms[name] = transform
    often = np.isinf(values).sum(axis=0) > max(
        _OFTEN_INFINITE_CELLS, _OFTEN_INFINITE_SHARE * len(values)
    )
    often_infinite = [names[j] for j in np.flatnonzero(often)]
    return dataclasses.replace(schema, transforms=transforms, often_infinite=often_infinite)


def infer_schema(table: Table, settings: Settings, labels: list[str]) -> Schema:
    """From the history, or from a sample of all of it."""
    if not table.columns:  # in the words that scikit-learn's users know
        shape = f"(shape=({table.height}, 0))"
        raise LikelyError(f"Found 0 feature(s) {shape} while a minimum of 1 is required. Add one.")
    if len(table.columns) > MOST_COLUMNS:
        raise LikelyError(
            f"The table has {len(table.columns):,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Keep the ones that matter."
        )
    by, ignored = table.require(settings.by), table.require(settings.ignore)
    time = table.require([settings.time])[0] if settings.time else None
    inputs = [column for column in table.columns if column not in labels or not table.named]
    spoken_for = {*by, *ignored, *labels, time}
    if ignored:
        table = table.ignoring(ignored)
    for column in by:
        table.ids(column)  # refuses names that a spreadsheet has rounded
    roles = _roles(table, [column for column in inputs if column not in spoken_for])
    if table.has_time_index and not time and not table.find(TIME_INDEX):
        roles[TIME_INDEX] = "date"
    clock = find_clock(table, time, settings.time_zone) if time else None
    if settings.kind.is_textbook:
        roles |= {c: "unused_category" for c in roles if roles[c] == "category"}

    def taken_for(role: Role) -> list[str]:
        found = [column for column in roles if roles[column] == role]
        # By name, so that the order of the columns cannot change the model.
        return found if settings.kind.is_textbook else sorted(found, key=natural_order)

    roles |= dict.fromkeys(ignored, "ignored")
    roles |= dict.fromkeys(labels, "label")
    schema = Schema(
        inputs=inputs,
        named=table.named,
        columns=taken_for("measurement"),
        features=_features(table, settings.features, labels, clock),
        transforms={},
        often_infinite=[],
        categories=taken_for("category"),
        by=by,
        clock=clock,
        carried={c: role for c, role in roles.items() if role not in ("measurement", "category")},
        formats=TableFormat(),
    )
    if not (schema.measurements or schema.categories):
        taken = listed(role_in_words(column, role) for column, role in schema.carried.items())
        raise LikelyError(
            f"There is no column to learn from{f', only {taken}' if taken else ''}. Give a table "
            f"with measurements, or check {option('ignore')} and the file's separator."
        )
    schema = dataclasses.replace(schema, formats=_formats(table, schema))
    return _with_transforms(schema, table, settings.transforms)
