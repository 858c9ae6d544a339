"""The result columns of `annotate` and `explain`."""

from functools import cache

import numpy as np
import polars as pl

from likely._arrays import Floats, Ints
from likely.anomaly.explain.bands import band_columns
from likely.anomaly.explain.reasons import Texts, explanation, row_notes, texts
from likely.anomaly.explain.totals import Totals
from likely.anomaly.model import AnomalyModel, Scored
from likely.data.table import Table


def scored_table(model: AnomalyModel, table: Table, n_jobs: int | None) -> tuple[Scored, Floats]:
    """The scored rows, and their measurements in the user's units."""
    values = model.schema.values(table)
    return model.score(model.schema.read(table, values), n_jobs), values


def _on_some_rows(name: str, height: int, rows: Ints, words: Texts) -> pl.Series:
    places = np.full(height, len(rows), np.uint32)
    places[rows] = np.arange(len(rows))
    return pl.Series(name, [*words.tolist(), None], pl.String).gather(places)


@cache
def _nothing_to_say() -> list[pl.Series]:
    """For one ordinary row, as a server or a stream mostly gets."""
    blanks = (pl.Series(name, [None], pl.String) for name in ("reason_column", "reason", "note"))
    return [pl.Series("is_anomaly", [False]), *blanks]


def annotations(
    model: AnomalyModel,
    table: Table,
    n_jobs: int | None,
    totals: Totals | None = None,
    bands: bool = False,
) -> pl.DataFrame:
    scored, values = scored_table(model, table, n_jobs)
    if totals:
        totals.count(scored)
    rarity = pl.Series("anomaly_score", model.calibration.rarity(scored.scores), nan_to_null=True)
    noted, notes = row_notes(model, scored)
    if table.height == 1 and not (bands or len(noted) or scored.flags[0]):
        return pl.DataFrame([rarity, *_nothing_to_say()])
    rows = np.flatnonzero(scored.flags)
    columns = reasons = texts([])
    if len(rows):
        columns, reasons = explanation(model, scored, values, rows, n_jobs).by_row()
        if totals:
            totals.reasons.update(columns.tolist())
    return pl.DataFrame(
        [
            rarity,
            pl.Series("is_anomaly", scored.flags),
            _on_some_rows("reason_column", table.height, rows, columns),
            _on_some_rows("reason", table.height, rows, reasons),
            _on_some_rows("note", table.height, noted, notes),
            *(band_columns(model, scored) if bands else ()),
        ]
    )


def fault_lines(model: AnomalyModel, table: Table, n_jobs: int | None) -> pl.DataFrame:
    scored, values = scored_table(model, table, n_jobs)
    found = explanation(model, scored, values, np.flatnonzero(scored.flags), n_jobs)
    low, expected, high = found.bounds.T
    numbers = {"value": found.values, "expected": expected, "low": low, "high": high}
    return pl.DataFrame(
        [
            pl.Series("row", found.faults.row, pl.Int64),
            pl.Series("column", found.names.tolist(), pl.String),
            *(pl.Series(name, cells, nan_to_null=True) for name, cells in numbers.items()),
            pl.Series("reason", found.sentences.tolist(), pl.String),
        ]
    )
