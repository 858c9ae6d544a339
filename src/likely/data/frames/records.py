"""Rows given as dicts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import polars as pl

from likely.data.frames.sources import Rows, Source
from likely.data.frames.values import NO_CONVERSION, Matrix, plain_matrix, series_of, written
from likely.data.options import check_width


class RecordSource(Source):
    records = True

    def __init__(
        self,
        records: Sequence[Mapping[Any, Any]],
        columns: list[str] | None = None,
        kind: str = "polars",
    ) -> None:
        if not columns and any(dict in map(type, record.values()) for record in records):
            records = [dict(_flattened(record)) for record in records]
        self.columns = columns or list({key: None for record in records for key in record})
        check_width(len(self.columns), "The table")
        if not all(type(key) is str and key.isascii() for key in self.columns):
            records = [{written(key): cell for key, cell in row.items()} for row in records]
            self.columns = list(dict.fromkeys(map(written, self.columns)))
        self.native, self.height, self.kind = records, len(records), kind

    def series(self, column: str) -> pl.Series:
        return series_of(column, [record.get(column) for record in self.native])

    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        rows = [[record.get(column) for column in columns] for record in self.native]
        return plain_matrix(rows, len(columns))

    def take(self, rows: Rows) -> Source:
        return RecordSource([self.native[row] for row in rows], self.columns, self.kind)

    @cached_property
    def frame(self) -> pl.DataFrame:
        if self.height == 1 and all(map(_is_simple, self.native[0].values())):
            with suppress(*NO_CONVERSION):
                if (whole := pl.DataFrame([dict(self.native[0])])).columns == self.columns:
                    return whole  # a fifth of the time of a call for each column
        return pl.DataFrame([self.series(column) for column in self.columns])


def _flattened(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`{"cpu": {"user": 1}}` has the column cpu.user."""
    for key, value in record.items():
        if type(value) is dict and prefix.count(".") < 10:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _is_simple(value: Any) -> bool:
    kind = type(value)
    return kind is str or (kind in (int, float, bool) and abs(value) < 2**53)
