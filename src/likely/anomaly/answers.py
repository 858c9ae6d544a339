"""The result columns of `annotate` and `explain`."""

import numpy as np
import polars as pl

from likely._kernels.jit import Floats, Ints
from likely.anomaly.model import AnomalyModel, Scored
from likely.anomaly.reasons import Texts, explanation, row_notes, texts
from likely.data.table import Table


def scored_table(model: AnomalyModel, table: Table, n_jobs: int | None) -> tuple[Scored, Floats]:
    """And the measurements in the user's units."""
    values = model.layout.values(table)
    return model.score(model.layout.read(table, values), n_jobs), values


def _on_some_rows(name: str, height: int, rows: Ints, words: Texts) -> pl.Series:
    if height == 1:
        return pl.Series(name, words.tolist() or [None], pl.String)
    cells = pl.Series(name, [*words.tolist(), None], pl.String)
    places = np.full(height, len(rows), np.uint32)
    places[rows] = np.arange(len(rows))
    return cells.gather(places)


def annotations(model: AnomalyModel, table: Table, n_jobs: int | None) -> pl.DataFrame:
    scored, values = scored_table(model, table, n_jobs)
    rows, columns = np.flatnonzero(scored.flags), texts([])
    columns, reasons = (
        explanation(model, scored, values, rows, n_jobs).by_row()
        if len(rows)
        else (columns, columns)
    )
    rarity = model.calibration.rarity(scored.scores)
    return pl.DataFrame(
        [
            pl.Series("anomaly_score", rarity, nan_to_null=True),
            pl.Series("is_anomaly", scored.flags),
            _on_some_rows("reason_column", table.height, rows, columns),
            _on_some_rows("reason", table.height, rows, reasons),
            _on_some_rows("note", table.height, *row_notes(model, scored)),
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
