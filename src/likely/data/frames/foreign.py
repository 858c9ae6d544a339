"""Frames of other libraries, through Narwhals. Only the columns that are read are converted."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from likely.data.frames.dtypes import from_arrow
from likely.data.frames.sources import PolarsSource, Rows, Source, is_installed, to_kind
from likely.data.frames.values import NO_CONVERSION, Matrix, plain_matrix, series_of
from likely.data.names import kept_names
from likely.errors import LikelyError, listed

_FEW_CELLS, _FEW_ROWS = 2000, 20  # up to here, Python's own loops beat a call for each column


def _refuse_repeated(columns: Sequence[str]) -> None:
    if len(set(columns)) < len(columns):
        repeated = [name for name, count in Counter(columns).items() if count > 1]
        raise LikelyError(
            f"The table has more than one column named {listed(repeated)}. Rename them."
        )


class FrameSource(Source):
    def __init__(self, frame: Any, columns: list[str], kind: str) -> None:
        self.native, self.columns, self.height, self.kind = frame, columns, len(frame), kind
        _refuse_repeated(columns)

    @cached_property
    def _frame(self) -> nw.DataFrame[Any]:
        return nw.from_native(self.native, eager_only=True)

    @cached_property
    def _arrow(self) -> Any:
        return self._frame.to_arrow()

    def series(self, column: str) -> pl.Series:
        return from_arrow(column, self._arrow.column(column))

    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        if self.height != 1:
            return None
        return plain_matrix([[self._arrow.column(c)[0].as_py() for c in columns]], len(columns))

    def take(self, rows: Rows) -> Source:
        return type(self)(self._frame[rows].to_native(), self.columns, self.kind)

    def joined(self, added: pl.DataFrame) -> Any:
        own, new = self._frame, nw.from_native(to_kind(added, self.kind), eager_only=True)
        for name, kept in kept_names(self.columns, added.columns).items():
            own = own.rename({name: kept}) if kept else own.drop(name)
        return (own.with_columns(*new.iter_columns()) if own.columns else new).to_native()


class ArrowSource(FrameSource):
    """It is read and joined unwrapped, since for a row Narwhals takes longer than the score."""

    @cached_property
    def _arrow(self) -> Any:
        return self.native

    def joined(self, added: pl.DataFrame) -> Any:
        if not self.columns or kept_names(self.columns, added.columns):
            return super().joined(added)
        table, new = self.native, to_kind(added, self.kind)
        for field, cells in zip(new.schema, new.columns, strict=True):
            table = table.append_column(field, cells)
        return table


class PandasSource(FrameSource):
    """What Narwhals leaves to pandas: the index, names that are no text, and columns of objects.

    A few rows of numbers take a short path, since a wrapped frame costs more than their score.
    """

    def __init__(self, frame: Any, index_name: str | None = None) -> None:
        super().__init__(frame, list(map(str, frame.columns.tolist())), "pandas")
        self._index_name = index_name
        self._positions = {column: index for index, column in enumerate(self.columns)}
        self.hidden = [name for name in (*frame.index.names, index_name) if isinstance(name, str)]

    @cached_property
    def has_time_index(self) -> bool:  # type: ignore[override]
        is_of_times = type(self.native.index).__name__ in ("DatetimeIndex", "PeriodIndex")
        return is_of_times and not self.hidden

    def with_index_named(self, name: str) -> Source:
        return PandasSource(self.native, name)

    def series(self, column: str) -> pl.Series:
        if column in self._positions:
            values = self.native[self.native.columns[self._positions[column]]]
        else:
            level = 0 if column == self._index_name else column
            values = self.native.index.get_level_values(level).to_series()
        dtype = values.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            return pl.Series(column, values.to_numpy(), nan_to_null=True)
        if dtype.name == "category":
            levels = series_of(column, [*values.cat.categories.tolist(), None]).cast(pl.String)
            return levels.gather(values.cat.codes.to_numpy()).cast(pl.Categorical)
        by_arrow = self.height > _FEW_ROWS or dtype.kind == "M"
        if by_arrow and dtype.name != "object" and is_installed("pyarrow"):
            import pyarrow as pa

            with suppress(*NO_CONVERSION):
                return from_arrow(column, pa.array(values))
        return series_of(column, values.tolist())

    @cached_property
    def _cells(self) -> NDArray[Any]:
        return self.native.to_numpy()

    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        if not self._positions.keys() >= set(columns):
            return None
        positions = [self._positions[column] for column in columns]
        if self.height * len(self.columns) <= _FEW_CELLS:
            cells = self._cells[:, positions]
            if cells.dtype.kind in "fiub":
                return cells.astype(np.float64, copy=False)
            return plain_matrix(cells.tolist(), len(columns)) if cells.dtype == object else None
        chosen = self.native if columns == self.columns else self.native.iloc[:, positions]
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in chosen.dtypes):
            return chosen.to_numpy(np.float64)
        return None

    def take(self, rows: Rows) -> Source:
        return PandasSource(self.native.iloc[rows], self._index_name)

    def joined(self, added: pl.DataFrame) -> Any:
        own, new = self.native, to_kind(added, self.kind)
        for name, kept in kept_names(self.columns, added.columns).items():
            own = own.rename(columns={name: kept}) if kept else own.drop(columns=name)
        if added.width:
            new.index = own.index
        return nw.Implementation.PANDAS.to_native_namespace().concat([own, new], axis=1)


def frame_source(data: Any) -> Source | None:
    """None for what is no frame. A lazy one, such as DuckDB's, is answered in Polars."""
    if type(data).__module__.startswith("pyarrow") and hasattr(data, "schema"):
        import pyarrow as pa

        table = data if isinstance(data, pa.Table) else pa.table(data)  # a batch, or a reader
        return ArrowSource(table, table.column_names, "arrow")
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return PolarsSource(frame.collect(backend="polars").to_native())
    if isinstance(frame, nw.DataFrame):
        return FrameSource(data, frame.columns, frame.implementation.value)
    return None
