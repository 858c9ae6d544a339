"""Incidents of files larger than memory. No incident spans two groups, so groups go in turn."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from likely.anomaly.columns.schema import Schema
from likely.anomaly.model import AnomalyModel
from likely.anomaly.watch.incidents import incident_lines
from likely.data.batches import batches
from likely.data.table import Table, as_table
from likely.errors import LikelyError

_BUCKETS, _ROWS_AT_ONCE = 256, 400_000
_ROW = "\x1frow"


def _plain_cells(schema: Schema, table: Table) -> tuple[pl.DataFrame, pl.Series]:
    """The needed columns, and each row's group. A bad cell raises here, where it has a place."""
    names, groups = schema.names_in(table), schema.read(table).groups
    numeric = {*schema.columns, *(c for feature in schema.features for c in feature.numbers)}

    def cells(name: str) -> pl.Series:
        own = names.get(name, name)
        if name in schema.by:
            return table.texts(own).alias(name)
        if name in numeric:
            return pl.Series(name, table.numbers([own])[:, 0])
        return table.cells(own).alias(name)

    assert groups is not None
    return pl.DataFrame([cells(name) for name in schema.needed]), groups


def _whole_groups(
    schema: Schema, tables: Iterable[Table], folder: Path, notes: list[str]
) -> Iterator[Table]:
    """Each batch waits on disk in the order of its groups' buckets, and is read back in slices."""
    starts, first = dict[Path, Any](), 0
    for number, table in enumerate(tables):
        frame, groups = _plain_cells(schema, table)
        buckets = (groups.hash() % _BUCKETS).to_numpy()
        order = np.argsort(buckets, kind="stable")
        frame[order].with_columns(pl.Series(_ROW, first + order)).write_parquet(
            path := folder / str(number), compression="lz4", row_group_size=10_000
        )
        starts[path] = buckets[order].searchsorted(np.arange(_BUCKETS + 1))
        notes += [note for note in table.notes if note not in notes]
        first += table.height
    turns = np.sum(list(starts.values()), axis=0)[:-1] // _ROWS_AT_ONCE
    for turn in np.unique(turns):
        low, high = turns.searchsorted([turn, turn + 1])
        slices = (
            pl.scan_parquet(path, glob=False).slice(at[low], at[high] - at[low]).collect()
            for path, at in starts.items()
        )
        rows = pl.concat(slices, how="vertical_relaxed").sort(_ROW)
        yield as_table(rows, formats=table.formats)


def incidents_of_files(
    model: AnomalyModel, source: Any, n_jobs: int | None
) -> tuple[pl.DataFrame, list[str]]:
    """For a model with groups. And the notes of reading."""
    tables = batches(source, formats=model.schema.formats)
    if len(ahead := list(islice(tables, 2))) == 1:
        return incident_lines(model, ahead[0], n_jobs), ahead[0].notes
    found, notes = [], list[str]()
    try:
        with tempfile.TemporaryDirectory(prefix="likely-") as folder:
            for part in _whole_groups(model.schema, chain(ahead, tables), Path(folder), notes):
                lines = incident_lines(model, part, n_jobs)
                if model.schema.clock is None:
                    rows = part.cells(_ROW)
                    lines = lines.with_columns(start=rows[lines["start"]], end=rows[lines["end"]])
                found.append(lines)
    except OSError as error:
        raise LikelyError(
            f"Cannot keep the rows in {tempfile.gettempdir()} while incidents are found: {error}. "
            "Free some space there, or set TMPDIR to another folder."
        ) from error
    return pl.concat(found).sort("start", "group", maintain_order=True), notes
