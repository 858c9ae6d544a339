"""One view of the cells of Polars and pandas frames, arrays and lists of dicts."""

import json
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
Rows = NDArray[np.intp]

_FEW_CELLS = 2000  # up to here, Python's own loops beat a call for each column
_PLAIN = {float, int, bool, type(None)}
_NO_CONVERSION = (TypeError, ValueError, OverflowError, RuntimeError, pl.exceptions.PolarsError)


def numbered_columns(count: int) -> list[str]:
    return [f"x{number}" for number in range(1, count + 1)]


def series_of(name: str, values: Sequence[Any]) -> pl.Series:
    """Python values in their own type if they share one, else as text."""
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    values = [None if isinstance(v, float) and math.isnan(v) else v for v in values]
    types = set(map(type, values)) - {type(None)}
    with suppress(*_NO_CONVERSION):
        if types == {int, float} and all(abs(v) < 2**53 for v in values if type(v) is int):
            return pl.Series(name, values, pl.Float64)
        if len(types) == 1 and dict not in types:
            series = pl.Series(name, values)
            if series.dtype != pl.Object:
                return series
    return pl.Series(name, [None if v is None else _written(v) for v in values], pl.String)


def _written(value: object) -> str:
    text = json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)
    return text.encode(errors="replace").decode()


def _plain_matrix(rows: list[list[Any]], width: int) -> Matrix | None:
    with suppress(OverflowError):
        if {type(value) for row in rows for value in row} <= _PLAIN:
            return np.array(rows, np.float64).reshape(len(rows), width)
    return None


class Source(ABC):
    kind = "polars"  # of the frames that answer it
    columns: list[str]
    height: int
    native: Any
    hidden: Sequence[str] = ()  # found by name, but not among the columns

    @abstractmethod
    def series(self, column: str) -> pl.Series: ...

    @abstractmethod
    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        """The columns, if they are stored as numbers already."""

    @abstractmethod
    def take(self, rows: Rows) -> "Source": ...

    @cached_property
    def frame(self) -> pl.DataFrame:
        return pl.DataFrame([self.series(column) for column in self.columns])


class PolarsSource(Source):
    def __init__(self, frame: pl.DataFrame, kind: str = "polars") -> None:
        self.native = self.frame = frame
        self.columns, self.height, self.kind = frame.columns, frame.height, kind

    def series(self, column: str) -> pl.Series:
        return self.frame.get_column(column)

    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        if self.height == 1:
            row = dict(zip(self.columns, self.frame.row(0), strict=True))
            return _plain_matrix([[row[column] for column in columns]], len(columns))
        chosen = self.frame if columns == self.columns else self.frame[list(columns)]
        if all(dtype.is_float() or dtype.is_integer() for dtype in chosen.dtypes):
            with suppress(*_NO_CONVERSION):
                return chosen.to_numpy().astype(np.float64, copy=False)
        return None

    def take(self, rows: Rows) -> Source:
        return PolarsSource(self.frame[rows], self.kind)


class ArraySource(Source):
    def __init__(self, array: NDArray[Any]) -> None:
        self.native, self.height = array, len(array)
        self.columns = numbered_columns(array.shape[1])

    def series(self, column: str) -> pl.Series:
        values = self.native[:, int(column[1:]) - 1]
        if values.dtype == object:
            return series_of(column, values)
        return pl.Series(column, values, nan_to_null=True)

    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        if self.native.dtype.kind not in "fiub":
            return None
        if columns == self.columns:
            return self.native.astype(np.float64, copy=False)
        return self.native[:, [int(c[1:]) - 1 for c in columns]].astype(np.float64, copy=False)

    def take(self, rows: Rows) -> Source:
        return ArraySource(self.native[rows])


class PandasSource(Source):
    kind = "pandas"

    def __init__(self, frame: Any) -> None:
        self.native, self.height = frame, len(frame)
        self.columns = list(map(str, frame.columns.tolist()))
        self.hidden = [name for name in frame.index.names if isinstance(name, str)]
        self._positions = {column: index for index, column in enumerate(self.columns)}

    def series(self, column: str) -> pl.Series:
        if column in self._positions:
            values = self.native.iloc[:, self._positions[column]]
        else:
            values = self.native.index.get_level_values(column).to_series()
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
            return pl.Series(column, values.to_numpy(), nan_to_null=True)
        if values.dtype != object and ("pyarrow" in sys.modules or find_spec("pyarrow")):
            with suppress(*_NO_CONVERSION):
                series = pl.Series(column, values)
                return (
                    series.cast(pl.String).cast(pl.Categorical) if _is_category(values) else series
                )
        series = series_of(column, values.astype(object).where(values.notna(), None).tolist())
        return series.cast(pl.String).cast(pl.Categorical) if _is_category(values) else series

    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        if not self._positions.keys() >= set(columns):
            return None
        positions = [self._positions[column] for column in columns]
        if self.height * len(self.columns) <= _FEW_CELLS:
            cells = self.native.to_numpy()[:, positions]
            if cells.dtype.kind in "fiub":
                return cells.astype(np.float64, copy=False)
            return _plain_matrix(cells.tolist(), len(columns)) if cells.dtype == object else None
        chosen = self.native if columns == self.columns else self.native.iloc[:, positions]
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in chosen.dtypes):
            return chosen.to_numpy(np.float64)
        return None

    def take(self, rows: Rows) -> Source:
        return PandasSource(self.native.iloc[rows])


def _is_category(values: Any) -> bool:
    return bool(values.dtype.name == "category")


class RecordSource(Source):
    def __init__(self, records: Sequence[Mapping[str, Any]], columns: list[str] | None = None):
        self.native, self.height = records, len(records)
        self.columns = columns or list({key: None for record in records for key in record})

    def series(self, column: str) -> pl.Series:
        return series_of(column, [record.get(column) for record in self.native])

    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        rows = [[record.get(column) for column in columns] for record in self.native]
        return _plain_matrix(rows, len(columns))

    def take(self, rows: Rows) -> Source:
        return RecordSource([self.native[row] for row in rows], self.columns)


def to_kind(frame: pl.DataFrame, kind: str) -> Any:
    """A Polars frame as a "polars", "pandas" or "arrow" one, where that library is installed."""
    if kind == "polars":
        return frame
    has_arrow = "pyarrow" in sys.modules or find_spec("pyarrow")
    if kind == "arrow" and has_arrow:
        return frame.to_arrow()
    if kind == "pandas" and ("pandas" in sys.modules or find_spec("pandas")):
        if has_arrow:
            return frame.to_pandas()
        import pandas as pd

        return pd.DataFrame({series.name: series.to_numpy() for series in frame})
    return frame
