"""Flagged rows to show: the worst of each kind of fault in turn."""

import os
from collections import Counter
from typing import NamedTuple

import numpy as np

from likely._arrays import Ints
from likely.anomaly.columns.observations import random_keys
from likely.anomaly.explain.reasons import explanation, group_names
from likely.anomaly.model import AnomalyModel
from likely.anomaly.survey import Part
from likely.data.table import Table

MOST_LINES = 15
_ROWS_FOR_KINDS = 1000  # of a batch's flags, beside its worst: they show a kind that has 0.5%


class Row(NamedTuple):
    score: float
    name: str
    details: list[str]
    reason: str
    anomalous: bool | None  # as labelled
    kind: tuple[str, bool]  # the column of its first reason, and whether the value is high
    is_unlike_labels: bool


def _id_column(model: AnomalyModel, table: Table) -> str | None:
    """A column that was taken for an id, else one of the ignored that tells these rows apart."""
    roles = {c: role for c, role in model.schema.carried.items() if table.find(c)}
    ids = [column for column in roles if roles[column] == "id"]
    for column in (column for column in roles if roles[column] == "ignored"):
        cells = table.texts(column)
        if cells.n_unique() == len(cells) and not cells.str.contains("[ .,]").any():
            ids.append(column)
    return next(iter(ids), None)


def _names(model: AnomalyModel, part: Part, rows: Ints, source: str | None) -> list[list[str]]:
    """For each row, those of its id, its place in the input and its group that it has."""
    table, groups = part.table.take(rows), part.scored.observations.groups
    places = (table.place(k).rpartition(os.sep)[2] for k in range(len(rows)))
    names = [[place.removeprefix(f"{source}, ")] for place in places]
    if column := _id_column(model, table):
        for own, cell in zip(names, table.texts(column), strict=True):
            own[:0] = [f"{column} {cell}"] * bool(cell)
    if groups is not None:
        for own, group in zip(names, group_names(groups.gather(rows)).tolist(), strict=True):
            own += [f"{' / '.join(model.schema.by)} {group}"] * bool(group)
    return names


def _of_each_kind(kinds: list[tuple[str, bool]]) -> list[int]:
    """Among rows with the worst first: the places of each kind's worst, then of its next..."""
    seen, turns = Counter[tuple[str, bool]](), []
    for kind in kinds:
        turns.append(seen[kind])
        seen[kind] += 1
    return sorted(np.argsort(turns, kind="stable")[:MOST_LINES].tolist())


def merged_examples(first: list[Row], second: list[Row]) -> list[Row]:
    rows = sorted(first + second, key=lambda row: -row.score)
    return [rows[k] for k in _of_each_kind([row.kind for row in rows])]


def examples_in(
    model: AnomalyModel, part: Part, source: str | None, n_jobs: int | None
) -> list[Row]:
    """The worst first."""
    scores, rows = part.scored.scores, np.flatnonzero(part.scored.flags)
    if not len(rows := rows[np.argsort(-scores[rows], kind="stable")]):
        return []
    is_drawn = random_keys(part.first, len(rows), 0) < _ROWS_FOR_KINDS / len(rows)
    rows = rows[is_drawn | (np.arange(len(rows)) < MOST_LINES)]
    found = explanation(model, part.scored, part.values, rows, n_jobs)
    columns, reasons = found.by_row()
    is_high = (found.values > found.bounds[:, 1])[found.faults.rank == 0]
    kinds = list(zip(columns.tolist(), is_high.tolist(), strict=True))
    chosen = _of_each_kind(kinds)
    odd, judged, unlike = part.anomalous, part.judged, part.scored.unlike_labels
    names = _names(model, part, rows[chosen], source)
    return [
        Row(
            float(model.calibration.rarity(scores[row])),
            name,
            details,
            str(reasons[k]),
            bool(odd[row]) if odd is not None and judged[row] else None,
            kinds[k],
            unlike is not None and bool(unlike[row]),
        )
        for k, row, (name, *details) in zip(chosen, rows[chosen], names, strict=True)
    ]
